//! All that a comparison found, and what it could not look at.

use std::fmt;

use serde::Serialize;

use super::finding::Finding;
use crate::plan::preview::Snapshot;

#[derive(Default)]
pub struct Comparison<'a> {
    /// By type, object and member. There is none where an object neither is nor should be.
    pub findings: Vec<Finding<'a>>,
    pub gaps: Vec<Gap>,
}

/// Something that could not be looked at, so that a report does not cover it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    /// `None` for the host.
    pub member: Option<String>,
    /// The target type; `None` for all of them.
    pub kind: Option<String>,
    pub cause: String,
}

impl<'a> Comparison<'a> {
    /// Puts the parts in order, and adds the enabled types whose federated objects the host did not list.
    pub fn of(snapshot: &Snapshot, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::default();
        for part in parts {
            whole.findings.extend(part.findings);
            whole.gaps.extend(part.gaps);
        }
        for collection in &snapshot.collections {
            if let Some(error) = &collection.unlisted
                && snapshot.propagates(&collection.kind)
            {
                whole.gaps.push(Gap {
                    member: None,
                    kind: Some(collection.kind.name()),
                    cause: error.to_string(),
                });
            }
        }
        whole.findings.sort_by_cached_key(|finding| {
            let kind = finding.kind;
            (
                !kind.is_namespaces(),
                &kind.target.kind,
                finding.key.clone(),
                finding.member,
            )
        });
        whole.gaps.sort();
        whole.gaps.dedup();
        whole
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.member, &self.kind) {
            (Some(member), Some(kind)) => write!(f, "{kind} in {member}: {}", self.cause),
            (Some(what), None) | (None, Some(what)) => write!(f, "{what}: {}", self.cause),
            (None, None) => f.write_str(&self.cause),
        }
    }
}
