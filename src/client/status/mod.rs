//! `status`: how the federation, a type's objects or one object is doing.

mod application;
mod copies;
mod delayed;
mod in_member;
mod objects;
mod overview;
mod troubles;
mod wait;

pub use application::{Applied, readiness_of, wait_for_application, wait_until_observed};
pub use delayed::Delayed;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use objects::Objects;
use serde::Serialize;

use self::wait::Wait;
use crate::{
    client::host,
    commands::{member_flags::MemberFlags, selection_flags::SelectionFlags},
};
use crate::{
    client::{Session, types::control_plane},
    commands::{Ui, arguments::given},
    manifest::Format,
};

pub const WAIT: Duration = Duration::from_secs(300);

const HELP: &str = "\
Examples:
  # The members, the controller, and whatever needs attention
  kubefedctl status

  # One object, member by member
  kubefedctl status deployment web -n shop

  # Each object of an application
  kubefedctl status --app shop -n shop

  # In CI: wait until everything in a namespace is ready in all its members
  kubefedctl status -n shop --wait --timeout 10m";

/// Show how the federation, or some of its objects, are doing
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Only the copies in this member, which is asked how they are doing
    #[arg(long, value_name = "MEMBER", conflicts_with = "tolerate_down")]
    cluster: Option<String>,
    /// Wait until the chosen objects are ready, and exit 1 if a copy fails or --timeout (5m) passes first
    #[arg(long)]
    wait: bool,
    /// With --wait, pass although up to N members are down, if their copies are whole ones and the others are ready
    #[arg(long, value_name = "N", requires = "wait")]
    tolerate_down: Option<usize>,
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

    let wait = Wait {
        limit: session.timeout_or(WAIT),
        tolerate_down: args.tolerate_down.unwrap_or(0),
    };
    let waiting = session.for_a_long_wait();
    let session = if args.wait { &waiting } else { session };
    let host = host.within(session.deadline());

    let selection = args.selection.query().resolve(session, &host).await?;
    let mut snapshot =
        host::visible_control_plane(session, &host, selection.namespace.as_deref()).await?;
    let only = Vec::from_iter(given(&args.cluster).map(str::to_owned));
    let mut links = Vec::new();
    if !only.is_empty() {
        ensure!(
            !snapshot.is_hidden,
            "--cluster needs the members, which you may not read; leave it out"
        );
        links = args
            .members
            .contexts()
            .connect(session, &host, &snapshot)
            .await?
            .only(&snapshot, &only)?
            .links;
        snapshot
            .members
            .retain(|it| only.contains(&it.metadata.name));
    }
    let source = objects::Source {
        host: &host,
        snapshot: &snapshot,
        selection: &selection,
        member: links.first(),
        only: None,
    };
    let mut objects = source.read().await?;
    if args.wait {
        ensure!(
            !objects.objects.is_empty(),
            "no federated object is chosen, so there is nothing to wait for; check -n and -l"
        );
        objects = wait.run(session, objects, &source).await?;
    }
    objects.warn_of_gaps(session);
    if snapshot.is_hidden {
        ui.note(control_plane::HIDDEN);
    }
    if args.output.is_none() {
        delayed::announce(ui, &objects.delayed)?;
    }
    let outcome = wait.outcome(&objects);
    match (selection.object(), &selection.kind) {
        (Some((kind, key)), _) if snapshot.is_hidden => copies::as_recorded(&host, kind, &key)
            .await?
            .print(ui, args.output)?,
        (Some((kind, key)), _) => {
            copies::read(session, &host, &args.members.contexts(), &only, kind, &key)
                .await?
                .print(ui, args.output)?
        }
        (None, Some(_)) => objects.print(ui, args.output)?,
        (None, None) if selection.app.is_some() => objects.print(ui, args.output)?,
        (None, None) => {
            overview::read(
                session,
                &host,
                &args.members.contexts(),
                &snapshot,
                &selection,
                objects,
            )
            .await?
            .print(ui, args.output)?;
        }
    }
    if args.wait {
        wait.conclude(session, outcome)?;
    }
    Ok(ExitCode::SUCCESS)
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
