//! From a request of the engine to its response.

use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::json;

use super::work::{Passing, Reach, Work};
use crate::{
    api::{
        code::Reason,
        kinds,
        moves::{DataChoice, Failure, Move, MoveStatus},
        names,
    },
    cluster::{Api, Cluster, Error, retry_on_conflict},
    controller::{events, metrics},
    copies::survey::Outdated,
    engine::{
        event::Event,
        moves::request::{Action, Outcome, Request, Response, Step, Trouble},
    },
    plan::data::{pass::Objection, refusals::Changing},
};

/// A status must stay small, whatever a server or a mover has said.
const LONGEST_MESSAGE: usize = 2000;

pub async fn perform(request: Request, reach: Reach, reply: &(dyn Fn(Response) + Sync)) {
    let Request { stored, action } = request;
    let host = &reach.host;
    reply(match action {
        Action::Finalize(holds) => Response::Written(finalize(host, &stored, holds).await),
        Action::Store(status, event) => {
            Response::Written(store(host, &stored, &status, event).await)
        }
        Action::Take(step, setting) => {
            let work = Work {
                stored: &stored,
                status: &stored.status.clone().unwrap_or_default(),
                setting: &setting,
                reach: &reach,
                reply,
            };
            let ended = take(&work, step).await;
            Response::Ended(ended.map_err(|error| trouble(&stored, &error)))
        }
    });
}

async fn take(work: &Work<'_>, step: Step) -> Result<Outcome> {
    // A list from before our last write would have an earlier step taken again.
    let now = read_again(&work.reach.host, work.stored).await?;
    ensure!(
        now.is_some_and(|now| now.phase() == work.status.phase),
        Passing("the Move has changed".to_owned())
    );
    let fails_over = work.stored.fails_over();
    let gives_up = work.stored.spec.data == DataChoice::GiveUpDestination;
    let is_pass = work.stored.is_pass();
    let stages = work.stored.stages();
    let taken = match step {
        Step::Resolve | Step::Survey | Step::Confirm if gives_up => {
            work.give_up_claims(step).boxed()
        }
        Step::Prepare if fails_over => work.prepare_failover().boxed(),
        Step::Stop if fails_over => work.stop_for_a_failover().boxed(),
        Step::Survey if is_pass => work.plan_the_pass().boxed(),
        Step::Prepare if is_pass => work.prepare_the_pass().boxed(),
        Step::Copy if stages => work.stage().boxed(),
        Step::Undo if stages => {
            let tidied = work.tidy_up();
            tidied
                .map(|warnings| Ok(Outcome::Undone { warnings }))
                .boxed()
        }
        Step::Resolve => work.resolve().boxed(),
        Step::Observe => work.observe().boxed(),
        Step::Survey => work.survey().boxed(),
        Step::Confirm => work.confirm().boxed(),
        Step::Prepare => work.prepare().boxed(),
        Step::Copy => work.copy().boxed(),
        Step::Stop => work.stop().boxed(),
        Step::Verify => work.verify().boxed(),
        Step::Commit => work.commit().boxed(),
        Step::HandOver => work.hand_over().boxed(),
        Step::Arrive => work.arrive().boxed(),
        Step::LastLook => work.look_for_a_pod().boxed(),
        Step::Finish => work.finish().boxed(),
        Step::Watch => work.watch().boxed(),
        Step::HandBack => work.hand_back().boxed(),
        Step::Undo => work.undo().boxed(),
    };
    taken.await
}

fn trouble(stored: &Move, error: &anyhow::Error) -> Trouble {
    let (reason, message) = match stored.is_pass().then(|| objection(error)).flatten() {
        Some(found) => found,
        None if error.is::<Outdated>() => (Reason::ConsentOutdated, format!("{error:#}")),
        None => (Reason::MoveFailed, format!("{error:#}")),
    };
    let message: String = message.chars().take(LONGEST_MESSAGE).collect();
    if reason == Reason::PassVoid {
        tracing::debug!("Move {}: {message}", stored.metadata.key());
    } else {
        tracing::warn!("Move {}: {message}", stored.metadata.key());
    }
    if Passing::is_behind(error) {
        Trouble::Passing(message)
    } else {
        Trouble::Lasting(Failure::new(reason, message))
    }
}

/// What refuses a move, or outdates its consent, only makes a pass void.
fn objection(error: &anyhow::Error) -> Option<(Reason, String)> {
    if let Some(Changing(cause)) = error.downcast_ref() {
        return Some((Reason::PassVoid, format!("{error}: {cause}")));
    }
    if let Some(Outdated(cause)) = error.downcast_ref() {
        return Some((Reason::PassVoid, format!("{cause} during the pass")));
    }
    let objection: &Objection = error.downcast_ref()?;
    Some((objection.reason.clone(), format!("{error:#}")))
}

fn api(host: &Cluster, stored: &Move) -> Api {
    host.api(&kinds::MOVE, stored.metadata.namespace.as_str())
}

/// `None` if it is gone, even if another has its name.
async fn read_again(host: &Cluster, stored: &Move) -> Result<Option<Box<Move>>, Error> {
    let now: Option<Box<Move>> = api(host, stored).get(&stored.metadata.name).await?;
    Ok(now.filter(|now| now.metadata.uid == stored.metadata.uid))
}

async fn finalize(host: &Cluster, stored: &Move, holds: bool) -> Result<Option<Box<Move>>, Error> {
    let mut finalizers = stored.metadata.finalizers.clone();
    finalizers.retain(|finalizer| finalizer != names::MOVE_FINALIZER);
    if holds {
        finalizers.push(names::MOVE_FINALIZER.to_owned());
    }
    let version = &stored.metadata.resource_version;
    let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
    match api(host, stored).merge(&stored.metadata.name, &patch).await {
        Err(error) if error.is_conflict() => read_again(host, stored).await,
        written => written.map(Some),
    }
}

/// A consent or an abort that has come meanwhile does not void what a step has found. Another status does.
async fn store(
    host: &Cluster,
    stored: &Move,
    status: &MoveStatus,
    event: Option<Event>,
) -> Result<Option<Box<Move>>, Error> {
    let api = api(host, stored);
    let kind = kinds::MOVE;
    let write_over_the_latest = || async {
        match read_again(host, stored).await? {
            Some(now) if now.status == stored.status => {
                let written = api.replace_status(&kind, &now.metadata, status);
                Ok((Some(written.await?), true))
            }
            now => Ok::<_, Error>((now, false)),
        }
    };
    let first = api.replace_status(&kind, &stored.metadata, status);
    let (now, was_written) = match first.await {
        Err(error) if error.is_conflict() => retry_on_conflict(write_over_the_latest).await?,
        written => (Some(written?), true),
    };
    if was_written && let Some(event) = event {
        tracing::info!("Move {}: {}", stored.metadata.key(), event.message());
        if status.phase.has_ended() && !stored.is_pass() {
            metrics::get().move_ended(&event.reason);
        }
        events::record(event, host, &kinds::MOVE, &stored.metadata).await;
    }
    Ok(now)
}
