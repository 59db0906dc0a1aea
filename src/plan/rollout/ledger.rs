//! All that is remembered of one unit. It outlives its policy, and holds no UID, so that it survives a restore.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    content::{ObjectRef, Revision},
    labels::LabelHistory,
    tombstone::Tombstone,
};
use crate::{
    api::{
        Labels, Meta, ObjectKey,
        gates::CheckStatus,
        rollout::{HistoryEntry, MemberState, Phase, kind_in},
    },
    plan::providers::Notification,
};

/// A unit's state, with the content of its revisions.
#[derive(Clone, Default)]
pub struct Ledger {
    pub state: State,
    /// Those that are stored and intact.
    pub revisions: BTreeMap<u64, Arc<Revision>>,
    /// Of the Secret that holds the state.
    pub stored_as: Meta,
}

/// How far a rollout is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// Of the policy.
    pub namespace: String,
    pub name: String,
    pub phase: Phase,
    pub stage: String,
    pub message: String,
    pub latest: u64,
    pub stable: u64,
    pub members: BTreeMap<String, Position>,
    #[serde(skip_serializing_if = "LabelHistory::is_empty")]
    pub labels: LabelHistory,
    /// The stages that the latest revision has passed, and those that it may enter.
    pub passed: BTreeSet<String>,
    pub approved: BTreeSet<String>,
    /// Whether the latest revision was let through the windows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_windows: bool,
    /// While it waits for a window: when that opens, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens_at: Option<Timestamp>,
    /// The samples of the latest revision, by member and check. They outlast a rollback, which they explain.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, BTreeMap<String, CheckRecord>>,
    pub history: Vec<HistoryEntry>,
    /// Of each revision in the history that was stored.
    pub digests: BTreeMap<u64, String>,
    /// The digest of content that was too large to become a revision.
    pub refused: Option<String>,
    /// For an object that has joined or left the unit while it ran: the first revision that speaks for it.
    pub valid_from: BTreeMap<ObjectRef, u64>,
    /// The objects that had no copy anywhere when they joined, so that a rollback may delete theirs.
    pub introduced: BTreeSet<ObjectRef>,
    pub pruned: BTreeMap<ObjectRef, Tombstone>,
    pub handled: Labels,
    /// The notifications that have yet to be taken, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<Unsent>,
    /// By object: a digest of the author of the last apply that has been taken in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub applies: BTreeMap<String, String>,
    /// For an object that members were running in another form when the ledger began: the revision that lacks it for that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub forgotten: BTreeMap<ObjectRef, u64>,
    /// The digest of content that was being held when the ledger before this one was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    /// By member: what moves have brought there from a member at another revision. It keeps that one until the member's
    /// next turn.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub carried: BTreeMap<String, BTreeMap<ObjectRef, Given>>,
}

/// A notification on its way to one Provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsent {
    pub provider: String,
    pub notification: Notification,
    /// Why the last attempt failed, if one has.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failure: String,
}

/// How one check has gone in one member.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CheckRecord {
    /// Of the question that the last sample answers.
    pub digest: String,
    pub status: CheckStatus,
}

/// The revision that a member is due of one object.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Given {
    pub revision: u64,
    /// Whether a rollback or an undo gave it.
    pub went_back: bool,
}

/// Where one member is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Position {
    pub revision: u64,
    pub state: MemberState,
    /// Whether a rollback or an undo gave it that revision.
    pub went_back: bool,
    /// When it fails unless it is ready.
    pub deadline: Option<Timestamp>,
    /// When it last became ready.
    pub ready_since: Option<Timestamp>,
    pub failing_since: Option<Timestamp>,
}

