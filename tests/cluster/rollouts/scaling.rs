//! `kubectl scale`, and autoscalers in the members.

use serde_json::{Value, json};

use crate::{
    applications::{App, deployment, with},
    support::{Federation, eventually_eq, shared_with_nodes},
};

fn divided() -> Value {
    let distribution = json!({"strategy": "WeightedDistribution", "rebalance": true, "clusters": {"a": {"weight": 2}, "b": {"weight": 1}}});
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "distribution": distribution});
    json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "PropagatedPolicy", "metadata": {"name": "divided"}, "spec": spec})
}

/// The newest that the first member serves. Version 2 came with Kubernetes 1.23.
fn autoscaling_version(fed: &Federation) -> &'static str {
    let newest = fed.cluster("a").get("/apis/autoscaling/v2");
    if newest.is_ok() { "v2" } else { "v1" }
}

fn autoscaler(version: &str, min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max});
    json!({"apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec})
}

fn counts(app: &App, kind: &str, pointer: &str) -> [Value; 2] {
    ["a", "b"].map(|member| app.api(member, kind).field("web", pointer))
}

#[test]
fn kubectl_scales_the_total_and_an_apply_without_a_count_keeps_it() {
    let app = App::new(shared_with_nodes(), "scale");
    let ns = &app.namespace;
    let input = [
        with(
            deployment("web", "web:1", 1),
            json!({"spec": {"replicas": null}}),
        ),
        divided(),
    ];
    app.apply("--wait", &input);
    app.fleet
        .kubectl(&format!(
            "scale federateddeployment web --replicas 6 -n {ns}"
        ))
        .ok();
    assert_eq!(
        app.apply("--wait", &input),
        "divided=unchanged web=unchanged"
    );
    assert_eq!(counts(&app, "Deployment", "/spec/replicas"), [4, 2]);
    let scale = app.api("host", "FederatedDeployment").require("web/scale");
    assert_eq!(
        scale["status"],
        json!({"replicas": 6, "selector": "app=web"})
    );
    app.fleet
        .kubectl(&format!("get federated -n {ns}"))
        .ok()
        .says("federateddeployment.types.kubefed.io/web");
}

#[test]
fn an_autoscaler_is_divided_like_its_workload_and_moves_within_its_share() {
    let mut fed = Federation::of(&["a", "b"]).nodes().patient().start();
    let version = autoscaling_version(&fed);
    if version == "v1" {
        fed.kubefedctl("enable horizontalpodautoscalers --version v1")
            .ok();
    }
    let app = App::new(&fed, "auto");
    let bounds = |app: &App| {
        ["min", "max"].map(|bound| {
            counts(
                app,
                "HorizontalPodAutoscaler",
                &format!("/spec/{bound}Replicas"),
            )
        })
    };
    app.apply(
        "--wait",
        &[
            deployment("web", "web:1", 3),
            divided(),
            autoscaler(version, 6, 12),
        ],
    );
    assert_eq!(bounds(&app), [[4, 2], [8, 4]]);
    // The members' own autoscalers raise the counts to their minimums.
    eventually_eq("the replicas", [4, 2], || {
        counts(&app, "Deployment", "/spec/replicas")
    });

    let scaler = fed
        .cluster("a")
        .as_manager("kube-controller-manager")
        .api("Deployment", &app.namespace);
    scaler.merge("web/scale", json!({"spec": {"replicas": 7}}));
    app.api("host", "FederatedDeployment")
        .wait_until("web", "count 9", |it| it["status"]["readyReplicas"] == 9);
    app.run("diff").ok();
    let ours = |copy: Value| {
        Vec::from_iter(
            copy["metadata"]["managedFields"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["manager"] == "kubefed")
                .map(|it| it["time"].clone()),
        )
    };
    let (generation, written, namespace) = (
        scaler.field("web", "/metadata/generation"),
        ours(scaler.require("web")),
        app.namespace,
    );
    assert_eq!(generation, 3, "one create, and two moves of the autoscaler");
    fed.restart_controller();
    let app = App {
        fleet: &fed,
        name: "auto",
        namespace,
    };

    fed.kubefedctl("drain b").ok();
    eventually_eq(
        "the bounds",
        [[json!(6), Value::Null], [json!(12), Value::Null]],
        || bounds(&app),
    );
    assert_eq!(
        counts(&app, "Deployment", "/spec/replicas"),
        [json!(7), Value::Null]
    );
    assert_eq!(ours(scaler.require("web")), written);
}

#[test]
fn status_says_that_a_division_wins_and_names_the_fight() {
    let fed = shared_with_nodes();
    let app = App::new(fed, "fight");
    let ns = &app.namespace;
    app.apply("--wait", &[deployment("web", "web:1", 3), divided()]);
    let objects = app.api("host", "FederatedDeployment");
    objects.merge("web", json!({"spec": {"retainReplicas": true}}));
    let overruled = "divides the replicas, which overrules retainReplicas";
    objects.wait_until("web", "say which wins", |it| {
        it["status"].to_string().contains(overruled)
    });
    let explained = fed
        .kubefedctl(&format!("explain deployment web -n {ns}"))
        .ok();
    assert!(
        !explained
            .says(overruled)
            .stdout
            .contains("left to the member")
    );

    fed.cluster("a")
        .create(ns, &autoscaler(autoscaling_version(fed), 5, 9));
    // That version does not record who scaled an object.
    if fed.cluster("a").get("/version").unwrap()["minor"] == "21" {
        app.api("a", "Deployment")
            .wait_until("web", "be scaled back", |it| {
                it["metadata"]["generation"].as_i64() >= Some(3) && it["spec"]["replicas"] == 2
            });
        return;
    }
    objects.wait_until("web", "name the fight", |it| {
        it["status"]["clusters"][0]["status"] == "FieldConflict"
    });
    app.run("status").ok().says(
        "\"kube-controller-manager\" keeps changing /spec/replicas; if that is an autoscaler",
    );
}
