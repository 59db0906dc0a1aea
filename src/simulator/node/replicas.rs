//! The controllers of StatefulSets, and of Deployments on a claim. Each replaces a Pod only once the old one is gone.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    claims::{CLAIMS, mounted_claims},
    kubelet::is_ready,
};
use crate::simulator::server::{Id, Server, is_terminating, items, uid};

const REVISION: &str = "controller-revision-hash";

pub fn advance(member: &mut Server) {
    let mounts_a_claim = |workload: &Value| {
        mounted_claims(&workload["spec"]["template"])
            .next()
            .is_some()
    };
    let sets = member.ids_of("statefulsets", |_| true);
    let deployments = member.ids_of("deployments", mounts_a_claim);
    for id in sets.into_iter().chain(deployments) {
        let object = member.stored(&id).unwrap();
        let mut revision = DefaultHasher::new();
        object["spec"]["template"].hash(&mut revision);
        let workload = Workload {
            id: &id,
            object: &object,
            replicas: object["spec"]["replicas"].as_u64().unwrap(),
            revision: format!("{:x}", revision.finish()),
        };
        workload.sync(member);
        member.merge(&id, json!({"status": workload.status(member)}));
    }
}

/// A copy, as its controller reads it.
struct Workload<'a> {
    id: &'a Id,
    object: &'a Value,
    replicas: u64,
    revision: String,
}

fn reference(api_version: &str, kind: &str, owner: &Value) -> Value {
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "name": owner["metadata"]["name"],
        "uid": uid(owner),
        "controller": true,
    })
}

impl Workload<'_> {
    fn reference(&self) -> Value {
        reference(
            "apps/v1",
            self.object["kind"].as_str().unwrap(),
            self.object,
        )
    }

    fn owns(&self, pod: &Value) -> bool {
        pod["metadata"]["ownerReferences"][0]["uid"] == uid(self.object)
    }

    fn is_updated(&self, pod: &Value) -> bool {
        pod["metadata"]["labels"][REVISION] == *self.revision
    }

    fn sync(&self, member: &mut Server) {
        for id in member.ids_of("pods", |pod| self.owns(pod)) {
            let pod = member.stored(&id).unwrap();
            let ordinal: u64 = id.name.rsplit('-').next().unwrap().parse().unwrap();
            let is_condemned = ordinal >= self.replicas;
            if is_condemned || is_ready(&pod) {
                self.set_owners(member, &id, is_condemned.then_some(&**pod));
            }
            if is_condemned || !self.is_updated(&pod) {
                member.delete(&id);
            }
        }
        for ordinal in 0..self.replicas {
            let name = format!("{}-{ordinal}", self.id.name);
            let id = Id::new("pods", &self.id.namespace, &name);
            if member.get(&id).is_none() {
                self.make_pod(member, &id);
            }
        }
    }

    /// Each template, with the claim that one Pod has from it.
    fn claims_of(&self, pod: &Id) -> Vec<(&Value, Id)> {
        let mut claims = Vec::new();
        for template in items(&self.object["spec"]["volumeClaimTemplates"]) {
            let prefix = template["metadata"]["name"].as_str().unwrap();
            let name = format!("{prefix}-{}", pod.name);
            claims.push((template, Id::new(CLAIMS, &pod.namespace, &name)));
        }
        claims
    }

    /// The retention policies work through owner references. As in Kubernetes, only the claims of a Pod that is new,
    /// ready or condemned are brought in line with them.
    fn set_owners(&self, member: &mut Server, pod: &Id, condemned: Option<&Value>) {
        let policy = &self.object["spec"]["persistentVolumeClaimRetentionPolicy"];
        let owners = match condemned {
            Some(pod) if policy["whenScaled"] == "Delete" => json!([reference("v1", "Pod", pod)]),
            _ if policy["whenDeleted"] == "Delete" => json!([self.reference()]),
            _ => Value::Null,
        };
        for (_, claim) in self.claims_of(pod) {
            member.merge(&claim, json!({"metadata": {"ownerReferences": owners}}));
        }
    }

    fn make_pod(&self, member: &mut Server, id: &Id) {
        let mut pod = self.object["spec"]["template"].clone();
        let mut volumes: Vec<_> = items(&pod["spec"]["volumes"]).cloned().collect();
        for (template, claim) in self.claims_of(id) {
            match member.get(&claim) {
                Some(stored) if is_terminating(stored) => return,
                Some(_) => {}
                None => member.apply(&claim, &self.claim_from(template)),
            }
            volumes.push(json!({
                "name": template["metadata"]["name"],
                "persistentVolumeClaim": {"claimName": claim.name},
            }));
        }
        self.set_owners(member, id, None);
        pod["spec"]["volumes"] = volumes.into();
        pod["metadata"]["labels"][REVISION] = json!(self.revision);
        pod["metadata"]["ownerReferences"] = json!([self.reference()]);
        member.apply(id, &pod);
    }

    fn claim_from(&self, template: &Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {
                "labels": self.object["spec"]["selector"]["matchLabels"],
                "annotations": template["metadata"]["annotations"],
            },
            "spec": template["spec"],
        })
    }

    fn status(&self, member: &Server) -> Value {
        let pods = member.list("pods").map(|(_, pod)| pod);
        let pods: Vec<_> = pods.filter(|pod| self.owns(pod)).collect();
        let staying = || pods.iter().filter(|pod| !is_terminating(pod));
        let ready = staying().filter(|pod| is_ready(pod)).count();
        let updated = staying().filter(|pod| self.is_updated(pod)).count();
        let mut status = json!({
            "observedGeneration": self.object["metadata"]["generation"],
            "replicas": staying().count(),
            "readyReplicas": ready,
            "availableReplicas": ready,
            "updatedReplicas": updated,
        });
        if self.id.plural == "statefulsets" {
            // A Deployment stops counting a Pod as soon as that is deleted.
            status["replicas"] = json!(pods.len());
            status["updateRevision"] = json!(self.revision);
            if updated == pods.len() && ready == pods.len() {
                status["currentRevision"] = json!(self.revision);
            }
        }
        status
    }
}
