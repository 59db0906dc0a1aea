//! How one member stands with a federated object, and the words for that.

use super::health::{Replicas, State};
use crate::api::federated::ClusterEntry;

/// A member that holds a copy, should hold one, or may.
pub struct Standing {
    pub entry: ClusterEntry,
    /// Absent if it has no copy, or that is not known.
    pub state: Option<State>,
    pub replicas: Option<Replicas>,
    pub is_down: bool,
}

/// The first few of many remarks; the entries have them all.
pub(super) fn summarise(mut remarks: impl Iterator<Item = String>) -> String {
    let first = remarks.by_ref().take(3).collect::<Vec<_>>().join("; ");
    match remarks.count() {
        0 => first,
        more => format!("{first}; and {more} more"),
    }
}

pub(super) fn describe(entry: &ClusterEntry) -> String {
    match entry.message.as_str() {
        "" => format!("{}: {}", entry.name, entry.status),
        message => format!("{}: {message}", entry.name),
    }
}
