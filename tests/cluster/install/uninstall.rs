//! `uninstall`: the control plane goes, and nothing else.

use serde_json::{Value, json};

use super::may;
use crate::support::{Api, Cluster, Federation, Fleet, SYSTEM};

fn federated_config_map(host: &Cluster, namespace: &str, name: &str, finalizers: &[&str]) {
    let object = json!({
        "apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedConfigMap",
        "metadata": {"name": name, "finalizers": finalizers},
        "spec": {"template": {"data": {"a": "b"}}, "placement": {"clusterSelector": {}}},
    });
    host.apply(namespace, object);
}

#[test]
fn every_copy_survives_an_uninstall_under_a_running_controller() {
    let brief_lease =
        json!({"leaderElect": {"leaseDuration": "6s", "renewDeadline": "5s", "retryPeriod": "1s"}});
    let fed = Federation::of(&["a"]).config(brief_lease).start();
    let (host, member, namespace) = (fed.host(), fed.cluster("a"), fed.namespace("shop"));
    let copies = member
        .api("ConfigMap", &namespace)
        .labelled("kubefed.io/managed=true");
    for number in 0..20 {
        federated_config_map(host, &namespace, &format!("c{number}"), &[]);
    }
    for number in 0..20 {
        host.api("FederatedConfigMap", &namespace).wait_condition(
            &format!("c{number}"),
            "Propagation",
            "True",
        );
    }
    let held = || {
        (
            copies.list(),
            member.api("Namespace", "").require(&namespace),
        )
    };
    let before = held();
    assert_eq!(before.0.len(), 20);

    let removal = fed.kubefedctl("uninstall --yes").ok();
    removal
        .says("Waiting 6s for the lease of controller")
        .says("keep the account that `join` made");
    assert_eq!(host.api("CustomResourceDefinition", "").names(), [""; 0]);
    assert_eq!(host.api("Secret", SYSTEM).names(), [""; 0]);
    fed.controller.kill();
    assert_eq!(held(), before);
}

