//! Reading from a snapshot, where the member offers one and the Pod has one claim.

use anyhow::Result;

use super::rounds::Leg;
use crate::{
    api::{ObjectKey, consistency::Consistency},
    controller::moves::work::{Passing, Work},
    copies::{
        movers::{Group, Volume},
        snapshots::Snapshots,
    },
    plan::data::{
        claims::name_of,
        mover_pod::{confine, label_of},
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
