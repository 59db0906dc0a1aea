//! RolloutPolicy and ClusterRolloutPolicy: new content reaches the members in stages.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Labels, Meta, Object, Resource,
    author::{Action, Author},
    condition::Condition,
    gates::{Check, CheckStatus, Window},
    kinds,
    policy::ResourceSelector,
    provider::Subscription,
    requests,
    schema::{MOST_ITEMS, count, keyed_by_name, positive_count, required, rule},
    selector::{DNS_LABEL, Placement, checked_placement},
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

/// What rolls, and through which stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "has(self.app) != has(self.resourceSelectors)",
    "set exactly one of app and resourceSelectors"
))]
pub struct RolloutSpec {
    /// Selects an application's objects. On a ClusterRolloutPolicy it may be NAMESPACE/NAME.
    #[schemars(length(min = 1))]
    pub app: String,
    /// Selects what any of these matches.
    #[schemars(length(min = 1, max = MOST_ITEMS))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// A member is in the first that matches it; one without clusters or a clusterSelector matches all. Any others go last.
    #[schemars(transform = required, length(min = 1, max = 64), transform = keyed_by_name)]
    pub stages: Vec<Stage>,
    /// When members' turns may begin. A deny wins; with any allow, all other times are denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<Window>,
    /// How long a member may take to become ready; 600 if absent.
    #[schemars(transform = positive_count)]
    pub progress_deadline_seconds: i64,
    /// Halt, the default, or Rollback.
    pub on_failure: OnFailure,
    /// How many revisions to keep; 10 if absent.
    #[schemars(range(min = 1, max = 100))]
    pub revision_history_limit: usize,
    /// Who is told of its events.
    #[schemars(length(max = 8))]
    pub notify: Vec<Subscription>,
}

impl Default for RolloutSpec {
    fn default() -> Self {
        Self {
            app: String::new(),
            resource_selectors: Vec::new(),
            stages: Vec::new(),
            windows: Vec::new(),
            progress_deadline_seconds: 600,
            on_failure: OnFailure::Halt,
            revision_history_limit: 10,
            notify: Vec::new(),
        }
    }
}

/// The members that get a revision together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = checked_placement)]
pub struct Stage {
    /// What status and approvals call it.
    #[schemars(transform = required, length(max = 63), regex(pattern = format!("^{DNS_LABEL}$")))]
    pub name: String,
    /// All that are left when neither of its fields is set.
    #[serde(flatten)]
    pub members: Placement,
    /// How long each member must stay ready.
    #[schemars(transform = count)]
    pub soak_seconds: i64,
    /// Each must have a good sample of a member at the end of its soak.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), transform = keyed_by_name)]
    pub checks: Vec<Check>,
    /// How many members it updates at once; all if absent.
    #[schemars(transform = positive_count)]
    pub max_concurrent: Option<usize>,
    /// Whether it begins only after `kubefedctl rollout approve`.
    pub approval: bool,
}

/// What a rollout does when a member fails.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Halt,
    Rollback,
}

/// How far a rollout is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// How many federated objects it selects.
    #[schemars(with = "i64")]
    pub matched: usize,
    /// Progressing, WaitingForApproval, WaitingForWindow, Halted, RollingBack, RolledBack or Complete.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// The newest revision.
    #[schemars(with = "i64")]
    pub revision: u64,
    /// The revision that members run before their turn, and go back to.
    #[schemars(with = "i64")]
    pub stable_revision: u64,
    /// The stage that is under way, or that stopped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// What it waits for, or why it stopped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// What holds, and why or why not.
    pub conditions: Vec<Condition>,
    /// The members, in the order of their stages.
    pub clusters: Vec<MemberProgress>,
    /// The stored revisions, oldest first.
    pub history: Vec<HistoryEntry>,
    /// The annotations that were last acted on.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub handled: Labels,
}

impl RolloutStatus {
    /// Whether members are on their way back, and none has been given up on.
    pub fn is_going_back(&self) -> bool {
        let has_failed = |member: &MemberProgress| member.state == MemberState::Failed;
        self.phase == Phase::RollingBack && !self.clusters.iter().any(has_failed)
    }
}

/// Where a rollout as a whole stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Progressing,
    WaitingForApproval,
    WaitingForWindow,
    Halted,
    /// The members were given the stable revision again, and it is not yet ready in all of them.
    RollingBack,
    RolledBack,
    Complete,
}

