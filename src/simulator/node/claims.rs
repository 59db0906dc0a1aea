//! The provisioner, the garbage collector, and the finalizer that keeps a claim while a Pod has it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::simulator::server::{Id, Server, is_terminating, items, uid};

pub const CLAIMS: &str = "persistentvolumeclaims";
const PROTECTION: &str = "kubernetes.io/pvc-protection";

/// The names of the claims in a Pod, or in a template of one.
pub fn mounted_claims(pod: &Value) -> impl Iterator<Item = &str> {
    let volumes = items(&pod["spec"]["volumes"]);
    volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// A claim gets a volume if it asks for room, once `fill` has put on that what it is to start with.
pub fn bind(member: &mut Server, fill: fn(&mut Server, &Id) -> bool) {
    for id in member.ids_of(CLAIMS, |claim| claim["status"].is_null()) {
        if !fill(member, &id) {
            continue;
        }
        member.edit(&id, |claim| {
            claim["status"] = json!({"phase": "Bound"});
            let requests = claim["spec"]["resources"]["requests"].clone();
            if requests.is_object() {
                claim["spec"]["volumeName"] = json!(format!("pvc-{}", uid(claim)));
                claim["status"]["capacity"] = requests;
            }
        });
    }
}

/// A Pod or a claim goes once all of its owners are gone.
pub fn collect_garbage(member: &mut Server) {
    for plural in ["pods", CLAIMS] {
        let is_there = |owner: &Value| {
            let plural = format!("{}s", owner["kind"].as_str().unwrap().to_lowercase());
            let mut candidates = member.list(&plural);
            candidates.any(|(_, candidate)| owner["uid"] == uid(candidate))
        };
        let is_garbage = |object: &Value| {
            let mut owners = items(&object["metadata"]["ownerReferences"]).peekable();
            !is_terminating(object) && owners.peek().is_some() && !owners.any(is_there)
        };
        for id in member.ids_of(plural, is_garbage) {
            member.delete(&id);
        }
    }
}

pub fn protect(member: &mut Server) {
    let mut in_use = BTreeSet::new();
    for (id, pod) in member.list("pods") {
        in_use.extend(mounted_claims(pod).map(|claim| Id::new(CLAIMS, &id.namespace, claim)));
    }
    for id in member.ids_of(CLAIMS, |_| true) {
        let claim = member.get(&id).unwrap();
        let is_protected = claim["metadata"]["finalizers"].is_array();
        if in_use.contains(&id) && !is_protected {
            member.merge(&id, json!({"metadata": {"finalizers": [PROTECTION]}}));
        } else if !in_use.contains(&id) && is_terminating(claim) {
            member.merge(&id, json!({"metadata": {"finalizers": null}}));
        }
    }
}
