//! Every decision, as pure functions: no client, clock, environment or terminal.
//!
//! [`host`] holds what is stored, [`planner`] keeps the plans of all of it up to date, and [`holds`] says why a copy waits.
//! For one object, [`plan`] says where an object belongs, [`Plan::wanted`] what each member should hold, [`Proof`] whether it
//! already does, and [`update`] what to send if not. The controller applies these; the previews print them.

pub mod application;
pub mod autoscaling;
mod bounds;
pub mod copy;
pub mod data;
pub mod difference;
pub mod digest;
pub mod dns;
pub mod doing;
pub mod evacuation;
pub mod generated;
pub mod health;
mod held_data;
mod hold;
pub mod holds;
pub mod hooks;
pub mod host;
pub mod ids;
mod keep_mark;
pub mod key;
mod label_set;
pub mod legacy;
mod object_state;
pub mod outage;
mod patch;
mod pause;
mod placement;
pub mod planner;
pub mod preview;
mod proof;
pub mod providers;
mod readiness;
pub mod removal;
pub mod restart;
pub mod rollout;
pub mod scheduling;
pub mod services;
mod short_digest;
mod stamp;
pub mod standby;
mod standing;
pub mod status;
mod subject;
pub mod update;
pub mod variants;
mod verdict;
mod wanted;
pub mod waves;
mod why;
mod world;
pub mod wrapping;

pub use doing::Doing;
pub use held_data::HeldData;
pub use hold::{Hold, WaveWait};
pub use keep_mark::KeepMark;
pub use label_set::LabelSet;
pub use object_state::ObjectState;
pub use pause::Pause;
pub use placement::{is_propagated, is_synced, plan};
pub use proof::{MetadataDigest, Proof, SpecVersions, WantedDigest};
pub use standing::Standing;
pub use subject::Subject;
pub use verdict::{Plan, Verdict};
pub use wanted::{Source, Wanted, named_by};
pub use why::Why;
pub use world::World;
