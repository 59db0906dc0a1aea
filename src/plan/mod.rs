//! Every decision, as pure functions: no client, clock, environment or terminal.
//!
//! [`plan`] says where an object belongs, [`Plan::wanted`] what each member should hold, [`Proof`] whether it
//! already does, and [`update`] what to send if not. The controller applies these; the previews print them.

pub mod copy;
pub mod digest;
pub mod dns;
pub mod health;
pub mod legacy;
pub mod outage;
mod patch;
mod placement;
pub mod preview;
mod proof;
mod readiness;
pub mod removal;
pub mod scheduling;
pub mod services;
pub mod status;
pub mod update;
mod wanted;
pub mod wrapping;

pub use placement::{
    NO_ELIGIBLE_MEMBER, Observed, Plan, Subject, Verdict, Why, World, is_propagated, is_synced,
    plan, pod_selector,
};
pub use proof::{Intent, Marks, Proof, SpecVersions};
pub use wanted::{Dependency, Refusal, Source, Wanted};
