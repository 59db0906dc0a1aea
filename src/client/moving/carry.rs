//! The steps of a move, in order. Each can be taken again, so a run simply starts from the first.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use serde::Serialize;

use super::{
    cargo::{Group, Origin, Volume, volumes},
    context::{Move, Sides, each},
    movers::Movers,
    record::Step,
    streams::Refusal,
};
use crate::{
    manifest::Format,
    mover::{Job, Summary},
    plan::{
        data::{claims::uid_of, edit::Phase, relocation::Relocation},
        preview::{Planned, Sightings, Snapshot},
    },
    system::interruption,
};

/// The figures are those of this run, but for the downtime.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub(super) moved: bool,
    bytes: u64,
    first_pass_seconds: f64,
    last_pass_seconds: f64,
    /// From the stop of the source until the destination was ready.
    pub(super) downtime_seconds: f64,
    /// The part of that in which the new Pods started.
    pub(super) start_up_seconds: f64,
}

impl Move<'_> {
    pub async fn run(&mut self, snapshot: &Snapshot, output: Option<Format>) -> Result<()> {
        let mut outcome = Outcome::default();
        let is_dry = self.session.options.dry_run;
        if self.record.is_stored() && !is_dry {
            self.record.take_over(&self.objects).await?;
        }
        if self.record.step < Step::Starting {
            let after = self.record.relocation.applied_to(snapshot)?;
            let plans = after.plans(&Sightings::default());
            self.record.relocation.check(&plans)?;
            if self.record.without_data || self.record.relocation.workloads.is_empty() {
                self.leave_the_data(&plans).await?;
            } else {
                self.carry_the_data(&plans, &mut outcome).await?;
            }
        }
        if !is_dry {
            interruptible(self.start_destination(&mut outcome)).await?;
        }
        self.report(&outcome, output)
    }

    async fn leave_the_data(&mut self, plans: &[Planned<'_>]) -> Result<()> {
        self.agree(plans, &[], None)?;
        if !self.session.options.dry_run {
            self.place().await?;
            self.record.advance(&self.objects, Step::Starting).await?;
        }
        Ok(())
    }

    async fn carry_the_data(&mut self, plans: &[Planned<'_>], outcome: &mut Outcome) -> Result<()> {
        let groups = self.survey(plans)?.groups().await?;
        let mut sides = self.sides().await?;
        if self.session.options.dry_run {
            return self.agree(plans, &groups, None);
        }
        let carried = async {
            let size = self.measure(&groups, &mut sides).await?;
            let is_all_measured = size.len() == volumes(&groups).count();
            let bytes = is_all_measured.then(|| size.iter().map(|(_, it)| it.bytes).sum());
            self.agree(plans, &groups, bytes)?;
            self.copy(&groups, &size, &mut sides, outcome).await
        };
        let Err(error) = interruptible(carried).await else {
            return Ok(());
        };
        interruptible(async { Err(self.recover(error, &mut sides).await) }).await
    }

    /// Proves the image and the mover's rights in the source, where it changes nothing.
    async fn measure<'g>(
        &self,
        groups: &'g [Group],
        sides: &mut Sides,
    ) -> Result<Vec<(&'g Volume, Summary)>> {
        let _progress = self.session.ui.progress("Checking the volumes", None);
        futures::try_join!(sides.source.remove(), sides.destination.remove())?;
        let readable = groups.iter().filter(|it| !it.must_stop_first());
        self.check_files(readable, &mut sides.source).await
    }

    async fn check_files<'g>(
        &self,
        groups: impl Iterator<Item = &'g Group> + Clone,
        source: &mut Movers,
    ) -> Result<Vec<(&'g Volume, Summary)>> {
        source.start(groups.clone()).await?;
        let surveyed = each(groups.flat_map(|it| &it.volumes), async |it| {
            source.ask(Job::Survey, &it.key).await
        })
        .await;
        surveyed.map_err(|error| match error.is::<Refusal>() && !self.flags.as_root {
            true => anyhow!("{error}; try --as-root"),
            false => error,
        })
    }

    async fn copy(
        &mut self,
        groups: &[Group],
        sizes: &[(&Volume, Summary)],
        sides: &mut Sides,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Relocation { from, to, .. } = self.record.relocation.clone();
        let ui = &self.session.ui;
        if !self.record.is_stored() {
            let old = volumes(groups).filter(|it| it.origin == Origin::LeftBehind);
            self.record.overwritten = old.map(|it| uid_of(&it.destination).to_owned()).collect();
        }
        self.place().await?;

        ui.note(format_args!("Making the claims in {to}"));
        self.prepare_destination(groups, sizes, &mut sides.destination)
            .await?;
        self.record.copied = volumes(groups)
            .map(|it| uid_of(&it.source).to_owned())
            .collect();

        if self.record.step < Step::Stopping {
            self.record.advance(&self.objects, Step::Copying).await?;
            ui.note(format_args!("Copying while it runs in {from}"));
            let (started, total) = (Instant::now(), sizes.iter().map(|(_, it)| it.bytes).sum());
            outcome.bytes += self
                .pass(sizes.iter().map(|(it, _)| *it), total, sides)
                .await?
                .iter()
                .map(|(_, it)| it.received_bytes)
                .sum::<u64>();
            outcome.first_pass_seconds = started.elapsed().as_secs_f64();
        }

        ui.note(format_args!("Stopping it in {from}"));
        let generations = self.stop_source(groups).await?;
        self.check_files(
            groups.iter().filter(|it| it.must_stop_first()),
            &mut sides.source,
        )
        .await?;

        ui.note("Copying what changed, and verifying every file");
        let started = Instant::now();
        for (volume, summary) in self.pass(volumes(groups), 0, sides).await? {
            ensure!(
                summary.is_verified,
                "the claim {} in {to} does not hold what {from} sent; its file system may not keep owners, modes or times",
                volume.key
            );
            outcome.bytes += summary.received_bytes;
        }
        outcome.last_pass_seconds = started.elapsed().as_secs_f64();

        // The workload may need the volumes on another node, and no mover may write once it runs.
        sides.destination.remove().await?;
        ensure!(
            self.has_stopped(groups, &generations).await?,
            "a Pod in {from} has begun to use the claims again"
        );
        self.objects
            .wait_for_controller(&self.record.relocation.workloads, Duration::ZERO, |it| {
                it.waiting.contains(&to)
            })
            .await
            .context("the placement was changed meanwhile")?;
        self.record.advance(&self.objects, Step::Starting).await
    }

    /// Edits the placement, once the controller has said that it will hold the workloads back.
    async fn place(&mut self) -> Result<()> {
        if !self.record.is_stored() {
            self.record.take_over(&self.objects).await?;
        }
        let Relocation {
            from,
            to,
            workloads,
            ..
        } = &self.record.relocation;
        self.objects
            .wait_for_controller(workloads, self.patience(), |it| it.members.contains(from))
            .await?;
        self.objects
            .bring_to(Phase::During, &self.record.relocation)
            .await?;
        self.objects
            .wait_for_controller(workloads, self.patience(), |it| it.waiting.contains(to))
            .await
    }

    async fn pass<'g>(
        &self,
        volumes: impl Iterator<Item = &'g Volume>,
        total: u64,
        sides: &Sides,
    ) -> Result<Vec<(&'g Volume, Summary)>> {
        self.ensure_not_superseded(&sides.destination.member)
            .await?;
        let (bar, read) = (self.session.ui.progress("Read", None), Cell::new(0));
        let of_total = if total > 0 {
            format!(" of {}", HumanBytes(total))
        } else {
            String::new()
        };
        let progress = |bytes| {
            read.set(read.get() + bytes);
            bar.set_message(format!("{}{of_total}", HumanBytes(read.get())));
        };
        each(volumes, async |it| {
            sides
                .source
                .pass(&sides.destination, &it.key, &progress)
                .await
        })
        .await
    }

    fn report(&self, outcome: &Outcome, output: Option<Format>) -> Result<()> {
        let (
            ui,
            Relocation {
                from,
                to,
                workloads,
                ..
            },
        ) = (&self.session.ui, &self.record.relocation);
        if let Some(format) = output {
            return ui.document(format.value(outcome)?);
        }
        if !outcome.moved {
            return Ok(());
        }
        if self.record.without_data || workloads.is_empty() {
            return ui.result(format_args!("Moved from {from} to {to}, with no data"));
        }
        ui.result(format_args!(
            "Moved from {from} to {to}: {} carried, and down for {:.1}s",
            HumanBytes(outcome.bytes),
            outcome.downtime_seconds
        ))?;
        ui.note(format_args!(
            "The claims in {from} are as they were. Delete them once you no longer need them."
        ));
        Ok(())
    }
}

/// Once anything has listened for Ctrl-C, that no longer ends the process. So every long step must listen.
async fn interruptible(step: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::select! {
        done = step => done,
        () = interruption()? => bail!("interrupted"),
    }
}
