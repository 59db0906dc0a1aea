//! A stand-in for a storage driver. It gives the claims of its StorageClass volumes, and deletes those when they are
//! released.
//!
//! The volumes of a stand-in node hold nothing. Those of real nodes are folders of this machine, and have snapshots.

mod driver;
mod folders;
mod freeze;
mod snapshots;

use std::path::PathBuf;

use anyhow::Result;
pub use driver::SNAPSHOTTING_CLASS;
use driver::{DRIVER, volume_of};
use folders::Folders;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::json;
use snapshots::Snapshots;
use tokio::task::JoinSet;

use super::mirror::{Mirror, PERIOD};
use crate::{
    api::kinds,
    cluster::{Cluster, Ignored},
};

/// The default StorageClass of a stand-in node.
const SIMULATED_CLASS: &str = "simulated";
/// Kubernetes sets this on a claim once it wants a volume for it.
const WANTED_FROM: &str = "volume.beta.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// It stops working when dropped.
pub(super) struct Provisioner {
    _task: JoinSet<()>,
}

impl Provisioner {
    pub async fn of_empty_volumes(cluster: Cluster) -> Result<Self> {
        create_class(&cluster, SIMULATED_CLASS, true).await?;
        Ok(Self::start(cluster, None))
    }

    /// Its volumes and snapshots lie in `root`, which it makes.
    pub async fn of_folders(cluster: Cluster, root: PathBuf) -> Result<Self> {
        create_class(&cluster, SNAPSHOTTING_CLASS, false).await?;
        let storage = Storage {
            folders: Folders::create(root)?,
            snapshots: Snapshots::serve(&cluster).await?,
        };
        Ok(Self::start(cluster, Some(storage)))
    }

    fn start(cluster: Cluster, storage: Option<Storage>) -> Self {
        let mut task = JoinSet::new();
        task.spawn(run(cluster, storage));
        Self { _task: task }
    }
}

/// What there is behind volumes that hold files.
struct Storage {
    folders: Folders,
    snapshots: Snapshots,
}

async fn create_class(cluster: &Cluster, name: &str, is_default: bool) -> Result<()> {
    let annotations =
        json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    let classes = cluster.api(&kinds::STORAGE_CLASS, None);
    classes.create::<Ignored>(&class).await?;
    Ok(())
}

async fn run(cluster: Cluster, mut storage: Option<Storage>) {
    let mut volumes = Mirror::<PersistentVolume>::of(cluster.api(&kinds::PERSISTENT_VOLUME, None));
    let mut claims =
        Mirror::<PersistentVolumeClaim>::of(cluster.api(&kinds::PERSISTENT_VOLUME_CLAIM, None));
    loop {
        tokio::time::sleep(PERIOD).await;
        let claims = claims.objects();
        if let Some(Storage { folders, snapshots }) = &mut storage {
            snapshots.sync(&cluster, &claims, folders).await;
        }
        for claim in claims {
            if waits_for_volume(&claim)
                && let Err(error) = provide(&cluster, &claim, storage.as_ref()).await
            {
                tracing::debug!("the provisioner cannot create a volume: {error}");
            }
        }
        for volume in volumes.objects() {
            if is_to_be_deleted(&volume)
                && let Err(error) = delete(&cluster, &volume.name_any(), storage.as_ref()).await
            {
                tracing::debug!("the provisioner cannot delete a volume: {error}");
            }
        }
    }
}

fn waits_for_volume(claim: &PersistentVolumeClaim) -> bool {
    let provisioner = claim.annotations().get(WANTED_FROM);
    provisioner.is_some_and(|name| name == DRIVER) && volume_of(claim).is_none()
}

async fn provide(
    cluster: &Cluster,
    claim: &PersistentVolumeClaim,
    storage: Option<&Storage>,
) -> Result<()> {
    let uid = claim.uid().unwrap_or_default();
    let name = format!("pvc-{uid}");
    let asked = claim.spec.clone().unwrap_or_default();
    let mut spec = json!({
        "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": uid},
        "storageClassName": asked.storage_class_name,
        "accessModes": asked.access_modes,
        "volumeMode": asked.volume_mode,
        "capacity": asked.resources.unwrap_or_default().requests,
        "persistentVolumeReclaimPolicy": "Delete",
    });
    match storage {
        // A kubelet mounts a CSI volume only through its driver's socket.
        Some(Storage { folders, snapshots }) => {
            let snapshot = snapshots.source_of(claim)?;
            let folder = folders.make_volume(&name, snapshot).await?;
            spec["hostPath"] = json!({"path": folder});
        }
        None => spec["csi"] = json!({"driver": DRIVER, "volumeHandle": uid}),
    }
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: DRIVER}},
        "spec": spec,
    });
    let volumes = cluster.api(&kinds::PERSISTENT_VOLUME, None);
    volumes.create::<Ignored>(&volume).await?;
    Ok(())
}

fn is_to_be_deleted(volume: &PersistentVolume) -> bool {
    let (Some(spec), Some(status)) = (&volume.spec, &volume.status) else {
        return false;
    };
    let provisioner = volume.annotations().get(PROVISIONED_BY);
    provisioner.is_some_and(|name| name == DRIVER)
        && status.phase.as_deref() == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && volume.metadata.deletion_timestamp.is_none()
}

async fn delete(cluster: &Cluster, volume: &str, storage: Option<&Storage>) -> Result<()> {
    if let Some(storage) = storage {
        storage.folders.remove_volume(volume)?;
    }
    let volumes = cluster.api(&kinds::PERSISTENT_VOLUME, None);
    volumes.delete_named(volume).await?;
    Ok(())
}
