//! Waiting until the chosen objects are ready, one has failed, or the time is up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{
    leader::{self, Question},
    objects::{Objects, Source},
    pins::Pins,
    summary::Summary,
};
use crate::{
    api::duration::GoDuration,
    client::Session,
    cluster::{self, Outage},
};

/// How long a wait for objects lasts, unless the user says.
pub const WAIT: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A Deployment that is rolled back keeps its `ProgressDeadlineExceeded` for a moment.
const FAILURE_SETTLES: Duration = Duration::from_secs(2);

/// How long the leader has for an answer before the objects are read again, even if the time is up.
const ANSWER_TAKES: Duration = Duration::from_secs(3);

/// The terms of a wait.
#[derive(Clone, Copy)]
pub struct Wait {
    pub limit: Duration,
    /// How many members may be down, if their copies are whole ones and the others are ready.
    pub tolerate_down: usize,
    /// Whether it is enough that only an approval or a window holds the rollout.
    pub until_approval: bool,
}

/// How the objects stand. Where they are not ready, with the cause.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitState {
    Ready {
        down: Vec<String>,
    },
    /// Only for a wait until an approval: all is ready but what a rollout holds.
    Held(String),
    Pending(String),
    Failed(String),
}

impl Wait {
    /// The objects as they were last seen, and what that means. The limit counts from `started`.
    pub(super) async fn run(
        &self,
        session: &Session,
        mut objects: Objects,
        source: &Source<'_>,
        mut pins: Pins,
        started: Instant,
    ) -> Result<(Objects, WaitState)> {
        let spinner = session.progress("Waiting", None);
        let mut pause = SHORTEST_PAUSE;
        let mut log = Log::default();
        let mut failed_at = None;
        let mut outage = Outage::default();
        let mut is_explained = |error: &anyhow::Error| {
            let cause = error.downcast_ref();
            cause.is_some_and(|cause| outage.explains(cause))
        };
        let mut proof = Proof::default();
        loop {
            if let Err(cause) = pins.follow(&objects) {
                return Ok((objects, WaitState::Failed(cause)));
            }
            if !spinner.is_shown() {
                log.note_changes(session, &objects);
            }
            let mut state = self.state_of(&objects);
            let mut has_a_new_answer = false;
            match (&state, proof.stage) {
                (WaitState::Ready { .. } | WaitState::Held(_), Stage::Given) => {
                    return Ok((objects, state));
                }
                (WaitState::Ready { .. } | WaitState::Held(_), Stage::Sought) => {
                    match proof.seek(session, source, &objects).await {
                        Err(error) if is_explained(&error) => tracing::debug!("{error}"),
                        sought => has_a_new_answer = sought?,
                    }
                    state = WaitState::Pending(leader::SILENCE.to_owned());
                }
                (WaitState::Ready { .. } | WaitState::Held(_), Stage::Answered) => {
                    state = WaitState::Pending("the host does not answer".to_owned());
                }
                (WaitState::Pending(_) | WaitState::Failed(_), _) => proof = Proof::after_work(),
            }
            if matches!(state, WaitState::Failed(_)) {
                if failed_at.get_or_insert_with(Instant::now).elapsed() >= FAILURE_SETTLES {
                    return Ok((objects, state));
                }
                pause = pause.min(FAILURE_SETTLES);
            } else {
                failed_at = None;
            }
            // After an answer, the objects are read once more even if the time is up.
            if has_a_new_answer {
                proof.stage = Stage::Answered;
            } else {
                let left = self.limit.saturating_sub(started.elapsed());
                if left.is_zero() {
                    return Ok((objects, state));
                }
                if let WaitState::Pending(cause) | WaitState::Failed(cause) = &state {
                    spinner.describe(cause);
                }
                sleep(pause.min(left)).await;
            }
            let asked = Instant::now();
            match source.read().await {
                Err(error) if is_explained(&error) => tracing::debug!("{error}"),
                latest => {
                    objects = latest?.after(&objects);
                    if proof.stage == Stage::Answered {
                        proof.stage = Stage::Given;
                    }
                }
            }
            // A long wait, or a long list, is asked for less often.
            pause = (started.elapsed() / 20)
                .max(asked.elapsed() * 2)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    fn state_of(&self, objects: &Objects) -> WaitState {
        let all = &objects.objects;
        if let Some(cause) = first_of(all.iter().filter(|object| object.failed)) {
            return WaitState::Failed(cause);
        }
        let down: BTreeSet<_> = all.iter().flat_map(|object| &object.members_down).collect();
        let is_excused =
            |object: &Summary| !object.members_down.is_empty() && down.len() <= self.tolerate_down;
        let (held, pending): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|object| !object.ready && !is_excused(object))
            .partition(|object| self.until_approval && object.is_held);
        let unlisted = objects.unlisted.first().map(ToString::to_string);
        match (first_of(pending.into_iter()).or(unlisted), held.first()) {
            (Some(cause), _) => WaitState::Pending(cause),
            (None, Some(object)) => WaitState::Held(object.cause().to_owned()),
            (None, None) => WaitState::Ready {
                down: down.into_iter().cloned().collect(),
            },
        }
    }

    /// Fails unless the wait ended well.
    pub fn conclude(&self, session: &Session, state: WaitState) -> Result<()> {
        match state {
            WaitState::Pending(cause) => {
                bail!("not ready after {}: {cause}", GoDuration(self.limit))
            }
            WaitState::Failed(cause) => bail!("failed: {cause}"),
            WaitState::Held(cause) => session.note(format_args!("not waiting any longer: {cause}")),
            WaitState::Ready { down } if down.is_empty() => {}
            WaitState::Ready { down } => {
                session.warn_once(format!(
                    "not waiting for the members that are down: {}",
                    down.join(", ")
                ));
            }
        }
        Ok(())
    }
}

/// How far a wait is in making sure that a leader stands behind objects that look ready.
#[derive(Default)]
struct Proof {
    question: Option<Question>,
    stage: Stage,
    has_seen_work: bool,
}

/// An answer vouches only for what is read after it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Sought,
    /// The objects have yet to be read again.
    Answered,
    Given,
}