#[test]
fn namespaced_control_planes_share_the_crds_until_the_last_one_goes() {
    let fleet = Fleet::new(&["host"]);
    let host = fleet.host();
    let run = |words: &str, namespace: &str| {
        fleet.kubefedctl(&format!("{words} --kubefed-namespace {namespace}"))
    };
    run("uninstall", "red")
        .ok()
        .says("There is no control plane");
    for team in ["red", "blue"] {
        run(
            "init --scope Namespaced --image example.com/kubefedctl",
            team,
        )
        .ok();
        federated_config_map(
            host,
            team,
            "web",
            &["kubefed.io/sync-controller", "example.com/backup"],
        );
        let finalizer =
            json!({"metadata": {"finalizers": ["core.kubefed.io/federated-type-config"]}});
        host.api("FederatedTypeConfig", team)
            .merge("secrets", finalizer);
    }
    run("init", "red").ok().says("already up to date");
    let of_ours = |kind, namespace| -> Vec<String> {
        host.api(kind, namespace)
            .names()
            .into_iter()
            .filter(|name| name.contains("kubefed"))
            .collect()
    };
    assert_eq!(of_ours("ClusterRole", ""), [""; 0]);
    let red_may = |namespace| {
        may(
            host,
            "system:serviceaccount:red:kubefed-controller",
            "list federatedsecrets.types.kubefed.io",
            namespace,
        )
    };
    assert_eq!(["red", "blue", ""].map(red_may), [true, false, false]);

    let state = || {
        [
            "KubeFedConfig",
            "FederatedTypeConfig",
            "FederatedConfigMap",
            "Role",
        ]
        .map(|kind| host.api(kind, "").list())
    };
    let before = state();
    run("uninstall", "red").fails().says("add --yes");
    run("uninstall --dry-run", "red")
        .ok()
        .says("Deployment kubefed-controller would be deleted");
    run("uninstall --yes", "typo")
        .fails()
        .says("check --kubefed-namespace");
    assert_eq!(state(), before);

    let finalizers = |team| {
        host.api("FederatedConfigMap", team)
            .field("web", "/metadata/finalizers")
    };
    // No controller is there to start what this pass has stopped.
    let pass = "{apiVersion: policy.kubefed.io/v1alpha1, kind: Move, spec: {app: db, to: b, data: KeepStandby},
        metadata: {name: pass, finalizers: [kubefed.io/move]}}";
    host.apply("red", pass);
    let moves = host.api("Move", "red");
    let stopped = json!({"stoppedAt": "2026-01-02T03:04:05Z"});
    let status = json!({"observedGeneration": 1, "phase": "Verifying", "memory": stopped});
    moves.merge_status("pass", status);
    run("uninstall --yes --timeout 3s", "red")
        .fails()
        .says("has stopped its workloads");
    assert_eq!(state(), before);

    // A control plane for the whole cluster would go on serving red's policy.
    let policy =
        "{apiVersion: policy.kubefed.io/v1alpha1, kind: StandbyPolicy, metadata: {name: db},
        spec: {app: db, cluster: b, interval: 1h}}";
    let policies = |team| host.api("StandbyPolicy", team).names();
    host.apply("red", policy);
    host.apply("blue", policy);
    let mut config = host.api("KubeFedConfig", "blue").require("kubefed");
    config["metadata"] = json!({"name": "kubefed"});
    config["spec"]["scope"] = json!("Cluster");
    host.apply("default", config);
    run("uninstall --yes --timeout 1s", "red")
        .fails()
        .says("has stopped its workloads");
    assert_eq!(policies("red"), ["db"]);
    moves.merge_status("pass", json!({"phase": "Failed"}));
    host.api("KubeFedConfig", "default").delete("kubefed");

    run("uninstall --yes", "red").ok();
    assert_eq!([policies("red").len(), policies("blue").len()], [0, 1]);
    assert_eq!(host.api("FederatedTypeConfig", "red").names(), [""; 0]);
    assert_eq!(finalizers("red"), json!(["example.com/backup"]));
    assert_eq!(
        finalizers("blue"),
        json!(["kubefed.io/sync-controller", "example.com/backup"])
    );
    run("init", "blue").ok().says("already up to date");
    host.api("FederatedConfigMap", "red")
        .merge("web", json!({"metadata": {"finalizers": null}}));

    // A type that was disabled leaves its CRD and its objects' finalizers behind.
    host.api("FederatedTypeConfig", "blue").delete("configmaps");
    let published = publish_a_name(host, "blue");
    run("uninstall --dry-run", "blue")
        .ok()
        .says("federatedconfigmaps.types.kubefed.io would be deleted");
    let crds = host.api("CustomResourceDefinition", "").list();
    assert_eq!(
        crds.iter()
            .filter(|crd| crd["metadata"]["deletionTimestamp"].is_null())
            .count(),
        33
    );
    run("uninstall --yes --timeout 5s", "blue")
        .fails()
        .says("blue/web waits for the finalizer example.com/backup");
    host.api("FederatedConfigMap", "blue")
        .merge("web", json!({"metadata": {"finalizers": null}}));
    run("uninstall --yes", "blue").ok();

    assert_eq!(
        host.api("CustomResourceDefinition", "").names(),
        ["dnsendpoints.externaldns.k8s.io"]
    );
    assert_eq!(
        published.require("ingress-web")["metadata"]["ownerReferences"],
        Value::Null
    );
    for kind in [
        "Deployment",
        "ServiceAccount",
        "Role",
        "RoleBinding",
        "ConfigMap",
    ] {
        assert_eq!(of_ours(kind, ""), [""; 0], "{kind}");
    }
}

/// Makes an object of external-dns that a DNS record owns.
fn publish_a_name(host: &Cluster, namespace: &str) -> Api {
    host.apply(
        "",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: dnsendpoints.externaldns.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}},
          spec: {group: externaldns.k8s.io, scope: Namespaced, names: {kind: DNSEndpoint, plural: dnsendpoints},
            versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    let group = "multiclusterdns.kubefed.io/v1alpha1";
    let record = host.apply(
        namespace,
        json!({"apiVersion": group, "kind": "IngressDNSRecord", "metadata": {"name": "web"}}),
    );
    let owner = json!({"apiVersion": group, "kind": "IngressDNSRecord", "name": "web", "uid": record["metadata"]["uid"]});
    let metadata = json!({"name": "ingress-web", "ownerReferences": [owner]});
    host.apply(
        namespace,
        json!({"apiVersion": "externaldns.k8s.io/v1alpha1", "kind": "DNSEndpoint", "metadata": metadata}),
    );
    host.api("externaldns.k8s.io/v1alpha1/DNSEndpoint", namespace)
}
