//! What each member is due of one object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    content::{Content, ObjectRef, Recorded},
    ledger::{Ledger, title},
    selection::View,
};
use crate::{
    api::{
        Meta, ObjectKey, code::Reason, federated::FederatedObject, kinds, names, rollout::Phase,
    },
    plan::{hold::Hold, subject::Subject, verdict::World},
};

/// One object's part in a rollout.
pub struct Staging {
    pub object: ObjectRef,
    /// The key of the policy whose ledger counts.
    pub unit: ObjectKey,
    pub selected_by: Option<ObjectKey>,
    /// Of its content as it is now. It must not be shown, since it could be a Secret's.
    pub digest: String,
    /// The members that are not due that content.
    pub members: BTreeMap<String, Due>,
    /// The members that were rolled back.
    pub going_back: BTreeSet<String>,
    /// What the object's status says while its content has not passed every stage.
    pub trial: Option<Trial>,
}

pub enum Due {
    /// The content of another revision.
    Revision(u64, Arc<Recorded>),
    /// A copy stays as it is, and none is made.
    AsItIs,
    /// No copy: a rollback takes back what the revision introduced.
    Withdrawn,
}

pub struct Trial {
    pub reason: Reason,
    pub message: String,
    /// Whether waiting is of no use.
    pub has_stopped: bool,
}

impl Staging {
    /// `None` for an object that is in no rollout.
    pub fn of(world: &World, subject: &Subject) -> Option<Self> {
        let rollouts = world.rollouts;
        if rollouts.policies.is_empty() && rollouts.ledgers.is_empty() {
            return None;
        }
        let Subject {
            kind, object, spec, ..
        } = *subject;
        let reference = ObjectRef::new(
            &kind.name(),
            &object.metadata.namespace,
            &object.metadata.name,
        );
        let selected_by = rollouts
            .selecting(&kind.target, object)
            .map(|it| it.metadata.key());
        let unit = rollouts.governing(&reference, selected_by.as_ref())?;
        let mut staging = Self {
            digest: Content::of(object, spec, world.policies, &unit).digest(),
            object: reference,
            unit,
            selected_by,
            members: BTreeMap::new(),
            going_back: BTreeSet::new(),
            trial: None,
        };
        if rollouts.view != View::Due {
            return Some(staging);
        }
        let ledger = rollouts.ledgers.get(&staging.unit);
        for member in world.members.iter().map(|it| &it.metadata.name) {
            let due = ledger.map_or(Some(Due::AsItIs), |ledger| {
                staging.due(ledger, subject, member)
            });
            staging.members.extend(due.map(|due| (member.clone(), due)));
            if ledger.is_some_and(|it| it.state.position(member).went_back) {
                staging.going_back.insert(member.clone());
            }
        }
        staging.trial = ledger
            .and_then(|it| staging.trial(it, rollouts.edited.contains(&staging.unit), object));
        Some(staging)
    }

    fn due(&self, ledger: &Ledger, subject: &Subject, member: &str) -> Option<Due> {
        let (target, position) = (&subject.kind.target, ledger.state.position(member));
        let is_deleted = subject.object.metadata.is_terminating();
        let Some(revision) = ledger.revision_for(position.revision, &self.object) else {
            return (!is_deleted || ledger.claims(&self.object) || ledger.state.refused.is_some())
                .then_some(Due::AsItIs);
        };
        // Going back must lose no data, and run no Job again.
        let stays = position.went_back
            && (target.is(&kinds::JOB) || (kinds::holds_data(target) && !is_deleted));
        match revision.get(&self.object) {
            Some(recorded) if recorded.digest == self.digest && !is_deleted => None,
            None if is_deleted => None,
            _ if stays => Some(Due::AsItIs),
            Some(recorded) => Some(Due::Revision(position.revision, recorded.clone())),
            None if position.went_back && ledger.state.introduced.contains(&self.object) => {
                Some(Due::Withdrawn)
            }
            None => Some(Due::AsItIs),
        }
    }

    fn trial(
        &self,
        ledger: &Ledger,
        is_unit_edited: bool,
        object: &FederatedObject,
    ) -> Option<Trial> {
        let state = &ledger.state;
        let is_in = |number| ledger.digest_in(number, &self.object) == Some(&self.digest);
        if object.metadata.is_terminating()
            || is_leaving(&object.metadata)
            || (is_in(state.stable) && self.members.is_empty())
        {
            return None;
        }
        let (policy, latest) = (self.title(), state.latest);
        let is_refused = state.refused.is_some() && !is_unit_edited;
        let (reason, message) = if self.selected_by.as_ref() != Some(&self.unit) {
            let advice = "edit the object, or let a policy select it";
            (
                Reason::PolicyGone,
                format!(
                    "{policy} is gone or no longer selects it, so the members keep their revisions; {advice}"
                ),
            )
        } else if !is_refused && (is_unit_edited || !is_in(latest)) {
            (
                Reason::RolloutPending,
                format!("{policy} has yet to record the latest edit"),
            )
        } else {
            match state.phase {
                Phase::Halted => (
                    Reason::RolloutHalted,
                    format!("{policy} has halted: {}", state.message),
                ),
                Phase::RolledBack => (
                    Reason::RolledBack,
                    format!(
                        "{policy} has gone back to revision {}: {}",
                        state.stable, state.message
                    ),
                ),
                _ => (
                    Reason::RolloutInProgress,
                    format!("{policy}, revision {latest}: {}", state.message),
                ),
            }
        };
        let has_stopped = reason == Reason::PolicyGone
            || (reason != Reason::RolloutPending && state.phase.has_stopped());
        Some(Trial {
            reason,
            message,
            has_stopped,
        })
    }

    /// `Kind/name`.
    pub fn title(&self) -> String {
        title(&self.unit)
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
        match self.members.get(member)? {
            Due::Revision(number, _) => Some(format!(
                "{} keeps it at revision {number}, and holds a newer one",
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
