//! `rollout approve`, `undo` and `retry`: an annotation on the policy, which the controller obeys.
//!
//! Each returns once the controller has acted, so that a `rollout status` right after sees the effect. `undo` also waits
//! until the members are back.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::policy::{Found, PolicyName};
use crate::{
    api::{
        Labels,
        duration::GoDuration,
        rollout::{HistoryEntry, Phase, Request},
    },
    client::{
        Session,
        author::author,
        requests::{self, PATIENCE},
        status::WAIT,
    },
    cluster::{Cluster, Outage, waiting::Patience},
};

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
    Approved {
        stage: String,
    },
    /// It passes every window too.
    ApprovedNow {
        stage: String,
    },
    WentBackTo,
    StartedAgain,
}

/// What an approval is for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Approval {
    /// Only this revision, if one is given.
    pub revision: Option<u64>,
    /// Whether the revision is to pass the windows too.
    pub now: bool,
}

/// Lets the stage begin that is waiting.
pub async fn approve(
    session: &Session,
    policy: &PolicyName,
    approval: Approval,
    message: &str,
) -> Result<Report> {
    let host = session.host().await?;
    let found = policy.find(&host).await?;
    let status = found.status()?;
    ensure!(
        status.phase.is_held(),
        "{} is {:?}, and waits for no approval",
        found.title(),
        status.phase
    );
    ensure!(
        approval.now || status.phase == Phase::WaitingForApproval,
        "{} waits for a window, and for no approval; --now lets this revision through",
        found.title()
    );
    let revision = status.revision;
    ensure!(
        approval
            .revision
            .is_none_or(|expected| expected == revision),
        "it is revision {revision} that waits now; nothing was approved"
    );
    let stage = status.stage.clone();
    let request = if approval.now {
        Request::ApproveNow(revision, stage)
    } else {
        Request::Approve(revision, stage)
    };
    ask(session, &host, &found, request, message).await
}

/// Gives every member an earlier revision: by default, the last complete one before what runs.
pub async fn undo(
    session: &Session,
    policy: &PolicyName,
    to_revision: Option<u64>,
    message: &str,
) -> Result<Report> {
    let host = session.for_a_long_wait().host().await?;
    let found = policy.find(&host).await?;
    let status = found.status()?;
    let has_ended = status.phase == Phase::RolledBack || status.stable_revision == status.revision;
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
    ask(
        session,
        &host,
        &found,
        Request::Undo(entry.revision),
        message,
    )
    .await
}

/// Starts a revision that was halted or rolled back again, at the first stage.
pub async fn retry(session: &Session, policy: &PolicyName, message: &str) -> Result<Report> {
    let host = session.host().await?;
    let found = policy.find(&host).await?;
    let status = found.status()?;
    ensure!(
        status.phase.has_stopped(),
        "{} is {:?}, so there is nothing to retry",
        found.title(),
        status.phase
    );
    ask(
        session,
        &host,
        &found,
        Request::Retry(status.revision),
        message,
    )
    .await
}

async fn ask(
    session: &Session,
    host: &Cluster,
    found: &Found,
    request: Request,
    message: &str,
) -> Result<Report> {
    let author = author(session, host, message).await;
    let (annotation, value) = request.annotation(author.time);
    let signature = Labels::from([(Request::signature(annotation), author.annotation())]);
    let name = &found.policy.metadata.name;
    let api = found.api.clone().dry_run(session.options.dry_run);
    let sent = requests::send_beside(&api, name, annotation, &value, signature).await?;
    if !session.options.dry_run {
        let handled = sent.until_handled(session.timeout_or(PATIENCE)).await?;
        ensure!(
            Request::read(annotation, &handled).as_ref() == Some(&request),
            "another request has taken its place; see `kubefedctl rollout status`"
        );
        check_effect(session, found, &request).await?;
    }
    let (revision, result) = match request {
        Request::Approve(revision, stage) => (revision, Outcome::Approved { stage }),
        Request::ApproveNow(revision, stage) => (revision, Outcome::ApprovedNow { stage }),
        Request::Undo(revision) => (revision, Outcome::WentBackTo),
        Request::Retry(revision) => (revision, Outcome::StartedAgain),
    };
    Ok(Report {
        policy: found.title(),
        revision,
        result,
    })
}

async fn check_effect(session: &Session, found: &Found, request: &Request) -> Result<()> {
    let revision = match request {
        Request::Undo(revision) => {
            let limit = session.timeout_or(WAIT);
            return wait_until_back(session, found, *revision, limit).await;
        }
        Request::Approve(revision, _)
        | Request::ApproveNow(revision, _)
        | Request::Retry(revision) => *revision,
    };
    let found = found.read_again().await?;
    let status = found.status()?;
    let mut history = status.history.iter();
    if history.any(|entry| entry.revision == revision && entry.phase == Phase::Complete) {
        return Ok(());
    }
    // The labels that have waited for a retry go out with it, as the next revision.
    let is_its_sequel = |entry: &HistoryEntry| {
        entry.revision == revision + 1
            && entry.revision == status.revision
            && entry.has_only_new_labels()
    };
    let goes_on = matches!(request, Request::Retry(_)) && status.history.iter().any(is_its_sequel);
    ensure!(status.revision == revision || goes_on, has_moved_on(&found));
    ensure!(
        !status.phase.has_stopped(),
        "{} has stopped: {}",
        found.title(),
        status.message
    );
    Ok(())
}

async fn wait_until_back(
    session: &Session,
    found: &Found,
    revision: u64,
    limit: Duration,
) -> Result<()> {
    let progress = session.progress("Going back", None);
    let mut patience = Patience::new(limit);
    let mut outage = Outage::default();
    let mut cause;
    loop {
        match found.read_again().await {
            Err(error) if outage.explains(&error) => cause = error.to_string(),
            read => {
                let latest = read?;
                let status = latest.status()?;
                ensure!(
                    status.stable_revision == revision && status.phase.has_stopped(),
                    has_moved_on(found)
                );
                cause = status.message.clone();
                if status.phase == Phase::RolledBack {
                    return Ok(());
                }
                ensure!(
                    status.is_going_back(),
                    "not back at revision {revision}: {cause}"
                );
            }
        }
        progress.describe(&cause);
        if !patience.allows_another_look().await {
            bail!(
                "not back at revision {revision} after {}: {cause}; the controller goes on trying",
                GoDuration(limit)
            );
        }
    }
}

fn has_moved_on(found: &Found) -> String {
    format!(
        "it had no effect, since {} has moved on; see `kubefedctl rollout history`",
        found.title()
    )
}
