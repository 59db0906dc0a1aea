//! `drain`: empties a member. The controller moves the replicas, and `move` the data.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::Instant;

use super::cordon::{Admission, mark};
use crate::{
    api::{Partial, application::Application, duration::GoDuration, kinds, names},
    client::{
        Session,
        applications::follow_move,
        host,
        members::require_member,
        moving::{self, CarryFlags, Mode, Objects, Request},
    },
    cluster::Cluster,
    commands::arguments::given,
    plan::{
        data::{
            edit::Phase,
            relocation::{ObjectName, Relocation, guarding},
        },
        preview::{Sightings, Snapshot},
        scheduling::{Evacuation, Progress},
    },
};

const PATIENCE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Move replicas off a member, and give it no more
///
/// Replicas that a policy or a ReplicaSchedulingPreference divides leave as their replacements become ready in the
/// other members. Waits for that, 10 minutes unless --timeout is given, and lists what cannot move. Exits 1 while any
/// workload remains. The moves go on if the command is interrupted; data is carried only while it runs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what would move, and what would stay
  kubefedctl drain eu-west --dry-run

  # Empty a member before an upgrade
  kubefedctl drain eu-west --timeout 30m

  # Retire a member: all that it runs goes to another, with its volumes
  kubefedctl drain eu-west --to eu-north --with-data --ignore-add-ons")]
pub struct Args {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
    /// In each placement that lists the member by name, put this one in its place
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
    /// Carry the volumes of the workloads that leave, as `move` does
    #[arg(long)]
    with_data: bool,
    /// Do not count workloads that go to every member by design
    #[arg(long)]
    ignore_add_ons: bool,
    #[command(flatten)]
    carrying: CarryFlags,
}

pub async fn run(args: Args, session: &Session) -> Result<ExitCode> {
    let (host, name) = (session.host().await?, args.name.clone());
    let snapshot = host::load(session, &host, None).await?;
    let relocation = relocation(&args, &snapshot)?;
    let mut first = Evacuation::of(relocation.applied_to(&snapshot)?, &name)?;
    let volumes = if args.with_data {
        Vec::new()
    } else {
        first.volumes.clone()
    };
    if session.options.dry_run {
        mark(session, &host, &name, Admission::Drained).await?;
    } else {
        let objects = Objects::of(&host, &snapshot);
        guard_data(session, &objects, &relocation).await?;
        mark(session, &host, &name, Admission::Drained).await?;
        rewrite_lists(session, &objects, &relocation).await?;
    }
    if args.with_data && !session.options.dry_run {
        carry_data(session, &host, &args).await?;
        first = survey(session, &host, &name).await?;
    }
    let last = if session.options.dry_run {
        first
    } else {
        follow(session, &host, &name, first).await?
    };

    let would_carry = args.with_data && session.options.dry_run;
    for (title, progress) in &last.workloads {
        match progress {
            Progress::Moving(_) if session.options.dry_run => {
                session.ui.result(format_args!("{title} would move"))?
            }
            Progress::Moving(detail) => session
                .ui
                .result(format_args!("{title} is still moving: {detail}"))?,
            Progress::AwaitsData if would_carry => session
                .ui
                .result(format_args!("{title} would move with its data"))?,
            Progress::AwaitsData => session.ui.result(format_args!(
                "{title} stays: its data must move first; add --with-data"
            ))?,
            Progress::Stays(why) | Progress::AddOn(why) => {
                session.ui.result(format_args!("{title} stays: {why}"))?
            }
        }
    }
    for title in volumes {
        session.ui.result(format_args!(
            "{title} keeps its data in {name}: volumes are not copied"
        ))?;
    }
    let unfinished = last.moving().count();
    let stuck = last.workloads.values().filter(|progress| match progress {
        Progress::Moving(_) => false,
        Progress::AddOn(_) => !args.ignore_add_ons,
        Progress::AwaitsData => !would_carry,
        Progress::Stays(_) => true,
    });
    let other = if args.ignore_add_ons { "other " } else { "" };
    match stuck.count() {
        _ if unfinished > 0 && !session.options.dry_run => bail!(
            "{unfinished} workload(s) did not leave {name} within {}; the moves go on, so check the controller and the new copies with `kubefedctl status`, and run this again",
            GoDuration(session.timeout_or(PATIENCE))
        ),
        0 if session.options.dry_run => session.ui.note(format_args!(
            "No {other}federated workload would remain in {name}."
        )),
        0 => session.ui.note(format_args!(
            "No {other}federated workload runs in {name}. Undo with `kubefedctl uncordon {name}`."
        )),
        stuck => bail!(
            "{stuck} workload(s) cannot leave {name}; change their placement, or divide them with a policy"
        ),
    }
    Ok(ExitCode::SUCCESS)
}

