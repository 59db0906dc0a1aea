//! Whether a copy asks for Pods.

use serde_json::Value;

use super::live_copy::{LiveCopy, Reading, read};
use crate::{
    api::{Resource, names},
    plan::data::stop::{Activity, Switch},
};

pub fn activity(kind: &Resource, live: &LiveCopy) -> Activity {
    of_reading(kind, live, &Reading::of(live))
}

pub(super) fn of_reading(kind: &Resource, live: &LiveCopy, copy: &Reading) -> Activity {
    let Reading { spec, status, .. } = copy;
    let Some(switch) = Switch::of(kind, spec.replicas.is_some()) else {
        return Activity::Unstoppable;
    };
    let is_stopped = match switch {
        Switch::Replicas => spec.replicas == Some(0),
        Switch::Suspend if spec.suspend && !status.active.is_empty() => return Activity::Finishing,
        Switch::Suspend => spec.suspend || status.is("Complete") || status.is("Failed"),
        Switch::NodeSelector => {
            let spec: Value = read(live.spec.as_deref());
            spec["template"]["spec"]["nodeSelector"][names::STOPPED] == "true"
        }
        Switch::Deletion => {
            copy.metadata.is_terminating() || ["Succeeded", "Failed"].contains(&&*status.phase)
        }
    };
    if is_stopped {
        Activity::Stopped
    } else {
        Activity::Running
    }
}
