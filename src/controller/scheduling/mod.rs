//! The loops and calls that scheduling needs beside the planner.

use super::context::Context;

/// Acts on ReplicaSchedulingPreferences, until dropped.
pub async fn run_preferences(_context: Context) {}
