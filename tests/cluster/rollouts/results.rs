//! Exit 0 means that what was asked for holds now.

use serde_json::json;

use super::{Staged, policy};
use crate::{
    applications::{App, config_map, deployment, tenants::tenant, with},
    support::{Image, shared_with_nodes},
};

#[test]
fn a_wait_that_is_overtaken_or_deleted_fails() {
    let app = App::new(shared_with_nodes(), "overtaken");
    let missing = format!("{}:missing", app.namespace);
    app.fleet.cluster("a").set_image(&missing, Image::Missing);
    let wait_for_the_bad_one = || {
        let bad = [deployment("web", &missing, 1)];
        let mut waiting = app.feed("apply --wait", &bad).spawn();
        waiting.wait_for("is not ready");
        waiting
    };

    let waiting = wait_for_the_bad_one();
    let mut looking = app.run("status --wait").spawn();
    looking.wait_for("is not ready");
    app.apply("--wait", &[deployment("web", "web:2", 1)]);
    for output in [waiting.wait(), looking.wait()] {
        assert_eq!(output.code, 1, "{output:?}");
        output.says("was overtaken");
    }

    let waiting = wait_for_the_bad_one();
    app.run("delete --yes").ok();
    let output = waiting.wait();
    assert_eq!(output.code, 1, "{output:?}");
    output.says("was deleted meanwhile");
}

#[test]
fn a_prune_is_waited_for_through_its_approval() {
    let stays = [config_map("one", "1")];
    let both = [stays[0].clone(), deployment("web", "web:1", 1)];
    let app = Staged::new("leaving", &both, json!({}));
    let prune = |flags| app.feed(&format!("apply --prune --wait {flags}"), &stays);
    let output = prune("--timeout 5s").fails();
    output.says("not gone after 5s").says("web");
    app.expect("WaitingForApproval", 2);
    assert!(app.api("b", "Deployment").get("web").is_some());

    let mut again = prune("").spawn();
    again.wait_for("waits for `kubefedctl rollout approve`");
    app.rollout("approve").ok();
    assert_eq!(again.wait().code, 0);
    assert!(app.api("b", "Deployment").get("web").is_none());
}

#[test]
fn the_canary_loses_a_pruned_workload_first_whatever_else_the_apply_does() {
    let app = Staged(App::new(shared_with_nodes(), "twice"));
    let [web, cache] = ["web", "cache"].map(|name| deployment(name, "web:1", 0));
    let guard = policy("twice", json!({}));
    let holders = |name| ["a", "b"].map(|member| app.api(member, "Deployment").get(name).is_some());
    app.apply("--wait", &[config_map("one", "1"), web.clone(), cache]);

    app.apply("--prune", &[config_map("one", "1"), web, guard.clone()]);
    app.api("a", "Deployment").wait_gone("cache");
    app.expect("WaitingForApproval", 2);
    assert_eq!(holders("cache"), [false, true]);
    app.approve(2);

    let input = [config_map("one", "2"), guard];
    let waiting = app.feed("apply --prune --wait", &input).spawn();
    app.expect("WaitingForApproval", 3);
    assert_eq!(holders("web"), [true, true]);
    app.rollout("approve").ok();
    app.api("a", "Deployment").wait_gone("web");
    app.expect("WaitingForApproval", 4);
    assert_eq!(holders("web"), [false, true]);
    app.rollout("approve").ok();
    assert_eq!(waiting.wait().code, 0);
    assert_eq!(holders("web"), [false, false]);
}

#[test]
fn a_prune_of_an_override_is_waited_for() {
    let app = App::new(shared_with_nodes(), "mirrored");
    let missing = format!("{}:missing", app.namespace);
    app.fleet.cluster("a").set_image(&missing, Image::Missing);
    let path = "/spec/template/spec/containers/0/image";
    let rule = json!({"patches": [{"op": "replace", "path": path, "value": "web:1"}]});
    let spec = json!({"resourceSelectors": [{"kind": "FederatedDeployment"}], "rules": [rule]});
    let mirror = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "mirror"}, "spec": spec});
    let input = [deployment("web", &missing, 1), mirror];
    app.apply("--wait", &input);
    let pruning = app.feed("apply --prune --wait --timeout 3s", &input[..1]);
    pruning.fails().says("not ready after 3s");
}

#[test]
fn a_wait_for_one_member_is_for_the_latest_release() {
    let app = Staged::new("member", &[deployment("web", "web:1", 1)], json!({}));
    app.apply("", &[deployment("web", "web:2", 1)]);
    app.expect("WaitingForApproval", 2);
    let output = app.run("status --cluster b --wait --timeout 1s").fails();
    output.says("waits for `kubefedctl rollout approve`");
    app.run("status --cluster a --wait").ok();
    app.approve(2);
    app.run("status --cluster b --wait").ok();
}

#[test]
fn a_tenant_deletes_under_an_administrators_approval_and_is_told_of_it() {
    let fed = shared_with_nodes();
    let app = App {
        fleet: fed,
        name: "governed",
        namespace: fed.namespace("governed"),
    };
    let ns = &app.namespace;
    let kubeconfig = tenant(fed, ns);
    let kept = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let input = [
        config_map("goes", "1"),
        with(config_map("stays", "1"), kept),
    ];
    let applied = app.feed("apply --wait", &input);
    applied.env("KUBECONFIG", &kubeconfig).ok();
    let of_the_cluster = with(
        policy(ns, json!({"app": format!("{ns}/governed")})),
        json!({"kind": "ClusterRolloutPolicy"}),
    );
    fed.host().create("", &of_the_cluster);
    fed.kubefedctl(&format!("rollout status {ns}")).ok();

    // The tenant may not read that policy, and its pipeline ends at the approval all the same.
    let edited = [config_map("goes", "2"), input[1].clone()];
    let held = app.feed("apply --wait --until-approval", &edited);
    (held.env("KUBECONFIG", &kubeconfig).ok()).says("not waiting any longer");
    let value_in =
        |member| app.api(member, "ConfigMap").get("goes").unwrap()["data"]["key"].clone();
    assert_eq!([value_in("a"), value_in("b")], ["2", "1"]);
    fed.kubefedctl(&format!("rollout approve {ns}")).ok();
    fed.kubefedctl(&format!("rollout status {ns}")).ok();

    let delete = |flags| {
        let run = app.run(&format!("delete --yes {flags}"));
        run.env("KUBECONFIG", &kubeconfig)
    };
    let output = delete("--timeout 3s").fails();
    output.says(&format!("ClusterRolloutPolicy/{ns}"));
    let policies = fed.host().api("ClusterRolloutPolicy", "");
    policies.wait_until(ns, "wait for an approval", |policy| {
        policy["status"]["phase"] == "WaitingForApproval"
    });
    let output = delete("--timeout 1s").fails();
    output.says("waits for `kubefedctl rollout approve`");
    fed.kubefedctl(&format!("rollout approve {ns}")).ok();
    delete("").ok();
    assert!(app.api("b", "ConfigMap").get("goes").is_none());
    policies.delete(ns);
}
