//! CSI snapshots of a source's claims, and the claims that are made from them for one pass.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim as Claim},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    api::{Meta, Partial, Resource, duration::GoDuration, kinds, names},
    cluster::{Api, Cluster, Error, Ignored, waiting::Patience},
    plan::{
        data::claims::{class_of, name_of, requested_size, uid_of},
        scheduling::thousandths,
    },
};

const GROUP: &str = "snapshot.storage.k8s.io";
const SNAPSHOT: Resource = Resource::namespaced(GROUP, "v1", "VolumeSnapshot", "volumesnapshots");
const SNAPSHOT_CLASS: Resource =
    Resource::cluster_scoped(GROUP, "v1", "VolumeSnapshotClass", "volumesnapshotclasses");
const IS_DEFAULT: &str = "snapshot.storage.kubernetes.io/is-default-class";
/// Kubernetes sets this on a volume that it has chosen for a claim. One that a CSI driver has made for it has none.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const PREFIX: &str = "kubefed-snapshot-";
/// The snapshot controller reports errors that its next attempt overcomes.
const PATIENCE_WITH_ERRORS: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct StorageClass {
    provisioner: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotClass {
    metadata: Meta,
    driver: String,
    deletion_policy: String,
}

#[derive(Deserialize)]
struct Snapshot {
    #[serde(default)]
    status: Option<SnapshotStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SnapshotStatus {
    ready_to_use: Option<bool>,
    restore_size: Option<Quantity>,
    error: Option<SnapshotError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SnapshotError {
    message: String,
}

/// Those of one pass in one namespace. They have the label of its movers, by which a lost pass's are found too.
#[derive(Clone, Copy)]
pub struct Snapshots<'a> {
    pub member: &'a Cluster,
    pub namespace: &'a str,
    pub label: &'a str,
}

impl Snapshots<'_> {
    /// A new claim with the files that `claim` has now. `None` if the member offers no snapshot of it.
    pub async fn take(&self, claim: &Claim, patience: Duration) -> Result<Option<Claim>> {
        let Some(class) = self.class_for(claim).await? else {
            return Ok(None);
        };
        let metadata = json!({"generateName": PREFIX, "labels": {names::MOVER: self.label}});
        let snapshot = json!({
            "apiVersion": SNAPSHOT.api_version(),
            "kind": SNAPSHOT.kind,
            "metadata": metadata,
            "spec": {
                "volumeSnapshotClassName": class,
                "source": {"persistentVolumeClaimName": name_of(claim)},
            },
        });
        let made: Partial = self.api(&SNAPSHOT).create(&snapshot).await?;
        let name = made.metadata.name;
        let needed = self.wait_until_ready(&name, patience).await?;
        let needed = needed.as_ref().map(|size| size.0.as_str());
        let sizes = requested_size(claim).into_iter().chain(needed);
        let restored = json!({
            "apiVersion": "v1",
            "kind": kinds::PERSISTENT_VOLUME_CLAIM.kind,
            "metadata": metadata,
            "spec": {
                "accessModes": claim.spec.as_ref().map(|spec| &spec.access_modes),
                "storageClassName": class_of(claim),
                "resources": {"requests": {"storage": sizes.max_by_key(|size| thousandths(size))}},
                "dataSource": {"apiGroup": GROUP, "kind": SNAPSHOT.kind, "name": name},
            },
        });
        let claims = self.api(&kinds::PERSISTENT_VOLUME_CLAIM);
        Ok(Some(claims.create(&restored).await?))
    }

    /// The name of the volume that a snapshot's claim is bound to, if that was not made from the snapshot.
    pub async fn foreign_volume_of(&self, claim: &str) -> Result<Option<String>, Error> {
        let claims = self.api(&kinds::PERSISTENT_VOLUME_CLAIM);
        let claim: Claim = claims.require(claim).await?;
        let foreign = self.volume_of(&claim).await?.filter(is_foreign);
        Ok(foreign.and_then(|volume| volume.metadata.name))
    }

    /// Deletes the snapshots and their claims. Kubernetes keeps each for as long as it is in use.
    pub async fn remove(&self) -> Result<(), Error> {
        let claims: Vec<Claim> = self.own(&kinds::PERSISTENT_VOLUME_CLAIM).await?;
        let snapshots: Vec<Partial> = self.own(&SNAPSHOT).await?;
        for claim in &claims {
            if name_of(claim).starts_with(PREFIX) && claim.metadata.deletion_timestamp.is_none() {
                self.set_the_reclaim_policy(claim).await?;
                let api = self.api(&kinds::PERSISTENT_VOLUME_CLAIM);
                api.delete_named(name_of(claim)).await?;
            }
        }
        for Partial { metadata, .. } in &snapshots {
            if metadata.name.starts_with(PREFIX) && !metadata.is_terminating() {
                self.api(&SNAPSHOT).delete(metadata).await?;
            }
        }
        Ok(())
    }

    /// A class that retains its snapshots would leave one behind in each pass. An account for one namespace sees none.
    async fn class_for(&self, claim: &Claim) -> Result<Option<String>, Error> {
        let Some(name) = class_of(claim).filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        let mut classes: Vec<SnapshotClass> =
            offered(self.member.api(&SNAPSHOT_CLASS, None).list().await)?;
        if classes.is_empty() {
            return Ok(None);
        }
        let of_storage = self.member.api(&kinds::STORAGE_CLASS, None);
        let Some(storage) = offered(of_storage.get::<StorageClass>(name).await)? else {
            return Ok(None);
        };
        classes.retain(|class| {
            class.driver == storage.provisioner && class.deletion_policy == "Delete"
        });
        classes.sort_by_key(|class| !class.metadata.flag(IS_DEFAULT));
        Ok(classes.into_iter().next().map(|class| class.metadata.name))
    }

    /// Returns the size that a volume needs to hold it, if the driver tells.
    async fn wait_until_ready(&self, name: &str, limit: Duration) -> Result<Option<Quantity>> {
        let mut patience = Patience::new(limit);
        let mut was_well = Instant::now();
        loop {
            let snapshot: Snapshot = self.api(&SNAPSHOT).require(name).await?;
            let status = snapshot.status.unwrap_or_default();
            match status.error {
                _ if status.ready_to_use == Some(true) => return Ok(status.restore_size),
                Some(error) if was_well.elapsed() >= PATIENCE_WITH_ERRORS.min(limit) => {
                    bail!("{}", error.message)
                }
                Some(_) => {}
                None => was_well = Instant::now(),
            }
            if !patience.allows_another_look().await {
                bail!("it was not ready within {}", GoDuration(limit));
            }
        }
    }

    async fn set_the_reclaim_policy(&self, claim: &Claim) -> Result<(), Error> {
        if let Some(volume) = self.volume_of(claim).await?
            && let Some(name) = &volume.metadata.name
            && let Some(policy) = new_reclaim_policy(&volume, uid_of(claim))
        {
            let patch = json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
            let volumes = self.member.api(&kinds::PERSISTENT_VOLUME, None);
            volumes.merge::<Ignored>(name, &patch).await?;
        }
        Ok(())
    }

    async fn volume_of(&self, claim: &Claim) -> Result<Option<PersistentVolume>, Error> {
        let spec = claim.spec.as_ref();
        let Some(name) = spec.and_then(|spec| spec.volume_name.as_ref()) else {
            return Ok(None);
        };
        let volumes = self.member.api(&kinds::PERSISTENT_VOLUME, None);
        offered(volumes.get::<PersistentVolume>(name).await)
    }

    async fn own<T: DeserializeOwned>(&self, kind: &Resource) -> Result<Vec<T>, Error> {
        let selector = format!("{}={}", names::MOVER, self.label);
        offered(self.api(kind).labelled(&selector).list().await)
    }

    fn api(&self, kind: &Resource) -> Api {
        self.member.api(kind, self.namespace)
    }
}

/// Kubernetes binds a claim to any available volume of its class, whatever the claim's `dataSource` says.
fn is_foreign(volume: &PersistentVolume) -> bool {
    let annotations = volume.metadata.annotations.as_ref();
    annotations.is_some_and(|all| all.contains_key(BOUND_BY_CONTROLLER))
}

/// A class that retains its volumes would leave one behind in each pass. A foreign volume must outlive the claim.
fn new_reclaim_policy(volume: &PersistentVolume, claim_uid: &str) -> Option<&'static str> {
    let spec = volume.spec.as_ref()?;
    let owner = spec.claim_ref.as_ref()?.uid.as_deref()?;
    let present = spec.persistent_volume_reclaim_policy.as_deref()?;
    let wanted = if is_foreign(volume) {
        "Retain"
    } else {
        "Delete"
    };
    (owner == claim_uid && present != wanted).then_some(wanted)
}

/// Of a type that the member does not serve, or does not show us, there is nothing.
fn offered<T: Default>(read: Result<T, Error>) -> Result<T, Error> {
    match read {
        Err(error) if error.is_not_found() || error.is_forbidden() => Ok(T::default()),
        read => read,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{BOUND_BY_CONTROLLER, PersistentVolume, new_reclaim_policy};

    #[test]
    fn only_a_volume_that_was_made_for_the_snapshots_claim_goes_with_it() {
        for (annotation, owner, present, expected) in [
            ("other", "ours", "Retain", Some("Delete")),
            ("other", "ours", "Delete", None),
            ("other", "anothers", "Retain", None),
            (BOUND_BY_CONTROLLER, "ours", "Retain", None),
            (BOUND_BY_CONTROLLER, "ours", "Delete", Some("Retain")),
        ] {
            let stored = json!({
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"annotations": {annotation: "yes"}},
                "spec": {"claimRef": {"uid": owner}, "persistentVolumeReclaimPolicy": present},
            });
            let volume: PersistentVolume = serde_json::from_value(stored).unwrap();
            assert_eq!(new_reclaim_policy(&volume, "ours"), expected, "{volume:?}");
        }
    }
}
