//! All that ends with one connection to a member.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Instant,
};

use super::{capacity::CapacityWatch, claims::ClaimWatch, listing::Listing};
use crate::{
    engine::{agenda::TaskCount, queue::Queue, time::PATIENCE},
    plan::key::{Key, Name},
};

/// A member's watches, queues and requests. Dropping it cancels the watches.
pub struct Link {
    pub id: u64,
    /// By type.
    pub listings: BTreeMap<Name, Listing>,
    pub queue: Queue,
    pub visits: TaskCount,
    pub pace: Pace,
    pub undiagnosed: VecDeque<Key>,
    pub diagnoses: TaskCount,
    pub capacity: Option<CapacityWatch>,
    pub claims: Option<ClaimWatch>,
}

/// Whether the member keeps up with its visits.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// It last answered, or was first asked, at this time.
    Answering(Instant),
    /// Statuses no longer wait for it.
    Stalled,
}

impl Link {
    pub fn new(id: u64, now: Instant) -> Self {
        Self {
            id,
            listings: BTreeMap::new(),
            queue: Queue::default(),
            visits: TaskCount::default(),
            pace: Pace::Answering(now),
            undiagnosed: VecDeque::new(),
            diagnoses: TaskCount::default(),
            capacity: None,
            claims: None,
        }
    }

    /// When it counts as stalled, unless it answers one of its visits first.
    pub fn stalls_at(&self) -> Option<Instant> {
        match self.pace {
            Pace::Answering(since) if self.visits.running() > 0 => Some(since + PATIENCE),
            _ => None,
        }
    }

    pub fn is_idle(&self) -> bool {
        let is_measured = self
            .capacity
            .as_ref()
            .is_none_or(CapacityWatch::has_answered);
        let has_claims = self.claims.as_ref().is_none_or(ClaimWatch::has_answered);
        self.queue.is_empty() && self.visits.running() == 0 && is_measured && has_claims
    }
}