impl Proof {
    /// For objects that are not ready. Whatever was answered before says nothing of the status that they will have.
    fn after_work() -> Self {
        Self {
            has_seen_work: true,
            ..Self::default()
        }
    }

    /// Asks unless that is done, and says whether there is an answer.
    async fn seek(
        &mut self,
        session: &Session,
        source: &Source<'_>,
        objects: &Objects,
    ) -> Result<bool> {
        let mut question = match self.question.take() {
            Some(question) => question,
            None => Question::ask(session, source, objects, self.has_seen_work).await?,
        };
        let answered = question.is_answered(source, ANSWER_TAKES).await;
        let is_gone = |error: &anyhow::Error| {
            let cause = error.downcast_ref();
            cause.is_some_and(cluster::Error::is_not_found)
        };
        // The object that it was put on has been deleted, so another is to be asked.
        if answered.as_ref().is_err_and(is_gone) {
            return Ok(false);
        }
        self.question = Some(question);
        answered
    }
}

fn first_of<'a>(mut objects: impl Iterator<Item = &'a Summary>) -> Option<String> {
    let first = objects.next()?;
    let cause = format!("{} ({})", first.title(), first.cause());
    Some(match objects.count() {
        0 => cause,
        count => format!("{cause}, and {count} more"),
    })
}

/// The last line about each object that has not been ready all along, for an audience that sees no spinner.
#[derive(Default)]
struct Log(BTreeMap<String, String>);

impl Log {
    fn note_changes(&mut self, session: &Session, objects: &Objects) {
        for object in &objects.objects {
            let title = object.title();
            let line = match (object.ready, object.failed) {
                (true, _) if !self.0.contains_key(&title) => continue,
                (true, _) => format!("{title} is ready"),
                (false, true) => format!("{title} has failed: {}", object.cause()),
                (false, false) => format!("{title} is not ready: {}", object.cause()),
            };
            if self.0.get(&title) != Some(&line) {
                session.note(&line);
                self.0.insert(title, line);
            }
        }
    }
}
