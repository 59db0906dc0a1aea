//! Each kind of workload stops while its claim is superseded, and starts again as it was.

use serde_json::{Value, json};

use super::scene::{CLAIM, claim, mounting_claim, workload};
use crate::{
    controller::{Objects, annotations, federated, message, placed_in, with},
    support::{eventually, eventually_eq, shared_with_nodes},
};

const MARK: &str = "kubefed.io/data";

fn in_pods(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": {"template": {"spec": spec}}}}})
}

#[test]
fn every_kind_stops_on_a_superseded_claim_and_starts_again_whatever_was_edited_meanwhile() {
    let fed = shared_with_nodes();
    let ns = &fed.namespace("stopping");
    fed.kubefedctl("enable cronjobs").ok();
    let [claims, deployments, daemons, cron_jobs, pods] =
        [CLAIM, "Deployment", "DaemonSet", "CronJob", "Pod"].map(|kind| Objects {
            fed,
            kind,
            namespace: ns,
        });
    let in_a = |object: Value| with(object, placed_in(&["a"]));
    let mounting = |kind, name| in_a(workload(kind, name, 1, mounting_claim("data")));
    claims.create(&in_a(claim("data")), "True a");
    let retaining = json!({"spec": {"retainReplicas": true}});
    for name in ["scaled", "refused"] {
        let deployment = with(mounting("Deployment", name), retaining.clone());
        deployments.create(&deployment, "True a");
    }
    let no_count = json!({"spec": {"template": {"spec": {"replicas": null}}}});
    let daemon = with(mounting("DaemonSet", "agent"), no_count);
    daemons.create(&daemon, "True a");
    let pod = daemon["spec"]["template"]["spec"]["template"]["spec"].clone();
    let bare = federated("Pod", "bare", json!({"template": {"spec": pod}}));
    pods.create(&in_a(bare), "True a");
    let job = json!({"template": {"spec": with(pod, json!({"restartPolicy": "Never"}))}});
    let yearly = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job}});
    let cron_job = federated("CronJob", "report", json!({"template": {"spec": yearly}}));
    cron_jobs.create(&in_a(cron_job), "True a");

    let scale = |count: i64| {
        let patch = json!({"spec": {"replicas": count}});
        deployments.inside("a").merge("scaled", patch);
    };
    let count = || deployments.inside("a").field("scaled", "/spec/replicas");
    let is_suspended = || cron_jobs.inside("a").field("report", "/spec/suspend");
    let running = || pods.inside("a").names().len();
    scale(2);
    eventually_eq("the Pods", 5, running);
    let mark: Value = eventually("the mark", || {
        let claim = claims.inside("a").require("data");
        serde_json::from_str(claim["metadata"]["annotations"][MARK].as_str()?).ok()
    });
    let set_mark = |mark: Value| {
        let patch = annotations(json!({MARK: mark.to_string()}));
        claims.inside("a").merge("data", patch);
    };

    fed.kubefedctl(&format!("pause deployment scaled -n {ns}"))
        .ok();
    set_mark(with(mark.clone(), json!({"superseded": true})));
    eventually_eq("the Pods that are paused", 2, running);
    eventually_eq("the CronJob's suspension", json!(true), is_suspended);
    deployments
        .on_host()
        .wait_until("scaled", "say that it runs", |object| {
            message(object).contains("it still runs although")
        });
    fed.kubefedctl(&format!("diff deployment scaled -n {ns}"))
        .exits(1)
        .says("it is to be stopped");
    fed.kubefedctl(&format!("resume deployment scaled -n {ns}"))
        .ok();
    eventually_eq("the count", json!(0), count);
    scale(4);
    eventually_eq("the count", json!(0), count);
    eventually_eq("the Pods", 0, running);

    let invalid = in_pods(json!({"containers": [{"name": "Not A Name", "image": "app:2"}]}));
    deployments.on_host().merge("refused", invalid);
    let patch = json!({"op": "remove", "path": "/spec/absent"});
    let unbuildable =
        json!({"spec": {"overrides": [{"clusterName": "a", "clusterOverrides": [patch]}]}});
    daemons.on_host().merge("agent", unbuildable);
    set_mark(mark);
    deployments.expect("scaled", "True a");
    deployments.expect("refused", "CheckClusters a=UpdateFailed");
    daemons.expect("agent", "CheckClusters a=ApplyOverridesFailed");
    assert_eq!(count(), 2);
    eventually_eq("the Pods", 5, running);
    eventually_eq("the CronJob's suspension", json!(false), is_suspended);
}
