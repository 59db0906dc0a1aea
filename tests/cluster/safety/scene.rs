//! A namespace in a federation that one test at a time may disrupt, and the objects to put in it.

use std::{
    ops::{Deref, DerefMut},
    sync::{Mutex, MutexGuard},
    thread,
};

use serde_json::{Value, json};

use crate::{
    controller::{Objects, config_map, federated, with},
    support::{Api, Federation, SYSTEM, eventually, eventually_eq},
};

pub const MEMBERS: [&str; 3] = ["a", "b", "c"];
pub const MANAGED: &str = "/metadata/labels/kubefed.io~1managed";
pub const CLAIM: &str = "PersistentVolumeClaim";

static FEDERATION: Mutex<Option<Federation>> = Mutex::new(None);

/// A test must leave the members joined and the controller running. After one that fails, the next
/// gets a new federation.
pub struct Scene {
    federation: MutexGuard<'static, Option<Federation>>,
    pub ns: String,
}

fn start() -> Federation {
    let federation = Federation::of(&MEMBERS)
        .config(json!({
            "clusterHealthCheck": {"timeout": "30s"},
            "controllerDuration": {"unavailableDelay": "20s"},
            "leaderElect": {"leaseDuration": "120s", "renewDeadline": "100s"},
            "featureGates": [{"name": "CrossClusterServiceDiscovery", "configuration": "Enabled"}],
            // Only `confirm` ends a wait, so a deletion that is braked by mistake fails its test.
            "deletionGuard": {"delay": "1h"},
        }))
        .start_lasting();
    for kind in ["persistentvolumeclaims", "statefulsets.apps", "crds"] {
        federation.kubefedctl(&format!("enable {kind}")).ok();
    }
    federation
}

impl Scene {
    /// Every member has the label `NAMESPACE=prod`, by which the namespace is placed.
    pub fn new(prefix: &str) -> Self {
        let mut federation = FEDERATION.lock().unwrap_or_else(|error| error.into_inner());
        let ns = federation
            .get_or_insert_with(start)
            .host()
            .namespace(prefix);
        let scene = Self { federation, ns };
        for member in MEMBERS {
            scene.relabel(member, "prod");
        }
        scene.federate_namespace();
        scene
    }

    pub fn federate_namespace(&self) {
        let namespace = federated("Namespace", &self.ns, self.by_label());
        self.objects("Namespace").create(&namespace, "True a b c");
    }

    pub fn by_label(&self) -> Value {
        json!({"placement": {"clusterSelector": {"matchLabels": {&self.ns: "prod"}}}})
    }

    pub fn relabel(&self, member: &str, value: &str) {
        self.label(member, json!({&self.ns: value}));
    }

    pub fn objects<'a>(&'a self, kind: &'a str) -> Objects<'a> {
        Objects {
            fed: self,
            kind,
            namespace: &self.ns,
        }
    }

    pub fn create(&self, object: &Value) {
        self.host().create(&self.ns, object);
    }

    pub fn records(&self) -> Api {
        self.host().api("KubeFedCluster", SYSTEM)
    }

    pub fn guard(&self, settings: Value) {
        let config = self.host().api("KubeFedConfig", SYSTEM);
        let restarts = || {
            self.controller
                .log()
                .matches("KubeFedConfig changed")
                .count()
        };
        let before = restarts();
        config.merge("kubefed", json!({"spec": {"deletionGuard": settings}}));
        eventually("the new settings to be in force", || restarts() > before);
    }

    /// Returns once the controller has dealt with a later object, so that what it has not done, it
    /// did not mean to do.
    pub fn settle(&self) {
        let name = format!("marker-{}", fastrand::u32(..));
        let namespace = self.host().namespace("marker");
        self.host().create(&namespace, &config_map(&name, "1"));
        let markers = self.host().api("FederatedConfigMap", &namespace);
        markers.wait_condition(&name, "Propagation", "False");
    }

    /// Whether the member has the object, and is not deleting it.
    pub fn holds(&self, member: &str, kind: &str, name: &str) -> bool {
        let copy = self.cluster(member).api(kind, &self.ns).get(name);
        copy.is_some_and(|copy| copy["metadata"]["deletionTimestamp"].is_null())
    }

    /// Does the work of a member's own controllers and Nodes.
    pub fn set_ready(&self, member: &str, kind: &str, name: &str, ready: i64) {
        let copies = self.cluster(member).api(kind, &self.ns);
        copies.wait_for(name);
        copies.set_ready(name, ready);
    }

    /// Makes this many replicas ready in each of the members, and waits until the host knows.
    pub fn serve(&self, members: &[&str], kind: &str, name: &str, each: i64) {
        for member in members {
            self.set_ready(member, kind, name, each);
        }
        let objects = self.objects(kind).on_host();
        let total = each * members.len() as i64;
        objects.wait_until(name, "be served", |it| {
            it["status"]["readyReplicas"] == total
        });
    }

