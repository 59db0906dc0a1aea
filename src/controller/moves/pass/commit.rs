//! Committing what is staged, and tidying up after a pass.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;

use crate::{
    api::{ObjectKey, code::Reason, moves::ObjectName, names},
    cluster::waiting::until,
    controller::moves::work::{Passing, Work},
    copies::{
        marks::mark_of,
        movers::Movers,
        standby::{self, StandbyCopy},
        survey::Outdated,
    },
    engine::moves::request::Outcome,
    plan::{
        data::{claims::uid_of, mover_pod::MoverKind, pass::Objection},
        health::{Judge, LiveCopy, State},
    },
};

/// Edits wait meanwhile, and one of them may be what the workload needs to get ready.
const LONGEST_RESTART: Duration = Duration::from_secs(120);

impl Work<'_> {
    pub async fn commit(&self) -> Result<Outcome> {
        let destination = self.destination()?;
        let namespace = self.namespace()?;
        self.check_still_reserved().await?;
        let pass = &self.stored.metadata.uid;
        let copy =
            standby::commit(destination, namespace, pass, &self.status.memory.staged).await?;

        let mut warnings = Vec::new();
        match self.apply(&copy).await {
            Ok(true) => {}
            Ok(false) => {
                standby::forget(destination, namespace, &copy.claim_uids()).await?;
                let to = destination.name();
                let message = format!(
                    "the claims in {to} do not hold what was sent; their file system may not keep owners, modes or times"
                );
                bail!(Objection::new(Reason::NoCopy, message));
            }
            // Whoever uses the copy next settles it.
            Err(error) if self.stored.is_pass() => {
                warnings.push(format!(
                    "the copy is committed, and not yet applied: {error:#}"
                ));
            }
            Err(error) => return Err(Passing::unless_refused(error)),
        }
        if self.stored.is_pass() {
            warnings.extend(self.tidy_up().await);
            warnings.extend(self.wait_for_the_restart().await);
        } else {
            // The workload may need the volumes on another node.
            self.idle_movers(MoverKind::Destination)?.dismiss().await?;
        }
        Ok(Outcome::Committed {
            copy_as_of: copy.copy_as_of,
            warnings,
        })
    }

    /// Removes the movers and the snapshots, as far as it can, and returns what went wrong. It waits for none of them,
    /// since a failover may be waiting for it. What is staged stays until the next pass or failover settles it.
    pub async fn tidy_up(&self) -> Vec<String> {
        let dismiss = |kind| async move { self.idle_movers(kind)?.dismiss().await };
        let (source, destination, snapshots) = futures::join!(
            dismiss(MoverKind::Source),
            dismiss(MoverKind::Destination),
            self.remove_snapshots()
        );
        let errors = [source.and(snapshots), destination].into_iter();
        errors
            .filter_map(Result::err)
            .map(|error| format!("objects with the label {} may be left, and hold their claims until the controller can remove them: {error:#}", names::MOVER))
            .collect()
    }

    async fn check_still_reserved(&self) -> Result<()> {
        let there = self.claims_in(self.destination()?).await?;
        for filled in &self.status.memory.filled {
            let claim = there.iter().find(|claim| uid_of(claim) == filled.uid);
            let staying = claim.filter(|claim| claim.metadata.deletion_timestamp.is_none());
            ensure!(
                staying
                    .and_then(mark_of)
                    .is_some_and(|mark| mark.is_reserved()),
                Outdated(format!("the claim {} has changed", filled.key()))
            );
        }
        Ok(())
    }

    /// Says whether every volume is now that copy.
    async fn apply(&self, copy: &StandbyCopy) -> Result<bool> {
        let mut movers = self.movers(MoverKind::Destination).await?;
        movers.find().await?;
        if !copy.claims.iter().all(|claim| movers.has(&claim.key())) {
            let groups = self.groups().await?;
            movers.start(&Vec::from_iter(&groups)).await?;
        }
        let mut volumes = Vec::new();
        for claim in &copy.claims {
            volumes.push(self.apply_to(&movers, claim.key(), &claim.digest));
        }
        Ok(!try_join_all(volumes).await?.contains(&false))
    }

    async fn apply_to(&self, movers: &Movers, claim: ObjectKey, digest: &str) -> Result<bool> {
        let summary = movers.settle(&claim, Some(digest)).await?;
        if summary.is_verified && !self.stored.is_pass() {
            movers.release(&claim).await?;
        }
        Ok(summary.is_verified)
    }

    /// Until then the workloads are the pass's, so that no rollout takes the stop for a failure.
    async fn wait_for_the_restart(&self) -> Option<String> {
        self.status.memory.stopped_at?;
        self.reach.source.as_ref()?;
        let from = &self.status.from;
        let limit = self.patience().min(LONGEST_RESTART);
        for name in &self.status.workloads {
            if !until(limit, || self.runs_again(name))
                .await
                .unwrap_or(false)
            {
                return Some(format!(
                    "{name} was not seen to get ready in {from} again; see `kubefedctl status`"
                ));
            }
        }
        None
    }

    /// A Job that has ended may be gone.
    async fn runs_again(&self, name: &ObjectName) -> Result<bool> {
        let kind = self.kind(name)?;
        let copies = self.source()?.api(&kind.target, name.namespace.as_str());
        let Some(copy) = copies.get::<LiveCopy>(&name.name).await? else {
            return Ok(true);
        };
        let is_started = copy.metadata.annotation(names::STOPPED).is_none();
        let state = Judge::new(kind).health(&copy).given(None);
        Ok(is_started && !matches!(state, State::Progressing(_)))
    }
}
