//! The conditions that every status here shares.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{code::Reason, schema::required};

pub const READY: &str = "Ready";
pub const PROPAGATION: &str = "Propagation";
/// Only present while a copy has failed. The name is that of kstatus, so Flux and others stop waiting too.
pub const STALLED: &str = "Stalled";
/// Only present while members that are down are all that keeps an object from being ready.
pub const MEMBERS_DOWN: &str = "MembersDown";
/// Only present while a rollout has failed to send a notification.
pub const NOTIFIED: &str = "Notified";
/// Only present while an approval or a window is all that keeps an object's rollout from going on.
pub const ROLLOUT_HELD: &str = "RolloutHeld";

/// One fact about an object, as Kubernetes' conventions have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    /// What is being judged.
    #[serde(rename = "type")]
    #[schemars(transform = required)]
    pub kind: String,
    /// True, False or Unknown.
    #[schemars(transform = required)]
    pub status: String,
    /// The cause, as one word for programs.
    #[serde(skip_serializing_if = "Reason::is_none")]
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause, for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Only on a KubeFedCluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub last_probe_time: Option<Timestamp>,
    /// Only on a federated object.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub last_update_time: Option<Timestamp>,
    /// When the status or the reason last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason,
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Stamps the transition time: that of `previous` while the status and reason are the same, else `now`.
    pub fn since(mut self, previous: &[Condition], now: Timestamp) -> Self {
        let unchanged = Self::find(previous, &self.kind)
            .filter(|old| old.status == self.status && old.reason == self.reason);
        self.last_transition_time = unchanged
            .and_then(|old| old.last_transition_time)
            .or(Some(now));
        self
    }
}
