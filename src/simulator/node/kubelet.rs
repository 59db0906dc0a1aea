//! The Pods that mount claims: each starts, becomes ready, and goes on for a moment after it is deleted.

use serde_json::{Value, json};

use super::{
    claims::{CLAIMS, mounted_claims},
    disks::Mount,
};
use crate::{
    api::{names, now},
    simulator::server::{Id, Server, is_terminating, items, uid},
};

/// Stands for the grace period, which the model of a server does not have.
const GRACE: &str = "simulator/grace-period";

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["containerStatuses"][0]["ready"] == true
}

pub fn has_started(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

pub fn is_mover(pod: &Value) -> bool {
    pod["metadata"]["labels"][names::MOVER].is_string()
}

pub fn advance(member: &mut Server) {
    for id in member.ids_of("pods", |pod| mounted_claims(pod).next().is_some()) {
        let pod = member.stored(&id).unwrap();
        if is_terminating(&pod) {
            member.merge(&id, json!({"metadata": {"finalizers": null}}));
        } else if has_started(&pod) {
            member.merge(&id, json!({"status": running(&pod, true)}));
        } else if can_start(member, &id.namespace, &pod) {
            let started = json!({
                "metadata": {"finalizers": [GRACE]},
                "spec": {"nodeName": "node"},
                "status": running(&pod, is_mover(&pod)),
            });
            member.merge(&id, started);
        } else {
            member.merge(&id, json!({"status": {"phase": "Pending"}}));
        }
    }
    member.disks.mounts = mounts(member);
}

fn can_start(member: &Server, namespace: &str, pod: &Value) -> bool {
    let find = |plural, name| member.get(&Id::new(plural, namespace, name));
    let is_usable = |claim: &Value| claim["status"].is_object() && !is_terminating(claim);
    let mut settings =
        items(&pod["spec"]["volumes"]).filter_map(|volume| volume["configMap"]["name"].as_str());
    (is_mover(pod) || !member.disks.starts_no_workload)
        && mounted_claims(pod).all(|claim| find(CLAIMS, claim).is_some_and(is_usable))
        && settings.all(|name| find("configmaps", name).is_some())
}

fn running(pod: &Value, is_ready: bool) -> Value {
    let container = &pod["spec"]["containers"][0];
    let started_at = pod["status"]["startTime"].as_str();
    let started_at = started_at.map_or_else(|| json!(now()), Value::from);
    json!({
        "phase": "Running",
        "startTime": started_at,
        "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
        "containerStatuses": [{
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "restartCount": 0,
            "started": true,
            "ready": is_ready,
            "state": {"running": {"startedAt": started_at}},
        }],
    })
}

fn mounts(member: &Server) -> Vec<Mount> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut mounts = Vec::new();
    for (id, pod) in member.list("pods") {
        if !has_started(pod) || is_mover(pod) {
            continue;
        }
        for claim in mounted_claims(pod) {
            let Some(stored) = member.get(&Id::new(CLAIMS, &id.namespace, claim)) else {
                continue;
            };
            mounts.push(Mount {
                workload: text(&pod["metadata"]["ownerReferences"][0]["name"]),
                claim: claim.to_owned(),
                claim_uid: uid(stored).to_owned(),
                pod_uid: uid(pod).to_owned(),
                image: text(&pod["spec"]["containers"][0]["image"]),
                is_ready: is_ready(pod),
            });
        }
    }
    mounts
}
