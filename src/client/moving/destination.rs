//! Making the claims in the destination, and making sure that they may be written.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::context::Move;
use crate::{
    api::{ObjectKey, Partial, kinds, size::ByteSize},
    cluster::waiting::until_some,
    copies::movers::{Group, Movers, Origin, Summaries, Volume, volumes},
    plan::data::mover_pod::MoverKind,
};

/// The UID of each claim in the destination.
type Uids<'g> = BTreeMap<&'g ObjectKey, String>;

impl Move<'_> {
    /// Leaves a mover on each claim, and the claim in the record as one that may be overwritten.
    pub async fn prepare_destination(
        &mut self,
        groups: &[Group],
        sizes: &Summaries<'_>,
        movers: &mut Movers,
    ) -> Result<()> {
        let mut uids = Uids::new();
        for volume in volumes(groups) {
            uids.insert(&volume.key, self.make_claim(volume).await?);
        }

        let own = &self.record.overwritten;
        let doubtful: Vec<_> = groups
            .iter()
            .filter(|group| group.could_change_others_files(own))
            .collect();
        let mut inspectors = self
            .movers(MoverKind::Inspector, movers.setup.spec.image.clone())
            .await?;
        inspectors.start(&doubtful).await?;
        self.check_claims(volumes(doubtful), &uids, sizes, &inspectors)
            .await?;
        inspectors.remove().await?;

        movers.start(&Vec::from_iter(groups)).await?;
        self.check_claims(volumes(groups), &uids, sizes, movers)
            .await?;
        self.record.overwritten.extend(uids.into_values());
        Ok(())
    }

    /// Returns its UID, once it is there.
    async fn make_claim(&self, volume: &Volume) -> Result<String> {
        let key = &volume.key;
        let api = self
            .destination()?
            .api(&kinds::PERSISTENT_VOLUME_CLAIM, key.namespace.as_str());
        let find = || async {
            if volume.origin != Origin::ThisMove {
                return Ok(api.get::<Partial>(&key.name).await?);
            }
            match api.create(&volume.destination).await {
                // Its namespace is on its way.
                Err(error) if error.is_not_found() => Ok(None),
                created => Ok(Some(created?)),
            }
        };
        let claim = until_some(self.patience(), find).await?.with_context(|| {
            format!(
                "the claim {key} did not reach {}; see `kubefedctl status`",
                self.record.relocation.to
            )
        })?;
        Ok(claim.metadata.uid)
    }

    async fn check_claims(
        &self,
        volumes: Vec<&Volume>,
        uids: &Uids<'_>,
        sizes: &Summaries<'_>,
        movers: &Movers,
    ) -> Result<()> {
        let to = &self.record.relocation.to;
        let contents = movers.inspect(volumes).await?;
        for (Volume { key, .. }, there) in contents {
            let is_own = uids
                .get(key)
                .is_some_and(|uid| self.record.overwritten.contains(uid));
            ensure!(
                there.files == 0 || is_own,
                "the claim {key} in {to} is not empty, and no move of this workload has copied it; empty it or delete it"
            );
            let needed = sizes
                .iter()
                .find(|(volume, _)| volume.key == *key)
                .map_or(0, |(_, size)| size.bytes);
            let room = there.free_bytes.saturating_add(there.bytes);
            ensure!(
                needed <= room,
                "the claim {key} in {to} has room for {}, and needs {}; enlarge it",
                ByteSize(room),
                ByteSize(needed)
            );
        }
        Ok(())
    }
}
