//! Multi-cluster DNS: collects addresses from members and writes DNSEndpoints.

use super::context::Context;

/// Runs the loops that the feature gates turn on, until dropped.
pub async fn run(_context: Context) {}
