//! The way back, after a failure or an abort.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::work::{Passing, Work};
use crate::{
    api::{data::DataRecord, moves::DataChoice},
    cluster::waiting::Patience,
    copies::{
        marks::{self, HandOver, Sides, mark_of},
        movers::volumes,
        survey::Outdated,
    },
    engine::moves::request::{Outcome, Response},
    plan::data::{arrival::Arrival, claims::uid_of, mover_pod::MoverKind},
};

impl Work<'_> {
    pub async fn watch(&self) -> Result<Outcome> {
        let mut patience = Patience::eager(Duration::MAX);
        while self.arrival().await? != Arrival::HasBeenReady {
            patience.allows_another_look().await;
        }
        Ok(Outcome::HasBeenReady)
    }

    pub async fn hand_back(&self) -> Result<Outcome> {
        let destination = self.destination()?;
        let to = &self.stored.spec.to;
        let mut patience = Patience::eager(self.patience());
        loop {
            if self.arrival().await? == Arrival::HasBeenReady {
                return Ok(Outcome::HasBeenReady);
            }
            if self.halts(destination).await?.is_some() {
                break;
            }
            ensure!(
                patience.allows_another_look().await,
                Passing(format!("Pods in {to} still use the claims"))
            );
        }
        self.check_the_way_back().await?;
        let sides = Sides {
            host: &self.reach.host,
            system_namespace: &self.setting.system_namespace,
            source: Some(destination),
            destination: self.source()?,
        };
        let hand_back = HandOver {
            token: format!("{}-back", self.stored.metadata.uid),
            workloads: self.holdings()?,
            from: to.clone(),
            to: self.status.from.clone(),
            data: DataChoice::UseDestination,
            keeps_source: false,
            is_carried: self.stored.carries_data(),
            outranks: 0,
        };
        // Until this has been done, the source is not current, and the move is not undone.
        let records = marks::hand_over(sides, &hand_back).await;
        let records = records.map_err(|error| Passing(format!("{error:#}")))?;
        (self.reply)(Response::Records(records));
        Ok(Outcome::HandedBack)
    }

    /// Handing back overrules every mark, so the data must not have gone on, as it may have if this Move was restored.
    async fn check_the_way_back(&self) -> Result<()> {
        let sides = [&self.status.from, &self.stored.spec.to];
        let system_namespace = &self.setting.system_namespace;
        for name in &self.status.workloads {
            let record = marks::read_record(&self.reach.host, system_namespace, name).await?;
            let is_on_a_side = |record: DataRecord| {
                let mut locations = record.spec.locations.iter();
                locations.any(|location| sides.contains(&&location.member))
            };
            ensure!(
                record.is_none_or(is_on_a_side),
                Outdated(format!("the data of {name} has gone to another member"))
            );
        }
        if self.stored.fails_over() {
            return self.ensure_the_source_kept_its_claims().await;
        }
        if !self.stored.carries_data() {
            return Ok(());
        }
        let here = self.claims_in(self.source()?).await?;
        for agreed in &self.consent()?.read {
            ensure!(
                here.iter().any(|claim| uid_of(claim) == agreed.uid),
                Outdated(format!("the claim {} has gone", agreed.key()))
            );
        }
        Ok(())
    }

    pub async fn undo(&self) -> Result<Outcome> {
        let mut warnings = Vec::new();
        if !self.status.memory.filled.is_empty() {
            // A claim that only one Pod may mount must be free for the source to start.
            if let Ok(mut movers) = self.idle_movers(MoverKind::Source) {
                drop(movers.dismiss().await);
            }
            if let Err(error) = self.clear_the_destination().await {
                warnings.push(format!(
                    "the claims in {} keep what was copied, which may be incomplete, so nothing starts on them: {error:#}",
                    self.stored.spec.to
                ));
            }
        }
        let mut left = self.remove_movers().await;
        if self.stored.fails_over()
            && self.status.memory.relocation.is_some()
            && let Ok(mut movers) = self.idle_movers(MoverKind::Destination)
            && let Err(error) = movers.dismiss().await
        {
            left.push(format!(
                "Pods with the label kubefed.io/mover may be left: {error:#}"
            ));
        }
        // Before the plan was made, a member that is down is the very cause.
        if self.status.plan.is_some() {
            warnings.extend(left);
        }
        Ok(Outcome::Undone { warnings })
    }

    /// People move away from members that are failing. Without the source, even a part of the data is worth keeping.
    async fn ensure_the_source_has_it(&self) -> Result<()> {
        let here = self.claims_in(self.source()?).await?;
        for agreed in &self.consent()?.read {
            let claim = here.iter().find(|claim| uid_of(claim) == agreed.uid);
            let staying = claim.filter(|claim| claim.metadata.deletion_timestamp.is_none());
            ensure!(
                staying
                    .and_then(mark_of)
                    .is_some_and(|mark| !mark.superseded),
                "the claim {} in {} is gone, or is not current",
                agreed.key(),
                self.status.from
            );
        }
        Ok(())
    }

    /// Empties the claims that are still reserved. A standby is kept, and so is one that has been current.
    async fn clear_the_destination(&self) -> Result<()> {
        let destination = self.destination()?;
        let filled = &self.status.memory.filled;
        let mut reserved = self.claims_in(destination).await?;
        reserved.retain(|claim| {
            filled.iter().any(|own| own.uid == uid_of(claim))
                && mark_of(claim).is_some_and(|mark| mark.is_reserved() && !mark.standby)
        });
        if reserved.is_empty() {
            return Ok(());
        }
        self.ensure_the_source_has_it().await?;
        // A pass that was cut off may still be writing.
        let mut movers = self.movers(MoverKind::Destination).await?;
        movers.remove().await?;

        let mut groups = self.groups().await?;
        let is_reserved = |uid: &str| reserved.iter().any(|claim| uid_of(claim) == uid);
        for group in &mut groups {
            let own = &mut group.volumes;
            own.retain(|volume| is_reserved(uid_of(&volume.destination)));
        }
        groups.retain(|group| !group.volumes.is_empty());
        movers.start(&Vec::from_iter(&groups)).await?;
        movers.clear(volumes(&groups)).await?;
        for volume in volumes(&groups) {
            marks::release(destination, &volume.destination).await?;
        }
        Ok(())
    }
}
