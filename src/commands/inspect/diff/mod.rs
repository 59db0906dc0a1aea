//! `diff`: what the controller would change in the members, now or once files are applied to the host.

mod plans;
mod print;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use super::{
    compare::{Comparison, Extras, compare},
    files::{Files, put_types},
    host,
    members::{MemberFlags, Members, require_member},
    selection::{SelectionFlags, find},
    sightings,
};
use crate::{
    cluster::Cluster,
    commands::Session,
    plan::preview::{Planned, Sightings, Snapshot},
};

const HELP: &str = "\
Exits 0 if nothing differs, 1 if something does, and 2 if it could not tell. It writes nothing:
members are sent dry runs. The values of Secrets are hidden.

Examples:
  # What has drifted, or has yet to be propagated
  kubefedctl diff

  # What applying these files to the host would do to the fleet
  kubefedctl diff -f app/

  # The same in a pull-request check, with read access to the host and no more
  kubefedctl diff -f app/ --host-only";

/// Show what would change in each member, now or once files are applied
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Show what applying this manifest, folder or stdin (-) to the host would do; repeatable
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["kind", "selector", "all_namespaces"])]
    filename: Vec<PathBuf>,
    /// Compare the old plan with the new one, and contact no member
    #[arg(long, requires = "filename", conflicts_with = "member_context")]
    host_only: bool,
    /// Only this member; repeatable
    #[arg(long, value_name = "NAME")]
    cluster: Vec<String>,
    #[command(flatten)]
    members: MemberFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    if args.filename.is_empty() {
        of_host(args, session).await
    } else {
        of_files(args, session).await
    }
}

async fn of_host(args: Args, session: &Session) -> Result<ExitCode> {
    let host = session.host().await?;
    let selection = args.selection.resolve(session, &host).await?;
    let snapshot = host::load_with_versions(session, &host, selection.namespace.as_deref()).await?;
    args.cluster
        .iter()
        .try_for_each(|name| require_member(&snapshot, name))?;
    let members = args.members.connect(session, &host, &snapshot).await?;
    let mut plans = sightings::plans(&snapshot, &members).await;
    plans.retain(|planned| selection.has_kind(planned.kind));
    if let Some((kind, key)) = selection.object() {
        find(&snapshot, &plans, kind, &key)?;
        plans.retain(|planned| planned.key() == key);
    }
    if let Some(selector) = &selection.selector {
        keep_labelled(&host, &snapshot, &mut plans, selector).await?;
    }
    for (planned, problem) in plans
        .iter()
        .filter_map(|planned| Some((planned, planned.plan.problem.as_ref()?)))
    {
        session
            .ui
            .warn(format_args!("{}: {}", planned.title(), problem.message));
    }
    let members = only(members, &args.cluster);
    let mut comparison = compare(&session.ui, &snapshot, &plans, &members, Extras::default()).await;
    let chosen = selection.kind.map(|kind| kind.name());
    comparison
        .gaps
        .retain(|gap| chosen.is_none() || gap.kind.is_none() || gap.kind == chosen);
    print::report(&session.ui, &comparison, &plans, ["live", "wanted"])
}

async fn of_files(args: Args, session: &Session) -> Result<ExitCode> {
    let (ui, files) = (&session.ui, Files::read(&args.filename)?);
    let host = session.host().await?;
    session.config(&host).await?;
    let new_types = files.configured_types()?;
    let types = [session.federated_types(&host).await?, new_types.clone()].concat();
    let namespace = args
        .selection
        .namespace
        .as_deref()
        .unwrap_or(host.default_namespace());
    let mut input = files.sort(ui, &types, namespace, session.system_namespace())?;
    input.merge_with_stored(&host).await?;
    let before = match args.host_only {
        true => host::load(session, &host, input.reach()).await?,
        false => host::load_with_versions(session, &host, input.reach()).await?,
    };
    let mut after = before.clone();
    put_types(&mut after, new_types);
    input.put_into(&mut after)?;
    args.cluster
        .iter()
        .try_for_each(|name| require_member(&after, name))?;

    let old = plans::Old::of(&before);
    let mut new = after.plans(&Sightings::default());
    new.retain(|planned| input.has(planned) || old.differs_from(planned));
    if args.host_only {
        input.warn(ui, &after, &new);
        let mut comparison: Comparison = old.compare(&after, &new);
        comparison.findings.retain(|it| {
            args.cluster.is_empty() || args.cluster.iter().any(|name| name == it.member)
        });
        return print::report(ui, &comparison, &new, ["old", "new"]);
    }
    let members = args.members.connect(session, &host, &after).await?;
    let moving: Vec<_> = new
        .iter()
        .filter(|planned| planned.is_in_motion())
        .collect();
    let mut new = after.plans(&sightings::look(&moving, &members).await);
    new.retain(|planned| input.has(planned) || old.differs_from(planned));
    input.warn(ui, &after, &new);
    let members = only(members, &args.cluster);
    print::report(
        ui,
        &compare(ui, &after, &new, &members, Extras::default()).await,
        &new,
        ["live", "wanted"],
    )
}

fn only(mut members: Members, names: &[String]) -> Members {
    members
        .links
        .retain(|link| names.is_empty() || names.contains(&link.name));
    members
}

/// The host does the matching. The other objects had to be read all the same, since plans depend on each other.
async fn keep_labelled(
    host: &Cluster,
    snapshot: &Snapshot,
    plans: &mut Vec<Planned<'_>>,
    selector: &str,
) -> Result<()> {
    let kinds = snapshot
        .collections
        .iter()
        .filter(|it| !it.objects.is_empty())
        .map(|it| it.kind.clone());
    let labelled =
        host::collections(host, kinds, snapshot.namespace.as_deref(), Some(selector)).await?;
    plans.retain(|planned| {
        labelled
            .iter()
            .any(|it| it.kind == *planned.kind && it.objects.contains_key(&planned.key()))
    });
    Ok(())
}
