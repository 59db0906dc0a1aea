//! The two passes over the files, and the stop of the source between them.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;
use tokio::time::{Instant, sleep};

use super::work::{Passing, Work};
use crate::{
    api::{
        ObjectKey,
        moves::{ClaimPlan, ClaimVersion},
    },
    cluster::{Cluster, waiting::Patience},
    controller::metrics,
    copies::{
        marks::{self, mark_of, read_claims},
        movers::{CopiedAhead, Movers, Refusal, volumes},
        standby,
        stopped::{Halt, has_stopped, outdate},
        survey::{Outdated, version_of},
    },
    engine::moves::request::{Outcome, Pass, Response},
    plan::data::{
        claims::{is_bound, name_of, uid_of},
        mover_pod::MoverKind,
    },
};

const VOLUMES_AT_ONCE: usize = 4;
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// The movers in both members.
pub struct Sides {
    pub source: Movers,
    pub destination: Movers,
}

/// The bytes that the passes of one step have read.
#[derive(Default)]
pub struct Meter(AtomicU64);

impl Work<'_> {
    pub async fn copy(&self) -> Result<Outcome> {
        self.reserve().await?;
        self.outdate_old_copies().await?;
        let mut readable = self.planned_claims();
        readable.retain(|claim| !claim.must_stop_first);
        let sides = self.sides(&readable, false).await?;
        let read = Meter::default();
        let mut passes = Vec::new();
        for claim in readable {
            passes.push(sides.copy_ahead(claim, &read).boxed());
        }
        let mut pass = Pass::default();
        for copied in self.run(passes, &read).await? {
            pass.bytes += copied.received_bytes;
            pass.seconds = pass.seconds.max(copied.first_pass.as_secs_f64());
        }
        self.check_everything(false).await?;
        Ok(Outcome::Copied(pass))
    }

    pub async fn stop(&self) -> Result<Outcome> {
        let source = self.source()?;
        let mut patience = Patience::eager(self.patience());
        while self.halts(source).await?.is_none() {
            ensure!(
                patience.allows_another_look().await,
                "Pods in {} still use the claims",
                self.status.from
            );
        }
        Ok(Outcome::Stopped)
    }

    pub async fn verify(&self) -> Result<Outcome> {
        let from = &self.status.from;
        let source = self.source()?;
        let (before, ()) = futures::try_join!(self.halts(source), self.reserve())?;
        let has_run = || {
            Passing(format!(
                "something has started the workload in {from} again"
            ))
        };
        let before = before.ok_or_else(has_run)?;

        let claims = self.planned_claims();
        let mut sides = self.sides(&claims, true).await?;
        let started = Instant::now();
        let (bytes, staged) = if self.stored.stages() {
            self.stage_the_rest(&sides).await?
        } else {
            (self.last_passes(&sides, claims).await?, Vec::new())
        };
        let pass = Pass {
            bytes,
            seconds: started.elapsed().as_secs_f64(),
        };
        let after = self.halts(source).await?.ok_or_else(has_run)?;
        let is_same_stop = |(after, before): (&Halt, &Halt)| after.continues(before);
        ensure!(after.iter().zip(&before).all(is_same_stop), has_run());
        let generations = before.iter().map(|halt| halt.generation).collect();
        // The workload may need the volumes on another node.
        if self.stored.is_pass() {
            sides.source.dismiss().await?;
        } else if !self.stored.stages() {
            sides.destination.dismiss().await?;
            return Ok(Outcome::Verified { pass, generations });
        }
        Ok(Outcome::Staged {
            pass,
            claims: staged,
            generations,
            warnings: Vec::new(),
        })
    }

    /// Returns what was sent.
    async fn last_passes(&self, sides: &Sides, claims: Vec<&ClaimPlan>) -> Result<u64> {
        let read = Meter::default();
        let mut passes = Vec::new();
        for claim in claims {
            passes.push(sides.last_pass(claim, &read).boxed());
        }
        Ok(self.run(passes, &read).await?.into_iter().sum())
    }

    /// `None` until every workload's copy in the member has stopped, and no Pod uses its claims.
    pub async fn halts(&self, member: &Cluster) -> Result<Option<Vec<Halt>>> {
        let mut halts = Vec::new();
        for holding in self.holdings()? {
            let name = &holding.workload;
            let claims = read_claims(member, &name.namespace, &holding.claims).await?;
            let claims = Vec::from_iter(claims.iter().map(|claim| name_of(claim).to_owned()));
            let kind = &self.kind(name)?.target;
            match has_stopped(member, kind, &name.key(), &claims).await? {
                Some(halt) => halts.push(halt),
                None => return Ok(None),
            }
        }
        Ok(Some(halts))
    }

    /// The workloads' claims in the source. Fails unless they are those that were agreed to.
    pub async fn agreed_claims(&self, source: &Cluster) -> Result<Vec<Claim>> {
        let mut claims = Vec::new();
        for holding in self.holdings()? {
            claims.extend(read_claims(source, &holding.workload.namespace, &holding.claims).await?);
        }
        claims.retain(is_bound);
        let found = Vec::from_iter(claims.iter().map(version_of));
        ClaimVersion::check_all(&self.consent()?.read, &found)?;
        Ok(claims)
    }

    /// Makes sure that the source is current, and that nothing can start on the claims that are about to be written.
    pub async fn reserve(&self) -> Result<()> {
        let destination = self.destination()?;
        let (here, there) = futures::try_join!(
            self.agreed_claims(self.source()?),
            self.claims_in(destination)
        )?;
        let outdated = |key: &ObjectKey| Outdated(format!("the claim {key} has changed"));
        for planned in self.planned_claims() {
            let (old_key, new_key) = planned.keys();
            let old = here.iter().find(|claim| version_of(claim).key() == old_key);
            let current = old.and_then(mark_of).filter(|mark| !mark.superseded);
            let current = current.ok_or_else(|| outdated(&old_key))?;

            let mut filled = self.status.memory.filled.iter();
            let checked = filled.find(|claim| claim.key() == new_key);
            let checked = checked.ok_or_else(|| outdated(&new_key))?;
            let new = there.iter().find(|claim| uid_of(claim) == checked.uid);
            let new = new.ok_or_else(|| outdated(&new_key))?;
            let mark = mark_of(new).unwrap_or_default();
            let is_reserved = mark.superseded && mark.is_reserved() && mark.id == current.id;
            if !is_reserved && version_of(new) != *checked {
                bail!(outdated(&new_key));
            }
            // A standby is written in place, or an earlier stay's record is about to look valid again.
            let stages = self.stored.stages();
            let is_marked = !mark.uid.is_empty();
            if is_marked && stages != mark.standby {
                standby::forget(destination, &new_key.namespace, &[&mark.uid]).await?;
            }
            if !is_reserved || (stages && !mark.standby) {
                marks::reserve(destination, new, &self.status.from, &current.id, stages).await?;
            }
        }
        Ok(())
    }

    /// One from an earlier stay would start with its old content if the destination refused the new.
    pub async fn outdate_old_copies(&self) -> Result<()> {
        let relocation = self.relocation()?;
        let mut counts = BTreeMap::from_iter(relocation.workloads.iter().map(|name| (name, None)));
        for frozen in &relocation.frozen {
            counts.insert(&frozen.object, frozen.count);
        }
        for (name, count) in counts {
            let kind = &self.kind(name)?.target;
            outdate(self.destination()?, kind, &name.key(), count).await?;
        }
        Ok(())
    }

    pub fn planned_claims(&self) -> Vec<&ClaimPlan> {
        let plan = self.status.plan.iter();
        plan.flat_map(|plan| &plan.claims).collect()
    }

    /// The movers that run, and new ones for those that were evicted or could not start before the stop.
    async fn sides(&self, claims: &[&ClaimPlan], has_stopped: bool) -> Result<Sides> {
        let (mut source, mut destination) = futures::try_join!(
            self.movers(MoverKind::Source),
            self.movers(MoverKind::Destination)
        )?;
        futures::try_join!(source.find(), destination.find())?;
        let is_mounted = |claim: &&ClaimPlan| {
            let (old, new) = claim.keys();
            source.has(&old) && destination.has(&new)
        };
        if !claims.iter().all(is_mounted) {
            let groups = self.groups().await?;
            let mut readable = Vec::from_iter(&groups);
            readable.retain(|group| has_stopped || !group.must_stop_first());
            futures::try_join!(source.start(&readable), destination.start(&readable))?;

            readable.retain(|group| group.must_stop_first() && !self.stored.stages());
            let check_the_unread = async {
                let sizes = source.survey(volumes(readable.clone())).await?;
                destination.probe(volumes(readable), &sizes).await
            };
            check_the_unread.await.map_err(Passing::unless_refused)?;
        }
        Ok(Sides {
            source,
            destination,
        })
    }

    /// Runs passes a few at a time, and reports what they have read meanwhile.
    pub async fn run<T: Send + 'static>(
        &self,
        passes: Vec<BoxFuture<'_, Result<T>>>,
        read: &Meter,
    ) -> Result<Vec<T>> {
        let mut all = a_few_at_once(passes);
        loop {
            tokio::select! {
                biased;
                results = &mut all => return results.map_err(Passing::unless_refused),
                () = sleep(REPORT_EVERY) => (self.reply)(Response::Progress(read.0.load(Relaxed))),
            }
        }
    }
}

