//! Making sure that an edit is judged against the lower waves of the same apply.
//!
//! `apply` writes the lower waves first, but each type has its own watch, so the new Deployment can be heard of before
//! the new Job. A list that begins after the edit was heard of has them all. Once the cache agrees with such a list, it
//! is late enough.

use std::{collections::BTreeSet, time::Instant};

use crate::engine::{agenda::Running, key::Key, task::TaskId, time::Backoff};

/// The edits of one application that have yet to be checked.
#[derive(Default)]
pub struct WaveCheck {
    waiting: BTreeSet<Key>,
    /// The list that is under way, and the edits that were heard of before it began.
    listing: Option<(Running, BTreeSet<Key>)>,
    backoff: Option<Backoff>,
}

impl WaveCheck {
    pub fn add(&mut self, key: &Key) {
        self.waiting.insert(key.clone());
    }

    pub fn has(&self, key: &Key) -> bool {
        self.waiting.contains(key)
            || self
                .listing
                .as_ref()
                .is_some_and(|(_, keys)| keys.contains(key))
    }

    pub fn is_over(&self) -> bool {
        self.waiting.is_empty() && self.listing.is_none()
    }

    pub fn failures(&self) -> u32 {
        self.backoff.map_or(0, |backoff| backoff.attempts)
    }

    pub fn start_if_due(&mut self, now: Instant, start: impl FnOnce(&BTreeSet<Key>) -> Running) {
        if self.listing.is_none() && self.backoff.is_none_or(|backoff| backoff.until <= now) {
            self.listing = Some((start(&self.waiting), std::mem::take(&mut self.waiting)));
        }
    }

    /// The edits that a list was made for, if it is the one that is awaited.
    pub fn end(&mut self, task: TaskId) -> Option<BTreeSet<Key>> {
        let (_, keys) = self.listing.take_if(|(running, _)| running.is(task))?;
        Some(keys)
    }

    /// Puts back the edits that the cache was too early for, and says when to try them again.
    pub fn repeat(&mut self, keys: Vec<Key>, now: Instant) -> Option<Instant> {
        self.backoff = (!keys.is_empty()).then(|| Backoff::after(self.backoff, now));
        self.waiting.extend(keys);
        self.backoff.map(|backoff| backoff.until)
    }
}
