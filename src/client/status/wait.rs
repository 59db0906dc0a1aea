//! `status --wait`: until the chosen objects are ready, one has failed, or the time is up.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::objects::{Objects, Source, Summary};
use crate::{api::duration::GoDuration, client::Session, cluster::Outage};

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A Deployment that is rolled back keeps its `ProgressDeadlineExceeded` for a moment.
const FAILURE_SETTLES: Duration = Duration::from_secs(2);

pub struct Wait {
    pub limit: Duration,
    pub tolerate_down: usize,
}

/// How the objects stand, each with a few words.
pub enum WaitState {
    Ready { down: Vec<String> },
    Pending(String),
    Failed(String),
}

impl Wait {
    /// The objects as they were last seen.
    pub async fn run(
        &self,
        session: &Session,
        mut objects: Objects,
        source: &Source<'_>,
    ) -> Result<Objects> {
        let (started, spinner) = (Instant::now(), session.progress("Waiting", None));
        let (mut pause, mut told, mut failed_at) = (SHORTEST_PAUSE, Told::default(), None);
        let mut outage = Outage::default();
        loop {
            if !spinner.is_shown() {
                told.changes(&objects).for_each(|line| session.note(line));
            }
            let pending = match self.outcome(&objects) {
                WaitState::Ready { .. } => return Ok(objects),
                WaitState::Pending(words) => {
                    failed_at = None;
                    words
                }
                WaitState::Failed(words) => {
                    if failed_at.get_or_insert_with(Instant::now).elapsed() >= FAILURE_SETTLES {
                        return Ok(objects);
                    }
                    pause = pause.min(FAILURE_SETTLES);
                    words
                }
            };
            let Some(left) = self.limit.checked_sub(started.elapsed()) else {
                return Ok(objects);
            };
            spinner.describe(&pending);
            tokio::time::sleep(pause.min(left)).await;
            let asked = Instant::now();
            match source.read().await {
                Ok(now) => objects = now.after(&objects),
                Err(error) if error.downcast_ref().is_some_and(|it| outage.explains(it)) => {
                    tracing::debug!("{error}")
                }
                Err(error) => return Err(error),
            }
            // A long wait, or a long list, is asked for less often.
            pause = (started.elapsed() / 20)
                .max(asked.elapsed() * 2)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    pub fn outcome(&self, objects: &Objects) -> WaitState {
        let all = objects.objects.iter();
        let down: BTreeSet<_> = all.clone().flat_map(|it| &it.members_down).collect();
        let is_excused =
            |it: &Summary| !it.members_down.is_empty() && down.len() <= self.tolerate_down;
        let pending = all.clone().filter(|it| !it.ready && !is_excused(it));
        if let Some(failed) = first_of(all.filter(|it| it.failed)) {
            return WaitState::Failed(failed);
        }
        match first_of(pending).or_else(|| objects.unlisted.first().cloned()) {
            Some(pending) => WaitState::Pending(pending),
            None => WaitState::Ready {
                down: down.into_iter().cloned().collect(),
            },
        }
    }

    pub fn conclude(&self, session: &Session, outcome: WaitState) -> Result<()> {
        match outcome {
            WaitState::Pending(words) => {
                bail!("not ready after {}: {words}", GoDuration(self.limit))
            }
            WaitState::Failed(words) => bail!("failed: {words}"),
            WaitState::Ready { down } if down.is_empty() => {}
            WaitState::Ready { down } => session.warn(format_args!(
                "not waiting for the members that are down: {}",
                down.join(", ")
            )),
        }
        Ok(())
    }
}

fn first_of<'a>(mut objects: impl Iterator<Item = &'a Summary>) -> Option<String> {
    let first = objects.next()?;
    let words = format!("{} ({})", first.title(), first.cause());
    Some(match objects.count() {
        0 => words,
        count => format!("{words}, and {count} more"),
    })
}

/// The last line about each object that has not been ready all along, for a log that has no spinner.
#[derive(Default)]
struct Told(BTreeMap<String, String>);

impl Told {
    fn changes(&mut self, objects: &Objects) -> impl Iterator<Item = String> {
        objects.objects.iter().filter_map(|object| {
            let title = object.title();
            let line = match (object.ready, object.failed) {
                (true, _) if !self.0.contains_key(&title) => return None,
                (true, _) => format!("{title} is ready"),
                (false, true) => format!("{title} has failed: {}", object.cause()),
                (false, false) => format!("{title} is not ready: {}", object.cause()),
            };
            let before = self.0.insert(title, line.clone());
            (before.as_ref() != Some(&line)).then_some(line)
        })
    }
}
