//! The clusters as a story finds them, and the federated objects that users keep there with kubectl.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::server::{Clusters, Id, Server};
use crate::api::{
    Resource, config::ConfigSpec, crds, decode, kinds, names, type_config::FederatedType,
};

pub const HOST: &str = "host";
/// What the host is called once another has been restored in its place.
pub const FORMER_HOST: &str = "former-host";
pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
pub const CLUSTERS: [&str; 4] = ["a", "b", "c", HOST];
pub const SHOP: &str = "shop";
pub const SYSTEM: &str = names::DEFAULT_SYSTEM_NAMESPACE;
/// Of the Deployment `api`, which a policy divides. `web` is placed by itself.
pub const API_REPLICAS: i64 = 9;
pub const BAD_IMAGE: &str = "bad";

/// The types that are enabled from the start.
pub static TYPES: LazyLock<Vec<FederatedType>> = LazyLock::new(|| {
    let targets = [
        kinds::NAMESPACE,
        kinds::CONFIG_MAP,
        kinds::DEPLOYMENT,
        kinds::PERSISTENT_VOLUME_CLAIM,
        kinds::SERVICE,
    ];
    targets.iter().map(wrap).collect()
});

/// Every member has both storage classes. Manifests ask for the first.
pub const CLASSES: [&str; 2] = ["standard", "fast"];
pub const PROVISIONER: &str = "model";

fn wrap(target: &Resource) -> FederatedType {
    FederatedType::wrapping(
        target,
        names::DEFAULT_FEDERATED_GROUP,
        names::DEFAULT_FEDERATED_VERSION,
    )
}

/// A host with a control plane and nothing else. It is made once, since the CRDs are large.
static INSTALLED: LazyLock<Server> = LazyLock::new(|| {
    let mut host = Server::new(HOST);
    host.apply(&Id::new("namespaces", "", SYSTEM), &json!({}));
    for crd in crds::fixed(&[]) {
        define(&mut host, &crd);
    }
    host.apply(&settings(), &json!({"spec": config()}));
    for kind in TYPES.iter() {
        enable(&mut host, kind);
    }
    host
});

/// The same, with the types of an application that has data.
static INSTALLED_FOR_DATA: LazyLock<Server> = LazyLock::new(|| {
    let mut host = INSTALLED.clone();
    for target in [kinds::STATEFUL_SET, kinds::JOB, kinds::CRON_JOB] {
        enable(&mut host, &wrap(&target));
    }
    host
});

fn define(host: &mut Server, crd: &crds::CustomResourceDefinition) {
    let name = crd.metadata.name.as_deref().unwrap();
    host.apply(&Id::new(&kinds::CRD.plural, "", name), &json!(crd));
}

fn enable(host: &mut Server, kind: &FederatedType) {
    let has_replicas = [kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(&kind.target);
    define(host, &crds::federated(kind, &[], has_replicas));
    let id = Id::new(&kinds::TYPE_CONFIG.plural, SYSTEM, &kind.name());
    host.apply(&id, &json!(kind.to_config(SYSTEM)));
}

pub fn config() -> ConfigSpec {
    let config = json!({
        "scope": "Cluster",
        "deletionGuard": {"threshold": 2, "delay": "20s"},
        "controllerDuration": {"unavailableDelay": "30s", "cacheSyncTimeout": "40s"},
        "clusterHealthCheck": {"period": "2s", "timeout": "1s", "failureThreshold": 3},
    });
    decode(&config).unwrap()
}

/// The host's KubeFedConfig.
pub fn settings() -> Id {
    Id::new(&kinds::CONFIG.plural, SYSTEM, names::CONFIG)
}

pub fn cluster_named(name: &str) -> &'static str {
    CLUSTERS.into_iter().find(|known| *known == name).unwrap()
}

/// A federated object, by the plural of its copies.
pub fn federated(plural: &str, name: &str) -> Id {
    Id::new(&format!("federated{plural}"), SHOP, name)
}

pub fn is_federated(id: &Id) -> bool {
    id.namespace == SHOP && id.plural.starts_with("federated")
}

pub fn namespace() -> Id {
    federated("namespaces", SHOP)
}

pub fn owner_of(copy: &Id) -> Id {
    federated(&copy.plural, &copy.name)
}

pub fn copy_of(owner: &Id) -> Id {
    let plural = owner.plural.trim_start_matches("federated");
    let namespace = if plural == "namespaces" { "" } else { SHOP };
    Id::new(plural, namespace, &owner.name)
}

/// A member's KubeFedCluster.
pub fn record(member: &str) -> Id {
    Id::new(&kinds::MEMBER.plural, SYSTEM, member)
}

