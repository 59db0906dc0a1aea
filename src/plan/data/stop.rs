//! How a copy is stopped, and started again. All that it takes to start it is on the copy itself.

use std::{borrow::Cow, fmt};

use serde_json::{Value, json};

use crate::api::{Resource, kinds, names};

/// Why a member's copy must not run.
#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    /// It is the source of a move.
    Moving { to: String },
    /// A pass reads its last changes, for a standby.
    Copying,
    /// Its claims no longer hold the current data.
    Superseded,
    /// It is the destination of a move that goes back.
    Returning,
    /// It was left where the rest of its application no longer is.
    DataIsElsewhere,
}

/// Whether a copy asks for Pods. Those of a stopped one may still be ending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activity {
    Running,
    /// It is a suspended CronJob, and has Jobs that run.
    Finishing,
    Stopped,
    /// Its kind has nothing to stop it by.
    #[default]
    Unstoppable,
}

impl StopReason {
    /// Whether a copy that is doing this needs nothing more done to it.
    pub fn is_met_by(&self, activity: Activity) -> bool {
        match activity {
            Activity::Stopped => true,
            // A move carries what the Jobs write. Anywhere else, that would be lost.
            Activity::Finishing => matches!(self, Self::Moving { .. } | Self::Copying),
            Activity::Running | Activity::Unstoppable => false,
        }
    }

    /// A destination that has become ready may have acknowledged writes. Its move sees that too, and goes on instead.
    pub fn allows_stopping(&self, copy: &Value) -> bool {
        let has_some = |count: &str| copy["status"][count].as_i64() > Some(0);
        let is_ready = ["readyReplicas", "numberReady", "ready"]
            .into_iter()
            .any(has_some);
        *self != Self::Returning || !is_ready
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Moving { to } => write!(f, "its data is moving to {to}"),
            Self::Copying => f.write_str("its files are being copied to its standby"),
            Self::Superseded => f.write_str("its claims no longer hold the current data"),
            Self::DataIsElsewhere => f.write_str("the data of its application is elsewhere"),
            Self::Returning => f.write_str("its move is going back"),
        }
    }
}

/// What a copy is stopped by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    Replicas,
    Suspend,
    /// A DaemonSet is given one that no Node matches.
    NodeSelector,
    /// A bare Pod has no other.
    Deletion,
}

impl Switch {
    /// A custom kind's `suspend` is not trusted: it often stops only the operator, and leaves the Pods.
    pub fn of(kind: &Resource, has_a_count: bool) -> Option<Self> {
        if kind.is(&kinds::JOB) || kind.is(&kinds::CRON_JOB) {
            Some(Self::Suspend)
        } else if kind.is(&kinds::DAEMON_SET) {
            Some(Self::NodeSelector)
        } else if kind.is(&kinds::POD) {
            Some(Self::Deletion)
        } else {
            has_a_count.then_some(Self::Replicas)
        }
    }

    pub fn of_copy(kind: &Resource, copy: &Value) -> Option<Self> {
        Self::of(kind, copy["spec"]["replicas"].is_i64())
    }
}

pub fn can_stop(kind: &Resource, copy: &Value) -> bool {
    Switch::of_copy(kind, copy).is_some()
}

/// The merge patch that stops a copy, if one can.
pub fn stopping(kind: &Resource, copy: &Value) -> Option<Value> {
    let (spec, earlier) = match Switch::of_copy(kind, copy)? {
        Switch::Replicas => (json!({"replicas": 0}), copy["spec"]["replicas"].to_string()),
        Switch::Suspend => (json!({"suspend": true}), "true".to_owned()),
        Switch::NodeSelector => (selecting_nodes(json!("true")), "true".to_owned()),
        Switch::Deletion => return None,
    };
    // Whoever scales a stopped copy up does not change what it will start with.
    let note = note_on(copy).unwrap_or(&earlier);
    Some(json!({"metadata": {"annotations": {names::STOPPED: note}}, "spec": spec}))
}

/// The merge patch that undoes [`stopping`]. `None` unless it was we who stopped the copy.
pub fn starting(kind: &Resource, copy: &Value) -> Option<Value> {
    let note = note_on(copy)?;
    let mut patch =
        json!({"metadata": {"annotations": {names::STOPPED: null, names::OUTDATED: null}}});
    match Switch::of_copy(kind, copy) {
        Some(Switch::Replicas) => {
            let count: u32 = note.parse().unwrap_or(1);
            patch["spec"] = json!({"replicas": count});
            patch["metadata"]["annotations"][names::RESTARTED_WITH] = json!(count.to_string());
        }
        Some(Switch::Suspend) => patch["spec"] = json!({"suspend": false}),
        Some(Switch::NodeSelector) => patch["spec"] = selecting_nodes(Value::Null),
        Some(Switch::Deletion) | None => {}
    }
    Some(patch)
}

/// Whether a move has carried newer data to it since it was stopped, so that only an update may start it.
pub fn is_outdated(copy: &Value) -> bool {
    note_on(copy).is_some() && !copy["metadata"]["annotations"][names::OUTDATED].is_null()
}

/// The copy as it is once it has been started again.
pub fn started<'a>(kind: &Resource, copy: &'a Value) -> Cow<'a, Value> {
    let mut started = Cow::Borrowed(copy);
    if let Some(patch) = starting(kind, copy) {
        json_patch::merge(started.to_mut(), &patch);
    }
    started
}

fn note_on(copy: &Value) -> Option<&str> {
    copy["metadata"]["annotations"][names::STOPPED].as_str()
}

fn selecting_nodes(value: Value) -> Value {
    json!({"template": {"spec": {"nodeSelector": {names::STOPPED: value}}}})
}
