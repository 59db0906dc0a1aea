//! What the referee is shown of a write.

use std::fmt;

use http::Method;
use serde_json::Value;

use crate::simulator::{
    scene::HOST,
    server::{Clusters, Id, Request, Server},
};

/// A write that a server has just accepted.
pub struct Write<'a> {
    pub cluster: &'static str,
    pub request: &'a Request,
    pub before: Option<&'a Value>,
    /// As they are after it.
    pub clusters: &'a Clusters,
    /// Whether a controller is at work.
    pub is_led: bool,
}

impl Write<'_> {
    pub fn id(&self) -> &Id {
        &self.request.id
    }

    pub fn after(&self) -> Option<&Value> {
        self.clusters[self.cluster].get(self.id())
    }

    pub fn host(&self) -> &Server {
        &self.clusters[HOST]
    }

    pub fn check_only_annotations_changed(&self) {
        let content = |object: Option<&Value>| {
            object.map(|object| [object["spec"].clone(), object["metadata"]["labels"].clone()])
        };
        assert_eq!(content(self.before), content(self.after()), "{self}");
    }

    /// What it has left that bears on data, for whoever reads a trace.
    pub fn detail(&self) -> String {
        let Some(after) = self.after() else {
            return String::new();
        };
        let annotations = &after["metadata"]["annotations"];
        let spec = &after["spec"];
        let status = &after["status"];
        let shown = match &*self.id().plural {
            "persistentvolumeclaims" => vec![&after["metadata"]["uid"], annotations],
            "datarecords" => vec![spec],
            "moves" if self.request.is_status => {
                vec![&status["phase"], &status["failure"], &status["conditions"]]
            }
            "standbypolicies" => vec![&status["workloads"], &status["conditions"]],
            "moves" => vec![spec],
            "rolloutpolicies" => vec![&status["revision"], &status["phase"], &status["message"]],
            "statefulsets" | "deployments" | "jobs" | "cronjobs" => vec![
                &spec["template"]["spec"]["containers"][0]["image"],
                &spec["replicas"],
                &spec["suspend"],
                &spec["completions"],
                &spec["persistentVolumeClaimRetentionPolicy"],
            ],
            _ if self.request.is_status => vec![&status["data"], &status["clusters"]],
            _ => vec![&spec["placement"]],
        };
        let shown = shown.into_iter().filter(|value| !value.is_null());
        shown.map(|value| format!(" {value}")).collect()
    }

    pub fn is_delete(&self) -> bool {
        self.request.method == Method::DELETE
    }
}

impl fmt::Display for Write<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = &self.request.method;
        let part = if self.request.is_status {
            "/status"
        } else {
            ""
        };
        write!(
            formatter,
            "{method} {}{part} in {}",
            self.id(),
            self.cluster
        )
    }
}
