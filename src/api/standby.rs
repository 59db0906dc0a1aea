//! StandbyPolicy: another member keeps a copy of some workloads' data, on which they can start if theirs is lost.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{
    Object,
    condition::{Condition, READY},
    consistency::Consistency,
    duration::{GoDuration, above_zero},
    moves::{Failure, MoverSpec},
    policy::ResourceSelector,
    schema::{MOST_ITEMS, count, positive_count, required, rule},
};

/// The condition that says whether the controller would fail over by itself. Only present with `spec.failover`.
pub const AUTOMATIC_FAILOVER: &str = "AutomaticFailover";

/// One in the control plane's namespace may select objects of any other. Elsewhere it reaches only its own.
pub type StandbyPolicy = Object<StandbySpec, StandbyStatus>;

/// What is copied, where to, and how often.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "has(self.app) != has(self.resourceSelectors)",
    "set exactly one of app and resourceSelectors"
))]
#[schemars(transform = rule(
    "(has(self.consistency) && self.consistency == 'Hold') == has(self.command)",
    "consistency Hold needs a command, and no other takes one"
))]
#[schemars(transform = rule(
    "!has(self.container) || has(self.command)",
    "container only says where the command runs"
))]
pub struct StandbySpec {
    /// Selects an application's objects. In the control plane's namespace it may be NAMESPACE/NAME.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub app: String,
    /// Selects what any of these matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MOST_ITEMS))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The member in which the standby lies. Once the data has gone there, it lies in the member that the data left.
    #[schemars(transform = required, length(min = 1))]
    pub cluster: String,
    /// From the start of one pass to that of the next; 5m if absent.
    #[schemars(transform = a_second_or_more)]
    pub interval: GoDuration,
    /// The standby's storage classes, by the source's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub storage_classes: BTreeMap<String, String>,
    /// Auto, the default; Stop, which stops the workload at the end of each pass; or Hold, which runs the command then.
    pub consistency: Consistency,
    /// Runs in the workload's container. It prints ready, and holds writes until its input ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub command: Vec<String>,
    /// The container in which the command runs; the first that mounts a claim if absent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub container: String,
    /// How the files are read and written.
    pub mover: MoverSpec,
    /// How long each wait of a pass or a failover may last; 600 if absent. Copying has no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = positive_count)]
    pub timeout_seconds: Option<i64>,
    /// When the controller fails over by itself. Only a person does if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failover: Option<AutomaticFailover>,
}

impl Default for StandbySpec {
    fn default() -> Self {
        Self {
            app: String::new(),
            resource_selectors: Vec::new(),
            cluster: String::new(),
            interval: GoDuration::seconds(300),
            storage_classes: BTreeMap::new(),
            consistency: Consistency::Auto,
            command: Vec::new(),
            container: String::new(),
            mover: MoverSpec::default(),
            timeout_seconds: None,
            failover: None,
        }
    }
}

impl StandbySpec {
    /// A copy that is older needs attention.
    pub fn longest_age(&self) -> Duration {
        self.interval.0.saturating_mul(2)
    }

    pub fn is_outdated(&self, copy_as_of: Timestamp, now: Timestamp) -> bool {
        let age = Duration::try_from(now.duration_since(copy_as_of));
        age.is_ok_and(|age| age > self.longest_age())
    }
}

/// When the controller starts the workloads on the standby, without being asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "has(self.fence) || has(self.acceptTwoWriters) && self.acceptTwoWriters",
    "a member that does not answer may still be running: name a fence, or set acceptTwoWriters: true"
))]
pub struct AutomaticFailover {
    /// How long the source may be lost first; 300 if absent.
    #[schemars(transform = count)]
    pub toleration_seconds: u32,
    /// How old the copy may have been when the source was lost; two intervals if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = above_zero)]
    pub max_data_loss: Option<GoDuration>,
    /// Fails over although a source that is only cut off goes on running. With a fence, it does so if that fails.
    pub accept_two_writers: bool,
    /// Is asked first to turn the source off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence: Option<Fence>,
}

impl Default for AutomaticFailover {
    fn default() -> Self {
        Self {
            toleration_seconds: 300,
            max_data_loss: None,
            accept_two_writers: false,
            fence: None,
        }
    }
}

/// A service that answers 2xx once the source is off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fence {
    /// A Provider of the type Webhook.
    #[schemars(transform = required, length(min = 1))]
    pub provider: String,
}

/// What the standby holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The member that has the current data.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The member in which the standby lies.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub standby: String,
    /// The selected workloads that have claims.
    pub workloads: Vec<StandbyWorkload>,
    /// Those of the pass that made the copy, such as what a failover would lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The last pass that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_pass: Option<Attempt>,
    /// The last automatic failover that has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failover: Option<Attempt>,
    /// Ready while each workload has a copy no older than two intervals. AutomaticFailover while the controller could fail over.
    pub conditions: Vec<Condition>,
}

impl StandbyStatus {
    pub fn readiness(&self) -> Option<&Condition> {
        Condition::find(&self.conditions, READY)
    }

    /// The date of the oldest copy; `None` unless each workload has one.
    pub fn copy_as_of(&self) -> Option<Timestamp> {
        let dates = self.workloads.iter().map(|workload| workload.copy_as_of);
        dates.min().flatten()
    }
}

/// One workload's copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyWorkload {
    /// Its federated kind.
    pub kind: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The member that has its current data.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The copy has every write from before this time. Absent while there is no whole copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_as_of: Option<Timestamp>,
    /// What the pass that made the copy has sent, for all workloads together.
    pub bytes_sent: u64,
    /// Stands for the data, its generation and the two members. The copy counts only while those are the same.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub copy_of: String,
    /// The UIDs of the standby's claims. The copy is gone with any of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claim_uids: Vec<String>,
}

/// How a Move that the controller made has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    /// The Move's UID.
    pub uid: String,
    /// Stands for what it was made for. Once that changes, the next one does not wait.
    pub basis: String,
    /// When it began.
    pub started_at: Timestamp,
    /// When it ended.
    pub ended_at: Timestamp,
    /// Why it failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether it may have stopped or held the workloads.
    pub has_interrupted: bool,
    /// How many have failed in a row.
    pub failures: u32,
}

fn a_second_or_more(interval: &mut Schema) {
    let message = "must be 1s or more, such as 30s or 5m";
    rule("duration(self) >= duration('1s')", message)(interval);
}
