//! Making the claims in the destination, and making sure that they may be written.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use super::{
    cargo::{Group, Origin, Volume, volumes},
    context::{Move, each},
    movers::Movers,
};
use crate::{
    api::{ObjectKey, Partial, kinds},
    client::waiting::poll,
    mover::{Job, Summary},
    plan::data::mover_pod::Role,
};

/// The UID of each claim in the destination.
type Uids<'g> = BTreeMap<&'g ObjectKey, String>;

impl Move<'_> {
    /// Leaves a mover on each claim, and the claim in the record as one that may be overwritten.
    pub async fn prepare_destination(
        &mut self,
        groups: &[Group],
        sizes: &[(&Volume, Summary)],
        movers: &mut Movers,
    ) -> Result<()> {
        let mut uids = Uids::new();
        for volume in volumes(groups) {
            uids.insert(&volume.key, self.make_claim(volume).await?);
        }

        let own = &self.record.overwritten;
        let doubtful = groups.iter().filter(|it| it.could_change_others_files(own));
        let mut inspectors = self.movers(Role::Inspector, movers.image.clone()).await?;
        inspectors.start(doubtful.clone()).await?;
        self.check_claims(
            doubtful.flat_map(|it| &it.volumes),
            &uids,
            sizes,
            &inspectors,
        )
        .await?;
        inspectors.remove().await?;

        movers.start(groups).await?;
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
        let find = async || {
            if volume.origin != Origin::ThisMove {
                return Ok(api.get::<Partial>(&key.name).await?);
            }
            match api.create(&volume.destination).await {
                // Its namespace is on its way.
                Err(error) if error.is_not_found() => Ok(None),
                created => Ok(Some(created?)),
            }
        };
        let claim = poll(self.patience(), find).await?.with_context(|| {
            format!(
                "the claim {key} did not reach {}; see `kubefedctl status`",
                self.record.relocation.to
            )
        })?;
        Ok(claim.metadata.uid)
    }

    async fn check_claims<'g>(
        &self,
        volumes: impl Iterator<Item = &'g Volume>,
        uids: &Uids<'_>,
        sizes: &[(&Volume, Summary)],
        movers: &Movers,
    ) -> Result<()> {
        let to = &self.record.relocation.to;
        let contents = each(volumes, async |it| movers.ask(Job::Index, &it.key).await).await?;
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
                .find(|(it, _)| it.key == *key)
                .map_or(0, |(_, it)| it.bytes);
            let room = there.free_bytes.saturating_add(there.bytes);
            ensure!(
                needed <= room,
                "the claim {key} in {to} has room for {}, and needs {}; enlarge it",
                HumanBytes(room),
                HumanBytes(needed)
            );
        }
        Ok(())
    }
}
