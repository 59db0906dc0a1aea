//! Going back: after a step has failed, and with `--abort`.

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::{
    context::{Move, Sides},
    record::Step,
    report::MoveReport,
};
use crate::{
    client::Advice,
    copies::movers::volumes,
    plan::{
        data::{claims::uid_of, edit::Phase, mover_pod::MoverKind, relocation::Relocation},
        preview::{Snapshot, Usages},
    },
};

impl Move<'_> {
    /// Leaves the source running, and adds to the error how things stand.
    pub async fn recover(&mut self, error: Error, sides: &mut Sides) -> Error {
        let from = self.record.relocation.from.clone();
        let state = match self.fall_back(sides).await {
            Ok(None) => return error,
            Ok(Some(Step::Preparing)) => {
                format!("The move is undone, and it runs in {from} as before.")
            }
            Ok(Some(Step::Starting)) => {
                "The data has arrived. Run this again to finish.".to_owned()
            }
            Ok(Some(_)) => format!("It runs in {from}. Run this again to go on, or add --abort."),
            Err(also) => format!(
                "It may be stopped in {from}: {also:#}. Run this again to go on, or add --abort."
            ),
        };
        anyhow!("{error:#}\n{state}")
    }

    /// The step that the move is left at; `None` if it has not begun, or is another run's.
    async fn fall_back(&mut self, sides: &mut Sides) -> Result<Option<Step>> {
        if !self.record.is_stored() {
            sides.source.remove().await?;
            return Ok(None);
        }
        let Some(stored) = self.record.as_stored().await? else {
            return Ok(None);
        };
        *self.record = stored;
        if self.record.step == Step::Stopping {
            self.restart_source().await?;
        }
        // The source comes first, since the destination may be what has failed.
        for movers in [&mut sides.source, &mut sides.destination] {
            if let Err(error) = movers.remove().await {
                self.session.warn(format_args!("{error:#}"));
            }
        }
        if self.record.step == Step::Preparing {
            self.objects
                .bring_to(Phase::Before, &self.record.relocation)
                .await?;
            self.record.remove().await?;
        }
        Ok(Some(self.record.step))
    }

    pub async fn abort(&mut self, snapshot: &Snapshot) -> Result<MoveReport> {
        let Relocation { from, to, .. } = self.record.relocation.clone();
        ensure!(
            self.record.step < Step::Starting,
            "it may already run in {to}, so it is too late to abort; run this again without --abort, and then move it back with --to {from}"
        );
        if self.session.options.dry_run {
            return Ok(MoveReport::Aborted { from, to });
        }
        self.record.take_over().await?;
        if self.record.step == Step::Stopping {
            self.restart_source().await?;
        }
        if !self.record.without_data {
            self.remove_movers(MoverKind::Source).await?;
        }
        // The movers there need the workload's account and pull secrets, which go with the placement.
        let has_a_destination = snapshot.member(&to).is_some() && !self.record.without_data;
        let cleared = if has_a_destination {
            self.clear_destination(snapshot).await
        } else {
            Ok(())
        };
        self.objects
            .bring_to(Phase::Before, &self.record.relocation)
            .await?;
        cleared.with_context(|| {
            Advice::new(
                format!("it runs in {from}, but half of its data is still in {to}"),
                "run this again, if need be after deleting its claims there",
            )
        })?;
        self.record.remove().await?;
        Ok(MoveReport::Aborted { from, to })
    }

    /// Nothing may ever start on half of the data.
    async fn clear_destination(&self, snapshot: &Snapshot) -> Result<()> {
        let mut movers = self.movers(MoverKind::Destination, String::new()).await?;
        movers.remove().await?;
        if self.record.step == Step::Preparing {
            return Ok(());
        }
        let after = self.record.relocation.applied_to(snapshot)?;
        let plans = after.plans(&Usages::default());
        let mut groups = self.survey(&plans)?.groups().await?;
        for group in &mut groups {
            group.volumes.retain(|volume| {
                self.record
                    .overwritten
                    .contains(uid_of(&volume.destination))
            });
        }
        movers.setup.spec.image = self.image().await?;
        let cleared = async {
            movers.start(&Vec::from_iter(&groups)).await?;
            movers.clear(volumes(&groups)).await
        };
        let cleared = cleared.await;
        movers.remove().await?;
        cleared
    }
}
