//! `rollout`: following and steering a RolloutPolicy, and restarting a workload's Pods.

mod policy;
pub mod requests;
pub mod restart;
pub mod status;

pub use policy::PolicyName;
