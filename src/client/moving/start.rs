//! The last step of a move: the workloads start in the destination.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{carry::Outcome, context::Move};
use crate::{
    api::{application::Application, clock, data::Moved, federated::FederatedObject, names},
    client::{applications::relocate::follow_move, waiting::wait_until},
    plan::{
        data::{edit::Phase, mover_pod::Role, relocation::Relocation},
        health::{Judge, LiveCopy, State},
    },
};

impl Move<'_> {
    pub(super) async fn start_destination(&mut self, outcome: &mut Outcome) -> Result<()> {
        let (record, started) = (&self.record, Instant::now());
        let Relocation {
            from,
            to,
            workloads,
            ..
        } = &record.relocation;
        self.session.ui.note(format_args!("Starting it in {to}"));
        let conclude = |object: &FederatedObject| {
            let moved = json!(record.conclusion(Moved::on(&object.metadata)));
            Ok(json!({"metadata": {"annotations": {names::MOVED: moved.to_string()}}}))
        };
        for name in workloads {
            self.objects.edit(name, conclude).await?;
        }
        self.objects
            .bring_to(Phase::After, &record.relocation)
            .await?;
        if let Some((namespace, name)) = &record.app {
            follow_move(
                self.session,
                &self.objects.host,
                &Application::new(namespace, name),
                from,
                to,
            )
            .await?;
        }
        let tidying = async {
            if !record.without_data && !workloads.is_empty() {
                let removed = async {
                    self.movers(Role::Source, String::new())
                        .await?
                        .remove()
                        .await
                };
                removed
                    .await
                    .unwrap_or_else(|error| self.session.ui.warn(format_args!("{error:#}")));
            }
        };
        let starting = async {
            let ready = self.wait_until_ready().await;
            outcome.start_up_seconds = started.elapsed().as_secs_f64();
            outcome.downtime_seconds = record
                .stopped_at
                .map_or(0.0, |it| clock::now().duration_since(it).as_secs_f64());
            ready
        };
        let (ready, ()) = futures::join!(starting, tidying);
        record.remove(&self.objects).await?;
        outcome.moved = true;
        ready.with_context(|| {
            format!("it has moved to {to}, but is not ready there; see `kubefedctl status`")
        })
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let _progress = self.session.ui.progress("Waiting", None);
        let Relocation { to, workloads, .. } = &self.record.relocation;
        for name in workloads {
            let kind = self.objects.kind(name)?;
            let copies = self
                .destination()?
                .api(&kind.target, name.namespace.as_str());
            let mut cause = "the controller has not made its copy".to_owned();
            let is_ready = async || {
                // A copy from an earlier stay may be there, stopped, and so count as ready.
                let status = self.objects.get(name).await?.unwrap_or_default().status;
                let Some(entry) = status.entry(to).filter(|it| it.is_ok()) else {
                    return Ok(false);
                };
                let Some(copy) = copies.get::<LiveCopy>(&name.name).await? else {
                    return Ok(!entry.finished.is_empty());
                };
                match Judge::new(kind).health(&copy).given(None) {
                    State::Ready => return Ok(true),
                    State::Failed(cause) => bail!("{name}: {cause}"),
                    State::Progressing(now) => cause = now,
                }
                Ok(false)
            };
            let is_ready = wait_until(self.patience(), is_ready).await?;
            ensure!(is_ready, "{name}: {cause}");
        }
        Ok(())
    }
}
