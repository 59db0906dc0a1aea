//! A policy or a member that cannot be parsed harms only itself, in every preview as in the controller.

use serde_json::json;

use super::federated;
use crate::support::{Federation, SYSTEM, eventually};

/// Lets the host store anything under a kind, as the CRD of a fork might.
fn drop_schema(fed: &Federation, crd: &str) {
    let crds = fed.host().api("CustomResourceDefinition", "");
    let mut versions = crds.field(crd, "/spec/versions");
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    for version in versions.as_array_mut().unwrap() {
        version["schema"] = json!({"openAPIV3Schema": anything});
    }
    crds.merge(crd, json!({"spec": {"versions": versions}}));
}

#[test]
fn a_policy_or_a_member_that_cannot_be_parsed_harms_only_itself() {
    let fed = Federation::new(&["a", "b"]);
    let spoilt = fed.namespace("spoilt");
    let sound = fed.namespace("sound");
    let settings = |colour| {
        federated(
            "ConfigMap",
            "settings",
            &["a"],
            json!({"data": {"colour": colour}}),
        )
    };
    for namespace in [&spoilt, &sound] {
        fed.host().apply(namespace, settings("red"));
        fed.kubefedctl(&format!("status -n {namespace} --wait"))
            .ok();
    }

    drop_schema(&fed, "overridepolicies.policy.kubefed.io");
    let policy = json!({
        "apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "odd"},
        "spec": {"resourceSelectors": "all"},
    });
    eventually("the host to take the policy", || {
        fed.host().try_create(&spoilt, &policy).is_ok()
    });
    let whole = fed.kubefedctl("diff").exits(2);
    whole
        .says(&format!(
            "OverridePolicy {spoilt}/odd cannot be read: spec.resourceSelectors"
        ))
        .says(&format!("a: ConfigMap {spoilt}/settings is unknown"));
    assert!(!whole.stderr.contains(&sound), "{}", whole.stderr);
    fed.kubefedctl(&format!("explain configmap settings -n {spoilt}"))
        .ok()
        .says("OverridePolicy/odd cannot be read, and may apply to it");
    let other_policy = json!({
        "apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "green"},
        "spec": {
            "resourceSelectors": [{"kind": "FederatedConfigMap"}],
            "rules": [{"patches": [{"path": "/data/colour", "value": "green"}]}],
        },
    });
    let other_policy = other_policy.to_string();
    fed.kubefedctl(&format!("diff --host-only -n {spoilt} -f -"))
        .stdin(&other_policy)
        .exits(2);
    // What acts on the plans does not guess.
    fed.kubefedctl("drain a")
        .exits(1)
        .says("correct or delete it first");

    drop_schema(&fed, "kubefedclusters.core.kubefed.io");
    let members = fed.host().api("KubeFedCluster", SYSTEM);
    eventually("the host to take the member", || {
        members
            .try_merge("b", json!({"spec": {"apiEndpoint": 7}}))
            .is_ok()
    });
    let cause = "its KubeFedCluster cannot be read: spec.apiEndpoint";
    fed.kubefedctl("status")
        .ok()
        .says("Member b is down")
        .says(cause);
    fed.kubefedctl(&format!("diff -n {sound}"))
        .exits(2)
        .says(cause);
    fed.kubefedctl(&format!("diff configmap settings -n {sound} --cluster a"))
        .ok();
    fed.kubefedctl(&format!("explain configmap settings -n {sound}"))
        .ok();
    fed.kubefedctl(&format!("get configmap/settings -n {sound} -o name"))
        .exits(1)
        .says("a configmap/settings")
        .says(cause);
    let edit = settings("blue").to_string();
    for (command, code) in [
        ("render", 0),
        ("diff --host-only", 1),
        ("diff --cluster a", 1),
    ] {
        let run = fed.kubefedctl(&format!("{command} -n {sound} -f -"));
        run.stdin(&edit).exits(code).says("colour: blue");
    }
    let report = fed.kubefedctl("audit -o json").exits(2).json();
    let state_in = |namespace: &str| {
        let mut objects = report["objects"].as_array().unwrap().iter();
        let object =
            objects.find(|object| object["namespace"] == namespace && object["name"] == "settings");
        object.unwrap()["copies"]["a"]["state"].clone()
    };
    assert_eq!([state_in(&sound), state_in(&spoilt)], ["inSync", "unknown"]);
}
