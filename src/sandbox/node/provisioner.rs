//! Gives the claims of the default StorageClass volumes that hold nothing, and deletes them when they are released.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::mirror::{Mirror, PERIOD};
use crate::{
    api::{Resource, kinds},
    cluster::{Cluster, Error, Ignored},
};

const CLASS: &str = "simulated";
const PROVISIONER: &str = "sandbox.kubefed.io/simulated";
/// Kubernetes sets this on a claim once it wants a volume for it.
const WANTED_FROM: &str = "volume.beta.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const STORAGE_CLASS: Resource =
    Resource::cluster_scoped("storage.k8s.io", "v1", "StorageClass", "storageclasses");

pub async fn create_default_class(cluster: &Cluster) -> Result<Ignored, Error> {
    let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASS, "annotations": annotations},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    });
    cluster.api(&STORAGE_CLASS, None).create(&class).await
}

pub async fn run(cluster: Cluster) {
    let api = cluster.api(&kinds::PERSISTENT_VOLUME, None);
    let mut volumes = Mirror::<PersistentVolume>::of(api.clone());
    let mut claims =
        Mirror::<PersistentVolumeClaim>::of(cluster.api(&kinds::PERSISTENT_VOLUME_CLAIM, None));
    loop {
        tokio::time::sleep(PERIOD).await;
        for volume in claims
            .objects()
            .iter()
            .filter_map(|claim| volume_for(claim))
        {
            if let Err(error) = api.create::<Ignored>(&volume).await {
                tracing::debug!("the node cannot create a volume: {error}");
            }
        }
        for volume in volumes
            .objects()
            .iter()
            .filter(|volume| is_to_be_deleted(volume))
        {
            if let Err(error) = api.delete_named(&volume.name_any()).await {
                tracing::debug!("the node cannot delete a volume: {error}");
            }
        }
    }
}

/// The volume that a claim waits for, if it waits for one of ours.
fn volume_for(claim: &PersistentVolumeClaim) -> Option<Value> {
    let spec = claim.spec.as_ref()?;
    if claim.annotations().get(WANTED_FROM)? != PROVISIONER || spec.volume_name.is_some() {
        return None;
    }
    let uid = claim.uid()?;
    Some(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": format!("pvc-{uid}"), "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": uid},
            "storageClassName": spec.storage_class_name,
            "accessModes": spec.access_modes,
            "volumeMode": spec.volume_mode,
            "capacity": spec.resources.as_ref()?.requests,
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": "sandbox.kubefed.io", "volumeHandle": uid},
        },
    }))
}

fn is_to_be_deleted(volume: &PersistentVolume) -> bool {
    let (Some(spec), Some(status)) = (&volume.spec, &volume.status) else {
        return false;
    };
    let provisioner = volume.annotations().get(PROVISIONED_BY);
    provisioner.is_some_and(|name| name == PROVISIONER)
        && status.phase.as_deref() == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && volume.metadata.deletion_timestamp.is_none()
}
