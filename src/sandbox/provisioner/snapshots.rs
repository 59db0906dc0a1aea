//! The part of the VolumeSnapshot API that a user of snapshots sees. It keeps no VolumeSnapshotContent.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    driver::{DRIVER, SNAPSHOTTING_CLASS, volume_of},
    folders::Folders,
};
use crate::{
    api::{Meta, ObjectKey, Resource, cache::Cached, kinds},
    cluster::{Cluster, Ignored, Watched},
    sandbox::mirror::PERIOD,
};

const GROUP: &str = "snapshot.storage.k8s.io";
const SNAPSHOT: Resource = Resource::namespaced(GROUP, "v1", "VolumeSnapshot", "volumesnapshots");
const SNAPSHOT_CLASS: Resource =
    Resource::cluster_scoped(GROUP, "v1", "VolumeSnapshotClass", "volumesnapshotclasses");
const SERVING_PATIENCE: Duration = Duration::from_secs(120);

#[derive(PartialEq, Deserialize)]
struct Snapshot {
    metadata: Meta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    source: Source,
    volume_snapshot_class_name: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    persistent_volume_claim_name: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_to_use: bool,
}

impl Cached for Snapshot {
    fn key(&self) -> ObjectKey {
        self.metadata.key()
    }
}

pub struct Snapshots {
    watched: Watched<Snapshot>,
    /// The UIDs of those that may have files.
    taken: BTreeSet<String>,
}

impl Snapshots {
    /// Makes the cluster serve the API, with a default VolumeSnapshotClass.
    pub async fn serve(cluster: &Cluster) -> Result<Self> {
        for crd in [snapshot_crd(), class_crd()] {
            let crds = cluster.api(&kinds::CRD, None);
            crds.create::<Ignored>(&crd).await?;
        }
        let annotations = json!({"snapshot.storage.kubernetes.io/is-default-class": "true"});
        let class = json!({
            "apiVersion": SNAPSHOT_CLASS.api_version(),
            "kind": SNAPSHOT_CLASS.kind,
            "metadata": {"name": SNAPSHOTTING_CLASS, "annotations": annotations},
            "driver": DRIVER,
            "deletionPolicy": "Delete",
        });
        let classes = cluster.api(&SNAPSHOT_CLASS, None);
        let created = async {
            while classes.create::<Ignored>(&class).await.is_err() {
                tokio::time::sleep(PERIOD).await;
            }
        };
        tokio::time::timeout(SERVING_PATIENCE, created)
            .await
            .context("VolumeSnapshotClasses are not served")?;
        Ok(Self {
            watched: Watched::start(cluster.api(&SNAPSHOT, None)),
            taken: BTreeSet::new(),
        })
    }

    /// Takes the snapshots that are asked for, and removes the files of those that were deleted.
    pub async fn sync(
        &mut self,
        cluster: &Cluster,
        claims: &[Arc<PersistentVolumeClaim>],
        folders: &Folders,
    ) {
        self.watched.catch_up();
        if self.watched.failure().is_some() {
            return;
        }
        let mut existing = BTreeSet::new();
        for snapshot in self.watched.objects.values() {
            existing.insert(snapshot.metadata.uid.clone());
            if snapshot.status.ready_to_use {
                continue;
            }
            let status = match take(snapshot, claims, folders).await {
                Ok(status) => status,
                Err(error) => json!({"readyToUse": false, "error": {"message": error.to_string()}}),
            };
            let api = cluster.api(&SNAPSHOT, snapshot.metadata.namespace.as_str());
            let written = api
                .replace_status::<Ignored>(&SNAPSHOT, &snapshot.metadata, &status)
                .await;
            if let Err(error) = written {
                tracing::debug!("the provisioner cannot report a snapshot: {error}");
            }
        }
        for deleted in self.taken.difference(&existing) {
            if let Err(error) = folders.remove_snapshot(deleted) {
                tracing::debug!("the provisioner cannot remove a snapshot: {error}");
            }
        }
        self.taken = existing;
    }

    /// The UID of the snapshot that a claim is to be filled from, if it names one. It fails until that is ready.
    pub fn source_of(&self, claim: &PersistentVolumeClaim) -> Result<Option<&str>> {
        let spec = claim.spec.as_ref();
        let Some(source) = spec.and_then(|spec| spec.data_source.as_ref()) else {
            return Ok(None);
        };
        ensure!(
            source.api_group.as_deref() == Some(GROUP) && source.kind == SNAPSHOT.kind,
            "no volume can be made from a {}",
            source.kind
        );
        let key = ObjectKey::new(&claim.namespace().unwrap_or_default(), &source.name);
        let snapshot = self.watched.objects.get(&key);
        let ready = snapshot.filter(|snapshot| snapshot.status.ready_to_use);
        let ready = ready.with_context(|| format!("snapshot {} is not ready", source.name))?;
        Ok(Some(&ready.metadata.uid))
    }
}

/// Returns its status.
async fn take(
    snapshot: &Snapshot,
    claims: &[Arc<PersistentVolumeClaim>],
    folders: &Folders,
) -> Result<Value> {
    if let Some(class) = &snapshot.spec.volume_snapshot_class_name {
        ensure!(class == SNAPSHOTTING_CLASS, "no driver serves {class}");
    }
    let name = &snapshot.spec.source.persistent_volume_claim_name;
    let is_source = |claim: &&Arc<PersistentVolumeClaim>| {
        claim.name_any() == *name
            && claim.namespace().as_ref() == Some(&snapshot.metadata.namespace)
    };
    let claim = claims.iter().find(is_source);
    let claim = claim.with_context(|| format!("there is no claim {name}"))?;
    let volume = volume_of(claim).with_context(|| format!("claim {name} is not bound"))?;
    let spec = claim.spec.clone().unwrap_or_default();
    ensure!(
        spec.storage_class_name.as_deref() == Some(SNAPSHOTTING_CLASS),
        "claim {name} has no volume of {DRIVER}"
    );
    let uid = &snapshot.metadata.uid;
    folders.take_snapshot(volume, uid).await?;
    let requests = spec.resources.unwrap_or_default().requests;
    let size = requests.unwrap_or_default().remove("storage");
    Ok(json!({"readyToUse": true, "creationTime": Timestamp::now(), "restoreSize": size}))
}

fn snapshot_crd() -> Value {
    let text = json!({"type": "string"});
    let source = json!({"persistentVolumeClaimName": text});
    let spec = json!({
        "source": object(source, &["persistentVolumeClaimName"]),
        "volumeSnapshotClassName": text,
    });
    let status = json!({
        "readyToUse": {"type": "boolean"},
        "creationTime": text,
        "restoreSize": text,
        "error": object(json!({"message": text}), &[]),
    });
    let fields = json!({"spec": object(spec, &["source"]), "status": object(status, &[])});
    crd(&SNAPSHOT, "Namespaced", object(fields, &["spec"]))
}

fn class_crd() -> Value {
    let fields = json!({"driver": {"type": "string"}, "deletionPolicy": {"type": "string"}});
    let schema = object(fields, &["driver", "deletionPolicy"]);
    crd(&SNAPSHOT_CLASS, "Cluster", schema)
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn crd(resource: &Resource, scope: &str, schema: Value) -> Value {
    // The server wants this of every group under k8s.io.
    let annotations = json!({"api-approved.kubernetes.io": "unapproved, a stand-in"});
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
    });
    json!({
        "apiVersion": kinds::CRD.api_version(),
        "kind": kinds::CRD.kind,
        "metadata": {"name": format!("{}.{GROUP}", resource.plural), "annotations": annotations},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version],
        },
    })
}
