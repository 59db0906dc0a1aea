//! RolloutPolicy and ClusterRolloutPolicy: new content reaches the members in stages.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Labels, Meta, Object, Resource, condition::Condition, kinds, policy::ResourceSelector,
    selector::Placement,
};

/// An empty namespace tells the cluster-scoped kind.
pub type RolloutPolicy = Object<RolloutSpec, RolloutStatus>;

pub fn kind_in(namespace: &str) -> Resource {
    if namespace.is_empty() {
        kinds::CLUSTER_ROLLOUT_POLICY
    } else {
        kinds::ROLLOUT_POLICY
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutSpec {
    /// An application's name. On a ClusterRolloutPolicy it may be `NAMESPACE/NAME`.
    pub app: String,
    pub resource_selectors: Vec<ResourceSelector>,
    pub stages: Vec<Stage>,
    pub progress_deadline_seconds: i64,
    pub on_failure: OnFailure,
    pub revision_history_limit: usize,
}

impl Default for RolloutSpec {
    fn default() -> Self {
        Self {
            app: String::new(),
            resource_selectors: Vec::new(),
            stages: Vec::new(),
            progress_deadline_seconds: 600,
            on_failure: OnFailure::Halt,
            revision_history_limit: 10,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stage {
    pub name: String,
    /// All that are left when neither of its fields is set.
    #[serde(flatten)]
    pub members: Placement,
    pub soak_seconds: i64,
    pub max_concurrent: Option<usize>,
    pub approval: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OnFailure {
    Halt,
    Rollback,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutStatus {
    pub observed_generation: i64,
    pub matched: usize,
    pub phase: Phase,
    /// The newest.
    pub revision: u64,
    pub stable_revision: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stage: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub conditions: Vec<Condition>,
    /// In the order of their stages.
    pub clusters: Vec<MemberProgress>,
    /// Oldest first.
    pub history: Vec<HistoryEntry>,
    /// The value of each [`Request`]'s annotation, as it was last acted on.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub handled: Labels,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Progressing,
    WaitingForApproval,
    Halted,
    RolledBack,
    Complete,
}

impl Phase {
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Progressing | Self::WaitingForApproval)
    }

    pub fn has_stopped(self) -> bool {
        matches!(self, Self::Halted | Self::RolledBack)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberProgress {
    pub name: String,
    pub stage: String,
    /// The one that it is due.
    pub revision: u64,
    pub state: MemberState,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum MemberState {
    /// Its turn has not come.
    #[default]
    Waiting,
    Updating,
    Soaking,
    Ready,
    /// It could prove nothing in its turn.
    Skipped,
    Failed,
    RolledBack,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HistoryEntry {
    pub revision: u64,
    pub created_at: Timestamp,
    /// The phase that it last had.
    pub phase: Phase,
    /// The first few of the objects that differ from the revision before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
}

/// What a user asks of a rollout, by an annotation on its policy. Each value is acted on once.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// With the revision and the stage.
    Approve(u64, String),
    /// With the revision to go to.
    Undo(u64),
    /// With the revision to try again.
    Retry(u64),
}

const APPROVE: &str = "kubefed.io/approve";
const UNDO: &str = "kubefed.io/undo";
const RETRY: &str = "kubefed.io/retry";

impl Request {
    /// The annotation and its value. The time at the end lets the same thing be asked again.
    pub fn annotation(&self, now: Timestamp) -> (&'static str, String) {
        match self {
            Self::Approve(revision, stage) => (APPROVE, format!("{revision}/{stage}/{now}")),
            Self::Undo(revision) => (UNDO, format!("{revision}/{now}")),
            Self::Retry(revision) => (RETRY, format!("{revision}/{now}")),
        }
    }

    /// Those of a policy's annotations that are requests.
    pub fn annotations_of(policy: &Meta) -> Labels {
        let mut all = policy.annotations.clone();
        all.retain(|name, _| [APPROVE, UNDO, RETRY].contains(&name.as_str()));
        all
    }

    pub fn read(annotation: &str, value: &str) -> Option<Self> {
        let mut parts = value.split('/');
        let revision = parts.next()?.parse().ok()?;
        match annotation {
            APPROVE => Some(Self::Approve(revision, parts.next()?.to_owned())),
            UNDO => Some(Self::Undo(revision)),
            RETRY => Some(Self::Retry(revision)),
            _ => None,
        }
    }
}
