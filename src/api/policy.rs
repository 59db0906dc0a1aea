//! `policy.kubefed.io`: placement, distribution and overrides, said once for many objects.
//!
//! Each policy comes as a namespaced kind and a cluster-scoped one; an empty namespace tells them apart.

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Object,
    condition::Condition,
    duration::GoDuration,
    federated::Patch,
    or_default,
    preference::Weights,
    selector::{LabelSelector, Placement},
};

pub type PropagationPolicy = Object<PropagationSpec, PolicyStatus>;
pub type OverridePolicy = Object<OverrideSpec, PolicyStatus>;
pub type Scheduler = Object<SchedulerSpec>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSelector {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub label_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PropagationSpec {
    pub resource_selectors: Vec<ResourceSelector>,
    pub priority: i64,
    #[serde(deserialize_with = "or_default")]
    pub placement: PolicyPlacement,
    #[serde(deserialize_with = "or_default")]
    pub distribution: Distribution,
    pub failover: Option<Failover>,
    pub propagate_dependencies: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyPlacement {
    /// All members when neither of its fields is set.
    #[serde(flatten)]
    pub members: Placement,
    pub max_clusters: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Distribution {
    pub strategy: Strategy,
    #[serde(deserialize_with = "or_default")]
    pub clusters: Weights,
    pub rebalance: bool,
    /// Names a [`Scheduler`] to ask in place of `strategy`.
    pub scheduler: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    #[default]
    Duplicated,
    WeightedDistribution,
    DynamicWeight,
    Aggregated,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Failover {
    pub toleration_seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OverrideSpec {
    pub resource_selectors: Vec<ResourceSelector>,
    pub priority: i64,
    pub rules: Vec<OverrideRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OverrideRule {
    /// All members when neither of its fields is set.
    #[serde(deserialize_with = "or_default")]
    pub target_clusters: Placement,
    pub images: Vec<ImageRule>,
    pub env: Vec<EnvRule>,
    pub replicas: Option<i64>,
    pub patches: Vec<Patch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageRule {
    /// All containers when empty.
    pub containers: Vec<String>,
    pub registry: Option<String>,
    pub repository: Option<String>,
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EnvRule {
    /// All containers when empty.
    pub containers: Vec<String>,
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<Value>,
    pub remove: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PolicyStatus {
    pub observed_generation: i64,
    /// How many federated objects its selectors match.
    pub matched: i64,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SchedulerSpec {
    pub url: String,
    pub ca_bundle: Option<ByteString>,
    pub timeout: Option<GoDuration>,
}
