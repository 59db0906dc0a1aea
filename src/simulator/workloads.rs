//! A member's own controllers. A Deployment has one Pod for each revision that still runs.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    scene::{BAD_IMAGE, SHOP},
    server::{Id, Server, items},
};

/// The replicas of a Deployment that serve.
pub fn serving(deployment: &Value) -> i64 {
    let count = |value: &Value| value.as_i64().unwrap_or(0);
    count(&deployment["status"]["readyReplicas"]).min(count(&deployment["spec"]["replicas"]))
}

/// Whether every replica of a Deployment runs its present template.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && status["updatedReplicas"] == deployment["spec"]["replicas"]
}

pub fn has_completed(job: &Value) -> bool {
    items(&job["status"]["conditions"]).any(|condition| condition["type"] == "Complete")
}

pub fn image(workload: &Value) -> &str {
    let container = &workload["spec"]["template"]["spec"]["containers"][0];
    container["image"].as_str().unwrap()
}

/// Takes everything one step further.
pub fn advance(member: &mut Server) {
    advance_deployments(member);
    advance_jobs(member);
    let is_unbound =
        |id: &Id, claim: &Value| id.plural == "persistentvolumeclaims" && claim["status"].is_null();
    for claim in member.ids_where(is_unbound) {
        member.merge(&claim, json!({"status": {"phase": "Bound"}}));
    }
    let lacks_its_token = |id: &Id, secret: &Value| {
        id.plural == "secrets"
            && secret["type"] == "kubernetes.io/service-account-token"
            && secret["data"].is_null()
    };
    for secret in member.ids_where(lacks_its_token) {
        member.issue_token(&secret);
    }
}

/// New Pods start, or they become ready and the old ones go.
fn advance_deployments(member: &mut Server) {
    let mut prefixes_to_keep = Vec::new();
    for id in member.ids_where(|id, _| id.plural == "deployments") {
        let deployment = member.stored(&id).unwrap();
        let metadata = &deployment["metadata"];
        let prefix = format!("{}-{}-", id.name, metadata["uid"].as_str().unwrap());
        let pod = start_pod(member, &prefix, &deployment);
        let is_done = deployment["status"]["observedGeneration"] == metadata["generation"]
            && !image(&deployment).ends_with(BAD_IMAGE);
        let asked = deployment["spec"]["replicas"].as_i64().unwrap();
        let ready = if is_done { asked } else { serving(&deployment) };
        let status = json!({
            "observedGeneration": metadata["generation"],
            "replicas": asked,
            "readyReplicas": ready,
            "availableReplicas": ready,
            "updatedReplicas": if is_done { asked } else { 0 },
        });
        if deployment["status"] != status {
            member.merge(&id, json!({"status": status}));
        }
        prefixes_to_keep.push(if is_done { pod.name } else { prefix });
    }
    let is_kept = |pod: &Id| {
        let mut prefixes = prefixes_to_keep.iter();
        prefixes.any(|prefix| pod.name.starts_with(prefix))
    };
    for pod in member.ids_where(|id, _| id.plural == "pods" && !is_kept(id)) {
        member.delete(&pod);
    }
}

fn start_pod(member: &mut Server, prefix: &str, deployment: &Value) -> Id {
    let template = &deployment["spec"]["template"];
    let mut revision = DefaultHasher::new();
    template.hash(&mut revision);
    let pod = Id::new("pods", SHOP, &format!("{prefix}{:x}", revision.finish()));
    if member.get(&pod).is_none() {
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "name": deployment["metadata"]["name"],
            "uid": deployment["metadata"]["uid"],
            "controller": true,
        });
        let metadata =
            json!({"labels": template["metadata"]["labels"], "ownerReferences": [owner]});
        member.apply(
            &pod,
            &json!({"metadata": metadata, "spec": template["spec"]}),
        );
    }
    pod
}

/// A Job starts, or it ends.
fn advance_jobs(member: &mut Server) {
    let is_unfinished =
        |id: &Id, job: &Value| id.plural == "jobs" && job["status"]["conditions"].is_null();
    for id in member.ids_where(is_unfinished) {
        member.edit(&id, |job| {
            let end = if image(job).ends_with(BAD_IMAGE) {
                "Failed"
            } else {
                "Complete"
            };
            job["status"] = match job["status"] {
                Value::Null => json!({"active": 1}),
                _ => json!({"conditions": [{"type": end, "status": "True"}]}),
            };
        });
    }
}
