//! The loops and calls that scheduling needs beside the planner.

mod capacity;
mod scheduler;

pub use capacity::capacity;
pub use scheduler::ask;

use super::context::Context;

/// Acts on ReplicaSchedulingPreferences, until dropped.
pub async fn run_preferences(_context: Context) {}