/// The lists to rewrite, and the workloads that are to wait for their data.
fn relocation(args: &Args, snapshot: &Snapshot) -> Result<Relocation> {
    let (plans, from) = (snapshot.plans(&Sightings::default()), &args.name);
    let mut relocation = match given(&args.to) {
        Some(to) => {
            require_member(snapshot, to).context("--to")?;
            ensure!(to != from, "--to names the member that is being drained");
            Relocation::of_lists(&plans, from, to)
        }
        None => Relocation {
            from: from.clone(),
            to: String::new(),
            workloads: Vec::new(),
            edits: Vec::new(),
        },
    };
    let is_rewritten = |name: &ObjectName| relocation.edits.iter().any(|it| it.object == *name);
    let with_claims = plans
        .iter()
        .filter(|it| it.plan.mounts_claims && it.concerns(from))
        .map(ObjectName::of);
    relocation.workloads = with_claims
        .filter(|it| args.with_data || is_rewritten(it))
        .collect();
    if !relocation.edits.is_empty() {
        let after = relocation.applied_to(snapshot)?;
        let rewritten = Relocation {
            workloads: Vec::new(),
            ..relocation.clone()
        };
        rewritten.check(&after.plans(&Sightings::default()))?;
    }
    Ok(relocation)
}

/// The controller must know of these before it hears of the cordon, or it would start them on empty volumes.
async fn guard_data(session: &Session, objects: &Objects, relocation: &Relocation) -> Result<()> {
    for name in &relocation.workloads {
        objects.edit(name, |_| Ok(guarding())).await?;
    }
    objects
        .wait_for_controller(&relocation.workloads, session.timeout_or(PATIENCE), |_| {
            true
        })
        .await
}

async fn rewrite_lists(
    session: &Session,
    objects: &Objects,
    relocation: &Relocation,
) -> Result<()> {
    let Relocation {
        from, to, edits, ..
    } = relocation;
    if to.is_empty() {
        return Ok(());
    }
    objects.bring_to(Phase::During, relocation).await?;
    session
        .ui
        .result(format_args!("{} placement(s) now list {to}", edits.len()))?;
    let records = objects
        .host
        .api(&kinds::CONFIG_MAP, None)
        .labelled(names::APP)
        .metadata_only();
    for record in records.list::<Partial>().await? {
        if let Some(app) = Application::recorded_by(&record.metadata) {
            follow_move(&session.ui, &objects.host, &app, from, to).await?;
        }
    }
    Ok(())
}

/// The workloads of a namespace that go to one member move together, since they may share claims.
async fn carry_data(session: &Session, host: &Cluster, args: &Args) -> Result<()> {
    let snapshot = host::load(session, host, None).await?;
    let mut moves = BTreeMap::<_, Vec<_>>::new();
    for planned in snapshot.plans(&Sightings::default()) {
        let has_begun = planned.object.metadata.annotation(names::MOVING);
        if planned.plan.data_sources().any(|it| it == args.name)
            || (has_begun.is_some() && planned.concerns(&args.name))
        {
            let waiting = planned.plan.data.as_ref().map(|it| it.waiting.clone());
            let together = (
                has_begun.map(str::to_owned),
                has_begun
                    .is_none()
                    .then(|| (planned.key().namespace, waiting)),
            );
            moves
                .entry(together)
                .or_default()
                .push(ObjectName::of(&planned));
        }
    }
    for objects in moves.values() {
        let request = Request {
            objects,
            from: Some(&args.name),
            to: None,
            app: None,
            mode: Mode::WithData,
            flags: &args.carrying,
            output: None,
        };
        let snapshot = host::load(session, host, None).await?;
        moving::execute(session, host, &snapshot, request).await?;
    }
    Ok(())
}

async fn survey(session: &Session, host: &Cluster, name: &str) -> Result<Evacuation> {
    Evacuation::of(host::load(session, host, None).await?, name)
}

/// Reports each workload as it leaves, until none is moving or the time is up.
async fn follow(
    session: &Session,
    host: &Cluster,
    name: &str,
    mut last: Evacuation,
) -> Result<Evacuation> {
    let deadline = Instant::now() + session.timeout_or(PATIENCE);
    let bar = session.ui.progress(&format!("Draining {name}"), Some(0));
    let (mut announced, mut pause) = (BTreeSet::new(), SHORTEST_PAUSE);
    while last.moving().next().is_some() && Instant::now() < deadline {
        for (title, detail) in last
            .moving()
            .filter(|(title, _)| announced.insert((*title).clone()))
        {
            session.ui.note(format_args!("{title}: {detail}"));
            bar.inc_length(1);
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
        let started = Instant::now();
        let next = survey(session, host, name)
            .await
            .with_context(|| format!("{name} is cordoned, and the moves go on"))?;
        // A large host spends at most a fifth of its time answering this.
        pause = SHORTEST_PAUSE.max(started.elapsed() * 4);
        for title in last
            .workloads
            .keys()
            .filter(|title| !next.workloads.contains_key(*title))
        {
            session.ui.result(format_args!("{title} moved"))?;
            bar.inc(1);
        }
        last = next;
    }
    Ok(last)
}