/// The token that the host stores for a member.
pub fn stored_token(host: &Server, member: &str) -> Option<String> {
    let name = host.get(&record(member))?["spec"]["secretRef"]["name"].as_str()?;
    let secret = host.get(&Id::new("secrets", SYSTEM, name))?;
    let encoded = secret["data"][names::TOKEN_KEY].as_str()?;
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

pub fn policy() -> Id {
    Id::new(&kinds::PROPAGATED_POLICY.plural, SHOP, "spread")
}

pub fn override_policy() -> Id {
    Id::new(&kinds::OVERRIDE_POLICY.plural, SHOP, "mirror")
}

pub fn rollout_policy() -> Id {
    Id::new(&kinds::ROLLOUT_POLICY.plural, SHOP, "staged")
}

pub fn standby_policy() -> Id {
    Id::new(&kinds::STANDBY_POLICY.plural, SHOP, "standby")
}

pub fn definition(plural: &str) -> Id {
    let name = format!("{plural}.{}", names::DEFAULT_FEDERATED_GROUP);
    Id::new(&kinds::CRD.plural, "", &name)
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

pub fn deployment(name: &str, replicas: i64, image: &str, settings: &str) -> Value {
    json!({"spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": pods(name, image, settings),
    }})
}

pub fn member_record(member: &str) -> Value {
    json!({
        "metadata": {"labels": {"env": "prod", "tier": "old"}},
        "spec": {"apiEndpoint": format!("https://{member}"), "secretRef": {"name": member}},
    })
}

fn federated_manifest(plural: &str, name: &str, placement: Value, template: Value) -> (Id, Value) {
    let mut types = TYPES.iter();
    let kind = types.find(|kind| kind.target.plural == plural).unwrap();
    let object = json!({
        "apiVersion": kind.federated.api_version(),
        "kind": kind.federated.kind,
        "spec": {"placement": placement, "template": template},
    });
    (federated(plural, name), object)
}

/// The federated objects and policies as they are in git.
pub fn manifests() -> Vec<(Id, Value)> {
    let map = |name, placement| {
        let template = json!({"data": {"key": "1"}});
        federated_manifest("configmaps", name, placement, template)
    };
    let service = |name, placement| {
        let template = json!({"spec": {"selector": {"app": name}}});
        federated_manifest("services", name, placement, template)
    };
    let selectors = json!([
        {"kind": "FederatedDeployment", "name": "api"},
        {"kind": "FederatedService", "name": "api"},
    ]);
    let spread = json!({"spec": {
        "resourceSelectors": selectors,
        "distribution": {"strategy": "WeightedDistribution", "rebalance": true},
        "failover": {"tolerationSeconds": 10},
        "propagateDependencies": true,
    }});
    let mirror = json!({"spec": {
        "resourceSelectors": [selectors[0]],
        "rules": [{"targetClusters": listing(&["b"]), "images": [{"registry": "mirror.example"}]}],
    }});
    let api = deployment("api", API_REPLICAS, "app:1", "v1");
    let web = deployment("web", 2, "app:1", "pages");
    let claim = json!({"spec": {}});
    vec![
        federated_manifest("namespaces", SHOP, matching("env", "prod"), json!({})),
        (policy(), spread),
        (override_policy(), mirror),
        federated_manifest("deployments", "api", Value::Null, api),
        federated_manifest("deployments", "web", listing(&["a"]), web),
        service("api", Value::Null),
        service("web", listing(&["a"])),
        federated_manifest(
            "persistentvolumeclaims",
            "data",
            listing(&["a", "b"]),
            claim,
        ),
        map("v1", json!({})),
        map("v2", Value::Null),
        map("pages", everywhere()),
        map("notes", matching("tier", "old")),
    ]
}

/// A host with a control plane, and three clusters that have not joined.
pub fn unjoined() -> Clusters {
    let members = MEMBERS.map(|name| (name, Server::new(name)));
    let host = (HOST, INSTALLED.clone());
    members.into_iter().chain([host]).collect()
}

/// The same, with storage in those clusters.
pub fn with_storage() -> Clusters {
    let mut clusters = unjoined();
    clusters.insert(HOST, INSTALLED_FOR_DATA.clone());
    for member in MEMBERS {
        for class in CLASSES {
            let id = Id::new(&kinds::STORAGE_CLASS.plural, "", class);
            let server = clusters.get_mut(member).unwrap();
            server.apply(&id, &json!({"provisioner": PROVISIONER}));
        }
    }
    clusters
}

/// A host with three members, which were joined by hand, and with the [`manifests`].
pub fn federation() -> Clusters {
    let mut clusters = unjoined();
    for member in MEMBERS {
        let server = clusters.get_mut(member).unwrap();
        let token = server.issue_token(&Id::new("secrets", "kube-system", "controller"));
        let secret = json!({"data": {names::TOKEN_KEY: BASE64_STANDARD.encode(token)}});
        let host = clusters.get_mut(HOST).unwrap();
        host.apply(&Id::new("secrets", SYSTEM, member), &secret);
        host.apply(&record(member), &member_record(member));
    }
    let host = clusters.get_mut(HOST).unwrap();
    host.apply(
        &Id::new("namespaces", "", SHOP),
        &json!({"metadata": {"labels": {"of": HOST}}}),
    );
    for (id, object) in manifests() {
        host.apply(&id, &object);
    }
    clusters
}
