//! The clusters, and the application that users keep in them.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Value, json};

use super::server::{Id, Server};
use crate::api::{config::ConfigSpec, kinds, names, type_config::FederatedType};

pub const HOST: &str = "host";
pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
pub const SHOP: &str = "shop";
pub const SYSTEM: &str = names::DEFAULT_SYSTEM_NAMESPACE;
/// Of the Deployment `api`, which a policy divides. `web` is placed by itself.
pub const API_REPLICAS: i64 = 9;
pub const BAD_IMAGE: &str = "bad";

pub type Clusters = BTreeMap<&'static str, Server>;

pub static TYPES: LazyLock<Vec<FederatedType>> = LazyLock::new(|| {
    let targets = [
        kinds::NAMESPACE,
        kinds::CONFIG_MAP,
        kinds::DEPLOYMENT,
        kinds::PERSISTENT_VOLUME_CLAIM,
        kinds::SERVICE,
    ];
    let wrap = |target| {
        FederatedType::wrapping(
            target,
            names::DEFAULT_FEDERATED_GROUP,
            names::DEFAULT_FEDERATED_VERSION,
        )
    };
    targets.iter().map(wrap).collect()
});

pub fn config() -> ConfigSpec {
    let config = json!({
        "scope": "Cluster",
        "deletionGuard": {"threshold": 2, "delay": "20s"},
        "controllerDuration": {"unavailableDelay": "30s", "cacheSyncTimeout": "40s"},
        "clusterHealthCheck": {"period": "2s", "timeout": "1s", "failureThreshold": 3},
    });
    serde_json::from_value(config).unwrap()
}

/// A federated object, by the plural of its copies.
pub fn federated(plural: &str, name: &str) -> Id {
    Id::new(&format!("federated{plural}"), SHOP, name)
}

pub fn namespace() -> Id {
    federated("namespaces", SHOP)
}

pub fn owner_of(copy: &Id) -> Id {
    federated(&copy.plural, &copy.name)
}

pub fn copy_of(owner: &Id) -> Id {
    let plural = owner.plural.trim_start_matches("federated");
    Id::new(
        plural,
        if plural == "namespaces" { "" } else { SHOP },
        &owner.name,
    )
}

pub fn record(member: &str) -> Id {
    Id::new("kubefedclusters", SYSTEM, member)
}

pub fn policy() -> Id {
    Id::new(&kinds::PROPAGATED_POLICY.plural, SHOP, "spread")
}

pub fn override_policy() -> Id {
    Id::new(&kinds::OVERRIDE_POLICY.plural, SHOP, "mirror")
}

pub fn definition(plural: &str) -> Id {
    Id::new(
        "customresourcedefinitions",
        "",
        &format!("{plural}.{}", names::DEFAULT_FEDERATED_GROUP),
    )
}

pub fn listing(members: &[&str]) -> Value {
    json!({"clusters": members.iter().map(|name| json!({"name": name})).collect::<Value>()})
}

pub fn matching(key: &str, value: &str) -> Value {
    json!({"clusterSelector": {"matchLabels": {key: value}}})
}

pub fn everywhere() -> Value {
    json!({"clusterSelector": {}})
}

pub fn pods(app: &str, image: &str, settings: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": {
        "containers": [{"name": "app", "image": image}],
        "volumes": [{"name": "settings", "configMap": {"name": settings}}],
    }})
}

pub fn member_record() -> Value {
    json!({"metadata": {"labels": {"env": "prod", "tier": "old"}}})
}

/// The application as it is in git.
pub fn manifests() -> Vec<(Id, Value)> {
    let object = |plural: &str, name: &str, placement: Value, template: Value| {
        let kind = TYPES
            .iter()
            .find(|kind| kind.target.plural == plural)
            .unwrap();
        let spec = json!({"placement": placement, "template": template});
        (
            federated(plural, name),
            json!({"apiVersion": kind.federated.api_version(), "kind": kind.federated.kind, "spec": spec}),
        )
    };
    let deployment = |name, replicas, settings| json!({"spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": pods(name, "app:1", settings)}});
    let map =
        |name, placement| object("configmaps", name, placement, json!({"data": {"key": "1"}}));
    let service = |name| json!({"spec": {"selector": {"app": name}}});
    let selectors = json!([{"kind": "FederatedDeployment", "name": "api"}, {"kind": "FederatedService", "name": "api"}]);
    let spread = json!({"spec": {
        "resourceSelectors": selectors,
        "distribution": {"strategy": "WeightedDistribution", "rebalance": true},
        "failover": {"tolerationSeconds": 10},
        "propagateDependencies": true,
    }});
    let rule =
        json!({"targetClusters": listing(&["b"]), "images": [{"registry": "mirror.example"}]});
    vec![
        object("namespaces", SHOP, matching("env", "prod"), json!({})),
        (policy(), spread),
        (
            override_policy(),
            json!({"spec": {"resourceSelectors": [selectors[0]], "rules": [rule]}}),
        ),
        object(
            "deployments",
            "api",
            Value::Null,
            deployment("api", API_REPLICAS, "v1"),
        ),
        object(
            "deployments",
            "web",
            listing(&["a"]),
            deployment("web", 2, "pages"),
        ),
        object("services", "api", Value::Null, service("api")),
        object("services", "web", listing(&["a"]), service("web")),
        object(
            "persistentvolumeclaims",
            "data",
            listing(&["a", "b"]),
            json!({"spec": {}}),
        ),
        map("v1", json!({})),
        map("v2", Value::Null),
        map("pages", everywhere()),
        map("notes", matching("tier", "old")),
    ]
}

/// A host with the application, and members with nothing.
pub fn clusters() -> Clusters {
    let mut host = Server::new(HOST);
    for name in [SHOP, SYSTEM] {
        host.apply(
            &Id::new("namespaces", "", name),
            &json!({"metadata": {"labels": {"of": HOST}}}),
        );
    }
    for kind in TYPES.iter() {
        host.apply(&definition(&kind.federated.plural), &json!({}));
        let config = json!(kind.to_config(SYSTEM));
        host.apply(
            &Id::new("federatedtypeconfigs", SYSTEM, &kind.name()),
            &config,
        );
    }
    for member in MEMBERS {
        host.apply(&record(member), &member_record());
    }
    for (id, object) in manifests() {
        host.apply(&id, &object);
    }
    let members = MEMBERS.map(|name| (name, Server::new(name)));
    members.into_iter().chain([(HOST, host)]).collect()
}
