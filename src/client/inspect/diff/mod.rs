//! `diff`: what the controller would change in the members, now or once files are applied to the host.

mod host_changes;
mod plans;
mod print;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use host_changes::{Detail, HostChanges};

use crate::commands::apply_flags::{ApplyFlags, read_input};
use crate::{
    api::type_config::FederatedType,
    client::{
        Session,
        members::Members,
        types::{
            application::{Prepared, application, find_record},
            control_plane::{self, ControlPlane},
            federate,
            storing::{Faults, Store},
        },
    },
    cluster::Cluster,
    commands::{Ui, arguments::given},
    plan::{
        preview::{Planned, Sightings, Snapshot},
        rollout::View,
    },
};
use crate::{
    client::{
        host,
        inspect::{
            claims::left_behind,
            compare::{Comparison, Extras, compare},
            files::{Files, Input, put_types},
            sightings,
        },
        members::require_member,
        selection::find,
    },
    commands::{member_flags::MemberFlags, selection_flags::SelectionFlags},
};

const HELP: &str = "\
Exits 0 if nothing differs, 1 if something does, and 2 if it could not tell. It writes nothing:
members are sent dry runs. The values of Secrets are hidden.

Examples:
  # What has drifted, or has yet to be propagated
  kubefedctl diff

  # What `kubectl apply` of these federated objects would do to the fleet
  kubefedctl diff -f app/

  # What `kubefedctl apply` would do with the same arguments
  kubefedctl diff -f manifests/ --app shop -n shop --prune

  # The same in a pull-request check, with read access to the host and no more
  kubefedctl diff -f manifests/ --app shop -n shop --prune --host-only

  # What `kubefedctl federate --apply` would do
  kubefedctl diff -f manifests/ -n shop --federate";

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
    #[arg(long, value_name = "MEMBER")]
    cluster: Vec<String>,
    #[command(flatten)]
    members: MemberFlags,
    #[command(flatten, next_help_heading = "Options of the command to preview")]
    apply: ApplyFlags,
    /// Taken so that the arguments of `apply` can be repeated; it changes nothing here
    #[arg(long, requires = "app")]
    wait: bool,
    /// Preview `kubefedctl federate --apply` of the files
    #[arg(long, requires = "filename", conflicts_with_all = ["app", "prune", "all_clusters"])]
    federate: bool,
    /// With --federate, as in `kubefedctl federate`
    #[arg(long, requires = "federate")]
    copy_labels: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let previews_a_command =
        args.federate || (args.selection.app.is_some() && !args.filename.is_empty());
    ensure!(
        previews_a_command || !args.apply.is_given(),
        "a placement and --prune go with --filename and --app; to narrow the diff to a member, use --cluster"
    );
    if previews_a_command {
        of_a_command(args, session).await
    } else if args.filename.is_empty() {
        of_host(args, session).await
    } else {
        of_files(args, session).await
    }
}

/// What `diff` prints without arguments.
pub async fn of_everything(session: &Session, host: &Cluster, members: &Members) -> Result<()> {
    let snapshot = host::load_with_versions(session, host, None).await?;
    let plans = sightings::plans(&snapshot, members).await;
    let comparison = compare(&session.ui, &snapshot, &plans, members, Extras::default()).await;
    print::report(&session.ui, &comparison, &plans, ["live", "wanted"], false).map(drop)
}

async fn of_host(args: Args, session: &Session) -> Result<ExitCode> {
    let host = session.host().await?;
    let selection = args.selection.query().resolve(session, &host).await?;
    let snapshot = host::load_with_versions(session, &host, selection.namespace.as_deref()).await?;

    let members = args
        .members
        .contexts()
        .connect(session, &host, &snapshot)
        .await?;
    let mut plans = sightings::plans(&snapshot, &members).await;
    plans.retain(|it| {
        selection.has_kind(it.kind)
            && (selection.app.is_none() || selection.has(it.kind, &it.object.metadata))
    });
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
    let members = members.only(&snapshot, &args.cluster)?;
    let mut comparison = compare(&session.ui, &snapshot, &plans, &members, Extras::default()).await;
    for (planned, link) in plans
        .iter()
        .flat_map(|planned| members.links.iter().map(move |link| (planned, link)))
    {
        if let Some(remark) = left_behind(planned, link).await {
            session.ui.note(format_args!(
                "{}: {} has {remark}",
                link.name,
                planned.title()
            ));
        }
    }
    let chosen = selection.kind.map(|kind| kind.name());
    comparison
        .gaps
        .retain(|gap| chosen.is_none() || gap.kind.is_none() || gap.kind == chosen);
    print::report(&session.ui, &comparison, &plans, ["live", "wanted"], false)
}

