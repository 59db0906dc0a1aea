//! ReplicaSchedulingPreferences: dividing a workload's replicas, and writing that into its federated object.
//!
//! [`Preferences`] (`machine`) hears all that the engine hears, and marks the preferences that it concerns
//! (`catalog`) as due (`timetable`). A `pass` then reads what the engine already holds (`cache`), has Pods counted
//! where replicas are missing, asks `plan::scheduling`, and has the result stored (`request`).

mod cache;
mod catalog;
mod machine;
mod once;
mod pass;
pub mod request;
#[cfg(test)]
mod tests;
mod timetable;

pub use cache::{HostCache, Unknown};
pub use machine::Preferences;
pub use once::Unapplied;
