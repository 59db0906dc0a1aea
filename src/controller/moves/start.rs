//! Handing the data over, and seeing the workloads start in the destination.

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

use super::work::{Passing, Work};
use crate::{
    api::{clock, code::Code, federated::FederatedObject, kinds, moves::ObjectName, names},
    cluster::{retry_on_conflict, waiting::Patience},
    copies::{
        marks::{self, HandOver, Sides, mark_of},
        placement,
        survey::Outdated,
    },
    engine::moves::request::{Outcome, Response},
    plan::{
        data::{
            arrival::Arrival,
            claims::{has_ended, mounted_by, uid_of},
            mover_pod::MoverKind,
        },
        doing::Doing,
        health::{Judge, LiveCopy},
        preview::Usages,
    },
};

/// Too short for a Pod to be made, get ready and be replaced.
const NO_POD_IS_MISSED: SignedDuration = SignedDuration::from_secs(10);

impl Work<'_> {
    pub async fn hand_over(&self) -> Result<Outcome> {
        if self.status.workloads.is_empty() {
            return Ok(Outcome::HandedOver);
        }
        if self.stored.carries_data() {
            self.check_the_copy().await?;
        }
        let (workloads, outranks) = if self.stored.fails_over() {
            self.settled_holdings().await?
        } else {
            (self.holdings()?, 0)
        };
        let sides = Sides {
            host: &self.reach.host,
            system_namespace: &self.setting.system_namespace,
            source: self.reach.source.as_ref(),
            destination: self.destination()?,
        };
        let hand_over = HandOver {
            token: self.stored.metadata.uid.clone(),
            workloads,
            outranks,
            from: self.status.from.clone(),
            to: self.stored.spec.to.clone(),
            data: self.stored.spec.data,
            keeps_source: self.status.memory.source_stays,
            // What was excluded is still only in the source.
            is_carried: self.stored.carries_data() && self.stored.spec.mover.exclude.is_empty(),
        };
        let records = marks::hand_over(sides, &hand_over).await?;
        (self.reply)(Response::Records(records));
        if self.stored.fails_over() || self.stored.stages() {
            self.forget_the_standby().await?;
        }
        Ok(Outcome::HandedOver)
    }

    /// The last pass may be long ago, if the controller was away.
    async fn check_the_copy(&self) -> Result<()> {
        let there = self.claims_in(self.destination()?).await?;
        let mut has_begun = false;
        for filled in &self.status.memory.filled {
            let claim = there.iter().find(|claim| uid_of(claim) == filled.uid);
            let mark = claim.and_then(mark_of);
            let Some(mark) = mark.filter(|mark| mark.is_reserved() || !mark.superseded) else {
                bail!(Outdated(format!("the claim {} has changed", filled.key())));
            };
            has_begun |= !mark.superseded;
        }
        // A source that is down has been stopped and verified, and nothing starts it.
        let Some(source) = self.reach.source.as_ref().filter(|_| !has_begun) else {
            return Ok(());
        };
        let (here, halts) = futures::try_join!(self.agreed_claims(source), self.halts(source))?;
        // Once its claims are superseded, the copy there may be changed or removed.
        let is_superseded = here.iter().filter_map(mark_of).any(|mark| mark.superseded);
        let verified = &self.status.memory.verified_generations;
        let is_as_verified = halts.is_some_and(|halts| {
            let mut pairs = halts.iter().zip(verified);
            pairs.all(|(halt, generation)| halt.generation == *generation)
        });
        ensure!(
            is_superseded || is_as_verified,
            "the workload may have run in {} after its files were verified",
            self.status.from
        );
        Ok(())
    }

    pub async fn arrive(&self) -> Result<Outcome> {
        if self.stored.carries_data()
            && let Ok(mut movers) = self.idle_movers(MoverKind::Source)
            && let Err(error) = movers.dismiss().await
        {
            tracing::debug!("the movers in the source stay for now: {error:#}");
        }
        let began = clock::now();
        let mut patience = Patience::eager(self.patience());
        if self.status.failure.is_some() {
            patience = Patience::slow(self.patience());
        }
        loop {
            let ((mut arrival, oldest), unready) = futures::try_join!(
                self.look_at_the_pods(),
                self.unready(&self.status.workloads)
            )?;
            // A Pod may have come, served and gone while nobody looked.
            if !self.is_at_the_start(began)
                && !oldest.is_some_and(|made| self.is_at_the_start(made))
            {
                arrival = arrival.max(Arrival::HasStarted);
            }
            let has_failed = unready
                .as_ref()
                .is_some_and(|(_, doing)| doing.has_failed());
            let is_news = has_failed && self.status.failure.is_none();
            let outcome = outcome(arrival, unready);
            if matches!(outcome, Outcome::HasBeenReady)
                || is_news
                || !patience.allows_another_look().await
            {
                return Ok(outcome);
            }
        }
    }

    fn is_at_the_start(&self, time: Timestamp) -> bool {
        let since = self.status.since;
        since.is_some_and(|since| time.duration_since(since) <= NO_POD_IS_MISSED)
    }

    pub async fn look_for_a_pod(&self) -> Result<Outcome> {
        Ok(match self.arrival().await? {
            Arrival::HasBeenReady => Outcome::HasBeenReady,
            arrival => Outcome::NotReady {
                has_started: arrival == Arrival::HasStarted,
                cause: String::new(),
            },
        })
    }

    /// How far the furthest Pod on the destination's claims has come.
    pub async fn arrival(&self) -> Result<Arrival> {
        Ok(self.look_at_the_pods().await?.0)
    }

    /// With the time at which the oldest that has not ended was made.
    async fn look_at_the_pods(&self) -> Result<(Arrival, Option<Timestamp>)> {
        let mut oldest: Option<Timestamp> = None;
        let destination = self.destination()?;
        let holdings = self.holdings()?;
        let mut furthest = Arrival::NotStarted;
        for namespace in self.namespaces() {
            let is_its = |claim: &str| {
                let mut all = holdings.iter();
                all.any(|held| held.workload.namespace == namespace && held.claims.has(claim))
            };
            let judge = |page: Vec<Pod>| {
                let since = self.status.memory.stopped_at;
                let arrivals = page.iter().map(|pod| Arrival::of(pod, is_its, since));
                furthest = arrivals.fold(furthest, Arrival::max);
                for pod in &page {
                    if !has_ended(pod) && mounted_by(pod).any(is_its) {
                        let made = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
                        oldest = oldest.into_iter().chain(made).min();
                    }
                }
            };
            let pods = destination.api(&kinds::POD, namespace);
            pods.list_pages(judge).await?;
        }
        Ok((furthest, oldest))
    }

    pub async fn finish(&self) -> Result<Outcome> {
        // There is no way back, so nothing here may end the move before its placements are edited.
        let concluded = retry_on_conflict(|| self.conclude()).await;
        concluded.map_err(|error| Passing(format!("{error:#}")))?;
        let awaited = [self.status.workloads.clone(), self.relocation()?.tiers].concat();
        let (cause, warnings) =
            futures::join!(self.wait_until_ready(&awaited), self.remove_movers());
        Ok(Outcome::Finished { cause, warnings })
    }

    /// For a Move that has found nothing to do.
    pub async fn observe(&self) -> Result<Outcome> {
        let cause = self
            .wait_until_ready(&self.status.memory.already_there)
            .await;
        Ok(Outcome::Observed { cause })
    }

    /// Makes the specs say where the objects now are.
    async fn conclude(&self) -> Result<()> {
        let mut relocation = self.relocation()?;
        let snapshot = self.own_snapshot().await?;
        let plans = snapshot.plans(&Usages::default());
        relocation.yield_to_edits(&plans);
        let host = &self.reach.host;
        for name in self.status.objects() {
            if let Ok(planned) = name.find(&plans) {
                let concluded = placement::conclude(host, &relocation, planned, self.stored).await;
                concluded.with_context(|| format!("cannot edit {name}"))?;
            }
        }
        Ok(())
    }

    /// Returns why it is not, if it does not get ready.
    async fn wait_until_ready(&self, workloads: &[ObjectName]) -> Option<String> {
        let mut patience = Patience::eager(self.patience());
        loop {
            let (cause, is_final) = match self.unready(workloads).await {
                Ok(None) => return None,
                Ok(Some((name, doing))) => (cause(name, &doing), doing.has_failed()),
                Err(error) => (format!("{error:#}"), false),
            };
            if is_final || !patience.allows_another_look().await {
                return Some(cause);
            }
        }
    }

    /// The first workload that is not ready in the destination.
    async fn unready<'w>(
        &self,
        workloads: &'w [ObjectName],
    ) -> Result<Option<(&'w ObjectName, Doing)>> {
        for name in workloads {
            let doing = self.doing(name).await?;
            if !doing.is_ready() {
                return Ok(Some((name, doing)));
            }
        }
        Ok(None)
    }

    /// A copy from an earlier stay may be there, stopped, and so look ready.
    async fn doing(&self, name: &ObjectName) -> Result<Doing> {
        let kind = self.kind(name)?;
        let namespace = name.namespace.as_str();
        let objects = self.reach.host.api(&kind.federated, namespace);
        let Some(object) = objects.get::<FederatedObject>(&name.name).await? else {
            if self.status.others.contains(name) {
                return Ok(Doing::Finished);
            }
            return Ok(Doing::Failed("it has been deleted".to_owned()));
        };
        let Some(entry) = object.status.entry(&self.stored.spec.to) else {
            return Ok(Doing::Missing);
        };
        // An edit that waits for this move, or for a rollout, keeps nothing from running.
        let waits = matches!(entry.status, Code::WaitingForMove | Code::WaitingForRollout);
        if !entry.is_ok() && !waits {
            return Ok(Doing::of(entry, None));
        }
        let copies = self.destination()?.api(&kind.target, namespace);
        let copy = copies.get::<LiveCopy>(&name.name).await?;
        let started = copy.filter(|copy| copy.metadata.annotation(names::STOPPED).is_none());
        let health = started.map(|copy| Judge::new(kind).health(&copy).given(None));
        let mut entry = entry.clone();
        entry.status = Code::Ok;
        Ok(Doing::of(&entry, health))
    }
}

/// Workloads that are ready without a Pod, as an idle CronJob is, have arrived too.
fn outcome(arrival: Arrival, unready: Option<(&ObjectName, Doing)>) -> Outcome {
    match unready {
        Some((name, doing)) if arrival != Arrival::HasBeenReady => Outcome::NotReady {
            has_started: arrival == Arrival::HasStarted,
            cause: cause(name, &doing),
        },
        _ => Outcome::HasBeenReady,
    }
}

fn cause(name: &ObjectName, doing: &Doing) -> String {
    format!("{name}: {}", doing.cause().unwrap_or_default())
}
