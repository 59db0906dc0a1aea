//! A ReplicaSchedulingPreference: KubeFed's division, written into its target's placement and overrides.

pub mod evaluate;
mod members;
mod rewrite;
pub mod situation;
mod split;
pub mod target;
pub mod usage;
mod warnings;
pub mod written;
