//! A member's own controllers. A Deployment has one Pod for each revision that still runs.

use serde_json::{Value, json};

use super::{
    scene::{BAD_IMAGE, SHOP},
    server::{Id, Server},
};
use crate::plan::digest;

/// The replicas of a Deployment that serve.
pub fn serving(deployment: &Value) -> i64 {
    let count = |value: &Value| value.as_i64().unwrap_or(0);
    count(&deployment["status"]["readyReplicas"]).min(count(&deployment["spec"]["replicas"]))
}

/// Takes each Deployment one step further: its new Pods start, or they become ready and the old ones go.
pub fn advance(member: &mut Server) {
    let deployments: Vec<_> = member
        .list("deployments")
        .map(|(id, it)| (id.clone(), it.clone()))
        .collect();
    let mut pods_to_keep = Vec::new();
    for (id, deployment) in &deployments {
        let (metadata, template) = (&deployment["metadata"], &deployment["spec"]["template"]);
        let prefix = format!("{}-{}-", id.name, metadata["uid"].as_str().unwrap());
        let pod = Id::new("pods", SHOP, &format!("{prefix}{}", digest::of(template)));
        if member.get(&pod).is_none() {
            let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": id.name, "uid": metadata["uid"], "controller": true});
            let metadata =
                json!({"labels": template["metadata"]["labels"], "ownerReferences": [owner]});
            member.apply(
                &pod,
                &json!({"metadata": metadata, "spec": template["spec"]}),
            );
        }
        let is_bad = template["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap()
            .ends_with(BAD_IMAGE);
        let is_done =
            deployment["status"]["observedGeneration"] == metadata["generation"] && !is_bad;
        let asked = deployment["spec"]["replicas"].as_i64().unwrap();
        let ready = if is_done { asked } else { serving(deployment) };
        let status = json!({"observedGeneration": metadata["generation"], "replicas": asked, "readyReplicas": ready,
            "availableReplicas": ready, "updatedReplicas": if is_done { asked } else { 0 }});
        if deployment["status"] != status {
            member.merge(id, json!({"status": status}));
        }
        pods_to_keep.push(if is_done { pod.name } else { prefix });
    }
    let pods = member.list("pods").map(|(id, _)| id);
    let old: Vec<_> = pods
        .filter(|pod| !pods_to_keep.iter().any(|start| pod.name.starts_with(start)))
        .cloned()
        .collect();
    old.iter().for_each(|pod| member.delete(pod));
}
