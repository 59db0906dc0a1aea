//! What each member is due of one object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    content::{ObjectRef, Recorded},
    ledger::title,
};
use crate::{
    api::{Labels, Meta, ObjectKey, code::Reason, names},
    plan::{hold::Hold, variants::LabelUse},
};

/// One object's part in a rollout.
pub struct Staging {
    pub object: ObjectRef,
    /// The version that its type is federated in.
    pub api_version: String,
    /// The key of the policy whose ledger counts.
    pub unit: ObjectKey,
    pub selected_by: Option<ObjectKey>,
    pub has_ledger: bool,
    /// Of its content as it is now. It must not be shown, since it could be a Secret's.
    pub digest: String,
    /// The members that are not due that content.
    pub members: BTreeMap<String, Due>,
    pub label_use: LabelUse,
    /// Of the members that are due another revision, and had other labels at that.
    pub labels: BTreeMap<String, Labels>,
    /// The members that were rolled back.
    pub going_back: BTreeSet<String>,
    /// What the object's status says while its content has not passed every stage.
    pub unproven: Option<Unproven>,
}

/// What a member gets in place of the object's own content.
pub enum Due {
    /// The content of another revision.
    Revision(u64, Arc<Recorded>),
    /// A copy stays as it is, and none is made.
    AsItIs,
    /// No copy: a rollback takes back what the revision introduced.
    Withdrawn,
}

impl Due {
    pub fn revision(&self) -> Option<u64> {
        match self {
            Self::Revision(number, _) => Some(*number),
            Self::AsItIs | Self::Withdrawn => None,
        }
    }
}

/// Why an object's content has not passed every stage.
pub struct Unproven {
    pub reason: Reason,
    pub message: String,
    /// Whether waiting is of no use.
    pub has_stopped: bool,
    /// What it waits for, if that is only an approval or a window.
    pub held_for: Option<Reason>,
    /// If it has passed every stage: the members that were skipped, and do not have it yet.
    pub latecomers: BTreeSet<String>,
}

impl Staging {
    /// `Kind/name`.
    pub fn title(&self) -> String {
        title(&self.unit)
    }

    /// Whether the object's latest change, or its deletion, has yet to become a revision.
    pub fn is_unrecorded(&self) -> bool {
        let unproven = self.unproven.as_ref();
        unproven.is_some_and(|unproven| unproven.reason == Reason::RolloutPending)
    }

    /// What keeps any content from the member.
    pub fn hold(&self, member: &str) -> Option<Hold> {
        matches!(self.members.get(member)?, Due::AsItIs).then(|| Hold::Rollout {
            policy: self.title(),
            went_back: self.going_back.contains(member),
        })
    }

    /// Says that a member runs older content, if it does.
    pub fn remark(&self, member: &str) -> Option<String> {
        let unproven = self.unproven.as_ref();
        let until = match unproven.and_then(|unproven| unproven.held_for.as_ref()) {
            Some(Reason::WaitingForWindow) => " until a window opens",
            _ => "",
        };
        match self.members.get(member)? {
            Due::Revision(number, _) => Some(format!(
                "{} keeps it at revision {number}, and holds a newer one{until}",
                self.title()
            )),
            Due::AsItIs | Due::Withdrawn => None,
        }
    }
}

/// Whether an object is left out of new revisions, since it is being deleted or is about to be.
pub fn is_leaving(object: &Meta) -> bool {
    object.is_terminating() || object.flag(names::PRUNED)
}

/// Whether the apply that last changed an object has yet to write the rest.
pub fn is_being_applied(object: &Meta) -> bool {
    object.flag(names::APPLYING) && !object.is_terminating()
}
