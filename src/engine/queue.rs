//! The objects that wait for their turn at one cluster.

use std::collections::VecDeque;

use crate::plan::key::Key;

/// In every queue, the first of these goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Somebody has just changed it.
    Edit,
    New,
    #[default]
    Backlog,
}

/// A key may be in it twice, once it has become more urgent. Its owner knows whether it is still due.
#[derive(Default)]
pub struct Queue([VecDeque<Key>; 3]);

impl Queue {
    pub fn push(&mut self, key: Key, urgency: Urgency) {
        self.0[urgency as usize].push_back(key);
    }

    pub fn pop(&mut self) -> Option<Key> {
        self.0.iter_mut().find_map(VecDeque::pop_front)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(VecDeque::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
