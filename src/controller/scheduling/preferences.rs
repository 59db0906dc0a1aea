//! The loop that acts on ReplicaSchedulingPreferences. Each has its own passes, so a slow one holds up no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context as _, Result};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{collection::Concerns, observed::Observed};
use crate::{
    api::{ObjectKey, config::Gate},
    controller::context::Context,
};

const CONCURRENT_PASSES: usize = 16;
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
const ATTEMPTS_AT_ONCE: usize = 5;

/// When each preference is next due. The earliest time wins.
#[derive(Default)]
struct Agenda {
    by_key: BTreeMap<ObjectKey, Instant>,
    by_time: BTreeSet<(Instant, ObjectKey)>,
}

impl Agenda {
    fn add(&mut self, keys: impl IntoIterator<Item = ObjectKey>, wait: Duration) {
        let due = Instant::now() + wait;
        for key in keys {
            let due = self.remove(&key).map_or(due, |known| known.min(due));
            self.by_key.insert(key.clone(), due);
            self.by_time.insert((due, key));
        }
    }

    fn remove(&mut self, key: &ObjectKey) -> Option<Instant> {
        let (key, due) = self.by_key.remove_entry(key)?;
        self.by_time.remove(&(due, key)).then_some(due)
    }

    fn next(&self, busy: &BTreeSet<ObjectKey>) -> Option<(Instant, ObjectKey)> {
        self.by_time
            .iter()
            .find(|(_, key)| !busy.contains(key))
            .cloned()
    }
}

/// Acts on ReplicaSchedulingPreferences, until dropped.
pub async fn run_preferences(context: Context) {
    let mut members = context.members.clone();
    let (mut observed, mut news) = Observed::start(context);
    let (mut agenda, mut busy, mut passes) =
        (Agenda::default(), BTreeSet::new(), FuturesUnordered::new());
    loop {
        let next = agenda
            .next(&busy)
            .filter(|_| busy.len() < CONCURRENT_PASSES);
        let due = async {
            let (due, key) = next?;
            if due > Instant::now() {
                tokio::time::sleep_until(due).await;
            }
            Some(key)
        };
        let concerns = tokio::select! {
            Some(news) = news.recv() => news(&mut observed),
            Ok(()) = members.changed() => {
                observed.set_roster(members.borrow_and_update().clone());
                Concerns::All
            }
            Some(key) = due => {
                agenda.remove(&key);
                // Without a job, whatever it waits for will bring it back.
                if let Some(job) = observed.job(&key) {
                    busy.insert(key.clone());
                    passes.push(async move { (key, job.run(true).await) });
                }
                continue;
            }
            Some((key, outcome)) = passes.next() => {
                busy.remove(&key);
                let again = outcome.unwrap_or_else(|error| {
                    if error.is_conflict() {
                        return Some(AFTER_CONFLICT);
                    }
                    tracing::warn!("ReplicaSchedulingPreference {key}: {error}");
                    Some(AFTER_FAILURE)
                });
                if let Some(wait) = again {
                    agenda.add([key], wait);
                }
                continue;
            }
        };
        if matches!(concerns, Concerns::Namespace(_) | Concerns::All) {
            observed.adjust_watches();
        }
        agenda.add(observed.concerned(&concerns), Duration::ZERO);
    }
}

/// Acts on each preference once. No member loses its share for being down.
pub async fn settle_preferences(context: &Context) -> Result<()> {
    if !context.config.enabled(Gate::SchedulerPreferences) {
        return Ok(());
    }
    let (mut observed, mut news) = Observed::start(context.clone());
    while observed.is_loading() {
        let Some(news) = news.recv().await else { break };
        news(&mut observed);
        observed.adjust_watches();
    }
    if let Some(error) = observed.failure() {
        return Err(error.clone()).context("ReplicaSchedulingPreferences cannot be evaluated");
    }
    let observed = &observed;
    let pass = async |key: ObjectKey| {
        let mut outcome = Ok(None);
        for _ in 0..ATTEMPTS_AT_ONCE {
            let Some(job) = observed.job(&key) else { break };
            outcome = job.run(false).await;
            if !outcome.as_ref().is_err_and(|error| error.is_conflict()) {
                break;
            }
        }
        outcome
            .map(drop)
            .with_context(|| format!("ReplicaSchedulingPreference {key}"))
    };
    let passes = futures::stream::iter(observed.concerned(&Concerns::All)).map(pass);
    // One that fails stops no other.
    passes
        .buffer_unordered(CONCURRENT_PASSES)
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}
