//! Reading from a snapshot, where the member offers one and the Pod has one claim.

use anyhow::{Result, bail};

use super::rounds::Leg;
use crate::{
    api::{ObjectKey, code::Reason, consistency::Consistency},
    controller::moves::work::{Passing, Work},
    copies::{
        movers::{Group, Volume},
        snapshots::Snapshots,
    },
    plan::data::{
        claims::name_of,
        mover_pod::{confine, label_of},
        pass::Objection,
    },
};

impl Work<'_> {
    pub(super) fn may_use_snapshots(&self) -> bool {
        self.stored.is_pass() && self.standby_request().consistency == Consistency::Auto
    }

    /// Gives the leg a snapshot if it can, and its group's mover that one's claim. Returns why one that was offered
    /// has failed. The claim is then read as if there were none.
    pub(super) async fn take_a_snapshot(
        &self,
        leg: &mut Leg,
        group: &mut Group,
    ) -> Result<Option<String>> {
        let [volume] = &group.volumes[..] else {
            return Ok(None);
        };
        let label = label_of(self.status.workloads.first());
        let snapshots = self.snapshots(&label)?;
        let restored = match snapshots.take(&volume.source, self.patience()).await {
            Ok(Some(restored)) => restored,
            Ok(None) => return Ok(None),
            Err(error) if Passing::is_behind(&error) => return Err(error),
            Err(error) => {
                let claim = &leg.claim;
                return Ok(Some(format!("the snapshot of {claim} failed: {error:#}")));
            }
        };
        let key = ObjectKey::new(&group.namespace, name_of(&restored));
        let restored = Volume {
            key: key.clone(),
            source: restored,
            ..volume.clone()
        };
        // The mover has the workload's claim too, if it can: that tells which files it need not read.
        let node = group.live.take().and_then(|pod| pod.spec?.node_name);
        if group.must_stop_first() {
            group.volumes.clear();
        } else if let (Some(node), Some(pod)) = (node, &mut group.source_pod.spec) {
            // A Pod that names its node passes the scheduler by, and so may never get a new volume.
            confine(pod.affinity.get_or_insert_default(), &node);
        }
        group.volumes.push(restored);
        leg.snapshot = Some(key);
        Ok(None)
    }

    /// Is asked once the movers run, since a claim may get its volume only then.
    pub(super) async fn check_the_snapshots(&self, legs: &[Leg]) -> Result<()> {
        let label = label_of(self.status.workloads.first());
        for leg in legs {
            let Some(claim) = &leg.snapshot else {
                continue;
            };
            let snapshots = self.snapshots(&label)?;
            if let Some(volume) = snapshots.foreign_volume_of(&claim.name).await? {
                let from = &self.status.from;
                let message = format!(
                    "{from} has bound a snapshot's claim to the available PersistentVolume {volume:?}, which holds other files; that volume is retained, and is available again once you remove its spec.claimRef"
                );
                bail!(Objection::new(Reason::Refused, message));
            }
        }
        Ok(())
    }

    pub(super) async fn remove_snapshots(&self) -> Result<()> {
        if self.may_use_snapshots() {
            let label = label_of(self.status.workloads.first());
            self.snapshots(&label)?.remove().await?;
        }
        Ok(())
    }

    fn snapshots<'s>(&'s self, label: &'s str) -> Result<Snapshots<'s>> {
        Ok(Snapshots {
            member: self.source()?,
            namespace: self.namespace()?,
            label,
        })
    }
}
