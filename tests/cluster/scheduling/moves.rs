//! Failover, return and drain, under a policy and under a preference side by side.

use serde_json::{Value, json};

use super::{App, one_to_two, private, weighted};
use crate::{
    controller::{Objects, federated},
    support::{Federation, eventually},
};

fn apps<'a>(fed: &'a Federation, ns: &'a str) -> [App<'a>; 2] {
    ["by-policy", "by-preference"].map(|name| App::new(fed, ns, name))
}

#[track_caller]
fn both_become(fed: &Federation, ns: &str, spread: &str) {
    apps(fed, ns).iter().for_each(|app| app.becomes(spread));
}

fn set_ready(fed: &Federation, ns: &str, member: &str, ready: i64) {
    apps(fed, ns)
        .iter()
        .for_each(|app| app.set_ready(member, ready));
}

/// Every count that a member's copy has had since it was read.
fn history(app: &App, member: &str, read: &Value) -> Vec<i64> {
    let (ns, name, since) = (
        app.ns,
        app.name,
        read["metadata"]["resourceVersion"].as_str().unwrap(),
    );
    let query = format!(
        "watch=true&timeoutSeconds=1&resourceVersion={since}&fieldSelector=metadata.name={name}"
    );
    let events = app
        .fed
        .cluster(member)
        .read(&format!(
            "/apis/apps/v1/namespaces/{ns}/deployments?{query}"
        ))
        .unwrap();
    let count = |line| {
        serde_json::from_str::<Value>(line).unwrap()["object"]["spec"]["replicas"]
            .as_i64()
            .unwrap()
    };
    let mut counts: Vec<_> = events.lines().map(count).collect();
    counts.dedup();
    counts
}

#[test]
fn replicas_are_made_before_they_are_broken() {
    let mut fed = private(&["a", "b"]);
    let ns = &fed.namespace("moves");
    let [by_policy, by_preference] = apps(&fed, ns);
    let mut policy = weighted(one_to_two());
    (policy["distribution"]["rebalance"], policy["failover"]) =
        (true.into(), json!({"tolerationSeconds": 1}));
    by_policy.with_policy(9, policy);
    by_preference.with_preference(9, json!({"clusters": one_to_two(), "rebalance": true}));
    both_become(&fed, ns, "a=3 b=6");
    set_ready(&fed, ns, "a", 3);
    set_ready(&fed, ns, "b", 6);
    let in_a = apps(&fed, ns).map(|app| app.copies("a").require(app.name));

    fail_over_and_back(&fed, ns);
    drain_across_a_restart(&mut fed, ns);
    for (app, read) in apps(&fed, ns).iter().zip(&in_a) {
        assert_eq!(history(app, "a", read), [9, 3, 9], "{}", app.name);
    }
    list_what_cannot_move(&fed, ns);
    keep_dependencies_that_may_be_in_use(&mut fed, ns);
}

fn fail_over_and_back(fed: &Federation, ns: &str) {
    fed.stop("b");
    both_become(fed, ns, "a=9");
    set_ready(fed, ns, "a", 9);
    fed.restart("b");
    fed.wait_ready("b", true);
    eventually("the replicas to return", || {
        let returned = |app: &App| app.spread() == "a=3 b=6";
        for app in apps(fed, ns) {
            // The copy may be on its way out, or not back yet.
            let _ = app.copies("b").try_merge(
                &format!("{}/status", app.name),
                json!({"status": {"replicas": 6, "readyReplicas": 6}}),
            );
        }
        apps(fed, ns).iter().all(returned)
    });
    set_ready(fed, ns, "a", 3);
}

fn drain_across_a_restart(fed: &mut Federation, ns: &str) {
    fed.kubefedctl("drain b --dry-run")
        .ok()
        .says(&format!("FederatedDeployment {ns}/by-policy would move"));
    fed.kubefedctl("uncordon b").ok().says("already uncordoned");
    let drain = fed.kubefedctl("drain b").spawn();
    both_become(fed, ns, "a=9 b=6");
    fed.restart_controller();
    set_ready(fed, ns, "a", 7);
    both_become(fed, ns, "a=9 b=2");
    fed.kubefedctl("drain b --timeout 3s")
        .fails()
        .says("by-preference is still moving: waiting for ready replicas in a (9)");
    set_ready(fed, ns, "a", 9);
    let drained = drain.wait();
    assert_eq!(
        drained
            .says("by-policy moved")
            .says("by-preference moved")
            .code,
        0
    );
    assert_eq!(apps(fed, ns).map(|app| app.spread()), ["a=9", "a=9"]);
}

