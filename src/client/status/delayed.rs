//! The deletions that the deletion guard holds back.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{ObjectKey, code::Code, federated::FederatedObject};

/// A copy that is about to be deleted.
#[derive(Clone, Serialize)]
pub struct Delayed {
    pub cluster: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    /// Why it would go, and when.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

impl Delayed {
    pub fn of(object: &FederatedObject) -> impl Iterator<Item = Self> {
        let entries = object.status.clusters.iter();
        entries
            .filter(|entry| entry.status == Code::DeletionDelayed)
            .map(|entry| Self {
                cluster: entry.name.clone(),
                kind: object.kind.clone(),
                namespace: object.metadata.namespace.clone(),
                name: object.metadata.name.clone(),
                message: entry.message.clone(),
                since: entry.delayed_since,
            })
    }

    pub fn title(&self) -> String {
        format!(
            "{} {}",
            self.kind,
            ObjectKey::new(&self.namespace, &self.name)
        )
    }
}
