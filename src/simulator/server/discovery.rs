//! The types that a server serves, and how it tells of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::{Resource, kinds};

const VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

const BUILT_IN: [Resource; 27] = [
    kinds::AUTOSCALER,
    kinds::CLUSTER_ROLE,
    kinds::CLUSTER_ROLE_BINDING,
    kinds::CONFIG_MAP,
    kinds::CRD,
    kinds::CRON_JOB,
    kinds::DAEMON_SET,
    kinds::DEPLOYMENT,
    kinds::ENDPOINTS,
    kinds::EVENT,
    kinds::INGRESS,
    kinds::JOB,
    kinds::NAMESPACE,
    kinds::NODE,
    kinds::PERSISTENT_VOLUME,
    kinds::PERSISTENT_VOLUME_CLAIM,
    kinds::POD,
    kinds::PRIORITY_CLASS,
    kinds::REPLICA_SET,
    kinds::REPLICATION_CONTROLLER,
    kinds::ROLE,
    kinds::ROLE_BINDING,
    kinds::SECRET,
    kinds::SERVICE,
    kinds::SERVICE_ACCOUNT,
    kinds::STATEFUL_SET,
    kinds::STORAGE_CLASS,
];

/// The built-in types, and those of the stored CRDs, by their plurals.
#[derive(Clone)]
pub struct ServedTypes(BTreeMap<String, Resource>);

impl Default for ServedTypes {
    fn default() -> Self {
        Self(BUILT_IN.map(|kind| (kind.plural.to_string(), kind)).into())
    }
}

impl ServedTypes {
    pub fn has(&self, plural: &str) -> bool {
        self.0.contains_key(plural)
    }

    pub fn has_generations(&self, plural: &str) -> bool {
        let is_custom = |kind: &Resource| kind.group.ends_with(".kubefed.io");
        matches!(plural, "cronjobs" | "deployments" | "jobs" | "statefulsets")
            || self.0.get(plural).is_some_and(is_custom)
    }

    pub fn follow(&mut self, definition: &Value, is_gone: bool) {
        let spec = &definition["spec"];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let plural = text(&spec["names"]["plural"]);
        if is_gone {
            self.0.remove(&plural);
            return;
        }
        let kind = Resource {
            group: text(&spec["group"]).into(),
            version: text(&spec["versions"][0]["name"]).into(),
            kind: text(&spec["names"]["kind"]).into(),
            plural: plural.clone().into(),
            namespaced: spec["scope"] == "Namespaced",
        };
        self.0.insert(plural, kind);
    }

    /// What is at a path that names no type.
    pub fn describe(&self, path: &str) -> Option<Value> {
        match path {
            "/version" => Some(json!({"gitVersion": "v1.34.0"})),
            "/api" => Some(self.groups(str::is_empty)),
            "/apis" => Some(self.groups(|group| !group.is_empty())),
            _ => self.version(path.splitn(3, '/').nth(2)?),
        }
    }

    fn groups(&self, is_asked_for: fn(&str) -> bool) -> Value {
        let mut groups = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for kind in self.0.values().filter(|kind| is_asked_for(&kind.group)) {
            let versions = groups.entry(&kind.group).or_default();
            versions.entry(&kind.version).or_default().push(json!({
                "resource": kind.plural,
                "responseKind": {"kind": kind.kind},
                "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
                "singularResource": kind.kind.to_lowercase(),
                "verbs": VERBS,
            }));
        }
        let mut items = Vec::new();
        for (group, versions) in groups {
            let versions: Value = versions
                .into_iter()
                .map(|(version, resources)| json!({"version": version, "resources": resources}))
                .collect();
            items.push(json!({"metadata": {"name": group}, "versions": versions}));
        }
        json!({"items": items})
    }

    fn version(&self, api_version: &str) -> Option<Value> {
        let describe = |kind: &Resource| {
            json!({
                "name": kind.plural,
                "kind": kind.kind,
                "namespaced": kind.namespaced,
                "singularName": kind.kind.to_lowercase(),
                "verbs": VERBS,
            })
        };
        let served = self.0.values();
        let served = served.filter(|kind| kind.api_version() == api_version);
        let resources: Vec<_> = served.map(describe).collect();
        if resources.is_empty() {
            return None;
        }
        Some(json!({"groupVersion": api_version, "resources": resources}))
    }
}