fn a_few_at_once<'a, T: Send + 'a>(
    passes: Vec<BoxFuture<'a, Result<T>>>,
) -> BoxFuture<'a, Result<Vec<T>>> {
    stream::iter(passes)
        .buffer_unordered(VOLUMES_AT_ONCE)
        .try_collect::<Vec<T>>()
        .boxed()
}

impl Sides {
    async fn copy_ahead(&self, claim: &ClaimPlan, read: &Meter) -> Result<CopiedAhead> {
        let (old, new) = claim.keys();
        let on_read = |bytes| read.add(bytes);
        self.source
            .copy_ahead(&self.destination, &old, &new, &on_read)
            .await
    }

    /// Returns what was sent.
    async fn last_pass(&self, claim: &ClaimPlan, read: &Meter) -> Result<u64> {
        let (old, new) = claim.keys();
        let on_read = |bytes| read.add(bytes);
        let summary = self
            .source
            .pass(&self.destination, &old, &new, &on_read)
            .await?;
        ensure!(
            summary.is_verified,
            Refusal(format!(
                "the claim {new} in {} does not hold what {} sent; its file system may not keep owners, modes or times",
                self.destination.member.name(),
                self.source.member.name()
            ))
        );
        Ok(summary.received_bytes)
    }
}

impl Meter {
    pub fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Relaxed);
        metrics::get().moved_bytes.inc_by(bytes);
    }
}
