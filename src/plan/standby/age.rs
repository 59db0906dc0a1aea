//! How a standby is doing at some moment, by its stored status. A copy ages whether or not a controller runs.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::{
    ObjectKey,
    code::Reason,
    duration::GoDuration,
    standby::{StandbyPolicy, StandbyStatus, StandbyWorkload},
};

/// One policy, as `status`, `audit`, `explain`, `diff` and the metrics show it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyState {
    pub namespace: String,
    pub policy: String,
    pub source: String,
    pub standby: String,
    pub copies: Vec<CopyAge>,
    /// Why it needs attention, if it does.
    #[serde(skip_serializing_if = "Reason::is_none")]
    pub reason: Reason,
    /// The same in words, or else what keeps its next copy from being made.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Such as what a failover would lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One workload's copy. It has neither a date nor an age while there is no whole one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CopyAge {
    /// The federated kind.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_as_of: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_seconds: Option<u64>,
}

impl StandbyState {
    pub fn of(policy: &StandbyPolicy, now: Timestamp) -> Self {
        let status = policy.status.clone().unwrap_or_default();
        let (reason, message) =
            trouble(policy, now).unwrap_or_else(|| (Reason::None, setback(&status)));
        let copies = status.workloads.into_iter();
        Self {
            namespace: policy.metadata.namespace.clone(),
            policy: policy.metadata.name.clone(),
            source: status.source,
            standby: status.standby,
            copies: copies.map(|copy| CopyAge::of(copy, now)).collect(),
            reason,
            message,
            warnings: status.warnings,
        }
    }

    /// Its message, and then its warnings.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let message = (!self.message.is_empty()).then_some(&self.message);
        message.into_iter().chain(&self.warnings).cloned()
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.policy)
    }

    pub fn needs_attention(&self) -> bool {
        !self.reason.is_none()
    }

    /// Only the copies of some workloads; `None` if it has none of those.
    pub fn narrowed(mut self, is_meant: impl Fn(&CopyAge) -> bool) -> Option<Self> {
        self.copies.retain(is_meant);
        (!self.copies.is_empty()).then_some(self)
    }
}

impl CopyAge {
    fn of(copy: StandbyWorkload, now: Timestamp) -> Self {
        let age = |date| now.duration_since(date).as_secs().max(0).unsigned_abs();
        Self {
            kind: copy.kind,
            namespace: copy.namespace,
            name: copy.name,
            copy_as_of: copy.copy_as_of,
            age_seconds: copy.copy_as_of.map(age),
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.key())
    }

    pub fn is_of(&self, federated_kind: &str, key: &ObjectKey) -> bool {
        self.kind == federated_kind && self.key() == *key
    }
}

/// Such as `as of 2026-05-01T10:05:00Z, 3m10s ago`.
impl fmt::Display for CopyAge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((date, age)) = self.copy_as_of.zip(self.age_seconds) else {
            return f.write_str("missing");
        };
        let age = GoDuration(Duration::from_secs(age));
        write!(f, "as of {}, {age} ago", date.strftime("%FT%TZ"))
    }
}

/// What is worth telling before it needs attention. A pass that gave way to something is tried again soon.
fn setback(status: &StandbyStatus) -> String {
    let last = status.last_pass.as_ref();
    let failure = last.and_then(|pass| pass.failure.as_ref());
    let has_failed = failure
        .is_some_and(|failure| !matches!(failure.reason, Reason::PassVoid | Reason::Aborted));
    match status.readiness() {
        Some(ready) if has_failed || !ready.holds() => ready.message.clone(),
        _ => String::new(),
    }
}

/// A first copy gets two intervals too.
fn trouble(policy: &StandbyPolicy, now: Timestamp) -> Option<(Reason, String)> {
    let is_overdue =
        |since: Option<Timestamp>| since.is_none_or(|since| policy.spec.is_outdated(since, now));
    let status = policy.status.as_ref();
    let Some((status, ready)) = status.and_then(|status| Some((status, status.readiness()?)))
    else {
        let unseen = (Reason::Pending, "no controller has seen it".to_owned());
        return is_overdue(policy.metadata.creation_timestamp).then_some(unseen);
    };
    let mut dates = status.workloads.iter().flat_map(|copy| copy.copy_as_of);
    let has_an_old_copy = dates.any(|date| policy.spec.is_outdated(date, now));
    match ready.reason {
        Reason::Protected if has_an_old_copy => Some((
            Reason::CopyOutdated,
            format!("the copy in {} is older than two intervals", status.standby),
        )),
        Reason::Protected => None,
        Reason::WaitingForCopy if !has_an_old_copy && !is_overdue(ready.last_transition_time) => {
            None
        }
        _ => Some((ready.reason.clone(), ready.message.clone())),
    }
}
