//! What is known of one workload's claims in one member.

use std::sync::Arc;

use crate::api::{Meta, ObjectKey, mark::Mark};

/// A claim, cut down to what it takes to judge and to mark it.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenClaim {
    pub key: ObjectKey,
    pub uid: String,
    pub resource_version: String,
    pub mark: Option<Mark>,
}

impl SeenClaim {
    pub fn of(claim: &Meta) -> Self {
        Self {
            key: claim.key(),
            uid: claim.uid.clone(),
            resource_version: claim.resource_version.clone(),
            mark: Mark::on(claim),
        }
    }

    pub fn is_reserved(&self) -> bool {
        self.mark.as_ref().is_some_and(Mark::is_reserved)
    }

    /// The write that gives it this mark; `None` if it has it.
    pub fn marking(&self, mark: Mark) -> Option<MarkWrite> {
        let mark = Mark {
            uid: self.uid.clone(),
            ..mark
        };
        (self.mark.as_ref() != Some(&mark)).then(|| MarkWrite {
            claim: self.key.clone(),
            resource_version: self.resource_version.clone(),
            mark,
        })
    }
}

/// A new mark for a claim. It fails if the claim is no longer as it was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct MarkWrite {
    pub claim: ObjectKey,
    pub resource_version: String,
    pub mark: Mark,
}

/// How far a member's claims are known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Reading {
    Current,
    /// They were listed, and the watch is failing.
    Outdated,
    /// They are about to be listed.
    Awaited,
    /// The same, for longer than a status waits.
    Overdue,
    /// The member is ready, and does not list them.
    Refused,
    Down,
    /// A preview has not looked, and goes by the host.
    #[default]
    NotAsked,
}

/// One workload in one member.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    pub reading: Reading,
    pub claims: Vec<Arc<SeenClaim>>,
    /// Absent while that is not known, as when one is being created.
    pub has_copy: Option<bool>,
}

impl Sight {
    /// Whether the member is known to have no claim, and no copy that could make one.
    pub fn is_empty(&self) -> bool {
        self.reading == Reading::Current && self.claims.is_empty() && self.has_copy == Some(false)
    }

    pub fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.claims.iter().filter_map(|claim| claim.mark.as_ref())
    }

    /// Whether the member may hold something newer than what is known.
    pub fn is_unread(&self) -> bool {
        !matches!(self.reading, Reading::Current | Reading::NotAsked)
    }

    /// Whether it could be written to before anything is known of its claims.
    pub fn is_blind(&self) -> bool {
        matches!(
            self.reading,
            Reading::Awaited | Reading::Overdue | Reading::Refused
        )
    }
}
