//! A controller whose Pods cannot start.

use serde_json::json;

use crate::support::{Fleet, SYSTEM};

#[test]
fn join_and_status_give_the_reason_of_its_pod() {
    const REASON: &str = "container has runAsNonRoot and image will run as root";
    let fleet = Fleet::new(&["host"]);
    fleet.kubefedctl("init --image example.com/rootful:1").ok();
    let host = fleet.host();
    // The test does the work of the host's own controllers and of a kubelet.
    let deployments = host.api("Deployment", SYSTEM);
    let mut pod = deployments.field("kubefed-controller", "/spec/template");
    json_patch::merge(
        &mut pod,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}}),
    );
    host.create(SYSTEM, &pod);
    deployments.set_ready("kubefed-controller", 0);
    let state = json!({"waiting": {"reason": "CreateContainerConfigError", "message": REASON}});
    let container = json!({"name": "controller", "state": state});
    host.api("Pod", SYSTEM)
        .merge_status("first", json!({"containerStatuses": [container]}));

    // With no controller, this is the first to list each new kind, which takes a busy server long.
    fleet
        .kubefedctl("status --timeout 1m")
        .ok()
        .says("CreateContainerConfigError");
    let mut joining = fleet.kubefedctl("join host --wait --timeout 10m").spawn();
    joining.wait_for(REASON);
    drop(joining);
    fleet
        .kubefedctl("join host --wait --timeout 2s")
        .fails()
        .says(REASON);
}
