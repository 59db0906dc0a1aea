//! One object in a line.

use serde::Serialize;

use crate::{
    api::{Meta, ObjectKey, code::Reason, federated::FederatedObject},
    plan::ObjectState,
};

/// How a federated object, a policy, a preference or a DNS record is doing.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub ready: bool,
    /// Whether a copy has failed, so that waiting is of no use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The members that are down, if they are all that it waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members_down: Vec<String>,
    /// Whether its rollout waits only for an approval or a window.
    #[serde(skip)]
    pub is_held: bool,
    /// None unless it needs attention.
    pub reason: Reason,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
    /// The members that do not hold what they should.
    #[serde(skip)]
    pub flagged: Vec<String>,
    /// Whether any member that is not flagged has a copy.
    #[serde(skip)]
    pub has_other_copies: bool,
    #[serde(skip)]
    pub has_pods: bool,
}

impl Summary {
    pub fn of(object: &FederatedObject, is_propagated: bool) -> Self {
        let status = &object.status;
        let state = ObjectState::of(object, is_propagated);
        Self {
            is_held: object.is_held_by_its_rollout(),
            replicas: status.replicas,
            ready_replicas: status.ready_replicas,
            has_other_copies: status.clusters.iter().any(|entry| entry.is_ok()),
            has_pods: status.replicas.is_some() || !status.selector.is_empty(),
            ..Self::new(&object.kind, &object.metadata, state)
        }
    }

    pub fn new(kind: &str, metadata: &Meta, state: ObjectState) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            ready: state.is_ready,
            failed: state.has_failed,
            members_down: state.members_down,
            reason: state.reason,
            message: state.message,
            flagged: state.flagged,
            ..Self::default()
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.key())
    }

    pub fn needs_attention(&self) -> bool {
        !self.ready || !self.reason.is_none()
    }

    pub fn cause(&self) -> &str {
        if self.message.is_empty() {
            self.reason.as_str()
        } else {
            &self.message
        }
    }
}
