//! Every decision, as pure functions: no client, clock, environment or terminal.
//!
//! [`plan`] says where an object belongs, [`Plan::wanted`] what each member should hold, [`Proof`] whether it
//! already does, and [`update`] what to send if not. The controller applies these; the previews print them.

pub mod application;
pub mod autoscaling;
pub mod copy;
pub mod data;
mod difference;
pub mod digest;
pub mod dns;
pub mod doing;
pub mod health;
mod held_data;
mod hold;
mod label_set;
pub mod legacy;
pub mod outage;
mod patch;
mod pause;
mod placement;
pub mod preview;
mod proof;
mod readiness;
pub mod removal;
pub mod restart;
pub mod rollout;
pub mod scheduling;
pub mod services;
mod short_digest;
mod standing;
pub mod status;
mod subject;
pub mod update;
mod verdict;
mod wanted;
pub mod waves;
mod why;
pub mod wrapping;

pub use doing::Doing;
pub use held_data::HeldData;
pub use hold::{Hold, SettingsWait, WaveWait};
pub use label_set::LabelSet;
pub use pause::Pause;
pub use placement::{is_propagated, is_synced, plan, pod_selector};
pub use proof::{MetadataDigest, Proof, SpecVersions, WantedDigest};
pub use standing::Standing;
pub use subject::{Observed, Subject};
pub use verdict::{Plan, Verdict, World};
pub use wanted::{Dependency, Refusal, Source, Wanted};
pub use why::Why;
