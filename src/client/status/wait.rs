//! Waiting until the chosen objects are ready, one has failed, or the time is up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{
    objects::{Objects, Source},
    summary::Summary,
};
use crate::{api::duration::GoDuration, client::Session, cluster::Outage};

/// How long a wait for objects lasts, unless the user says.
pub const WAIT: Duration = Duration::from_secs(300);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A Deployment that is rolled back keeps its `ProgressDeadlineExceeded` for a moment.
const FAILURE_SETTLES: Duration = Duration::from_secs(2);

/// The terms of a wait.
#[derive(Clone, Copy)]
pub struct Wait {
    pub limit: Duration,
    /// How many members may be down, if their copies are whole ones and the others are ready.
    pub tolerate_down: usize,
}

/// How the objects stand. Where they are not ready, with the cause.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitState {
    Ready { down: Vec<String> },
    Pending(String),
    Failed(String),
}

impl Wait {
    /// The objects as they were last seen.
    pub(super) async fn run(
        &self,
        session: &Session,
        mut objects: Objects,
        source: &Source<'_>,
    ) -> Result<Objects> {
        let started = Instant::now();
        let spinner = session.progress("Waiting", None);
        let mut pause = SHORTEST_PAUSE;
        let mut log = Log::default();
        let mut failed_at = None;
        let mut outage = Outage::default();
        loop {
            if !spinner.is_shown() {
                log.note_changes(session, &objects);
            }
            let cause = match self.state_of(&objects) {
                WaitState::Ready { .. } => return Ok(objects),
                WaitState::Pending(cause) => {
                    failed_at = None;
                    cause
                }
                WaitState::Failed(cause) => {
                    if failed_at.get_or_insert_with(Instant::now).elapsed() >= FAILURE_SETTLES {
                        return Ok(objects);
                    }
                    pause = pause.min(FAILURE_SETTLES);
                    cause
                }
            };
            let left = self.limit.saturating_sub(started.elapsed());
            if left.is_zero() {
                return Ok(objects);
            }
            spinner.describe(&cause);
            sleep(pause.min(left)).await;
            let asked = Instant::now();
            match source.read().await {
                Ok(latest) => objects = latest.after(&objects),
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|cause| outage.explains(cause)) =>
                {
                    tracing::debug!("{error}");
                }
                Err(error) => return Err(error),
            }
            // A long wait, or a long list, is asked for less often.
            pause = (started.elapsed() / 20)
                .max(asked.elapsed() * 2)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    pub(super) fn state_of(&self, objects: &Objects) -> WaitState {
        let all = &objects.objects;
        if let Some(cause) = first_of(all.iter().filter(|object| object.failed)) {
            return WaitState::Failed(cause);
        }
        let down: BTreeSet<_> = all.iter().flat_map(|object| &object.members_down).collect();
        let is_excused =
            |object: &Summary| !object.members_down.is_empty() && down.len() <= self.tolerate_down;
        let pending = all
            .iter()
            .filter(|object| !object.ready && !is_excused(object));
        match first_of(pending).or_else(|| objects.unlisted.first().map(ToString::to_string)) {
            Some(cause) => WaitState::Pending(cause),
            None => WaitState::Ready {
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
            WaitState::Ready { down } if down.is_empty() => {}
            WaitState::Ready { down } => {
                session.warn(format!(
                    "not waiting for the members that are down: {}",
                    down.join(", ")
                ));
            }
        }
        Ok(())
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
