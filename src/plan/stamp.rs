//! The annotation by which a ConfigMap or Secret restarts a workload's Pods.

use super::short_digest::short_digest;
use crate::api::Resource;

/// What one ConfigMap or Secret adds to the pod template in one member.
#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub target: Resource,
    pub name: String,
    /// `None` while its content is not known, which leaves the annotation as it is.
    pub value: Option<String>,
}

impl Stamp {
    /// One for each object, so that one that is missing for a while, as in a restore, restarts nothing.
    pub fn annotation(&self) -> String {
        format!(
            "restart.kubefed.io/{}-{}",
            self.target.kind.to_lowercase(),
            short_digest(&self.name)
        )
    }
}
