//! Whether a copy is doing its job, judged by its own status.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::removal::replacements::Running;
use crate::api::{Meta, Resource, if_it_fits, kinds};

/// As much of a copy as its health depends on. Any kind may use these names for something else, so whatever
/// has another shape counts as absent.
#[derive(Debug, Deserialize)]
pub struct Vitals {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "if_it_fits")]
    spec: Spec,
    pub status: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Deserialize)]
struct Spec {
    replicas: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    observed_generation: Option<i64>,
    replicas: i64,
    ready_replicas: Option<i64>,
    updated_replicas: Option<i64>,
    available_replicas: i64,
    desired_number_scheduled: i64,
    number_ready: i64,
    phase: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// What is not right yet.
    pub trouble: Option<String>,
    pub replicas: Option<Replicas>,
    /// Whether it is a Job that has completed or failed.
    pub finished: bool,
    /// What a DaemonSet wants and has ready, which are not replicas to be summed.
    daemons: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replicas {
    pub wanted: i64,
    pub ready: i64,
    pub updated: i64,
    pub available: i64,
}

impl Health {
    pub fn running(&self) -> Running {
        let replicas = self.replicas.map(|it| (it.wanted, it.ready));
        let (asked, ready) = replicas.or(self.daemons).unwrap_or_default();
        Running::Copy { asked, ready }
    }
}

impl Vitals {
    pub fn health(&self, kind: &Resource) -> Health {
        let status: Status = self
            .status
            .as_ref()
            .and_then(|status| serde_json::from_str(status.get()).ok())
            .unwrap_or_default();
        let is = |name: &str| {
            status
                .conditions
                .iter()
                .any(|condition| condition.r#type == name && condition.status == "True")
        };
        let finished = kind.is(&kinds::JOB) && (is("Complete") || is("Failed"));
        let replicas = self.spec.replicas.map(|wanted| Replicas {
            wanted,
            ready: status.ready_replicas.unwrap_or(0),
            updated: status.updated_replicas.unwrap_or(0),
            available: status.available_replicas,
        });
        let trouble = if kind.is(&kinds::JOB) {
            (!is("Complete")).then(|| {
                if finished {
                    "the Job failed"
                } else {
                    "the Job has not finished"
                }
                .to_owned()
            })
        } else {
            self.trouble(kind, &status, replicas)
        };
        // Until its controller has counted the Nodes, it wants at least one Pod.
        let at_least = i64::from(status.observed_generation.is_none());
        let daemons = kind.is(&kinds::DAEMON_SET).then(|| {
            (
                status.desired_number_scheduled.max(at_least),
                status.number_ready,
            )
        });
        Health {
            trouble,
            replicas,
            finished,
            daemons,
        }
    }

    fn trouble(
        &self,
        kind: &Resource,
        status: &Status,
        replicas: Option<Replicas>,
    ) -> Option<String> {
        // A custom kind may have replicas and yet not count the ready ones.
        let counted = replicas.filter(|_| kind.group == "apps" || status.ready_replicas.is_some());
        let failing = status.conditions.iter().find(|condition| {
            ["Ready", "Available", "Established"].contains(&condition.r#type.as_str())
                && condition.status == "False"
        });
        if self.metadata.is_terminating() {
            Some("it is being deleted".into())
        } else if let Some(Replicas { wanted, ready, .. }) =
            counted.filter(|replicas| replicas.ready < replicas.wanted)
        {
            Some(format!("{ready} of {wanted} replicas are ready"))
        } else if status
            .observed_generation
            .is_some_and(|observed| observed < self.metadata.generation)
        {
            Some("its controller has not seen the latest change".into())
        } else if kind.is(&kinds::DEPLOYMENT)
            && status.updated_replicas.unwrap_or(status.replicas) < status.replicas
        {
            Some("old replicas are still running".into())
        } else if status.number_ready < status.desired_number_scheduled {
            Some(format!(
                "{} of {} Pods are ready",
                status.number_ready, status.desired_number_scheduled
            ))
        } else if kind.is(&kinds::PERSISTENT_VOLUME_CLAIM) && status.phase != "Bound" {
            Some("the claim is not bound".into())
        } else {
            failing.map(|condition| {
                format!(
                    "{} is False: {}",
                    condition.r#type,
                    condition.reason.as_deref().unwrap_or("no reason given")
                )
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_judged_by_its_own_status() {
        let widget = Resource::namespaced("example.com", "v1", "Widget", "widgets");
        for (kind, spec, status, trouble) in [
            (&kinds::CONFIG_MAP, json!(null), json!(null), None),
            (
                &kinds::DEPLOYMENT,
                json!({"replicas": 2}),
                json!({"readyReplicas": 1}),
                Some("1 of 2 replicas are ready"),
            ),
            (
                &kinds::DEPLOYMENT,
                json!({"replicas": 2}),
                json!({"readyReplicas": 2, "observedGeneration": 2}),
                None,
            ),
            (
                &kinds::DEPLOYMENT,
                json!({"replicas": 0}),
                json!({"observedGeneration": 1}),
                Some("its controller has not seen the latest change"),
            ),
            (
                &kinds::JOB,
                json!({}),
                json!({"conditions": [{"type": "Failed", "status": "True"}]}),
                Some("the Job failed"),
            ),
            (&widget, json!({"replicas": 2}), json!({}), None),
            (&widget, json!({"replicas": "many"}), json!("fine"), None),
            (
                &widget,
                json!({}),
                json!({"conditions": [{"type": "Ready", "status": "False", "reason": "No"}]}),
                Some("Ready is False: No"),
            ),
        ] {
            let copy =
                json!({"metadata": {"generation": 2}, "spec": spec, "status": status}).to_string();
            assert_eq!(
                serde_json::from_str::<Vitals>(&copy)
                    .unwrap()
                    .health(kind)
                    .trouble
                    .as_deref(),
                trouble,
                "{copy}"
            );
        }
    }
}
