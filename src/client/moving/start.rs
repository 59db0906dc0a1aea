//! The last step of a move: the workloads start in the destination.

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::time::Instant;

use super::{context::Move, report::Figures};
use crate::{
    api::{application::Application, clock, data::Moved, federated::FederatedObject, names},
    client::{Advice, applications::relocate::follow_move},
    cluster::waiting::Patience,
    plan::{
        data::{
            edit::Phase, mover_pod::MoverKind, object_name::ObjectName, relocation::Relocation,
        },
        doing::Doing,
        health::{Judge, LiveCopy},
    },
};

impl Move<'_> {
    pub(super) async fn start_destination(&mut self, figures: &mut Figures) -> Result<()> {
        let started = Instant::now();
        let to = self.record.relocation.to.clone();
        self.session.note(format_args!("Starting it in {to}"));
        self.let_it_start().await?;
        let starting = async {
            let ready = self.wait_until_ready().await;
            figures.start_up_seconds = started.elapsed().as_secs_f64();
            if let Some(stop) = self.record.stopped_at {
                figures.downtime_seconds = clock::now().duration_since(stop).as_secs_f64();
            }
            ready
        };
        let tidying = async {
            if self.record.carries_data()
                && let Err(error) = self.remove_movers(MoverKind::Source).await
            {
                self.session.warn(format_args!("{error:#}"));
            }
        };
        let (ready, ()) = futures::join!(starting, tidying);
        self.record.remove().await?;
        figures.moved = true;
        ready.with_context(|| {
            Advice::new(
                format!("it has moved to {to}, but is not ready there"),
                "see `kubefedctl status`",
            )
        })
    }

    /// Tells the controller that the data has come, and gives each object its last placement.
    async fn let_it_start(&self) -> Result<()> {
        let relocation = &self.record.relocation;
        let conclude = |object: &FederatedObject| {
            let moved = json!(self.record.conclusion(Moved::on(&object.metadata)));
            Ok(json!({"metadata": {"annotations": {names::MOVED: moved.to_string()}}}))
        };
        for name in &relocation.workloads {
            self.objects.edit(name, conclude).await?;
        }
        self.objects.bring_to(Phase::After, relocation).await?;
        if let Some((namespace, name)) = &self.record.app {
            let Relocation { from, to, .. } = relocation;
            let app = Application::new(namespace, name);
            follow_move(self.session, &self.objects.host, &app, from, to).await?;
        }
        Ok(())
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let _progress = self.session.progress("Waiting", None);
        for name in &self.record.relocation.workloads {
            let mut patience = Patience::new(self.patience());
            loop {
                let doing = self.doing_in_destination(name).await?;
                let Some(cause) = doing.cause() else {
                    break;
                };
                if doing.has_failed() || !patience.allows_another_look().await {
                    bail!("{name}: {cause}");
                }
            }
        }
        Ok(())
    }

    /// The entry is read first. A copy from an earlier stay may be there, stopped, and so look ready.
    async fn doing_in_destination(&self, name: &ObjectName) -> Result<Doing> {
        let object = self.objects.get(name).await?.unwrap_or_default();
        let Some(entry) = object.status.entry(&self.record.relocation.to) else {
            return Ok(Doing::Missing);
        };
        if !entry.is_ok() {
            return Ok(Doing::of(entry, None));
        }
        let kind = self.objects.kind(name)?;
        let copies = self
            .destination()?
            .api(&kind.target, name.namespace.as_str());
        let copy = copies.get::<LiveCopy>(&name.name).await?;
        let health = copy.map(|copy| Judge::new(kind).health(&copy).given(None));
        Ok(Doing::of(entry, health))
    }
}