impl State {
    pub fn unit(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    /// One that is not known yet gets the stable revision.
    pub fn position(&self, member: &str) -> Position {
        let waiting = || Position {
            revision: self.stable,
            ..Position::default()
        };
        self.members.get(member).cloned().unwrap_or_else(waiting)
    }

    pub fn given(&self, member: &str, object: &ObjectRef) -> Given {
        let carried = self.carried.get(member);
        carried
            .and_then(|all| all.get(object).copied())
            .unwrap_or_else(|| {
                let position = self.position(member);
                Given {
                    revision: position.revision,
                    went_back: position.went_back,
                }
            })
    }

    /// Whether the destination of a move would go on with the source's revision if the move ended now.
    pub fn has_carried(&self, object: &ObjectRef, from: &str, to: &str) -> bool {
        self.given(from, object) == self.given(to, object)
    }

    pub fn enter(&mut self, phase: Phase, message: impl Into<String>) {
        self.phase = phase;
        self.message = message.into();
        if self.refused.is_none()
            && let Some(entry) = self.history.last_mut()
        {
            entry.phase = phase;
        }
    }

    /// Whether a rollout that is under way has seen a failure that may yet pass.
    pub fn is_failing(&self) -> bool {
        self.phase.is_under_way()
            && self
                .members
                .values()
                .any(|position| position.failing_since.is_some())
    }

    /// Whether a member's turn, or its way back, is being followed. After a halt it is not, whatever its state.
    pub fn is_judging(&self, member: &str) -> bool {
        self.phase != Phase::Halted
            && matches!(
                self.position(member).state,
                MemberState::Updating | MemberState::Soaking | MemberState::RollingBack
            )
    }

    /// The members that have yet to get the stable revision, for all objects or for what a move has brought them.
    pub fn latecomers(&self) -> BTreeSet<String> {
        let own = (self.members.iter()).map(|(name, position)| (name, position.revision));
        let carried = (self.carried.iter())
            .flat_map(|(name, all)| all.values().map(move |given| (name, given.revision)));
        let late = own
            .chain(carried)
            .filter(|(_, revision)| *revision < self.stable);
        late.map(|(name, _)| name.clone()).collect()
    }

    /// As users see it: a complete rollout waits again while a window holds a latecomer, whose stage it then names.
    pub fn shown_phase(&self) -> Phase {
        match self.phase {
            Phase::Complete if !self.stage.is_empty() => Phase::WaitingForWindow,
            phase => phase,
        }
    }

    /// The revisions that some member is due, or would be if it joined.
    pub fn in_use(&self) -> BTreeSet<u64> {
        self.members
            .values()
            .map(|position| position.revision)
            .chain(
                self.carried
                    .values()
                    .flat_map(BTreeMap::values)
                    .map(|given| given.revision),
            )
            .chain([self.stable])
            .collect()
    }
}

/// `None` if that is beyond all dates.
pub fn after(time: Timestamp, seconds: i64) -> Option<Timestamp> {
    time.checked_add(SignedDuration::from_secs(seconds)).ok()
}

/// `Kind/name`.
pub fn title(unit: &ObjectKey) -> String {
    format!("{}/{}", kind_in(&unit.namespace).kind, unit.name)
}

impl Ledger {
    /// Whether all that differs is samples and notifications, which no plan reads.
    pub fn plans_like(&self, other: &Self) -> bool {
        let planned_from = |ledger: &Self| State {
            checks: BTreeMap::new(),
            outbox: Vec::new(),
            ..ledger.state.clone()
        };
        self.revisions.keys().eq(other.revisions.keys())
            && planned_from(self) == planned_from(other)
    }

    /// A revision, if it is stored and can speak for this object.
    pub fn revision_for(&self, number: u64, object: &ObjectRef) -> Option<&Revision> {
        let is_valid = self
            .state
            .valid_from
            .get(object)
            .is_none_or(|first| number >= *first);
        let is_forgotten = self.state.forgotten.get(object) >= Some(&number);
        if !is_valid || is_forgotten {
            return None;
        }
        self.revisions.get(&number).map(Arc::as_ref)
    }

    pub fn digest_in(&self, number: u64, object: &ObjectRef) -> Option<&str> {
        self.revision_for(number, object)?.digest_of(object)
    }

    /// Whether it holds an object, selected or not.
    pub fn claims(&self, object: &ObjectRef) -> bool {
        let mut numbers = self.state.in_use().into_iter().chain([self.state.latest]);
        numbers.any(|number| self.digest_in(number, object).is_some())
    }

    pub fn claims_nothing(&self) -> bool {
        !self.objects().into_iter().any(|object| self.claims(object))
    }

    /// Whether a revision was stored, and is no longer there.
    pub fn has_lost(&self, number: u64) -> bool {
        self.state.digests.contains_key(&number) && !self.revisions.contains_key(&number)
    }

    /// Whether some member is due other content of an object than the latest.
    pub fn holds_back(&self, object: &ObjectRef) -> bool {
        let latest = self.digest_in(self.state.latest, object);
        self.state
            .in_use()
            .into_iter()
            .any(|number| self.digest_in(number, object) != latest)
    }

    /// The pruned objects that a rollback has brought back, unless an object of that name exists.
    pub fn revived(&self) -> impl Iterator<Item = (&ObjectRef, &Tombstone)> {
        let pruned = self.state.pruned.iter();
        pruned.filter(|(_, tombstone)| tombstone.is_revived)
    }

    /// All that its revisions name.
    pub fn objects(&self) -> BTreeSet<&ObjectRef> {
        self.revisions
            .values()
            .flat_map(|revision| revision.objects())
            .collect()
    }
}
