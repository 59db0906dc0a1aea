//! Which of two hosts may write to a member, after one was restored from the other's backup.
//!
//! Both have the identity of the first. Each restore takes a higher epoch, and leaves it in a ConfigMap in each member.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Labels, Meta, ObjectKey, cache::Cached, or_default};

pub const MARKER_PREFIX: &str = "kubefed-epoch-";
/// Annotations on the KubeFedConfig of a control plane that was restored.
const IDENTITY: &str = "kubefed.io/control-plane";
const NUMBER: &str = "kubefed.io/epoch";

/// A control plane's identity, and how often it has been restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    /// The UID of the first KubeFedConfig.
    pub control_plane: String,
    /// 0 until a restore.
    pub number: i64,
}

/// The ConfigMap in a member.
#[derive(PartialEq, Deserialize)]
pub struct Marker {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    data: Labels,
}

impl Epoch {
    pub fn of(config: &Meta) -> Self {
        Self {
            control_plane: config
                .annotation(IDENTITY)
                .unwrap_or(&config.uid)
                .to_owned(),
            number: config
                .annotation(NUMBER)
                .and_then(|number| number.parse().ok())
                .unwrap_or(0),
        }
    }

    pub fn annotations(&self) -> Value {
        json!({IDENTITY: self.control_plane, NUMBER: self.number.to_string()})
    }

    pub fn marker_name(&self) -> String {
        format!("{MARKER_PREFIX}{}", self.control_plane)
    }

    /// It replaces `old` only as that was read.
    pub fn marker(&self, old: Option<&Marker>) -> Value {
        let metadata = old.map_or_else(
            || Meta::named("", &self.marker_name()),
            |old| old.metadata.clone(),
        );
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"epoch": self.number.to_string()}})
    }
}

impl Cached for Marker {
    fn key(&self) -> ObjectKey {
        self.metadata.key()
    }
}

impl Marker {
    pub fn number(&self) -> i64 {
        self.data
            .get("epoch")
            .and_then(|number| number.parse().ok())
            .unwrap_or(0)
    }
}
