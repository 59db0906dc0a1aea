//! How a copy is stopped, and started again.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Resource, kinds};

const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";

/// Merge patches for one copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    /// It comes first: a StatefulSet may delete its claims as it is scaled down.
    pub retain: Option<Value>,
    pub stop: Value,
    pub restore: Value,
}

impl Stop {
    pub fn of(target: &Resource, copy: &Value) -> Result<Self> {
        let spec = &copy["spec"];
        let (field, stopped) = if target.is(&kinds::JOB) || target.is(&kinds::CRON_JOB) {
            ("suspend", json!(true))
        } else if spec["replicas"].is_number() {
            ("replicas", json!(0))
        } else {
            bail!(
                "a {} cannot be stopped, so its data cannot be carried; use --without-data",
                target.kind
            );
        };
        let mut restore = json!({"spec": {field: spec[field]}});
        let retain = spec.get(RETENTION).map(|policy| {
            restore["spec"][RETENTION] = policy.clone();
            json!({"spec": {RETENTION: {"whenDeleted": "Retain", "whenScaled": "Retain"}}})
        });
        Ok(Self {
            retain,
            stop: json!({"spec": {field: stopped}}),
            restore,
        })
    }
}
