//! `policy.kubefed.io`: placement, distribution and overrides, said once for many objects.
//!
//! Each policy comes as a namespaced kind and a cluster-scoped one; an empty namespace tells them apart.

use k8s_openapi::ByteString;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Object,
    condition::Condition,
    duration::{GoDuration, above_zero},
    federated::Patch,
    or_default,
    preference::Weights,
    schema::{
        self, BASE64, MOST_ITEMS, Opaque, count, field, items, positive_count, required, rule,
    },
    selector::{LabelSelector, Placement, checked_placement, checked_selector},
};

pub type PropagationPolicy = Object<PropagationSpec, PolicyStatus>;
pub type OverridePolicy = Object<OverrideSpec, PolicyStatus>;
pub type Scheduler = Object<SchedulerSpec>;

/// Chooses federated objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    /// A federated kind, such as FederatedDeployment.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Only objects in this namespace. A namespaced policy never leaves its own.
    pub namespace: Option<String>,
    /// Only objects of this name.
    pub name: Option<String>,
    /// Only federated objects with these labels.
    #[schemars(transform = checked_selector)]
    pub label_selector: Option<LabelSelector>,
}

/// Where the chosen objects go, and with how many replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PropagationSpec {
    /// The policy applies to what any of these matches.
    #[schemars(transform = required, length(min = 1, max = MOST_ITEMS))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The higher of two policies wins; 0 if absent.
    pub priority: i64,
    /// The members to choose from; all if absent.
    #[serde(deserialize_with = "or_default")]
    pub placement: PolicyPlacement,
    /// The replicas in each member.
    #[serde(deserialize_with = "or_default")]
    pub distribution: Distribution,
    /// Moves the share of a member that is not ready; it stays if absent.
    pub failover: Option<Failover>,
    /// Takes along the federated objects that a pod template names.
    pub propagate_dependencies: bool,
}

/// The members that a policy may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = checked_placement)]
pub struct PolicyPlacement {
    /// All members when neither of its fields is set.
    #[serde(flatten)]
    pub members: Placement,
    /// Uses no more members than this.
    #[schemars(transform = positive_count)]
    pub max_clusters: Option<usize>,
}

/// How replicas are divided among members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Distribution {
    /// How replicas are divided; Duplicated, the default, gives each member all.
    pub strategy: Strategy,
    /// Weights and bounds by member name; * covers the rest.
    #[serde(deserialize_with = "or_default")]
    #[schemars(transform = checked_weights)]
    pub clusters: Weights,
    /// Whether running replicas may be moved to match the weights.
    pub rebalance: bool,
    /// The Scheduler to ask, in place of strategy.
    #[schemars(length(min = 1))]
    pub scheduler: Option<String>,
}

/// A built-in way to divide replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    #[default]
    Duplicated,
    WeightedDistribution,
    DynamicWeight,
    Aggregated,
}

/// When replicas leave a member that is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Failover {
    /// How long a member may be not ready first.
    #[schemars(transform = count)]
    pub toleration_seconds: u32,
    /// Lets a workload with claims start elsewhere without its data; otherwise it waits for its member.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub without_data: bool,
}

/// How the copies of the chosen objects differ between members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OverrideSpec {
    /// The policy applies to what any of these matches.
    #[schemars(transform = required, length(min = 1, max = MOST_ITEMS))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// The higher of two policies wins; 0 if absent.
    pub priority: i64,
    /// Applied in order.
    #[schemars(transform = required, length(min = 1, max = MOST_ITEMS))]
    pub rules: Vec<OverrideRule>,
}

/// The edits for some members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OverrideRule {
    /// The members that it applies in; all if absent.
    #[serde(deserialize_with = "or_default")]
    #[schemars(transform = checked_placement)]
    pub target_clusters: Placement,
    /// Changes to container images.
    #[schemars(length(max = MOST_ITEMS))]
    pub images: Vec<ImageRule>,
    /// Changes to environment variables.
    #[schemars(length(max = MOST_ITEMS))]
    pub env: Vec<EnvRule>,
    /// Pins the replicas in those members.
    #[schemars(transform = count)]
    pub replicas: Option<i64>,
    /// JSON Patch steps, applied last.
    #[schemars(transform = with_absolute_paths)]
    pub patches: Vec<Patch>,
}

/// An edit of containers' images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = rule(
    "has(self.registry) || has(self.repository) || has(self.tag)",
    "set registry, repository or tag"
))]
pub struct ImageRule {
    /// Containers by name; all, init containers too, if absent.
    pub containers: Vec<String>,
    /// The new registry.
    pub registry: Option<String>,
    /// The new repository.
    #[schemars(length(min = 1))]
    pub repository: Option<String>,
    /// The new tag.
    #[schemars(length(min = 1))]
    pub tag: Option<String>,
}

/// An edit of one environment variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(transform = rule(
    "(has(self.value) ? 1 : 0) + (has(self.valueFrom) ? 1 : 0) + (has(self.remove) && self.remove ? 1 : 0) == 1",
    "set exactly one of value, valueFrom and remove: true"
))]
pub struct EnvRule {
    /// Containers by name; all, init containers too, if absent.
    pub containers: Vec<String>,
    /// The variable.
    #[schemars(transform = required, length(min = 1))]
    pub name: String,
    /// Its value.
    pub value: Option<String>,
    /// Its source, as in a container.
    #[schemars(with = "Opaque")]
    pub value_from: Option<Value>,
    /// Removes the variable.
    pub remove: bool,
}

/// How far a policy reaches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// How many federated objects it matches.
    pub matched: i64,
    /// What holds, and why or why not.
    pub conditions: Vec<Condition>,
}

/// How to reach a service that divides replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SchedulerSpec {
    /// Where each question is POSTed.
    #[schemars(transform = required, regex(pattern = r"^https?://[^\s/]\S*$"))]
    pub url: String,
    /// The PEM roots that verify it, in base64; the system's if empty.
    #[schemars(with = "String", regex(pattern = BASE64))]
    pub ca_bundle: Option<ByteString>,
    /// How long an answer may take.
    #[schemars(transform = above_zero)]
    pub timeout: Option<GoDuration>,
}

/// A preference's [`Weights`] are unchecked, as in KubeFed. A policy's are not.
fn checked_weights(weights: &mut Schema) {
    schema::set(weights, "maxProperties", 1024);
    let weight = schema::values(weights);
    for number in ["weight", "minReplicas", "maxReplicas"] {
        count(field(weight, number));
    }
    let is_ordered =
        "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas";
    rule(is_ordered, "minReplicas must not be above maxReplicas")(weight);
}

fn with_absolute_paths(patches: &mut Schema) {
    schema::set(field(items(patches), "path"), "pattern", "^/");
}
