//! The order of planning.

use std::collections::BTreeSet;

use crate::{
    api::kinds,
    plan::{host::Stored, key::Key, scheduling::can_follow},
};

/// A plan is made from those of the earlier stages.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespaces,
    Workloads,
    /// What goes where a workload goes.
    Followers,
    /// Workloads again, for the content of the ConfigMaps and Secrets that restart them.
    Restarts,
}

impl Stage {
    fn of(stored: Stored) -> Self {
        let target = &stored.kind.target;
        if stored.key.is_of_namespaces() {
            Self::Namespaces
        } else if can_follow(target) || target.is(&kinds::SERVICE) || target.is(&kinds::AUTOSCALER)
        {
            Self::Followers
        } else {
            Self::Workloads
        }
    }
}

/// The objects whose plans are out of date.
#[derive(Default)]
pub struct Stale {
    due: BTreeSet<(Stage, Key)>,
    /// Those that wait for something to load.
    blocked: BTreeSet<Key>,
}

impl Stale {
    pub fn add(&mut self, stored: Stored) {
        self.due.insert((Stage::of(stored), stored.key.clone()));
    }

    pub fn add_for_restart(&mut self, workload: &Key) {
        self.due.insert((Stage::Restarts, workload.clone()));
    }

    pub fn contains(&self, stored: Stored) -> bool {
        let is_due_in = |stage| self.due.contains(&(stage, stored.key.clone()));
        self.blocked.contains(stored.key)
            || is_due_in(Stage::of(stored))
            || is_due_in(Stage::Restarts)
    }

    pub fn take_next(&mut self) -> Option<Key> {
        let (_, key) = self.due.pop_first()?;
        self.blocked.remove(&key);
        Some(key)
    }

    pub fn block(&mut self, key: Key) {
        self.blocked.insert(key);
    }

    pub fn take_blocked(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.blocked)
    }

    pub fn forget(&mut self, key: &Key) {
        self.blocked.remove(key);
    }
}
