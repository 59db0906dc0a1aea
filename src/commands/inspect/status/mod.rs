//! `status`: how the federation, a type's objects or one object is doing.

mod copies;
pub mod delayed;
mod objects;
mod overview;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use objects::Objects;
use serde::Serialize;
use tokio::time::Instant;

use super::{
    host,
    members::MemberFlags,
    selection::{Selection, SelectionFlags},
};
use crate::{
    api::duration::GoDuration,
    cluster::{self, Cluster},
    commands::{Session, Ui},
    manifest::Format,
    plan::preview::Snapshot,
};

const WAIT: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

const HELP: &str = "\
Examples:
  # The members, the controller, and whatever needs attention
  kubefedctl status

  # One object, member by member
  kubefedctl status deployment web -n shop

  # In CI: wait until everything in a namespace is ready in all its members
  kubefedctl status -n shop --wait --timeout 10m";

/// Show how the federation, or some of its objects, are doing
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Wait until the chosen objects are ready, and exit 1 if --timeout (5m) passes first
    #[arg(long)]
    wait: bool,
    /// Print for programs, in place of tables
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    members: MemberFlags,
}

trait Report: Serialize {
    fn print_tables(&self, ui: &Ui) -> Result<()>;

    fn print(&self, ui: &Ui, format: Option<Format>) -> Result<()>
    where
        Self: Sized,
    {
        format.map_or_else(
            || self.print_tables(ui),
            |format| ui.document(format.value(self)?),
        )
    }
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let (ui, host) = (&session.ui, session.host().await?);
    // With --wait, --timeout is for the whole wait, and a server that hangs must not use it up again afterwards.
    let limit = session.timeout_or(WAIT);
    let mut flags = session.flags.clone();
    flags.timeout = flags
        .timeout
        .filter(|timeout| !args.wait || timeout.0 < Duration::from_secs(15));
    let session = &Session::new(flags, ui.clone());
    let host = host.within(session.deadline());

    let selection = args.selection.resolve(session, &host).await?;
    let snapshot = host::control_plane(session, &host, selection.namespace.as_deref()).await?;
    let mut objects = Objects::read(&host, &snapshot, &selection).await?;
    if args.wait {
        ensure!(
            !objects.objects.is_empty(),
            "no federated object is chosen, so there is nothing to wait for; check -n and -l"
        );
        objects = wait(ui, &host, &snapshot, &selection, objects, limit).await?;
    }
    objects.unlisted.iter().for_each(|cause| ui.warn(cause));
    if args.output.is_none() {
        delayed::announce(ui, &objects.delayed)?;
    }
    let pending = objects.pending();
    match (selection.object(), &selection.kind) {
        (Some((kind, key)), _) => copies::read(session, &host, &args.members, kind, &key)
            .await?
            .print(ui, args.output)?,
        (None, Some(_)) => objects.print(ui, args.output)?,
        (None, None) => {
            overview::read(
                session,
                &host,
                &args.members,
                &snapshot,
                &selection,
                objects,
            )
            .await?
            .print(ui, args.output)?;
        }
    }
    match pending.filter(|_| args.wait) {
        Some(pending) => bail!("not ready after {}: {pending}", GoDuration(limit)),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// The objects once all are ready, or as they were last seen when the time is up.
async fn wait(
    ui: &Ui,
    host: &Cluster,
    snapshot: &Snapshot,
    selection: &Selection,
    mut objects: Objects,
    limit: Duration,
) -> Result<Objects> {
    let (started, spinner) = (Instant::now(), ui.progress("Waiting", None));
    let mut pause = SHORTEST_PAUSE;
    while let Some(pending) = objects.pending().filter(|_| started.elapsed() < limit) {
        spinner.set_message(crate::commands::ui::printable(&pending).into_owned());
        tokio::time::sleep(pause.min(limit.saturating_sub(started.elapsed()))).await;
        let asked = Instant::now();
        match Objects::read(host, snapshot, selection).await {
            Ok(now) => objects = now,
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(cluster::Error::is_unreachable) =>
            {
                tracing::debug!("{error}")
            }
            Err(error) => return Err(error),
        }
        // A long wait, or a long list, is asked for less often.
        pause = (started.elapsed() / 20)
            .max(asked.elapsed() * 2)
            .clamp(SHORTEST_PAUSE, Duration::from_secs(5));
    }
    Ok(objects)
}

/// Such as `2/3`; empty for a kind without replicas.
fn fraction(ready: Option<i64>, wanted: Option<i64>) -> String {
    wanted
        .map(|wanted| {
            format!(
                "{}/{wanted}",
                ready.map_or("?".to_owned(), |ready| ready.to_string())
            )
        })
        .unwrap_or_default()
}

fn yes_or_no(holds: bool) -> &'static str {
    if holds { "yes" } else { "no" }
}
