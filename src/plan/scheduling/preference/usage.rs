//! How a member's copy is doing.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;

use crate::api::{Meta, or_default, selector::LabelSelector};

/// A cluster autoscaler gets this long to find room for a Pod.
const UNSCHEDULABLE_AFTER: SignedDuration = SignedDuration::from_secs(60);

/// The replicas of one copy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub asked: i64,
    pub ready: i64,
    /// Pods that have long found no Node.
    pub unschedulable: i64,
}

/// The part of a Deployment, ReplicaSet or StatefulSet that a preference reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Running {
    pub metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: i64,
    selector: LabelSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    ready_replicas: i64,
}

impl Running {
    /// What its status says, which is all there is to know when every replica is ready.
    pub fn usage(&self) -> Usage {
        Usage {
            asked: self.spec.replicas,
            ready: self.status.ready_replicas,
            unschedulable: 0,
        }
    }

    pub fn selector(&self) -> &LabelSelector {
        &self.spec.selector
    }
}

impl Usage {
    pub fn is_settled(self) -> bool {
        self.asked == self.ready
    }

    /// Whether some of its Pods may have found no Node.
    pub fn lacks_replicas(self) -> bool {
        self.ready < self.asked
    }

    /// Counts one more of the copy's Pods.
    pub fn count(&mut self, pod: &Pod, now: Timestamp) {
        let conditions = pod
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        let stuck = conditions.filter(|condition| {
            condition.type_ == "PodScheduled"
                && condition.reason.as_deref() == Some("Unschedulable")
        });
        let mut since = stuck
            .filter(|condition| condition.status == "False")
            .filter_map(|condition| condition.last_transition_time.as_ref());
        let is_old = since.any(|since| now.duration_since(since.0) > UNSCHEDULABLE_AFTER);
        self.unschedulable += i64::from(is_old && pod.metadata.deletion_timestamp.is_none());
    }

    /// How many replicas it can run, as far as is known.
    pub(super) fn capacity(self) -> i64 {
        if self.unschedulable > 0 {
            (self.asked - self.unschedulable).max(0)
        } else {
            i64::MAX
        }
    }
}
