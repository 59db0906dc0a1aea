//! Making the claims in the destination, and proving that it can hold the files and run the Pods.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;

use super::work::{Passing, Work};
use crate::{
    api::{
        kinds,
        moves::{ClaimVersion, Origin},
    },
    cluster::waiting::{Patience, until_some},
    copies::{
        marks::mark_of,
        movers::{Group, Movers, Volume, users_of, volumes},
        survey::{Needs, version_of},
    },
    engine::moves::request::Outcome,
    plan::{
        data::{claims::uid_of, mover_pod::MoverKind, standby_copy::CopiedClaim},
        preview::Usages,
    },
};

impl Work<'_> {
    pub async fn prepare(&self) -> Result<Outcome> {
        let mut groups = self.check_everything(true).await?;
        let mut filled = Vec::new();
        if !self.stored.carries_data() {
            self.dismiss_earlier_movers().await;
            return Ok(Outcome::Prepared { filled });
        }
        for volume in volumes(&groups) {
            filled.push(self.make_claim(volume).await?);
        }
        self.adopt_federated_claims().await?;
        self.recall_users(&mut groups);
        let copied = self.copied_claims(&groups).await?;
        if !copied.is_empty() && self.namespaces().len() == 1 {
            return self.prepare_to_stage(&groups, &copied, filled).await;
        }
        let (sizes, movers) = futures::try_join!(
            self.read_the_source(&groups),
            self.mount_the_destination(&groups)
        )?;
        let probed = movers.probe(volumes(&groups), &sizes).await;
        probed.map_err(Passing::unless_refused)?;
        Ok(Outcome::Prepared { filled })
    }

    pub async fn prepare_the_pass(&self) -> Result<Outcome> {
        let mut groups = {
            let host = self.own_snapshot().await?;
            let groups = self.groups_in(&host).await?;
            self.check_the_flows(&host, &groups).await?;
            groups
        };
        let mut filled = Vec::new();
        for volume in volumes(&groups) {
            filled.push(self.make_claim(volume).await?);
        }
        let mut source = self.movers(MoverKind::Source).await?;
        source.find_users(&mut groups).await?;
        let copied = self.copied_claims(&groups).await?;
        self.prepare_to_stage(&groups, &copied, filled).await
    }

    /// A claim with a copy is neither surveyed nor probed: nothing may write beside its files but a round, and that
    /// makes the same checks.
    async fn prepare_to_stage(
        &self,
        groups: &[Group],
        copied: &BTreeMap<String, CopiedClaim>,
        filled: Vec<ClaimVersion>,
    ) -> Result<Outcome> {
        let is_new = |volume: &Volume| !copied.contains_key(uid_of(&volume.destination));
        let mut surveyed = groups.to_vec();
        surveyed.retain(|group| group.volumes.iter().any(is_new));
        if !surveyed.is_empty() || !self.stored.is_pass() {
            let (sizes, movers) = futures::try_join!(
                self.read_the_source(&surveyed),
                self.mount_the_destination(groups)
            )?;
            let mut new = volumes(groups);
            new.retain(|volume| is_new(volume));
            if self.stored.is_pass() {
                let empty = sizes.iter().filter(|(_, size)| size.files == 0);
                let empty = Vec::from_iter(empty.map(|(volume, _)| *volume));
                self.ensure_nothing_is_wiped(&movers, empty).await?;
            }
            let probed = movers.probe(new, &sizes).await;
            probed.map_err(Passing::unless_refused)?;
        }
        let users = users_of(groups);
        Ok(Outcome::PreparedToStage { filled, users })
    }

    /// What an earlier move has left may be all that there is, if the source is empty. It is then not even reserved, so
    /// that `move --use-data-in` can still start on it.
    async fn ensure_nothing_is_wiped(
        &self,
        movers: &Movers,
        mut volumes: Vec<&Volume>,
    ) -> Result<()> {
        volumes
            .retain(|volume| mark_of(&volume.destination).is_some_and(|mark| !mark.is_reserved()));
        let contents = movers.inspect(volumes).await;
        for (volume, there) in contents.map_err(Passing::unless_refused)? {
            ensure!(
                there.files == 0,
                self.source_is_empty(&volume.destination_key().name)
            );
        }
        Ok(())
    }

    /// All that can be known without a mover. It is asked again just before the source stops, when this move has
    /// reserved the destination's claims, so that they are no longer as they were agreed to.
    pub async fn check_everything(&self, is_untouched: bool) -> Result<Vec<Group>> {
        let (needs, groups) = {
            let (relocation, after) = self.outlook().await?;
            let plans = after.plans(&Usages::default());
            let survey = self.surveying(&relocation, &plans)?;
            let system_namespace = &self.setting.system_namespace;
            let (plan, groups) = survey.plan(&self.reach.host, system_namespace).await?;
            let consent = self.consent()?;
            if self.stored.carries_data() {
                ClaimVersion::check_all(&consent.read, &plan.consent.read)?;
            }
            if self.stored.carries_data() && is_untouched {
                consent.check(&plan.consent)?;
            }
            (Needs::of(&survey)?, groups)
        };
        let destination = self.destination()?;
        let mut patience = Patience::new(self.patience());
        while let Some(missing) = needs.missing_in(destination).await? {
            if !patience.allows_another_look().await {
                bail!(missing);
            }
        }
        needs.check_admission(destination).await?;
        Ok(groups)
    }

    /// Those of a Move that this one has overruled may hold a claim that only one Pod can mount.
    async fn dismiss_earlier_movers(&self) {
        for kind in [MoverKind::Source, MoverKind::Destination] {
            if let Ok(mut movers) = self.idle_movers(kind)
                && let Err(error) = movers.dismiss().await
            {
                tracing::warn!("cannot remove the movers of an earlier move: {error:#}");
            }
        }
    }

    /// Returns it as it is, once it is there.
    async fn make_claim(&self, volume: &Volume) -> Result<ClaimVersion> {
        let key = volume.destination_key();
        let api = self
            .destination()?
            .api(&kinds::PERSISTENT_VOLUME_CLAIM, key.namespace.as_str());
        let find = || async {
            match volume.origin {
                Origin::Existing | Origin::LeftBehind => Ok(Some(volume.destination.clone())),
                Origin::Controller => Ok(api.get::<Claim>(&key.name).await?),
                Origin::ThisMove => match api.create(&volume.destination).await {
                    // Its namespace is on its way.
                    Err(error) if error.is_not_found() => Ok(None),
                    created => Ok(Some(created?)),
                },
            }
        };
        let claim = until_some(self.patience(), find).await?.with_context(|| {
            let to = &self.stored.spec.to;
            format!("the claim {key} did not reach {to}; see `kubefedctl status`")
        })?;
        Ok(version_of(&claim))
    }

    /// A mover is scheduled as the workload's Pod would be, so one that runs proves that the Pod can.
    async fn mount_the_destination(&self, groups: &[Group]) -> Result<Movers> {
        let agreed = self.consent()?.overwrite.iter();
        let agreed: BTreeSet<_> = agreed.map(|claim| claim.uid.clone()).collect();
        let mut doubtful = Vec::from_iter(groups);
        doubtful.retain(|group| group.could_change_others_files(&agreed));
        if !doubtful.is_empty() {
            let mut inspectors = self.movers(MoverKind::Inspector).await?;
            inspectors.remove().await?;
            inspectors.start(&doubtful).await?;
            self.ensure_empty(&inspectors, volumes(doubtful)).await?;
            inspectors.remove().await?;
        }
        let mut movers = self.movers(MoverKind::Destination).await?;
        movers.start(&Vec::from_iter(groups)).await?;
        self.ensure_empty(&movers, volumes(groups)).await?;
        Ok(movers)
    }

    async fn ensure_empty(&self, movers: &Movers, mut volumes: Vec<&Volume>) -> Result<()> {
        volumes.retain(|volume| volume.origin != Origin::LeftBehind);
        let contents = movers.inspect(volumes).await;
        for (volume, there) in contents.map_err(Passing::unless_refused)? {
            let is_left_behind = mark_of(&volume.destination).zip(mark_of(&volume.source));
            let is_left_behind = is_left_behind.is_some_and(|(old, current)| old.id == current.id);
            ensure!(
                there.files == 0 || !is_left_behind,
                "the claim {} in {to} is not empty: it holds writes that were left behind; save what you need of them, and then delete it, or give it up with `kubefedctl failover` and --give-up-claims-in {to}",
                volume.destination_key(),
                to = self.stored.spec.to
            );
            ensure!(
                there.files == 0,
                "the claim {} in {} is not empty: it holds {:?}, and no move of this workload has copied it; empty it or delete it, or give --exclude for what its storage puts there",
                volume.destination_key(),
                self.stored.spec.to,
                there.example
            );
        }
        Ok(())
    }
}
