//! `rollout approve`, `undo` and `retry`: an annotation on the policy, which the controller obeys.
//!
//! Each returns once the controller has acted, so that a `rollout status` right after sees the effect.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::policy::{Found, PolicyName};
use crate::{
    api::{
        clock,
        duration::GoDuration,
        rollout::{Phase, Request},
    },
    client::Session,
    cluster::{Ignored, waiting::until_some},
};

const PATIENCE: Duration = Duration::from_secs(30);

/// A request that the controller has obeyed, or in a dry run would be sent.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The policy's kind and name.
    pub policy: String,
    pub revision: u64,
    pub result: Outcome,
}

/// What became of the revision.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Approved { stage: String },
    WentBackTo,
    StartedAgain,
}

/// Lets the stage begin that is waiting, but only for the `expected` revision if there is one.
pub async fn approve(
    session: &Session,
    policy: &PolicyName,
    expected: Option<u64>,
) -> Result<Report> {
    let found = policy.find(&session.host().await?).await?;
    let status = found.status()?;
    ensure!(
        status.phase == Phase::WaitingForApproval,
        "{} is {:?}, and waits for no approval",
        found.title(),
        status.phase
    );
    let revision = status.revision;
    ensure!(
        expected.is_none_or(|expected| expected == revision),
        "it is revision {revision} that waits now; nothing was approved"
    );
    ask(
        session,
        &found,
        Request::Approve(revision, status.stage.clone()),
    )
    .await
}

/// Gives every member an earlier revision: by default, the last complete one before what runs.
pub async fn undo(
    session: &Session,
    policy: &PolicyName,
    to_revision: Option<u64>,
) -> Result<Report> {
    let found = policy.find(&session.host().await?).await?;
    let status = found.status()?;
    let has_ended = matches!(status.phase, Phase::Complete | Phase::RolledBack);
    let entry = status
        .history
        .iter()
        .filter(|entry| entry.revision < status.revision)
        .rfind(|entry| match to_revision {
            Some(number) => entry.revision == number,
            None if has_ended => {
                entry.revision < status.stable_revision && entry.phase == Phase::Complete
            }
            None => entry.revision == status.stable_revision,
        });
    let entry = entry.with_context(|| {
        format!(
            "{} has no such earlier revision; `kubefedctl rollout history` lists those that are stored",
            found.title()
        )
    })?;
    ask(session, &found, Request::Undo(entry.revision)).await
}

/// Starts a revision that was halted or rolled back again, at the first stage.
pub async fn retry(session: &Session, policy: &PolicyName) -> Result<Report> {
    let found = policy.find(&session.host().await?).await?;
    let status = found.status()?;
    ensure!(
        status.phase.has_stopped(),
        "{} is {:?}, so there is nothing to retry",
        found.title(),
        status.phase
    );
    ask(session, &found, Request::Retry(status.revision)).await
}

async fn ask(session: &Session, found: &Found, request: Request) -> Result<Report> {
    let (annotation, value) = request.annotation(clock::now());
    let api = found.api.clone().dry_run(session.options.dry_run);
    let patch = json!({"metadata": {"annotations": {annotation: value}}});
    api.merge::<Ignored>(&found.policy.metadata.name, &patch)
        .await?;
    if !session.options.dry_run {
        let handled = wait_until_handled(session, found, annotation, &value).await?;
        let status = handled.status()?;
        let has_had_effect = match request {
            Request::Undo(revision) => status.stable_revision == revision,
            Request::Approve(revision, _) | Request::Retry(revision) => status.revision == revision,
        };
        ensure!(
            has_had_effect,
            "it had no effect, since {} has moved on; see `kubefedctl rollout history`",
            found.title()
        );
    }
    let (revision, result) = match request {
        Request::Approve(revision, stage) => (revision, Outcome::Approved { stage }),
        Request::Undo(revision) => (revision, Outcome::WentBackTo),
        Request::Retry(revision) => (revision, Outcome::StartedAgain),
    };
    Ok(Report {
        policy: found.title(),
        revision,
        result,
    })
}

async fn wait_until_handled(
    session: &Session,
    found: &Found,
    annotation: &str,
    value: &String,
) -> Result<Found> {
    let patience = session.timeout_or(PATIENCE);
    let handled = until_some(patience, || async move {
        let latest = found.read_again().await?;
        let is_handled = latest.status()?.handled.get(annotation) == Some(value);
        Ok(is_handled.then_some(latest))
    });
    handled.await?.with_context(|| {
        format!(
            "no controller has acted on it within {}; the request stays stored",
            GoDuration(patience)
        )
    })
}
