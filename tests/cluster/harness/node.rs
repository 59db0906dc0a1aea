//! The stand-in node, judged by Kubernetes' own controllers.

use std::{sync::LazyLock, time::Duration};

use serde_json::{Value, json};

use crate::support::{Api, Cluster, Controllers, Fleet, Image, eventually, eventually_eq};

/// A namespace in the cluster that these tests share. Its name is also the name of its image.
struct Room {
    cluster: &'static Cluster,
    ns: String,
}

impl Room {
    fn with(image: Image) -> Self {
        static FLEET: LazyLock<Fleet> =
            LazyLock::new(|| Fleet::lasting(&[("host", Controllers::Nodes)]));
        let cluster = FLEET.host();
        let ns = cluster.namespace("node");
        cluster.api("ServiceAccount", &ns).wait_for("default");
        let room = Self { cluster, ns };
        room.set(image);
        room
    }

    fn set(&self, image: Image) {
        self.cluster.set_image(&self.ns, image);
    }

    fn api(&self, kind: &str) -> Api {
        self.cluster.api(kind, &self.ns)
    }

    fn containers(&self) -> Value {
        json!([{"name": "app", "image": self.ns}])
    }

    fn create(&self, api_version: &str, kind: &str, spec: Value) -> Api {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "app"}, "spec": spec});
        self.cluster.create(&self.ns, &object);
        self.api(kind)
    }

    fn job(&self, restart_policy: &str) -> Api {
        let pod = json!({"containers": self.containers(), "restartPolicy": restart_policy});
        self.create(
            "batch/v1",
            "Job",
            json!({"backoffLimit": 0, "template": {"spec": pod}}),
        )
    }
}

#[track_caller]
fn expect(api: &Api, pointer: &str, value: impl Into<Value>) {
    eventually_eq(pointer, value.into(), || api.field("app", pointer));
}

#[test]
fn a_stateful_set_gets_ready_pods_volumes_and_endpoints_and_gives_them_back() {
    let room = Room::with(Image::Runs);
    let labels = json!({"app": "app"});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    room.create(
        "v1",
        "Service",
        json!({"selector": labels, "ports": [{"port": 80}]}),
    );
    let sets = room.create(
        "apps/v1",
        "StatefulSet",
        json!({
            "replicas": 2, "serviceName": "app", "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": room.containers()}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }),
    );
    expect(&sets, "/status/readyReplicas", 2);
    expect(
        &room.api("Endpoints"),
        "/subsets/0/addresses/1/targetRef/kind",
        "Pod",
    );
    let claims = room.api("PersistentVolumeClaim");
    let bound = claims.require("data-app-1");
    assert_eq!(bound["status"]["phase"], "Bound");

    sets.delete("app");
    eventually("the Pods to go", || room.api("Pod").list().is_empty());
    claims.delete("data-app-1");
    room.api("PersistentVolume")
        .wait_gone(bound["spec"]["volumeName"].as_str().unwrap());
}

#[test]
fn a_pod_follows_what_its_image_does() {
    let room = Room::with(Image::Missing);
    let pods = room.create("v1", "Pod", json!({"containers": room.containers()}));
    let container = |field| format!("/status/containerStatuses/0/{field}");
    expect(
        &pods,
        &container("state/waiting/reason"),
        "ImagePullBackOff",
    );
    expect(&pods, "/status/phase", "Pending");

    room.set(Image::Slow(Duration::from_secs(3600)));
    expect(&pods, "/status/phase", "Running");
    assert_eq!(pods.field("app", &container("ready")), false);
    room.set(Image::Slow(Duration::from_secs(1)));
    pods.wait_condition("app", "Ready", "True");

    room.set(Image::Crashes);
    expect(
        &pods,
        &container("state/waiting/reason"),
        "CrashLoopBackOff",
    );
    expect(&pods, &container("lastState/terminated/exitCode"), 1);
    pods.wait_condition("app", "Ready", "False");
    eventually("another restart", || {
        pods.field("app", &container("restartCount")).as_i64() > Some(1)
    });

    room.set(Image::Runs);
    pods.wait_condition("app", "Ready", "True");
}

#[test]
fn containers_wait_for_init_containers() {
    let room = Room::with(Image::Crashes);
    let main = json!([{"name": "main", "image": "other"}]);
    let pods = room.create(
        "v1",
        "Pod",
        json!({"initContainers": room.containers(), "containers": main}),
    );
    expect(
        &pods,
        "/status/initContainerStatuses/0/state/waiting/reason",
        "CrashLoopBackOff",
    );
    expect(
        &pods,
        "/status/containerStatuses/0/state/waiting/reason",
        "PodInitializing",
    );
    room.set(Image::Runs);
    pods.wait_condition("app", "Ready", "True");
}

#[test]
fn jobs_complete_or_fail() {
    for restart_policy in ["Never", "OnFailure"] {
        for (image, outcome) in [(Image::Runs, "Complete"), (Image::Crashes, "Failed")] {
            Room::with(image)
                .job(restart_policy)
                .wait_condition("app", outcome, "True");
        }
    }
}
