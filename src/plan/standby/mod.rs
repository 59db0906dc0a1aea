//! What a StandbyPolicy calls for. Its passes and its failovers are Moves; this says when to make one.
//!
//! [`decide`] takes the policy and a [`Situation`]. It finds the direction (`route`), what the standby holds (`copies`),
//! and whether a pass (`passes`) or a failover (`automatic`) is due. [`StandbyState`] reads the stored status back.

mod action;
mod age;
mod automatic;
mod copies;
mod decision;
mod passes;
mod route;
mod selection;
mod situation;
#[cfg(test)]
mod tests;

pub use action::{Action, failover_name, pass_name};
pub use age::{CopyAge, StandbyState};
pub use decision::decide;
pub use selection::{governing, only_namespace, selects};
pub use situation::{FenceAnswer, Presence, Side, Situation, Workload};
