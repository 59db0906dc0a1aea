//! Membership as a running controller sees it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{entry, part, stored};
use crate::support::{Federation, SYSTEM, eventually, kubefedctl, shared};

#[test]
fn the_controller_follows_changes_of_membership() {
    let fed = &Federation::new(&["a"]);
    let ns = &fed.namespace("members");
    a_rotated_token_is_picked_up(fed, ns);
    a_stored_kubeconfig_serves_unless_it_would_run_a_program(fed);
    copies_stay_by_default_and_go_on_request(fed, ns);
}

fn federate(fed: &Federation, ns: &str, name: &str, annotations: Value) {
    let object = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedConfigMap",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"template": {"data": {"key": "value"}}, "placement": {"clusterSelector": {}}},
    });
    fed.host().create(ns, &object);
    fed.cluster("a").api("ConfigMap", ns).wait_for(name);
}

fn a_rotated_token_is_picked_up(fed: &Federation, ns: &str) {
    fed.kubefedctl("join a --rotate-token --wait")
        .ok()
        .says(r#"Member "a" is ready"#);
    federate(fed, ns, "web", json!({}));
}

fn a_stored_kubeconfig_serves_unless_it_would_run_a_program(fed: &Federation) {
    let secret = entry(fed, "a")["spec"]["secretRef"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let store = |kubeconfig: &Value| {
        let data =
            json!({"token": null, "kubeconfig": BASE64_STANDARD.encode(kubeconfig.to_string())});
        fed.host()
            .api("Secret", SYSTEM)
            .merge(&secret, json!({"data": data}));
    };
    let inline: Value = serde_saphyr::from_str(&stored(fed, "a", "kubeconfig")).unwrap();
    let (mut with_plugin, proof) = (inline.clone(), fed.folder().join("plugin-ran"));
    *part(&mut with_plugin, "user", "a") = json!({"exec": {"command": "touch", "args": [proof]}});
    store(&with_plugin);
    fed.host()
        .api("KubeFedCluster", SYSTEM)
        .wait_condition("a", "ConfigMalformed", "True");
    store(&inline);
    fed.wait_ready("a", true);
    assert!(!proof.exists());
}

fn copies_stay_by_default_and_go_on_request(fed: &Federation, ns: &str) {
    let (member, copies) = (fed.cluster("a"), fed.cluster("a").api("ConfigMap", ns));
    // It keeps the system namespace, whose deletion takes seconds.
    member.apply(
        SYSTEM,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: tenant}}",
    );
    federate(fed, ns, "db", json!({}));
    federate(
        fed,
        ns,
        "precious",
        json!({"kubefed.io/keep-when-deselected": "true"}),
    );
    federate(fed, ns, "paused", json!({}));
    fed.kubefedctl(&format!("pause configmap paused -n {ns}"))
        .ok();
    member.apply(
        ns,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: foreign, labels: {kubefed.io/managed: 'true'}}}",
    );
    fed.kubefedctl("enable persistentvolumeclaims").ok();
    fed.host().apply(
        ns,
        "{apiVersion: types.kubefed.io/v1beta1, kind: FederatedPersistentVolumeClaim, metadata: {name: data},
        spec: {placement: {clusterSelector: {}},
               template: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}",
    );
    member.api("PersistentVolumeClaim", ns).wait_for("data");
    let names = || {
        Vec::from_iter(
            copies
                .names()
                .into_iter()
                .filter(|name| name != "kube-root-ca.crt"),
        )
    };
    let before = names();

    fed.kubefedctl("unjoin a").ok();
    assert_eq!(names(), before);
    fed.kubefedctl("join a --wait").ok();
    fed.kubefedctl("unjoin a --delete-copies --dry-run")
        .ok()
        .says(&format!("Would delete ConfigMap {ns}/web"));
    fed.kubefedctl("unjoin a --delete-copies")
        .fails()
        .says("Delete 2 copies")
        .says("--yes");
    fed.kubefedctl("pause --cluster a").ok();
    fed.kubefedctl("unjoin a --delete-copies --yes")
        .fails()
        .says("is paused");
    fed.kubefedctl("resume --cluster a").ok();
    assert_eq!(names(), before);

    fed.kubefedctl("unjoin a --delete-copies --yes")
        .ok()
        .says("Copies deleted: 2");
    fed.host().api("FederatedConfigMap", ns).wait_until(
        "web",
        "no member in its status",
        |object| {
            object["status"]["clusters"]
                .as_array()
                .is_none_or(Vec::is_empty)
        },
    );
    assert_eq!(names(), ["foreign", "paused", "precious"]);
    assert!(
        member.api("PersistentVolumeClaim", ns).require("data")["metadata"]["deletionTimestamp"]
            .is_null()
    );
    assert!(member.api("Namespace", "").require(ns)["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn members_and_types_are_completed_from_the_host_that_the_line_names() {
    let complete = |line: &str| {
        let asking = kubefedctl("-- kubefedctl --kubeconfig").arg(shared().kubeconfig());
        line.split(' ')
            .fold(asking, |run, word| run.arg(word))
            .env("KUBEFEDCTL_COMPLETE", "fish")
            .ok()
            .stdout
    };
    // Completion gives up on a host that is busy for a second.
    eventually("the members", || {
        complete("unjoin ").starts_with("a\nb\nc\n")
    });
    assert!(!complete("unjoin --context a ").contains("b\n"));
    eventually("the type", || {
        complete("enable statefuls") == "statefulsets.apps\n"
    });
}

#[test]
fn a_servers_warning_is_shown_once() {
    let (fed, ns) = (shared(), shared().host().namespace("warnings"));
    let versions = json!([{"name": "v1", "served": true, "storage": true, "deprecated": true, "deprecationWarning": "mind the gap",
        "schema": {"openAPIV3Schema": {"type": "object"}}}]);
    let spec = json!({"group": "warnings.example.com", "scope": "Namespaced", "names": {"kind": "Relic", "plural": "relics"}, "versions": versions});
    fed.host().create(
        "",
        &json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "relics.warnings.example.com"}, "spec": spec}),
    );
    let relic = json!({"apiVersion": "warnings.example.com/v1", "kind": "Relic", "metadata": {"name": "one"}});
    eventually("the type to be served", || {
        fed.host().try_create(&ns, &relic)
    });
    // It reads the object and then writes it, and is warned each time.
    let shown = eventually("the type to be discovered", || {
        let output = fed
            .kubefedctl(&format!("orphaning-deletion enable relics one -n {ns}"))
            .output();
        (output.code == 0).then(|| output.stderr.matches("mind the gap").count())
    });
    assert_eq!(shown, 1);
}
