//! The plan of every object of a host, kept up to date in the order in which plans depend on each other.
//!
//! The controller feeds it one change at a time. A preview feeds it a whole host at once.

mod applications;
mod dependencies;
mod links;
mod object_plan;
mod observer;
mod phase;
mod plans;
mod relations;
mod stale;
#[cfg(test)]
mod tests;

pub use object_plan::ObjectPlan;
pub use observer::{MemberFacts, Observer, Presence};
pub use phase::Phase;
pub use plans::{Planner, Purpose, Step};
