//! A bad release of a running Deployment, and what `status --wait` then says.

use serde_json::{Value, json};

use crate::lab::{BUSYBOX, lab};

/// Releases a sound Pod, lets `prepare` change the namespace in the member, then releases the Pod with this patch.
fn a_bad_release_fails_with(cause: &str, patch: Value, prepare: impl FnOnce(&str)) {
    let (lab, ns) = (lab(), lab().namespace("release"));
    let release = |pod: &Value, deadline: u32| {
        let labels = json!({"app": "web"});
        let spec = json!({"progressDeadlineSeconds": deadline, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod}});
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
        lab.kubefedctl(&format!("federate -f - --apply -n {ns} --clusters a"))
            .stdin(web.to_string())
            .ok();
        lab.kubefedctl(&format!("status -n {ns} --wait"))
    };
    let mut pod = json!({"containers": [{"name": "app", "image": BUSYBOX}]});
    release(&pod, 600).ok();
    prepare(&ns);
    json_patch::merge(&mut pod, &patch);
    let output = release(&pod, 12).fails();
    let verdict = output.stderr.lines().last().unwrap();
    assert!(
        verdict.contains("failed: FederatedDeployment") && verdict.contains(cause),
        "{}",
        output.stderr
    );
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_missing_service_account() {
    a_bad_release_fails_with(
        "serviceaccount \"missing\" not found",
        json!({"serviceAccountName": "missing"}),
        |_| (),
    );
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_missing_image() {
    // The registry is a closed port of the node itself.
    let container = json!({"name": "app", "image": "127.0.0.1:1/absent:1"});
    a_bad_release_fails_with("ErrImagePull", json!({"containers": [container]}), |_| ());
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_crash() {
    let probe = json!({"tcpSocket": {"port": 80}});
    let container = json!({"name": "app", "image": BUSYBOX, "command": ["sh", "-c", "exit 3"], "readinessProbe": probe});
    a_bad_release_fails_with(
        "it exited with code 3",
        json!({"containers": [container]}),
        |_| (),
    );
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_full_quota() {
    a_bad_release_fails_with("exceeded quota: one", json!({"hostname": "new"}), |ns| {
        let member = lab().cluster("a");
        member.apply(
            ns,
            "{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {pods: 1}}}",
        );
        member
            .api("ResourceQuota", ns)
            .wait_until("one", "be counted", |quota| {
                quota["status"]["used"]["pods"] == "1"
            });
    });
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn an_unschedulable_pod() {
    let container =
        json!({"name": "app", "image": BUSYBOX, "resources": {"requests": {"cpu": "1000"}}});
    a_bad_release_fails_with(
        "Insufficient cpu",
        json!({"containers": [container]}),
        |_| (),
    );
}
