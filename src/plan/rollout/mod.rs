//! Staged rollouts. All that a policy selects is one unit, and each state of the unit's content is a [`Revision`].
//!
//! A [`Ledger`] holds the revisions, and says which one each member is due. [`step`] works out the next ledger. The
//! controller stores that before it acts on it, so what a member is given ([`Staging`]) follows from what is stored
//! and from nothing else.

mod authorship;
mod checks;
mod content;
mod due;
#[cfg(test)]
mod gate_tests;
mod labels;
mod latecomers;
mod ledger;
mod membership;
mod notifications;
mod relabelling;
mod rollback;
mod samples;
mod secrets;
mod selection;
mod situation;
mod size;
mod stages;
mod staging;
mod status;
mod step;
pub mod stuck_pods;
mod succession;
#[cfg(test)]
mod tests;
mod tombstone;
mod unproven;
mod windows;

pub use content::Content;
pub use due::stage;
pub use ledger::{Ledger, Unsent};
pub use samples::{Answer, SampleRequest, requests as sample_requests};
pub use secrets::{Archive, StoredSecret, restart_key_secret, unit_selector};
pub use selection::{Rollouts, View, selects};
pub use situation::{Copies, MemberCondition, MemberView, Part, Situation, observe};
pub use size::check_fits;
pub use stages::{holds_every_release, lacks_a_canary};
pub use staging::{Due, Staging, Unproven, is_leaving};
pub use status::status;
pub use step::{EditWait, Next, step};
pub use tombstone::Tombstone;
pub use windows::freeze;