async fn of_files(args: Args, session: &Session) -> Result<ExitCode> {
    let (ui, files) = (&session.ui, Files::read(&args.filename)?);
    let host = session.host().await?;
    let plane = ControlPlane::as_far_as_allowed(session, &host).await?;
    let new_types = files.configured_types()?;
    let types = [plane.types, new_types.clone()].concat();
    let namespace = args
        .selection
        .namespace
        .as_deref()
        .unwrap_or(host.default_namespace());
    let mut input = files.sort(ui, &types, namespace, session.system_namespace())?;
    let changes = HostChanges::of_objects(input.merge_with_stored(&host).await?);
    if plane.members.is_none() {
        return without_members(&args, ui, &changes);
    }
    in_members(&args, session, &host, &input, new_types, false).await
}

/// `apply`, or `federate --apply`.
async fn of_a_command(args: Args, session: &Session) -> Result<ExitCode> {
    let (ui, mut faults) = (&session.ui, Faults::many());
    let manifests = read_input(&args.filename, ui, &mut faults)?;
    let host = session.host().await?;
    let namespace = given(&args.selection.namespace);
    let (changes, knows_members) = if let Some(name) = &args.selection.app {
        let record = find_record(&host, &application(&host, namespace, name)?).await?;
        let mut store = Store {
            is_preview: true,
            ..Store::open(session, &host).await?
        };
        let prepared = Prepared::new(
            &mut store,
            &manifests,
            &args.apply.choices(),
            &record,
            faults,
        )
        .await?;
        (HostChanges::of_apply(prepared), store.members.is_some())
    } else {
        faults.check()?;
        let options = federate::Options {
            namespace: namespace.map(str::to_owned),
            placement: args.apply.placement.stated(),
            copy_labels: args.copy_labels,
            ..federate::Options::default()
        };
        let rehearsal = federate::from_files::preview(session, &host, &manifests, &options).await?;
        (
            HostChanges::of_writes(&rehearsal.prerequisites, rehearsal.writes),
            rehearsal.knows_members,
        )
    };
    if !knows_members {
        return without_members(&args, ui, &changes);
    }
    let differs = changes.print(ui, Detail::PoliciesOnly)?;
    in_members(
        &args,
        session,
        &host,
        &changes.as_input(),
        changes.new_types.clone(),
        differs,
    )
    .await
}

/// For a tenant.
fn without_members(args: &Args, ui: &Ui, changes: &HostChanges) -> Result<ExitCode> {
    ensure!(
        args.host_only,
        "you may not read the members; add --host-only to compare the federated objects"
    );
    ui.note(control_plane::HIDDEN);
    let differs = changes.print(ui, Detail::All)?;
    Ok(print::verdict(ui, differs))
}

/// What it means for the members once the host has the input. `host_differs` says that this has been shown to change.
async fn in_members(
    args: &Args,
    session: &Session,
    host: &Cluster,
    input: &Input,
    new_types: Vec<FederatedType>,
    host_differs: bool,
) -> Result<ExitCode> {
    let ui = &session.ui;
    let mut before = match args.host_only {
        true => host::load(session, host, input.reach()).await?,
        false => host::load_with_versions(session, host, input.reach()).await?,
    };
    // What a change comes to in the end. Each member is first due what it has.
    before.rollouts.view = View::Finished;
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
        return print::report(ui, &comparison, &new, ["old", "new"], host_differs);
    }
    let members = args
        .members
        .contexts()
        .connect(session, host, &after)
        .await?;
    let moving: Vec<_> = new
        .iter()
        .filter(|planned| planned.is_in_motion())
        .collect();
    let mut new = after.plans(&sightings::look(&moving, &members).await);
    new.retain(|planned| input.has(planned) || old.differs_from(planned));
    input.warn(ui, &after, &new);
    let members = members.only(&after, &args.cluster)?;
    print::report(
        ui,
        &compare(ui, &after, &new, &members, Extras::default()).await,
        &new,
        ["live", "wanted"],
        host_differs,
    )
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
    let labelled = host::collections(
        host,
        kinds.collect(),
        snapshot.namespace.as_deref(),
        Some(selector),
    )
    .await?;
    plans.retain(|planned| {
        labelled
            .iter()
            .any(|it| it.kind == *planned.kind && it.objects.contains_key(&planned.key()))
    });
    Ok(())
}