fn list_what_cannot_move(fed: &Federation, ns: &str) {
    let mut named = App::new(fed, ns, "named").manifest(1);
    named["spec"]["placement"] = json!({"clusters": [{"name": "b"}]});
    fed.host().create(ns, &named);
    App::new(fed, ns, "everywhere")
        .with_policy(1, json!({}))
        .becomes("a=1 b=1");
    fed.kubefedctl("enable persistentvolumeclaims").ok();
    let claim = "{apiVersion: types.kubefed.io/v1beta1, kind: FederatedPersistentVolumeClaim, metadata: {name: data},
        spec: {placement: {clusterSelector: {}}, template: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}";
    fed.host().apply(ns, claim);
    assert_eq!(
        fed.kubefedctl("drain b")
            .fails()
            .says("2 workload(s) cannot leave b")
            .stdout
            .replace(ns, "shop"),
        "KubeFedCluster b already cordoned
FederatedDeployment shop/everywhere stays: its policy gives the member a whole copy
FederatedDeployment shop/named stays: spec.placement.clusters lists it
FederatedPersistentVolumeClaim shop/data keeps its data in b: volumes are not copied
"
    );
    fed.kubefedctl("drain a --dry-run")
        .fails()
        .says("by-preference stays: no member is eligible");
    fed.kubefedctl("drain z")
        .fails()
        .says("there is no member \"z\"");

    fed.kubefedctl("uncordon b").ok();
    let [by_policy, by_preference] = apps(fed, ns);
    for app in [by_policy, by_preference] {
        app.becomes("a=9 b=6");
        app.set_ready("b", 6);
        app.becomes("a=3 b=6");
    }
}

fn keep_dependencies_that_may_be_in_use(fed: &mut Federation, ns: &str) {
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    for (kind, template) in [("ConfigMap", json!({})), ("PersistentVolumeClaim", claim)] {
        let spec = json!({"placement": {"clusterSelector": null}, "template": template});
        fed.host().create(ns, &federated(kind, "used", spec));
    }
    let policy = json!({"placement": {"clusters": [{"name": "a"}]}, "propagateDependencies": true});
    let volumes = json!([
        {"name": "settings", "configMap": {"name": "used"}}, {"name": "data", "persistentVolumeClaim": {"claimName": "used"}},
    ]);
    let mounting =
        |volumes| json!({"template": {"spec": {"template": {"spec": {"volumes": volumes}}}}});
    App::new(fed, ns, "user")
        .with_policy(1, policy)
        .edit("FederatedDeployment", mounting(volumes));
    let expect = |fed: &Federation, map: &str, claim: &str| {
        for (kind, standing) in [("ConfigMap", map), ("PersistentVolumeClaim", claim)] {
            let objects = Objects {
                fed,
                kind,
                namespace: ns,
            };
            objects.expect("used", standing);
            assert_eq!(
                objects.holders("used"),
                if standing == "True" { "" } else { "a" },
                "{kind}"
            );
        }
    };
    expect(fed, "True a", "True a");

    // The Deployment goes on running in the member.
    fed.kubefedctl("disable deployments.apps").ok();
    expect(
        fed,
        "CheckClusters a=WaitingForRemoval",
        "CheckClusters a=KeptWhenDeselected",
    );
    fed.controller.stop();
    fed.kubefedctl("controller --once")
        .output()
        .says("0 deleted");
    fed.restart_controller();
    fed.kubefedctl("enable deployments.apps").ok();
    expect(fed, "True a", "True a");

    App::new(fed, ns, "user").edit("FederatedDeployment", mounting(Value::Null));
    expect(fed, "True", "CheckClusters a=KeptWhenDeselected");
}
