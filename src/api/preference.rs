//! ReplicaSchedulingPreference: KubeFed's way to divide one object's replicas.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Object, ObjectKey, condition::Condition, federated::Share, or_default, schema::required,
};

pub type Preference = Object<PreferenceSpec, PreferenceStatus>;

/// The condition of a preference.
pub const SCHEDULED: &str = "Scheduled";

/// By member name; `*` covers the members that are not named.
pub type Weights = BTreeMap<String, Weight>;

/// A member's own entry, else the one under `*`.
pub fn weight_of(weights: &Weights, member: &str) -> Option<Weight> {
    weights.get(member).or_else(|| weights.get("*")).copied()
}

/// What to divide, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PreferenceSpec {
    /// FederatedDeployment, FederatedReplicaSet or FederatedStatefulSet.
    #[schemars(transform = required)]
    pub target_kind: String,
    /// The object in this namespace; the preference's own name if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_name: Option<String>,
    /// The replicas to divide.
    #[schemars(transform = required, with = "i32")]
    pub total_replicas: i64,
    /// Whether running replicas may be moved.
    pub rebalance: bool,
    /// Uses only members that the selectors of both the target and its FederatedNamespace match.
    pub intersect_with_cluster_selector: bool,
    /// By member name; * covers the rest. Even shares if absent.
    #[serde(deserialize_with = "or_default")]
    pub clusters: Weights,
}

/// One member's claim to replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Weight {
    /// The member's share, relative to the others'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i64>,
    /// The fewest replicas that it gets.
    pub min_replicas: i64,
    /// The most replicas that it gets; no limit if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replicas: Option<i64>,
}

/// How the replicas were divided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PreferenceStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// What holds, and why or why not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The split.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Share>,
    /// What may not be as intended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Preference {
    /// The controller's verdict on the current spec, if it has one.
    pub fn verdict(&self) -> Option<&Condition> {
        let status = self
            .status
            .as_ref()
            .filter(|status| status.observed_generation == self.metadata.generation)?;
        Condition::find(&status.conditions, SCHEDULED)
    }

    pub fn target(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, self.target_name())
    }

    pub fn target_name(&self) -> &str {
        self.spec
            .target_name
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or(&self.metadata.name)
    }
}
