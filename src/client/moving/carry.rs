//! The steps of a move, in order. Each can be taken again, so a run simply starts from the first.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::Instant;

use super::{
    context::{Move, Sides},
    record::Step,
    report::{Figures, MovePlan, MoveReport},
};
use crate::{
    api::size::ByteSize,
    client::{interruptible, steps::OnStep},
    copies::movers::{Group, Movers, Origin, Refusal, Summaries, Volume, each, volumes},
    plan::{
        data::{claims::uid_of, edit::Phase, relocation::Relocation},
        preview::{Planned, Snapshot, Usages},
    },
};

impl Move<'_> {
    pub async fn run(
        &mut self,
        snapshot: &Snapshot,
        show: &mut OnStep<'_, MovePlan>,
    ) -> Result<MoveReport> {
        let session = self.session;
        let with_data = self.record.carries_data();
        let mut figures = Figures::default();
        if self.record.is_stored() && !session.options.dry_run {
            self.record.take_over().await?;
        }
        if self.record.step < Step::Starting {
            let after = self.record.relocation.applied_to(snapshot)?;
            let plans = after.plans(&Usages::default());
            self.record.relocation.check(&plans)?;
            if with_data {
                self.carry_the_data(&plans, &mut figures, show).await?;
            } else {
                self.leave_the_data(&plans, show).await?;
            }
        }
        if session.options.dry_run {
            return Ok(MoveReport::Rehearsed);
        }
        interruptible(&*session.audience, self.start_destination(&mut figures)).await??;
        let Relocation { from, to, .. } = self.record.relocation.clone();
        Ok(MoveReport::Moved {
            from,
            to,
            with_data,
            figures,
        })
    }

    async fn leave_the_data(
        &mut self,
        plans: &[Planned<'_>],
        show: &mut OnStep<'_, MovePlan>,
    ) -> Result<()> {
        self.agree(plans, &[], None, show)?;
        if !self.session.options.dry_run {
            self.place().await?;
            self.record.advance(Step::Starting).await?;
        }
        Ok(())
    }

    async fn carry_the_data(
        &mut self,
        plans: &[Planned<'_>],
        figures: &mut Figures,
        show: &mut OnStep<'_, MovePlan>,
    ) -> Result<()> {
        let audience = &*self.session.audience;
        let groups = self.survey(plans)?.groups().await?;
        let mut sides = self.sides().await?;
        if self.session.options.dry_run {
            return self.agree(plans, &groups, None, show);
        }
        let carried = async {
            let sizes = self.measure(&groups, &mut sides).await?;
            let is_all_measured = sizes.len() == volumes(&groups).len();
            self.agree(plans, &groups, is_all_measured.then(|| total(&sizes)), show)?;
            self.copy(&groups, &sizes, &mut sides, figures).await
        };
        match interruptible(audience, carried).await.flatten() {
            Ok(()) => Ok(()),
            Err(error) => Err(interruptible(audience, self.recover(error, &mut sides)).await?),
        }
    }

    /// Proves the image and the mover's rights in the source, where it changes nothing.
    async fn measure<'g>(&self, groups: &'g [Group], sides: &mut Sides) -> Result<Summaries<'g>> {
        let _progress = self.session.progress("Checking the volumes", None);
        futures::try_join!(sides.source.remove(), sides.destination.remove())?;
        let readable = groups
            .iter()
            .filter(|group| !group.must_stop_first())
            .collect();
        self.check_files(readable, &mut sides.source).await
    }

    async fn check_files<'g>(
        &self,
        groups: Vec<&'g Group>,
        source: &mut Movers,
    ) -> Result<Summaries<'g>> {
        source.start(&groups).await?;
        match source.survey(volumes(groups)).await {
            Err(error) if error.is::<Refusal>() && !self.options.as_root => {
                Err(anyhow!("{error}; try --as-root"))
            }
            surveyed => surveyed,
        }
    }

    async fn copy(
        &mut self,
        groups: &[Group],
        sizes: &Summaries<'_>,
        sides: &mut Sides,
        figures: &mut Figures,
    ) -> Result<()> {
        let Relocation { from, to, .. } = self.record.relocation.clone();
        let all = volumes(groups);
        if !self.record.is_stored() {
            let old = all
                .iter()
                .filter(|volume| volume.origin == Origin::LeftBehind);
            self.record.overwritten = old
                .map(|volume| uid_of(&volume.destination).to_owned())
                .collect();
        }
        self.place().await?;

        self.session.note(format_args!("Making the claims in {to}"));
        self.prepare_destination(groups, sizes, &mut sides.destination)
            .await?;
        self.record.copied = all
            .iter()
            .map(|volume| uid_of(&volume.source).to_owned())
            .collect();

        if self.record.step < Step::Stopping {
            self.record.advance(Step::Copying).await?;
            self.session
                .note(format_args!("Copying while it runs in {from}"));
            self.first_pass(sizes, sides, figures).await?;
        }

        self.session.note(format_args!("Stopping it in {from}"));
        let generations = self.stop_source(groups).await?;
        let unread = groups
            .iter()
            .filter(|group| group.must_stop_first())
            .collect();
        self.check_files(unread, &mut sides.source).await?;

        self.session
            .note("Copying what changed, and verifying every file");
        self.last_pass(all, sides, figures).await?;

        // The workload may need the volumes on another node, and no mover may write once it runs.
        sides.destination.remove().await?;
        ensure!(
            self.has_stopped(groups, &generations).await?,
            "a Pod in {from} has begun to use the claims again"
        );
        let workloads = &self.record.relocation.workloads;
        self.objects
            .wait_for_controller(workloads, Duration::ZERO, |data| data.waiting.contains(&to))
            .await
            .context("the placement was changed meanwhile")?;
        self.record.advance(Step::Starting).await
    }

    /// Edits the placement, once the controller has said that it will hold the workloads back.
    async fn place(&mut self) -> Result<()> {
        if !self.record.is_stored() {
            self.record.take_over().await?;
        }
        let relocation = &self.record.relocation;
        let Relocation {
            from,
            to,
            workloads,
            ..
        } = relocation;
        self.objects
            .wait_for_controller(workloads, self.patience(), |data| {
                data.members.contains(from)
            })
            .await?;
        self.objects.bring_to(Phase::During, relocation).await?;
        self.objects
            .wait_for_controller(workloads, self.patience(), |data| data.waiting.contains(to))
            .await
    }

    /// Of the volumes that can be read while the workload runs.
    async fn first_pass(
        &self,
        sizes: &Summaries<'_>,
        sides: &Sides,
        figures: &mut Figures,
    ) -> Result<()> {
        let started = Instant::now();
        let readable = sizes.iter().map(|(volume, _)| *volume).collect();
        for (_, summary) in self.pass(readable, total(sizes), sides).await? {
            figures.bytes += summary.received_bytes;
        }
        figures.first_pass_seconds = started.elapsed().as_secs_f64();
        Ok(())
    }

    async fn last_pass(
        &self,
        volumes: Vec<&Volume>,
        sides: &Sides,
        figures: &mut Figures,
    ) -> Result<()> {
        let Relocation { from, to, .. } = &self.record.relocation;
        let started = Instant::now();
        for (volume, summary) in self.pass(volumes, 0, sides).await? {
            ensure!(
                summary.is_verified,
                "the claim {} in {to} does not hold what {from} sent; its file system may not keep owners, modes or times",
                volume.key
            );
            figures.bytes += summary.received_bytes;
        }
        figures.last_pass_seconds = started.elapsed().as_secs_f64();
        Ok(())
    }

    async fn pass<'g>(
        &self,
        volumes: Vec<&'g Volume>,
        total: u64,
        sides: &Sides,
    ) -> Result<Summaries<'g>> {
        let Sides {
            source,
            destination,
        } = sides;
        self.ensure_not_superseded(&destination.member).await?;
        let progress = self.session.progress("Read", None);
        let read = AtomicU64::new(0);
        let on_read = |bytes| {
            let so_far = ByteSize(
                read.fetch_add(bytes, Ordering::Relaxed)
                    .saturating_add(bytes),
            );
            progress.describe(&match total {
                0 => so_far.to_string(),
                _ => format!("{so_far} of {}", ByteSize(total)),
            });
        };
        each(volumes, |volume| {
            source.pass(destination, &volume.key, &volume.key, &on_read)
        })
        .await
    }
}

fn total(sizes: &Summaries) -> u64 {
    sizes.iter().map(|(_, size)| size.bytes).sum()
}
