//! Readiness while a member is down, or only seems to be up.

use serde_json::json;

use crate::{
    command_line::front::Front,
    controller::{Objects, config_map, deployment, message, with},
    support::Federation,
};

#[test]
fn a_member_that_is_down_holds_up_only_what_must_run_there() {
    let fed = &Federation::of(&["a", "b"]).nodes().start();
    let ns = fed.namespace("down");
    let front = Front::new(fed, "127.0.0.1");
    fed.kubefedctl(&format!("join b --api-endpoint {}", front.url("b")))
        .env("KUBECONFIG", front.kubeconfig(fed))
        .ok();
    fed.host().create(&ns, &config_map("settings", "1"));
    fed.host().create(
        &ns,
        &with(deployment("web"), json!({"spec": {"placement": null}})),
    );
    fed.host().apply(
        &ns,
        "{apiVersion: policy.kubefed.io/v1alpha1, kind: PropagatedPolicy, metadata: {name: spread},
        spec: {resourceSelectors: [{kind: FederatedDeployment}], placement: {clusterSelector: {}},
        distribution: {strategy: WeightedDistribution}, failover: {tolerationSeconds: 1}}}",
    );
    let wait = |words: &str| fed.kubefedctl(&format!("status {words} -n {ns} --wait"));
    wait("").ok();

    front.break_all_but_health();
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &ns,
    };
    let unknown = maps.expect("settings", "CheckClusters a b=CachedRetrievalFailed");
    assert!(message(&unknown).contains("storage is down"), "{unknown}");
    assert!(fed.controller.log().contains("storage is down"));
    wait("cm --timeout 2s").fails().says("storage is down");

    drop(front);
    fed.wait_ready("b", false);
    let apps = Objects {
        fed,
        kind: "Deployment",
        namespace: &ns,
    };
    apps.inside("a")
        .wait_until("web", "take over", |copy| copy["spec"]["replicas"] == 2);
    wait("deploy").ok();
    wait("cm --timeout 2s")
        .fails()
        .says("b: the member is not ready");
    wait("--tolerate-down 1")
        .ok()
        .says("not waiting for the members that are down: b");
}