    /// What the members' Deployments are asked to run, as `a=3 b=6`.
    pub fn spread(&self, name: &str) -> String {
        let counts = MEMBERS.iter().filter_map(|member| {
            let copy = self.cluster(member).api("Deployment", &self.ns).get(name)?;
            Some(format!("{member}={}", copy["spec"]["replicas"]))
        });
        counts.collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn becomes(&self, name: &str, spread: &str) {
        eventually_eq(name, spread, || self.spread(name));
    }

    /// The UID and generation of each member's Deployment, which any write would change.
    pub fn versions(&self, name: &str) -> [Value; 3] {
        MEMBERS.map(|member| {
            let copy = self.cluster(member).api("Deployment", &self.ns).get(name);
            let metadata = copy.unwrap_or_default()["metadata"].take();
            json!([metadata["uid"], metadata["generation"]])
        })
    }

    /// Removes a federated object as the loss of the host would, while no controller runs.
    pub fn lose(&self, kind: &str, name: &str) {
        let objects = self.objects(kind).on_host();
        objects.merge(name, json!({"metadata": {"finalizers": null}}));
        objects.delete(name);
    }

    /// The labels of `a`, as `join` takes them.
    pub fn labels_for_rejoining(&self) -> String {
        let labels = self.records().field("a", "/metadata/labels");
        let keys = labels.as_object().unwrap().keys();
        keys.map(|key| format!("{key}=prod"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn rejoin(&self, member: &str) {
        let labels = self.labels_for_rejoining();
        self.kubefedctl(&format!("join {member} --wait --labels {labels}"))
            .ok();
    }

    /// Deletes the namespace's federated objects, so that later tests' counts are their own.
    pub fn clear(&self, kind: &str) {
        let objects = self.objects(kind).on_host();
        objects.names().iter().for_each(|name| objects.delete(name));
        eventually("the objects to go", || objects.names().is_empty());
    }
}

impl Deref for Scene {
    type Target = Federation;

    fn deref(&self) -> &Federation {
        self.federation.as_ref().unwrap()
    }
}

impl DerefMut for Scene {
    fn deref_mut(&mut self) -> &mut Federation {
        self.federation.as_mut().unwrap()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if thread::panicking() {
            *self.federation = None;
        }
    }
}

/// A workload whose Pods have the label `app=NAME`, with `pod` merged into their spec.
pub fn workload(kind: &str, name: &str, replicas: i64, pod: Value) -> Value {
    let labels = json!({"app": name});
    let pod = with(
        json!({"containers": [{"name": "app", "image": "app:1"}]}),
        pod,
    );
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    federated(kind, name, json!({"template": {"spec": spec}}))
}

pub fn deployment(name: &str, replicas: i64) -> Value {
    workload("Deployment", name, replicas, json!({}))
}

/// A StatefulSet whose claims are deleted with it.
pub fn taking_its_volumes(name: &str) -> Value {
    let retention = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let stateful = workload("StatefulSet", name, 1, json!({}));
    with(stateful, json!({"spec": {"template": {"spec": retention}}}))
}

pub fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

pub fn claim(name: &str) -> Value {
    federated(CLAIM, name, json!({"template": {"spec": claim_spec()}}))
}

pub fn service(name: &str, app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
    federated("Service", name, json!({"template": {"spec": spec}}))
}

/// The object with `placement: {}`, which leaves it to policies and workloads.
pub fn unplaced(object: Value) -> Value {
    with(
        object,
        json!({"spec": {"placement": {"clusterSelector": null}}}),
    )
}

pub fn mounting(config_map: &str) -> Value {
    json!({"volumes": [{"name": "settings", "configMap": {"name": config_map}}]})
}

pub fn mounting_claim(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

/// A policy for every object of these kinds in the namespace.
pub fn policy(kinds: &[&str], mut spec: Value) -> Value {
    let selector = |kind| json!({"kind": format!("Federated{kind}")});
    spec["resourceSelectors"] = kinds.iter().map(selector).collect();
    json!({
        "apiVersion": "policy.kubefed.io/v1alpha1", "kind": "PropagatedPolicy",
        "metadata": {"name": "policy"}, "spec": spec,
    })
}

pub fn divided() -> Value {
    json!({"distribution": {"strategy": "WeightedDistribution"}})
}

pub fn preference(target: &str, total: i64, clusters: Value) -> Value {
    json!({
        "apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference",
        "metadata": {"name": target},
        "spec": {"targetKind": "FederatedDeployment", "totalReplicas": total, "clusters": clusters},
    })
}
