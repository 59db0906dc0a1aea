//! `drain` and `uncordon`: take a member out of scheduling, and put it back. The controller does the moving.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    api::{duration::GoDuration, kinds, member::Member, names},
    cluster::{Cluster, Ignored},
    commands::{Session, inspect},
    plan::scheduling::{Evacuation, Progress},
};

const PATIENCE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Move replicas off a member, and give it no more
///
/// Replicas that a policy or a ReplicaSchedulingPreference divides leave as their replacements become ready in the
/// other members. Waits for that, 10 minutes unless --timeout is given, and lists what cannot move. Exits 1 while any
/// workload remains. The moves go on if the command is interrupted.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what would move, and what would stay
  kubefedctl drain eu-west --dry-run

  # Empty a member before an upgrade
  kubefedctl drain eu-west --timeout 30m")]
pub struct DrainArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

/// Let a drained member take replicas again
///
/// Replicas return at once where `rebalance` is on or the member has a minimum; otherwise on the next scale-up.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Put a member back after an upgrade
  kubefedctl uncordon eu-west")]
pub struct UncordonArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

pub async fn drain(DrainArgs { name }: DrainArgs, session: &Session) -> Result<ExitCode> {
    let host = session.host().await?;
    let first = survey(session, &host, &name).await?;
    mark(session, &host, &name, true).await?;
    let volumes = first.volumes.clone();
    let last = if session.flags.dry_run {
        first
    } else {
        follow(session, &host, &name, first).await?
    };

    for (title, progress) in &last.workloads {
        match progress {
            Progress::Moving(_) if session.flags.dry_run => {
                session.ui.result(format_args!("{title} would move"))?
            }
            Progress::Moving(detail) => session
                .ui
                .result(format_args!("{title} is still moving: {detail}"))?,
            Progress::Stays(why) => session.ui.result(format_args!("{title} stays: {why}"))?,
        }
    }
    for title in volumes {
        session.ui.result(format_args!(
            "{title} keeps its data in {name}: volumes are not copied"
        ))?;
    }
    let unfinished = last.moving().count();
    match last.workloads.len() - unfinished {
        _ if unfinished > 0 && !session.flags.dry_run => bail!(
            "{unfinished} workload(s) did not leave {name} within {}; the moves go on, so check the controller and the new copies with `kubefedctl status`, and run this again",
            GoDuration(session.timeout_or(PATIENCE))
        ),
        0 if session.flags.dry_run => session.ui.note(format_args!(
            "No federated workload would remain in {name}."
        )),
        0 => session.ui.note(format_args!(
            "No federated workload runs in {name}. Undo with `kubefedctl uncordon {name}`."
        )),
        stuck => bail!(
            "{stuck} workload(s) cannot leave {name}; change their placement, or divide them with a policy"
        ),
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn uncordon(UncordonArgs { name }: UncordonArgs, session: &Session) -> Result<ExitCode> {
    mark(session, &session.host().await?, &name, false).await?;
    Ok(ExitCode::SUCCESS)
}

async fn survey(session: &Session, host: &Cluster, name: &str) -> Result<Evacuation> {
    Evacuation::of(inspect::host::load(session, host, None).await?, name)
}

async fn mark(session: &Session, host: &Cluster, name: &str, unschedulable: bool) -> Result<()> {
    let api = host
        .api(&kinds::MEMBER, session.system_namespace())
        .dry_run(session.flags.dry_run);
    let member: Member = api.get(name).await?.with_context(|| {
        format!(
            "cluster {:?} has no member {name:?}; see `kubefedctl status` for its members",
            host.name()
        )
    })?;
    let state = if unschedulable {
        "cordoned"
    } else {
        "uncordoned"
    };
    if member.metadata.flag(names::UNSCHEDULABLE) == unschedulable {
        return session
            .ui
            .result(format_args!("KubeFedCluster {name} already {state}"));
    }
    let annotations = json!({names::UNSCHEDULABLE: unschedulable.then_some("true")});
    api.merge::<Ignored>(name, &json!({"metadata": {"annotations": annotations}}))
        .await?;
    session.ui.result(format_args!(
        "KubeFedCluster {name} {state}{}",
        if session.flags.dry_run {
            " (dry run)"
        } else {
            ""
        }
    ))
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
