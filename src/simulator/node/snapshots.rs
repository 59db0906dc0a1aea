//! A storage driver that takes VolumeSnapshots, and makes volumes from them.

use serde_json::{Value, json};

use super::claims::CLAIMS;
use crate::{
    api::now,
    simulator::server::{Id, Server, uid},
};

pub const SNAPSHOTS: &str = "volumesnapshots";
const GROUP: &str = "snapshot.storage.k8s.io";

/// Installs the API, and a class for the provisioner.
pub fn offer_snapshots(member: &mut Server, provisioner: &str) {
    for (kind, plural, scope) in [
        ("VolumeSnapshot", SNAPSHOTS, "Namespaced"),
        ("VolumeSnapshotClass", "volumesnapshotclasses", "Cluster"),
    ] {
        let definition = json!({"spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [{"name": "v1"}],
        }});
        let name = format!("{plural}.{GROUP}");
        let id = Id::new("customresourcedefinitions", "", &name);
        member.apply(&id, &definition);
    }
    let class = json!({"driver": provisioner, "deletionPolicy": "Delete"});
    member.apply(&Id::new("volumesnapshotclasses", "", "instant"), &class);
}

pub fn is_made_from_a_snapshot(claim: &Value) -> bool {
    claim["spec"]["dataSource"]["kind"] == "VolumeSnapshot"
}

pub fn take(member: &mut Server) {
    for id in member.ids_of(SNAPSHOTS, |snapshot| snapshot["status"].is_null()) {
        let snapshot = member.stored(&id).unwrap();
        let name = snapshot["spec"]["source"]["persistentVolumeClaimName"].as_str();
        let Some(claim) = member.stored(&Id::new(CLAIMS, &id.namespace, name.unwrap())) else {
            continue;
        };
        member.disks.duplicate(uid(&claim), uid(&snapshot));
        let size = &claim["status"]["capacity"]["storage"];
        let status = json!({"readyToUse": true, "creationTime": now(), "restoreSize": size});
        member.merge(&id, json!({"status": status}));
    }
}

/// Gives a new claim the files of the snapshot that it names, if any. Says whether it can be bound.
pub fn fill(member: &mut Server, id: &Id) -> bool {
    let claim = member.stored(id).unwrap();
    if !is_made_from_a_snapshot(&claim) {
        return true;
    }
    let name = claim["spec"]["dataSource"]["name"].as_str().unwrap();
    let snapshot = member.stored(&Id::new(SNAPSHOTS, &id.namespace, name));
    let Some(snapshot) = snapshot.filter(|snapshot| snapshot["status"].is_object()) else {
        return false;
    };
    member.disks.duplicate(uid(&snapshot), uid(&claim));
    true
}
