//! ReplicaSchedulingPreference: KubeFed's way to divide one object's replicas.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Object, ObjectKey, condition::Condition, federated::Share, or_default};

pub type Preference = Object<PreferenceSpec, PreferenceStatus>;

/// The condition of a preference.
pub const SCHEDULED: &str = "Scheduled";

/// By member name; `*` covers the members that are not named.
pub type Weights = BTreeMap<String, Weight>;

/// A member's own entry, else the one under `*`.
pub fn weight_of(weights: &Weights, member: &str) -> Option<Weight> {
    weights.get(member).or_else(|| weights.get("*")).copied()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PreferenceSpec {
    pub target_kind: String,
    /// The preference's own name if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_name: Option<String>,
    pub total_replicas: i64,
    pub rebalance: bool,
    pub intersect_with_cluster_selector: bool,
    #[serde(deserialize_with = "or_default")]
    pub clusters: Weights,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Weight {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i64>,
    pub min_replicas: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_replicas: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PreferenceStatus {
    pub observed_generation: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Share>,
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
