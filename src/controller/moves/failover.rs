//! The steps in which a failover differs from a move: it settles the standby's volumes, and does without its source.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::work::{Passing, Work};
use crate::{
    api::{Partial, kinds, moves::Origin, names},
    cluster::{Ignored, waiting::Patience},
    copies::{
        marks::{Holding, mark_of},
        movers::{Group, Movers, Refusal, Volume, volumes},
        placement, standby,
        stopped::outdate,
        survey::{Outdated, Standby, Survey},
    },
    engine::moves::request::Outcome,
    plan::{
        data::{claims::uid_of, mover_pod::MoverKind},
        preview::Usages,
    },
};

/// Pods on nodes that are lost never end, even if their API server answers.
const FOR_THE_SOURCE: Duration = Duration::from_secs(60);

impl Work<'_> {
    pub async fn prepare_failover(&self) -> Result<Outcome> {
        self.fence().await?;
        let standby = self.agreed_standby().await?;
        let groups = {
            let (relocation, after) = self.outlook().await?;
            let plans = after.plans(&Usages::default());
            let survey = self.surveying(&relocation, &plans)?;
            let groups = survey.standby_groups(&standby).await?;
            self.restore_pruned_settings(&survey, &standby).await?;
            for follower in &relocation.followers {
                let leader = relocation.workloads.first().context("it has no workload")?;
                placement::tie(&self.reach.host, follower.find(&plans)?, leader).await?;
            }
            groups
        };
        self.adopt_federated_claims().await?;
        self.outdate_stopped_copies().await?;
        let prepared = self.prepare().await?;
        self.settle_the_standby(&standby, &groups).await?;
        Ok(prepared)
    }

    /// A pass that was cut off must not commit once its journals have been dropped.
    async fn fence(&self) -> Result<()> {
        for namespace in self.namespaces() {
            standby::fence(self.destination()?, namespace, &self.agreed_uids()?).await?;
        }
        Ok(())
    }

    fn agreed_uids(&self) -> Result<Vec<&str>> {
        let agreed = self.consent()?.overwrite.iter();
        Ok(agreed.map(|claim| claim.uid.as_str()).collect())
    }

    async fn agreed_standby(&self) -> Result<Standby> {
        let standby = Standby::read(self.destination()?, &self.status.workloads).await?;
        ensure!(
            standby.passes() == self.consent()?.copies,
            Outdated("the standby's copy has changed".to_owned())
        );
        Ok(standby)
    }

    async fn restore_pruned_settings(&self, survey: &Survey<'_>, standby: &Standby) -> Result<()> {
        for (kind, key, setting) in survey.pruned_settings(standby) {
            let api = survey.destination.api(&kind, key.namespace.as_str());
            if api.get::<Ignored>(&key.name).await?.is_none() {
                api.create::<Ignored>(&setting).await?;
            }
        }
        Ok(())
    }

    /// A pass makes them without the label, since nothing is placed in a standby.
    pub async fn adopt_federated_claims(&self) -> Result<()> {
        if self.stored.is_pass() {
            return Ok(());
        }
        let destination = self.destination()?;
        for name in &self.status.others {
            if !self.kind(name)?.target.is(&kinds::PERSISTENT_VOLUME_CLAIM) {
                continue;
            }
            let claims = destination.api(&kinds::PERSISTENT_VOLUME_CLAIM, name.namespace.as_str());
            let Some(claim) = claims.get(&name.name).await? else {
                continue;
            };
            if mark_of(&claim).is_some_and(|mark| mark.standby) {
                let labels = json!({names::MANAGED: "true"});
                let patch = json!({"metadata": {"uid": uid_of(&claim), "labels": labels}});
                claims.merge::<Partial>(&name.name, &patch).await?;
            }
        }
        Ok(())
    }

    /// One from an earlier stay would start with its old content if the destination refused the new.
    async fn outdate_stopped_copies(&self) -> Result<()> {
        let relocation = self.relocation()?;
        for name in self.status.objects() {
            let frozen = relocation
                .frozen
                .iter()
                .find(|frozen| frozen.object == *name);
            if frozen.is_some() || relocation.workloads.contains(name) {
                let kind = &self.kind(name)?.target;
                let count = frozen.and_then(|frozen| frozen.count);
                outdate(self.destination()?, kind, &name.key(), count).await?;
            }
        }
        Ok(())
    }

    /// Makes each volume just what was committed. Until the hand-over it stays a standby.
    async fn settle_the_standby(&self, standby: &Standby, groups: &[Group]) -> Result<()> {
        let mut movers = self.movers(MoverKind::Destination).await?;
        // One that was cut off may still be writing.
        movers.remove().await?;
        movers.start(&Vec::from_iter(groups)).await?;
        let mut settling = Vec::new();
        for volume in volumes(groups) {
            settling.push(self.settle_volume(&movers, volume, standby));
        }
        let settled = futures::future::try_join_all(settling).await;
        settled.map_err(Passing::unless_refused)?;
        movers.remove().await
    }

    async fn settle_volume(
        &self,
        movers: &Movers,
        volume: &Volume,
        standby: &Standby,
    ) -> Result<()> {
        let uid = uid_of(&volume.destination);
        let title = format!("the claim {} in {}", volume.key, self.stored.spec.to);
        let mut copies = standby.copies.iter();
        if let Some((copy, copied)) = copies.find_map(|copy| Some((copy, copy.claim(uid)?))) {
            // The digest holds only under the rules that the copy was made by.
            let movers = movers.with_rules_of(&copy.mover);
            let settled = movers.settle(&volume.key, Some(&copied.digest)).await?;
            ensure!(
                settled.is_verified,
                Refusal(format!(
                    "{title} no longer holds the files that were copied there, so the copy is not whole"
                ))
            );
            return movers.release(&volume.key).await;
        }
        if volume.origin == Origin::LeftBehind && self.agreed_uids()?.contains(&uid) {
            return movers.clear(vec![volume]).await;
        }
        for (_, there) in movers.inspect(vec![volume]).await? {
            ensure!(
                there.files == 0,
                Refusal(format!(
                    "{title} is no part of the copy, and is not empty; delete it there"
                ))
            );
        }
        Ok(())
    }

    /// Waits a while for the source's Pods to end. What they write is left behind in any case.
    pub async fn stop_for_a_failover(&self) -> Result<Outcome> {
        let mut patience = Patience::eager(self.patience().min(FOR_THE_SOURCE));
        while let Some(source) = &self.reach.source {
            let has_stopped = matches!(self.halts(source).await, Ok(Some(_)));
            if has_stopped || !patience.allows_another_look().await {
                break;
            }
        }
        Ok(Outcome::Stopped)
    }

    /// What a failover hands over, and the highest generation that the copy was made from.
    pub async fn settled_holdings(&self) -> Result<(Vec<Holding>, u64)> {
        let there = self.claims_in(self.destination()?).await?;
        let mut is_reserved = false;
        for agreed in &self.consent()?.overwrite {
            let claim = there.iter().find(|claim| uid_of(claim) == agreed.uid);
            let claim =
                claim.ok_or_else(|| Outdated(format!("the claim {} has gone", agreed.key())))?;
            is_reserved |= mark_of(claim).is_some_and(|mark| mark.is_reserved());
        }
        // Once all are current, the copy may have been forgotten.
        if !is_reserved {
            return Ok((self.holdings()?, 0));
        }
        let standby = self.agreed_standby().await?;
        let claims = standby.copies.iter().flat_map(|copy| &copy.claims);
        let generation = claims.map(|claim| claim.generation).max().unwrap_or(0);
        let holdings = self.holdings()?.into_iter();
        Ok((
            holdings.map(|holding| standby.widen(holding)).collect(),
            generation,
        ))
    }

    /// The claims are a standby no more once they have been handed over.
    pub async fn forget_the_standby(&self) -> Result<()> {
        let agreed = self.consent()?.overwrite.iter();
        let claims = agreed.chain(&self.status.memory.filled);
        let uids = Vec::from_iter(claims.map(|claim| claim.uid.as_str()));
        for namespace in self.namespaces() {
            let forgotten = standby::forget(self.destination()?, namespace, &uids).await;
            forgotten.map_err(|error| Passing(format!("{error:#}")))?;
        }
        Ok(())
    }

    /// A source that has come back empty is no way back.
    pub async fn ensure_the_source_kept_its_claims(&self) -> Result<()> {
        let here = self.claims_in(self.source()?).await?;
        let marked = here.iter().filter(|claim| mark_of(claim).is_some());
        let marked = Vec::from_iter(marked.filter_map(|claim| claim.metadata.name.as_deref()));
        for holding in self.holdings()? {
            ensure!(
                marked.iter().any(|name| holding.claims.has(name)),
                "{} has lost the claims of {}, so there is no way back",
                self.status.from,
                holding.workload
            );
        }
        Ok(())
    }
}
