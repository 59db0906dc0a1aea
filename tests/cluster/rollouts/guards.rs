//! What a rollout must neither release nor hold.

use serde_json::{Value, json};

use super::{Staged, policy};
use crate::{
    applications::{App, config_map, deployment, tenants::tenant, with},
    support::{SYSTEM, eventually_eq, shared_with_nodes},
};

#[test]
fn deleting_the_policy_releases_nothing_until_the_next_edit() {
    let app = Staged::new("gone", &[deployment("web", "web:1", 1)], json!({}));
    app.apply("", &[deployment("web", "web:2", 1)]);
    app.expect("WaitingForApproval", 2);
    app.api("host", "RolloutPolicy").delete("gone");
    app.run("status --wait")
        .fails()
        .says("is gone or no longer selects it");
    assert_eq!(app.images(), ["web:2", "web:1"]);

    app.apply("", &[deployment("web", "web:3", 1)]);
    eventually_eq("the images", ["web:3", "web:3"], || app.images());
    app.run("status --wait").ok();
}

#[test]
fn a_revision_that_is_too_large_is_refused_and_nothing_rolls() {
    let app = Staged::new("large", &[config_map("one", "1")], json!({}));
    let noise = |name| {
        config_map(
            name,
            &String::from_iter((0..700_000).map(|_| fastrand::alphanumeric())),
        )
    };
    let output = app
        .feed(
            "apply --wait",
            &[config_map("one", "2"), noise("two"), noise("three")],
        )
        .fails();
    output.says("too large for a revision");
    assert_eq!(app.field("ConfigMap", "one", "/data/key"), ["1", "1"]);
    assert_eq!(
        app.field("ConfigMap", "two", "/data/key"),
        [Value::Null, Value::Null]
    );

    app.apply("--prune", &[config_map("one", "2")]);
    app.approve(2);
}

#[test]
fn a_tenant_steers_their_own_rollout_and_holds_back_no_administrator() {
    let fed = shared_with_nodes();
    let app = Staged(App {
        fleet: fed,
        name: "own",
        namespace: fed.namespace("tenant"),
    });
    let ns = &app.namespace;
    let kubeconfig = tenant(fed, ns);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": "very-hidden"}});
    let selectors = json!([{"kind": "FederatedConfigMap"}, {"kind": "FederatedSecret"}, {"kind": "FederatedNamespace"}]);
    let input = [
        config_map("one", "1"),
        secret,
        policy("own", json!({"app": null, "resourceSelectors": selectors})),
    ];
    app.feed("apply", &input)
        .env("KUBECONFIG", &kubeconfig)
        .ok();
    let status = app.expect("WaitingForApproval", 2);
    assert!(!status.to_string().contains("hidden"));
    assert!(
        app.api("host", "Secret").names().is_empty(),
        "revisions belong in {SYSTEM}"
    );

    app.api("host", "FederatedNamespace").merge(
        ns,
        json!({"spec": {"template": {"metadata": {"labels": {"audited": "yes"}}}}}),
    );
    eventually_eq("the label", ["yes", "yes"], || {
        app.field("Namespace", ns, "/metadata/labels/audited")
    });
    for words in ["approve", "status", "history"] {
        app.rollout(words).env("KUBECONFIG", &kubeconfig).ok();
    }

    let own = json!([{"kind": "FederatedConfigMap", "namespace": ns}]);
    let rule = json!({"patches": [{"op": "add", "path": "/data/admin", "value": "yes"}]});
    let overriding = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "ClusterOverridePolicy", "metadata": {"name": ns}, "spec": {"resourceSelectors": own, "rules": [rule]}});
    fed.host().create("", &overriding);
    eventually_eq("the override", ["yes", "yes"], || {
        app.field("ConfigMap", "one", "/data/admin")
    });

    let at_once = policy(
        ns,
        json!({"app": null, "resourceSelectors": own, "stages": [{"name": "all"}]}),
    );
    fed.host()
        .create("", &with(at_once, json!({"kind": "ClusterRolloutPolicy"})));
    fed.kubefedctl(&format!("rollout status {ns}")).ok();
    app.apply("--wait", &[config_map("one", "2")]);
    assert_eq!(app.field("ConfigMap", "one", "/data/key"), ["2", "2"]);
    for kind in ["ClusterOverridePolicy", "ClusterRolloutPolicy"] {
        fed.host().api(kind, "").delete(ns);
    }
    app.run("delete --yes").env("KUBECONFIG", &kubeconfig).ok();
}
