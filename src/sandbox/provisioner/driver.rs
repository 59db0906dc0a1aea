//! What volumes and snapshots have in common.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

pub const DRIVER: &str = "sandbox.kubefed.io";
/// The StorageClass of real nodes. It is not the default.
pub const SNAPSHOTTING_CLASS: &str = "snapshotting";

/// Its name, once the claim is bound.
pub fn volume_of(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref()
}
