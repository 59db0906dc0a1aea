//! What tells that an object in the source has changed during a pass.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{Resource, kinds},
    plan::scheduling::pod_spec,
};

/// One look at one object in the source. A tenant may read it, so it gives no Secret away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fingerprint {
    /// Empty if the object is absent.
    content: String,
    /// Of a workload with claims, for which even a change that is taken back counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<i64>,
}

impl Fingerprint {
    /// It is of what the Pods are built from and what they read, and of nothing that a stop changes.
    pub fn of(kind: &Resource, live: Option<&Value>, has_claims: bool) -> Self {
        let Some(live) = live else {
            return Self::default();
        };
        let mut pod = pod_spec(kind, live).cloned();
        if let Some(Value::Object(fields)) = &mut pod {
            fields.remove("nodeSelector");
            fields.remove("nodeName");
        }
        let content = json!([
            live["metadata"]["uid"],
            pod,
            live["spec"]["template"]["metadata"],
            live["data"],
            live["binaryData"],
        ]);
        let digest = blake3::hash(content.to_string().as_bytes()).to_hex();
        let mut fingerprint = Self {
            content: digest[..32].to_owned(),
            ..Self::default()
        };
        if has_claims {
            fingerprint.generation = live["metadata"]["generation"].as_i64();
            fingerprint.replicas = live["spec"]["replicas"].as_i64();
        }
        fingerprint
    }

    /// An autoscaler's change is no update, and nor is the pass's own stop, which deletes a bare Pod.
    pub fn continues(&self, earlier: &Self, kind: &Resource, has_stopped: bool) -> bool {
        if has_stopped && kind.is(&kinds::POD) && self.content.is_empty() {
            return true;
        }
        let is_scaled = has_stopped || self.replicas != earlier.replicas;
        self.content == earlier.content && (is_scaled || self.generation == earlier.generation)
    }
}
