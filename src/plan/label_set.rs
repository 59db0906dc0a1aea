//! Matching a Service with the Pods of a workload.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

/// Labels, reduced to what it takes to match them, since every workload's are kept in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSet(Box<[u64]>);

impl LabelSet {
    pub fn of(labels: Option<&Value>) -> Self {
        let pairs = labels.and_then(Value::as_object).into_iter().flatten();
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self(
            pairs
                .map(|(key, value)| hasher.hash_one((key, value.as_str())))
                .collect(),
        )
    }

    /// Each label, as a number.
    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().copied()
    }

    /// A Service without a selector selects nothing.
    pub fn selects(&self, pod: &Self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|label| pod.0.contains(label))
    }
}
