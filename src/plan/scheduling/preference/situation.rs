//! What a preference is judged by, and what comes of it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::usage::Usage;
use crate::{
    api::{
        config::ControllerDuration,
        federated::FederatedObject,
        member::Member,
        preference::{Preference, PreferenceStatus},
        selector::Placement,
    },
    plan::outage::Absences,
};

/// One preference, its target and the members, at one time.
pub struct Situation<'a> {
    pub preference: &'a Preference,
    /// At least those of its namespace; it may be among them.
    pub preferences: &'a [Preference],
    /// At least its target, if that exists, and else the others of that kind in its namespace.
    /// `None` if the kind is not enabled.
    pub objects: Option<&'a [&'a FederatedObject]>,
    /// The placement of its FederatedNamespace, if there is one.
    pub namespace: Option<&'a Placement>,
    /// Every member, with what its copy runs: `None` if that cannot be told, the default if it has no copy.
    pub members: &'a [(&'a Member, Option<Usage>)],
    pub absences: &'a Absences,
    /// `None` for a single pass, in which no member loses its share for being down.
    pub delays: Option<&'a ControllerDuration>,
    pub now: Timestamp,
}

/// What is to be stored, and why.
#[derive(Debug, Default)]
pub struct Evaluation {
    /// The target's whole new spec, if it differs from the stored one.
    pub spec: Option<Value>,
    /// What the new spec replaces, as JSON, for the annotation that keeps it.
    pub replaced: String,
    /// The split, the warnings, and why nothing is written if nothing can be.
    pub status: PreferenceStatus,
    /// The arithmetic, a line at a time.
    pub explanation: Vec<String>,
    /// When a delay ends.
    pub recheck_in: Option<Duration>,
}

impl Situation<'_> {
    /// Whether the preference's current spec has been acted on.
    pub(super) fn is_settled(&self) -> bool {
        self.preference
            .verdict()
            .is_some_and(|verdict| verdict.holds())
    }
}
