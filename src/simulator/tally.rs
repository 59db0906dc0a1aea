//! How much has happened.

use std::collections::BTreeMap;

use super::pairs::Pair;

/// Of one seed, or of many.
#[derive(Clone, Default)]
pub struct Tally {
    /// Everything: each request, reply, watch event and timer, and each of the `actions`.
    pub operations: u64,
    /// Users' commands, edits and slips, and faults.
    pub actions: u64,
    /// The controller's, to any cluster.
    pub writes: u64,
    /// The controller's, of copies.
    pub deletions: u64,
    /// Of commands, by the name of the action.
    pub successes: BTreeMap<&'static str, u64>,
    pub pairs: BTreeMap<Pair, u64>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.operations += other.operations;
        self.actions += other.actions;
        self.writes += other.writes;
        self.deletions += other.deletions;
        for (name, count) in other.successes {
            *self.successes.entry(name).or_default() += count;
        }
        for (pair, count) in other.pairs {
            *self.pairs.entry(pair).or_default() += count;
        }
    }

    pub fn count_pairs(&mut self, pairs: Vec<Pair>) {
        for pair in pairs {
            *self.pairs.entry(pair).or_default() += 1;
        }
    }

    /// Those of these that have never occurred.
    pub fn missing(&self, mut pairs: Vec<Pair>) -> Vec<Pair> {
        pairs.retain(|pair| !self.pairs.contains_key(pair));
        pairs
    }
}
