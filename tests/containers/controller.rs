//! The controller as `init --image` runs it.

use serde_json::json;

use crate::{
    lab::lab,
    support::{SYSTEM, eventually},
};

#[test]
#[ignore = "needs root; run .ci/containers"]
fn the_standby_takes_over_when_the_leading_pod_is_deleted() {
    let lab = lab();
    lab.kubectl(&format!(
        "rollout status deployment/kubefed-controller -n {SYSTEM}"
    ))
    .ok();
    let pods = lab.host().api("Pod", SYSTEM);
    let leader = || {
        let status = lab.kubefedctl("status -o json").ok().json();
        let holder = status["controller"]["holder"].as_str()?;
        pods.names().into_iter().find(|pod| holder.starts_with(pod))
    };
    let ns = lab.namespace("leader");
    let ship = |value: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"key": value}});
        lab.kubefedctl(&format!("federate -f - --apply -n {ns}"))
            .stdin(map.to_string())
            .ok();
        lab.kubefedctl(&format!("status -n {ns} --wait")).ok();
        lab.cluster("a").api("ConfigMap", &ns).require("web")
    };
    let before = ship("1");

    let first = eventually("a leader", leader);
    pods.delete(&first);
    pods.wait_gone(&first);
    let after = ship("2");
    assert_eq!(
        [&after["data"]["key"], &after["metadata"]["uid"]],
        [&json!("2"), &before["metadata"]["uid"]]
    );
    assert_ne!(leader().unwrap(), first);
}