impl Phase {
    pub fn is_under_way(self) -> bool {
        self == Self::Progressing || self.is_held()
    }

    /// Whether only a person or a window keeps it from going on.
    pub fn is_held(self) -> bool {
        matches!(self, Self::WaitingForApproval | Self::WaitingForWindow)
    }

    /// Whether the latest revision will get no further by itself.
    pub fn has_stopped(self) -> bool {
        matches!(self, Self::Halted | Self::RollingBack | Self::RolledBack)
    }
}

/// How far one member is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MemberProgress {
    /// The member.
    #[schemars(transform = required)]
    pub name: String,
    /// Its stage.
    pub stage: String,
    /// The revision that it is due.
    #[schemars(with = "i64")]
    pub revision: u64,
    /// Waiting, Updating, Soaking, Ready, Skipped, Failed, RollingBack or RolledBack.
    #[schemars(with = "String")]
    pub state: MemberState,
    /// Why it is not ready.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The checks that have a sample of the newest revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
}

/// Where one member stands in a rollout.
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
    RollingBack,
    RolledBack,
}

/// One stored revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HistoryEntry {
    /// Its number.
    #[schemars(transform = required, with = "i64")]
    pub revision: u64,
    /// When it was recorded.
    pub created_at: Timestamp,
    /// The phase that it last had.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// Objects that differ from the revision before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// Who applied, approved, undid or retried it, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<Action>,
}

impl HistoryEntry {
    /// Before a member's name, in a change. Such changes come after those of objects.
    pub const NEW_LABELS: &str = "the labels of ";

    /// Whether it has the content of the revision before it.
    pub fn has_only_new_labels(&self) -> bool {
        let first = self.changes.first();
        first.is_some_and(|change| change.starts_with(Self::NEW_LABELS))
    }
}

/// What a user asks of a rollout, by an annotation on its policy. Each value is acted on once.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// With the revision and the stage.
    Approve(u64, String),
    /// The same, and the revision then passes every window.
    ApproveNow(u64, String),
    /// With the revision to go to.
    Undo(u64),
    /// With the revision to try again.
    Retry(u64),
}

const APPROVE: &str = "kubefed.io/approve";
const APPROVE_NOW: &str = "kubefed.io/approve-now";
const UNDO: &str = "kubefed.io/undo";
const RETRY: &str = "kubefed.io/retry";

impl Request {
    pub const ANNOTATIONS: [&str; 4] = [APPROVE, APPROVE_NOW, UNDO, RETRY];

    /// The annotation and its value. The time at the end lets the same thing be asked again.
    pub fn annotation(&self, now: Timestamp) -> (&'static str, String) {
        match self {
            Self::Approve(revision, stage) => (APPROVE, format!("{revision}/{stage}/{now}")),
            Self::ApproveNow(revision, stage) => (APPROVE_NOW, format!("{revision}/{stage}/{now}")),
            Self::Undo(revision) => (UNDO, format!("{revision}/{now}")),
            Self::Retry(revision) => (RETRY, format!("{revision}/{now}")),
        }
    }

    /// The annotation that goes with that of a request, and has its [`Author`].
    pub fn signature(annotation: &str) -> String {
        format!("{annotation}-by")
    }

    /// `None` for a request that was written by hand: a signature with another time is that of an earlier one.
    pub fn author_of(policy: &Meta, annotation: &str) -> Option<Author> {
        let (_, time) = policy.annotation(annotation)?.rsplit_once('/')?;
        let author = Author::on(policy, &Self::signature(annotation))?;
        (time.parse::<Timestamp>().ok()? == author.time).then_some(author)
    }

    /// Those of a policy's annotations that are requests.
    pub fn annotations_of(policy: &Meta) -> Labels {
        requests::among(policy, &Self::ANNOTATIONS)
    }

    pub fn read(annotation: &str, value: &str) -> Option<Self> {
        let mut parts = value.split('/');
        let revision = parts.next()?.parse().ok()?;
        match annotation {
            APPROVE => Some(Self::Approve(revision, parts.next()?.to_owned())),
            APPROVE_NOW => Some(Self::ApproveNow(revision, parts.next()?.to_owned())),
            UNDO => Some(Self::Undo(revision)),
            RETRY => Some(Self::Retry(revision)),
            _ => None,
        }
    }
}
