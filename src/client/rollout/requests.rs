//! `rollout approve`, `undo` and `retry`: an annotation on the policy, which the controller obeys.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::policy::{Found, PolicyName};
use crate::{
    api::{
        clock,
        duration::GoDuration,
        rollout::{Phase, Request},
    },
    client::{Session, waiting::wait_until},
    cluster::Ignored,
};

const PATIENCE: Duration = Duration::from_secs(30);

/// Let the stage begin that is waiting for approval
///
/// The approval is for that stage and that revision alone.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout approve shop -n shop

  # Only if it is still the revision that you looked at
  kubefedctl rollout approve shop -n shop --revision 7")]
pub struct ApproveArgs {
    #[command(flatten)]
    policy: PolicyName,
    /// Fail unless this is the revision that is waiting
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
}

/// Give every member an earlier revision, at once
///
/// No federated object is changed, no data is deleted and no Job runs again. The next edit rolls out as usual.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout undo shop -n shop
  kubefedctl rollout undo shop -n shop --to-revision 5")]
pub struct UndoArgs {
    #[command(flatten)]
    policy: PolicyName,
    /// The revision to go to [default: the last complete one before what runs]
    #[arg(long, value_name = "N")]
    to_revision: Option<u64>,
}

/// Start a revision that was halted or rolled back again, at the first stage
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout retry shop -n shop")]
pub struct RetryArgs {
    #[command(flatten)]
    policy: PolicyName,
}

pub async fn approve(args: ApproveArgs, session: &Session) -> Result<()> {
    let found = args.policy.find(&session.host().await?).await?;
    let status = found.status()?;
    ensure!(
        status.phase == Phase::WaitingForApproval,
        "{} is {:?}, and waits for no approval",
        found.title(),
        status.phase
    );
    let (revision, stage) = (status.revision, status.stage.clone());
    ensure!(
        args.revision.is_none_or(|it| it == revision),
        "it is revision {revision} that waits now; nothing was approved"
    );
    let done = format!("approved revision {revision} for stage {stage}");
    ask(session, found, Request::Approve(revision, stage), &done).await
}

pub async fn undo(args: UndoArgs, session: &Session) -> Result<()> {
    let found = args.policy.find(&session.host().await?).await?;
    let status = found.status()?;
    let has_ended = matches!(status.phase, Phase::Complete | Phase::RolledBack);
    let mut earlier = status
        .history
        .iter()
        .rev()
        .filter(|it| it.revision < status.revision);
    let entry = earlier.find(|it| match args.to_revision {
        Some(number) => it.revision == number,
        None if has_ended => it.revision < status.stable_revision && it.phase == Phase::Complete,
        None => it.revision == status.stable_revision,
    });
    let revision = entry.map(|it| it.revision).with_context(|| {
        format!("{} has no such earlier revision; `kubefedctl rollout history` lists those that are stored", found.title())
    })?;
    ask(
        session,
        found,
        Request::Undo(revision),
        &format!("went back to revision {revision}"),
    )
    .await
}

pub async fn retry(args: RetryArgs, session: &Session) -> Result<()> {
    let found = args.policy.find(&session.host().await?).await?;
    let status = found.status()?;
    ensure!(
        status.phase.has_stopped(),
        "{} is {:?}, so there is nothing to retry",
        found.title(),
        status.phase
    );
    let revision = status.revision;
    ask(
        session,
        found,
        Request::Retry(revision),
        &format!("started revision {revision} again"),
    )
    .await
}

/// Returns once the controller has acted on it, so that a `rollout status` right after sees its effect.
async fn ask(session: &Session, mut found: Found, request: Request, done: &str) -> Result<()> {
    let (name, value) = request.annotation(clock::now());
    let api = found.api.clone().dry_run(session.options.dry_run);
    api.merge::<Ignored>(
        &found.policy.metadata.name,
        &json!({"metadata": {"annotations": {name: value}}}),
    )
    .await?;
    if !session.options.dry_run {
        let (latest, patience) = (found.status()?.revision, session.timeout_or(PATIENCE));
        let is_handled = wait_until(patience, async || {
            found.read_again().await?;
            Ok(found.status()?.handled.get(name) == Some(&value))
        });
        ensure!(
            is_handled.await?,
            "no controller has acted on it within {}; the request stays stored",
            GoDuration(patience)
        );
        let status = found.status()?;
        let has_had_effect = match request {
            Request::Undo(revision) => status.stable_revision == revision,
            _ => status.revision == latest,
        };
        ensure!(
            has_had_effect,
            "it had no effect, since {} has moved on; see `kubefedctl rollout history`",
            found.title()
        );
    }
    let mood = if session.options.dry_run {
        "would have "
    } else {
        ""
    };
    session.ui.result(format_args!(
        "{} {mood}{done}{}",
        found.title(),
        session.dry_run_mark()
    ))
}
