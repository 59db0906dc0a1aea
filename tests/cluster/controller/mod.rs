//! Propagation, status and the controller process.

mod copies;
mod deletion;
mod outages;
mod placement;
mod process;
mod settings;
mod takeover;

use serde_json::{Value, json};

use crate::support::{Federation, eventually_eq};

/// A federated object of the default group that goes to every member, with `spec` merged in.
pub fn federated(kind: &str, name: &str, spec: Value) -> Value {
    let mut object = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": format!("Federated{kind}"),
        "metadata": {"name": name}, "spec": {"placement": {"clusterSelector": {}}},
    });
    json_patch::merge(&mut object["spec"], &spec);
    object
}

pub fn config_map(name: &str, value: &str) -> Value {
    federated(
        "ConfigMap",
        name,
        json!({"template": {"data": {"key": value}}}),
    )
}

pub fn pod_template() -> Value {
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "app", "image": "nginx:1.25"}]}})
}

pub fn deployment(name: &str) -> Value {
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": pod_template()});
    federated("Deployment", name, json!({"template": {"spec": spec}}))
}

fn job(name: &str) -> Value {
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "busybox:1"}]}});
    federated(
        "Job",
        name,
        json!({"template": {"spec": {"template": pod}}}),
    )
}

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

/// A patch that places an object in exactly these members.
pub fn placed_in(members: &[&str]) -> Value {
    json!({"spec": {"placement": {"clusters": members.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()}}})
}

/// The status of the current spec in a line: `True a b`, or `CheckClusters a b=UpdateFailed`.
pub fn standing(object: &Value) -> String {
    let (status, text) = (&object["status"], |value: &Value| {
        value.as_str().map(str::to_owned)
    });
    if status["observedGeneration"] != object["metadata"]["generation"] {
        return "outdated".into();
    }
    let propagation = &status["conditions"][0];
    assert_eq!(propagation["type"], "Propagation");
    let entry = |entry: &Value| {
        text(&entry["name"])
            .into_iter()
            .chain(text(&entry["status"]))
            .collect::<Vec<_>>()
            .join("=")
    };
    let verdict = text(&propagation["reason"]).or(text(&propagation["status"]));
    verdict
        .into_iter()
        .chain(
            status["clusters"]
                .as_array()
                .into_iter()
                .flatten()
                .map(entry),
        )
        .collect::<Vec<_>>()
        .join(" ")
}

/// The objects of one federated kind in one namespace.
pub struct Objects<'a> {
    pub fed: &'a Federation,
    pub kind: &'a str,
    pub namespace: &'a str,
}

impl Objects<'_> {
    pub fn on_host(&self) -> crate::support::Api {
        self.fed
            .host()
            .api(&format!("Federated{}", self.kind), self.namespace)
    }

    pub fn inside(&self, member: &str) -> crate::support::Api {
        self.fed.cluster(member).api(self.kind, self.namespace)
    }

    /// Waits for this [`standing`], and returns the object.
    #[track_caller]
    pub fn expect(&self, name: &str, expected: &str) -> Value {
        let api = self.on_host();
        api.wait_until(name, expected, |object| standing(object) == expected)
    }

    #[track_caller]
    pub fn create(&self, object: &Value, expected: &str) -> Value {
        self.fed.host().create(self.namespace, object);
        self.expect(object["metadata"]["name"].as_str().unwrap(), expected)
    }

    #[track_caller]
    pub fn edit(&self, name: &str, patch: Value, expected: &str) -> Value {
        self.on_host().merge(name, patch);
        self.expect(name, expected)
    }

    /// The members that have an object of this name, in a word.
    pub fn holders(&self, name: &str) -> String {
        self.fed
            .members()
            .iter()
            .filter(|member| self.inside(&member.name).get(name).is_some())
            .map(|member| &*member.name)
            .collect()
    }

    /// Waits until the record has the copy's current version, which shows that the controller has dealt with it.
    #[track_caller]
    pub fn wait_recorded(&self, name: &str, member: &str) {
        let records = self.fed.host().api("PropagatedVersion", self.namespace);
        eventually_eq("the recorded version is the copy's", true, || {
            let record = records.field(
                &format!("{}-{name}", self.kind.to_lowercase()),
                "/status/clusterVersions",
            );
            let version = version_of(&self.inside(member).require(name));
            record
                .as_array()
                .into_iter()
                .flatten()
                .any(|entry| entry["clusterName"] == member && entry["version"] == version)
        });
    }
}

fn version_of(copy: &Value) -> String {
    match copy["metadata"]["generation"].as_i64() {
        Some(generation) => format!("gen:{generation}"),
        None => format!(
            "rv:{}",
            copy["metadata"]["resourceVersion"].as_str().unwrap()
        ),
    }
}

/// The message of the object's first entry that has one.
pub fn message(object: &Value) -> &str {
    object["status"]["clusters"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|entry| entry["message"].as_str())
        .unwrap()
}
