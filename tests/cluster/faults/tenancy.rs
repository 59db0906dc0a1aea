//! A tenant's objects reach nothing outside their namespace, and secrets reach no output.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{
    controller::{Objects, config_map, federated, placed_in, with},
    support::{Federation, SYSTEM, eventually, shared},
};

#[test]
fn no_template_override_or_policy_reaches_another_object() {
    let fed = shared();
    let (namespace, victim) = (fed.namespace("tenant"), fed.namespace("victim"));
    let [maps, victims] = [&namespace, &victim].map(|namespace| Objects {
        fed,
        kind: "ConfigMap",
        namespace,
    });
    victims.create(
        &with(config_map("web", "theirs"), placed_in(&["a"])),
        "True a",
    );
    let untouched = victims.inside("a").require("web");

    let disguise = json!({"kind": "Secret", "metadata": {"name": "other", "namespace": victim}});
    maps.create(
        &with(
            federated("ConfigMap", "web", json!({"template": disguise})),
            placed_in(&["a"]),
        ),
        "True a",
    );
    assert_eq!(maps.holders("web"), "a");

    let refused = "CheckClusters a=ApplyOverridesFailed";
    let policy = |patch| {
        let selectors = json!([{"kind": "FederatedConfigMap", "name": "web"}]);
        let spec = json!({"resourceSelectors": selectors, "rules": [{"patches": [patch]}]});
        json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "reach"}, "spec": spec})
    };
    for (path, value) in [
        ("/metadata/namespace", json!(victim)),
        ("/metadata/name", json!("other")),
        ("/kind", json!("Secret")),
        ("/apiVersion", json!("rbac.authorization.k8s.io/v1")),
        ("/metadata", json!({"name": "web", "namespace": victim})),
    ] {
        let patch = json!({"path": path, "value": value});
        maps.edit(
            "web",
            json!({"spec": {"overrides": [{"clusterName": "a", "clusterOverrides": [patch]}]}}),
            refused,
        );
        maps.edit("web", json!({"spec": {"overrides": null}}), "True a");
        match fed.host().try_apply(&namespace, policy(patch)) {
            Err(refusal) => assert_eq!(refusal.code, 422, "{path}"),
            Ok(_) => {
                maps.expect("web", refused);
                fed.host().api("OverridePolicy", &namespace).delete("reach");
                maps.expect("web", "True a");
            }
        }
    }

    let selectors = json!([{"kind": "FederatedConfigMap", "namespace": victim}]);
    let aimed = with(
        policy(json!({"path": "/data", "value": {}})),
        json!({"spec": {"resourceSelectors": selectors}}),
    );
    fed.host().apply(&namespace, aimed);
    let policy = fed
        .host()
        .api("OverridePolicy", &namespace)
        .wait_condition("reach", "Ready", "False");
    assert_eq!(policy["status"]["matched"], 0);
    assert_eq!(victims.inside("a").require("web"), untouched);
}

#[test]
fn no_token_or_secret_value_is_shown_at_the_highest_log_level() {
    let fed = &Federation::of(&["a"]).flags("-v 10").start();
    let namespace = fed.namespace("secrets");
    let secrets = Objects {
        fed,
        kind: "Secret",
        namespace: &namespace,
    };
    let mut values = [
        "first-s3cret",
        "drifted-s3cret",
        "refused-s3cret",
        "plain-s3cret",
    ]
    .map(str::to_owned)
    .to_vec();
    let mut shown = Vec::new();
    let mut run = |command: &str| {
        let output = fed.kubefedctl(&format!("{command} -v 10")).output();
        assert!(
            output.stderr.contains("GET /"),
            "{command} logged no request: {}",
            output.stderr
        );
        shown.push((command.to_owned(), output.stdout + &output.stderr));
    };
    let token = || {
        let secret = fed.host().api("Secret", SYSTEM).list().remove(0);
        String::from_utf8(
            BASE64_STANDARD
                .decode(secret["data"]["token"].as_str().unwrap())
                .unwrap(),
        )
        .unwrap()
    };

    secrets.create(
        &federated(
            "Secret",
            "db",
            json!({"template": {"stringData": {"password": values[0]}}}),
        ),
        "True a",
    );
    let quoted = json!({"template": {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": values[2]}}});
    secrets.create(
        &federated("Secret", "refused", quoted),
        "CheckClusters a=CreationFailed",
    );
    fed.host().apply(
        &namespace,
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "plain"}, "stringData": {"key": values[3]}}),
    );
    run(&format!("federate secret plain -n {namespace}"));
    secrets.expect("plain", "True a");
    values.push(token());
    run("join a --rotate-token");
    run("join a -o yaml");
    values.push(token());
    run(&format!("pause secret db -n {namespace}"));
    secrets.expect("db", "Paused a=Paused");
    secrets
        .inside("a")
        .merge("db", json!({"stringData": {"password": values[1]}}));
    for command in [
        "status -A",
        "diff -A",
        "audit -o json",
        "audit -o html",
        "audit -o csv",
        "audit -o markdown",
        "audit",
    ] {
        run(command);
    }
    for command in ["status", "explain"] {
        ["db", "refused"]
            .into_iter()
            .for_each(|name| run(&format!("{command} secret {name} -n {namespace}")));
    }
    run("resume --all");
    secrets.expect("db", "True a");

    let events = fed.host().api("v1/Event", &namespace);
    let events = eventually("the warning", || {
        Some(json!(events.list()).to_string())
            .filter(|events| events.contains("CreateInClusterFailed"))
    });
    let statuses = json!(
        secrets
            .on_host()
            .list()
            .iter()
            .map(|object| &object["status"])
            .collect::<Vec<_>>()
    )
    .to_string();
    shown.extend(
        [
            ("events", events),
            ("statuses", statuses),
            ("log", fed.controller.log()),
            ("metrics", fed.controller.metrics()),
        ]
        .map(|(what, text)| (what.to_owned(), text)),
    );
    for (what, text) in &shown {
        for value in &values {
            assert!(
                !text.contains(value) && !text.contains(&BASE64_STANDARD.encode(value)),
                "{what} shows {value}:\n{text}"
            );
        }
    }
}
