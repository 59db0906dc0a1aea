//! What is ready, what has failed, and the words that say why.

use serde_json::json;

use super::App;
use crate::{
    controller::{annotations, federated, placed_in, with},
    support::{Image, shared},
};

#[test]
fn replicas_are_summed_and_a_log_gets_a_line_for_each_change() {
    let app = App::new("Deployment");
    app.set_image("1", Image::Missing);
    app.create_workload(json!({"replicas": 2}));
    let overrides =
        json!([{"clusterName": "b", "clusterOverrides": [{"path": "/spec/replicas", "value": 3}]}]);
    app.objects().edit(
        "web",
        with(
            placed_in(&["a", "b"]),
            json!({"spec": {"overrides": overrides}}),
        ),
        "True a b",
    );
    let mut waiting = app.status("--wait").spawn();
    waiting.wait_for("is not ready: a: 0 of 2 replicas are ready: Pod web-");
    app.fed
        .kubectl(&format!("get fdeploy web -n {}", app.ns))
        .ok()
        .says("CopiesNotHealthy");
    app.set_image("1", Image::Runs);
    assert_eq!(waiting.wait().says("/web is ready\n").code, 0);
    let status = app.objects().on_host().field("web", "/status");
    assert_eq!([&status["replicas"], &status["readyReplicas"]], [5, 5]);
}

#[test]
fn a_failed_job_ends_the_wait_and_is_remembered_once_it_is_removed() {
    let app = App::new("Job");
    app.set_image("1", Image::Crashes);
    let pods = |tag| with(app.pods(tag), json!({"spec": {"restartPolicy": "Never"}}));
    app.create(json!({"backoffLimit": 0, "ttlSecondsAfterFinished": 1, "template": pods("1")}));
    app.status("--wait")
        .fails()
        .says("failed: FederatedJob")
        .says("BackoffLimitExceeded");
    app.objects().inside("a").wait_gone("web");
    app.status("--wait").fails().says("BackoffLimitExceeded");
    app.fed
        .kubefedctl(&format!("explain job web -n {}", app.ns))
        .ok()
        .says("It has failed in a");
    app.edit(json!({"template": pods("2")}));
    app.status("--wait").ok();
}

#[test]
fn a_pod_is_ready_only_once_it_runs() {
    let app = App::new("Pod");
    app.fed
        .cluster("a")
        .api("ServiceAccount", &app.ns)
        .wait_for("default");
    app.create(with(
        app.pods("1")["spec"].clone(),
        json!({"nodeSelector": {"matches": "no-node"}}),
    ));
    app.expect_cause("Unschedulable: 0/1 nodes are available");
}

#[test]
fn a_claim_that_waits_for_its_first_pod_is_ready_and_one_of_no_class_is_not() {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let app = App::new("PersistentVolumeClaim");
    app.create(claim.clone());
    app.status("--wait").ok();
    assert_eq!(
        app.objects().inside("a").field("web", "/status/phase"),
        "Pending"
    );
    let audit = app
        .fed
        .kubefedctl(&format!("audit -n {} -o json", app.ns))
        .output()
        .json();
    let mut objects = audit["objects"].as_array().unwrap().iter();
    let audited = objects.find(|object| object["kind"] == app.kind).unwrap();
    assert_eq!(audited["copies"]["a"]["runs"]["health"], "ready");

    let app = App::new("PersistentVolumeClaim");
    app.create(with(claim, json!({"storageClassName": "absent"})));
    app.expect_cause("\"absent\" not found");
}

#[test]
fn a_copy_that_is_kept_on_purpose_is_no_failure() {
    let app = App::inside(shared(), "ConfigMap");
    let namespaces = app.fed.host().api("FederatedNamespace", &app.ns);
    namespaces.merge(
        &app.ns,
        with(
            placed_in(&["a"]),
            annotations(json!({"kubefed.io/keep-when-deselected": "true"})),
        ),
    );
    app.fed
        .kubefedctl(&format!("status -n {} --wait", app.ns))
        .ok()
        .says("kept");
}

#[test]
fn a_custom_kind_is_judged_by_the_rules_of_its_type() {
    let (fed, ns) = (shared(), shared().namespace("rules"));
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let names = json!({"kind": "Kiln", "plural": "kilns"});
    for cluster in [fed.host(), fed.cluster("a")] {
        cluster.apply("", json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "kilns.example.com"},
            "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]}}));
        cluster.api("Kiln", "");
    }
    fed.kubefedctl("enable kilns --ready-when")
        .arg("status.phase ==")
        .fails()
        .says("--ready-when");
    fed.kubefedctl(
        "enable kilns --ready-when status.phase=='Hot' --failed-when status.phase=='Cracked'",
    )
    .ok();
    let app = App {
        fed,
        kind: "Kiln",
        ns,
    };
    app.objects().create(
        &with(federated("Kiln", "web", json!({})), placed_in(&["a"])),
        "True a",
    );
    app.status("--wait --timeout 2s")
        .fails()
        .says("not ready after 2s");

    let kilns = app.objects().inside("a");
    kilns.merge_status("web", json!({"phase": "Cracked"}));
    app.status("--wait").fails().says("failed: FederatedKiln");
    kilns.merge_status("web", json!({"phase": "Hot"}));
    app.objects()
        .on_host()
        .wait_condition("web", "Ready", "True");

    app.objects().on_host().delete("web");
    app.objects().on_host().wait_gone("web");
    fed.kubefedctl("disable kilns --delete-crd").ok();
}
