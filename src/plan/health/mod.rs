//! Whether a copy is doing its job.
//!
//! A [`Judge`] reads the copy's own status: a built-in workload's as `kubectl rollout status` does (`workloads`), any
//! other by Kubernetes' conventions (`conventions`) or by its type's own rules (`rules`). What that status cannot tell,
//! such as why a Pod does not start, is a [`Lead`] to follow in the member (`diagnosis`).

mod activity;
mod conventions;
mod diagnosis;
mod judge;
mod live_copy;
mod rules;
mod state;
#[cfg(test)]
mod tests;
mod workloads;

pub use activity::activity;
pub use diagnosis::{Clues, Finding, Lead, Symptom};
pub use judge::{Health, Judge};
pub use live_copy::LiveCopy;
pub use rules::check_rule;
pub use state::{Replicas, State};
