//! `pause` and `resume`: an annotation on federated objects or on a member, which the controller obeys.

use std::fmt;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    acknowledgement,
    targets::{Target, Targets},
};
use crate::{
    api::{Meta, Partial, clock, names},
    client::{
        Advice, Session,
        steps::{OnStep, in_parallel},
    },
    cluster::Cluster,
    plan::Pause,
};

/// What became of one federated object or member.
#[derive(Debug, Serialize)]
pub struct Report {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub result: Outcome,
}

/// The one word that a target ends in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Paused,
    Resumed,
    Unchanged,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Returns once the leading controller has acknowledged the pause. `on_target` hears of each as it is stored.
pub async fn pause(
    session: &Session,
    targets: &Targets,
    reason: Option<&str>,
    on_target: &mut OnStep<'_, Report>,
) -> Result<()> {
    targets.check()?;
    let host = session.host().await?;
    let paused = set(session, &host, targets, State::Paused { reason }, on_target).await?;
    if session.options.dry_run {
        return Ok(());
    }
    acknowledgement::wait(session, &host, paused).await
}

pub async fn resume(
    session: &Session,
    targets: &Targets,
    on_target: &mut OnStep<'_, Report>,
) -> Result<()> {
    targets.check()?;
    let host = session.host().await?;
    set(session, &host, targets, State::Running, on_target)
        .await
        .map(drop)
}

/// The state that the targets are to be in.
#[derive(Clone, Copy)]
enum State<'a> {
    Running,
    /// Without a reason, one that is paused already keeps its own.
    Paused {
        reason: Option<&'a str>,
    },
}

impl State<'_> {
    fn outcome_for(self, target: &Meta) -> Outcome {
        // Only the reason counts here, which a member stores as an object does.
        let pause = Pause::of_object(target);
        match (self, pause.as_ref().map(Pause::reason)) {
            (Self::Running, None) => Outcome::Unchanged,
            (Self::Running, Some(_)) => Outcome::Resumed,
            (Self::Paused { reason }, Some(stored))
                if reason.is_none_or(|reason| reason == stored) =>
            {
                Outcome::Unchanged
            }
            (Self::Paused { .. }, _) => Outcome::Paused,
        }
    }

    fn patch(self) -> Value {
        let (is_paused, reason) = match self {
            Self::Running => (false, None),
            Self::Paused { reason } => (true, reason),
        };
        let annotations = json!({
            names::PAUSED: is_paused.then_some("true"),
            names::PAUSE_REASON: reason,
            names::PAUSED_AT: is_paused.then(clock::now),
            names::PAUSE_ACKNOWLEDGED: null,
        });
        json!({"metadata": {"annotations": annotations}})
    }
}

/// Returns the targets as they are then stored.
async fn set(
    session: &Session,
    host: &Cluster,
    targets: &Targets,
    state: State<'_>,
    on_target: &mut OnStep<'_, Report>,
) -> Result<Vec<Target>> {
    let chosen = targets.find(session, host).await?;
    let patch = &state.patch();
    let writes = chosen.into_iter().map(|mut target| async move {
        let outcome = state.outcome_for(&target.metadata);
        if outcome != Outcome::Unchanged && !session.options.dry_run {
            target.metadata = annotate(host, &target, patch).await?;
        }
        anyhow::Ok((target, outcome))
    });
    let mut writes = in_parallel(session, "Storing", writes);
    let mut stored = Vec::new();
    while let Some((target, result)) = writes.try_next().await? {
        on_target(&Report {
            kind: target.kind.kind.to_string(),
            namespace: target.metadata.namespace.clone(),
            name: target.metadata.name.clone(),
            result,
        })?;
        stored.push(target);
    }
    Ok(stored)
}

async fn annotate(
    host: &Cluster,
    Target { kind, metadata }: &Target,
    patch: &Value,
) -> Result<Meta> {
    let api = host.api(kind, metadata.namespace.as_str());
    let stored: Partial = api.merge(&metadata.name, patch).await.with_context(|| {
        let failure = format!("cannot annotate {} {}", kind.kind, metadata.key());
        Advice::new(failure, "run this again to finish")
    })?;
    Ok(stored.metadata)
}
