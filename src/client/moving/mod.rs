//! `move`: takes workloads to another member together with their data.

mod abort;
mod cargo;
mod carry;
mod context;
mod destination;
pub mod mover;
mod movers;
mod objects;
mod question;
mod record;
mod source;
mod start;
mod streams;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::commands::apply_flags::app_name;

pub use objects::Objects;

use self::{context::Move, record::Record};
use crate::commands::arguments::given;
use crate::{
    client::{
        host,
        members::require_member,
        selection::{Query, find},
        session::Session,
    },
    commands::member_flags::MemberFlags,
};
use crate::{
    cluster::Cluster,
    manifest::Format,
    plan::{
        data::relocation::{ObjectName, Relocation},
        preview::{Sightings, Snapshot},
    },
};

/// For each thing that is waited for: a claim, a mover, the end of the Pods, the start of the new ones.
const PATIENCE: Duration = Duration::from_secs(600);

/// Move a workload, or a whole application, to another member together with its data
///
/// It copies the volumes while the workload runs, stops it, copies what changed, verifies every file, and starts the
/// workload in the destination. The claims in the source are never written or deleted. If it is interrupted, run it
/// again, or add --abort. Each wait lasts up to 10 minutes, or --timeout; copying has no limit.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what a move would take, and then make it
  kubefedctl move statefulset db -n shop --to eu --dry-run
  kubefedctl move statefulset db -n shop --to eu

  # Carry the data for a move that a policy, an edit or a drain has asked for
  kubefedctl move statefulset db -n shop

  # A whole application, to a member with other storage classes
  kubefedctl move --app shop -n shop --to eu --storage-class gp3=standard --yes")]
pub struct Args {
    /// A type of workloads, such as sts or federateddeployments
    #[arg(
        value_name = "TYPE",
        required_unless_present = "app",
        requires = "name"
    )]
    kind: Option<String>,
    /// The federated object
    name: Option<String>,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Move every object of this application
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with = "kind")]
    app: Option<String>,
    /// Put this member in the placement, in place of the source
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// The member to leave, if it could be one of several
    #[arg(long, value_name = "MEMBER")]
    from: Option<String>,
    /// Let it start on whatever the destination has, and leave the data behind
    #[arg(long)]
    without_data: bool,
    /// Undo a move that was interrupted: start the source again, and delete what was copied
    #[arg(long, conflicts_with = "without_data")]
    abort: bool,
    /// Print the result for programs
    #[arg(short, long, value_enum)]
    output: Option<Format>,
    #[command(flatten)]
    carrying: CarryFlags,
}

#[derive(clap::Args)]
pub struct CarryFlags {
    /// The mover's image, which both members must be able to pull [default: the controller's]
    #[arg(long)]
    image: Option<String>,
    /// Run the mover as root, for files that the workload's own user cannot read or own
    #[arg(long)]
    as_root: bool,
    /// Give the claims of one storage class another in the destination; repeatable
    #[arg(long, value_name = "OLD=NEW", value_parser = old_and_new)]
    storage_class: Vec<(String, String)>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    members: MemberFlags,
}

fn old_and_new(text: &str) -> Result<(String, String)> {
    let pair = text.split_once('=').filter(|(_, new)| !new.is_empty());
    pair.map(|(old, new)| (old.to_owned(), new.to_owned()))
        .context("expected OLD=NEW")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    WithData,
    WithoutData,
    Abort,
}

pub struct Request<'a> {
    pub objects: &'a [ObjectName],
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    /// The namespace and name of the application, if the objects are all of one.
    pub app: Option<(String, String)>,
    pub mode: Mode,
    pub flags: &'a CarryFlags,
    pub output: Option<Format>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let host = session.for_a_long_wait().host().await?;
    let flags = Query {
        kind: args.kind,
        name: args.name,
        namespace: args.namespace,
        all_namespaces: false,
        selector: None,
        app: args.app,
    };
    let selection = flags.resolve(session, &host).await?;
    let snapshot = host::load(session, &host, selection.namespace.as_deref()).await?;
    let plans = snapshot.plans(&Sightings::default());
    if let Some((kind, key)) = selection.object() {
        find(&snapshot, &plans, kind, &key)?;
    }
    let chosen = plans
        .iter()
        .filter(|it| selection.has_kind(it.kind) && selection.has(it.kind, &it.object.metadata));
    let request = Request {
        objects: &chosen.map(ObjectName::of).collect::<Vec<_>>(),
        from: given(&args.from),
        to: given(&args.to),
        app: selection.app.map(|it| (it.app.namespace, it.app.name)),
        mode: match (args.abort, args.without_data) {
            (true, _) => Mode::Abort,
            (_, true) => Mode::WithoutData,
            _ => Mode::WithData,
        },
        flags: &args.carrying,
        output: args.output,
    };
    execute(session, &host, &snapshot, request).await
}

/// Begins the move that is asked for, or takes up the one that has begun.
pub async fn execute(
    session: &Session,
    host: &Cluster,
    snapshot: &Snapshot,
    request: Request<'_>,
) -> Result<()> {
    let plans = snapshot.plans(&Sightings::default());
    let chosen = request
        .objects
        .iter()
        .map(|it| it.find(&plans))
        .collect::<Result<Vec<_>>>()?;
    let objects = Objects::of(host, snapshot);
    let (record, snapshot) = match Record::find(&objects, &chosen).await? {
        Some(record) => {
            record.check_that_it_is(&request)?;
            (record, &host::load(session, host, None).await?)
        }
        None if request.mode == Mode::Abort => bail!(
            "no move has begun, so there is nothing to abort; to stop a workload from waiting for its data, undo the change of its placement"
        ),
        None => {
            let relocation = match request.to {
                Some(to) => {
                    require_member(snapshot, to).context("--to")?;
                    ensure!(
                        request.from != Some(to),
                        "--from and --to name the same member"
                    );
                    Relocation::to(&chosen, request.from, to)?
                }
                None => Relocation::pending(&chosen, request.from)?,
            };
            let Some(mut relocation) = relocation else {
                session.ui.note(match request.to {
                    Some(to) => format!(
                        "It is in {to} already; `kubefedctl status --wait` waits until it is ready."
                    ),
                    None => {
                        "Nothing waits for its data; to move something, add --to MEMBER.".to_owned()
                    }
                });
                return request.output.map_or(Ok(()), |format| {
                    session
                        .ui
                        .document(format.value(&carry::Outcome::default())?)
                });
            };
            let classes = request.flags.storage_class.iter().cloned().collect();
            relocation.map_classes(&plans, &classes)?;
            (Record::new(relocation, &request, classes), snapshot)
        }
    };
    let members = request
        .flags
        .members
        .contexts()
        .connect(&session.for_a_long_wait(), host, snapshot)
        .await?;
    let mut work = Move {
        session,
        flags: request.flags,
        objects,
        members,
        record,
    };
    match request.mode {
        Mode::Abort => work.abort(snapshot).await,
        Mode::WithData | Mode::WithoutData => work.run(snapshot, request.output).await,
    }
}
