//! All that the engine knows about one federated object and its copies.

use std::borrow::Cow;
use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::inquiries::Inquiry;
use super::{
    Name,
    bookkeeping::Books,
    copy::Seen,
    lane::{Job, Urgency},
    step::Action,
};
use crate::{
    api::{
        Meta, ObjectKey,
        federated::{Code, FederatedObject, FederatedStatus},
    },
    controller::context::Task,
    plan::{
        Intent, Plan, Refusal, SpecVersions,
        scheduling::{Answer, Question},
    },
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// A copy that is put back this often, each time within `CALM` of the last, is being fought over.
const FIGHT: u32 = 4;
const CALM: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The name of the FederatedTypeConfig.
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(kind: &Name, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn object(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

#[derive(Default)]
pub struct Tracked {
    /// Absent when there are only copies.
    pub object: Option<FederatedObject>,
    pub planned: Option<Planned>,
    pub plan_is_stale: bool,
    pub slots: Vec<Slot>,
    /// Whether some of its work is yet to have a first result.
    pub is_pending: bool,
    pub urgency: Urgency,
    pub host_due: Option<HostAction>,
    pub host_job: Option<Job>,
    pub host_failure: Option<Box<(Backoff, String)>>,
    pub books: Books,
    pub consultation: Option<Box<Consultation>>,
    /// When copies without an owner lose their label.
    pub strays_due: Option<Instant>,
}

pub struct Planned {
    pub plan: Arc<Plan>,
    pub versions: SpecVersions,
    /// For the members that the plan selects.
    pub intents: Vec<(Name, Result<Arc<Intent>, Refusal>)>,
    /// Whether it is a Job that its member removes once it has finished.
    pub cleans_itself: bool,
    /// Whether workloads can take it along.
    pub may_follow: bool,
    pub takes_along: Vec<Key>,
    pub expires: Option<Instant>,
}

impl Planned {
    pub fn intent(&self, member: &str) -> Option<&Result<Arc<Intent>, Refusal>> {
        self.intents
            .iter()
            .find(|(name, _)| **name == *member)
            .map(|(_, intent)| intent)
    }
}

/// The exchange with a custom scheduler.
#[derive(Default)]
pub struct Consultation {
    pub asking: Option<(Question, Task)>,
    pub answer: Option<(Answer, Instant)>,
}

pub enum HostAction {
    AddFinalizer,
    RemoveFinalizer,
    Status(Box<FederatedStatus>),
}

/// One object in one member.
#[derive(Default)]
pub struct Slot {
    pub member: Name,
    pub seen: Option<Seen>,
    /// The highest resourceVersion heard of, since a watch and a write can report out of order.
    pub newest: u64,
    /// Whether the watch has spoken since the running job began.
    pub overtaken: bool,
    pub presence: Presence,
    /// Whether this process knows the recorded write to be our last. A leader that crashed may have made a later one.
    pub confirmed: bool,
    /// Whether the copy is not wanted, and stays for now by the rules of `plan::removal`.
    pub is_held: bool,
    /// Whether a visit found the copy being deleted, and nothing left to do about that.
    pub is_going: bool,
    /// The digest of the wanted copy, once that Job has finished here.
    pub finished: String,
    /// Why that Job failed, as its last sighting said.
    pub last_words: Option<Box<str>>,
    pub inquiry: Option<Box<Inquiry>>,
    pub due: Option<Action>,
    pub queued: Option<Urgency>,
    pub job: Option<(Job, Action)>,
    pub failure: Option<Box<Failure>>,
    pub fight: Option<Box<Fight>>,
}

/// What is known beyond the watch's cache.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Presence {
    #[default]
    Unknown,
    /// A copy was seen, or a write was sent.
    Possible,
    /// The watch saw the copy go; `finished` if it was a Job that had.
    Deleted { finished: bool },
    /// A live read found no copy.
    Clean,
}

pub struct Failure {
    pub code: Code,
    pub message: String,
    pub action: Action,
    pub backoff: Backoff,
    /// Nothing went wrong: something in the member holds the copy back.
    pub is_hold: bool,
}

#[derive(Clone, Copy)]
pub struct Backoff {
    pub attempts: u32,
    pub until: Instant,
}

impl Backoff {
    pub fn after(previous: Option<Backoff>, now: Instant) -> Self {
        let attempts = previous.map_or(0, |previous| previous.attempts);
        let pause = FIRST_RETRY
            .saturating_mul(2_u32.saturating_pow(attempts))
            .min(LONGEST_RETRY);
        Self {
            attempts: attempts.saturating_add(1),
            until: now + pause,
        }
    }
}

pub struct Fight {
    pub backoff: Backoff,
    pub message: String,
}

impl Fight {
    pub fn is_on(&self) -> bool {
        self.backoff.attempts >= FIGHT
    }

    pub fn ends(&self) -> Instant {
        self.backoff.until + CALM
    }
}

/// A resourceVersion as a number; 0, which is never taken as older, if it is not one.
pub fn revision(metadata: &Meta) -> u64 {
    metadata.resource_version.parse().unwrap_or(0)
}

impl Tracked {
    pub fn slot(&self, member: &str) -> Option<&Slot> {
        self.slots.iter().find(|slot| *slot.member == *member)
    }

    pub fn find_slot(&mut self, member: &str) -> Option<&mut Slot> {
        self.slots.iter_mut().find(|slot| *slot.member == *member)
    }

    /// The name of the copy in a member, which need not be that of the federated object.
    pub fn copy_name(&self, member: &str) -> Option<Cow<'_, str>> {
        let seen = self.slot(member).and_then(|slot| slot.seen.as_ref());
        let name = seen.and_then(|seen| seen.name.as_deref());
        name.map(Cow::from)
            .or_else(|| self.object.as_ref()?.copy_name())
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.planned.as_ref().map(|planned| &*planned.plan)
    }
}

/// The member's slot, made if there is none.
pub fn slot_in<'a>(slots: &'a mut Vec<Slot>, member: &Name) -> &'a mut Slot {
    let index = slots
        .iter()
        .position(|slot| slot.member == *member)
        .unwrap_or_else(|| {
            slots.reserve_exact(1);
            slots.push(Slot {
                member: member.clone(),
                ..Slot::default()
            });
            slots.len() - 1
        });
    &mut slots[index]
}

impl Slot {
    /// Takes in a sighting, unless a later one is known.
    pub fn see(&mut self, mut seen: Seen) {
        if seen.revision != 0 && seen.revision < self.newest {
            return;
        }
        seen.vouched |= self
            .seen
            .as_ref()
            .is_some_and(|old| old.vouched && old.marks == seen.marks);
        self.is_going &= seen.terminating;
        (self.newest, self.presence, self.seen) = (seen.revision, Presence::Possible, Some(seen));
    }

    /// Whether it holds nothing worth its memory.
    pub fn is_blank(&self) -> bool {
        self.seen.is_none()
            && self.job.is_none()
            && self.due.is_none()
            && self.failure.is_none()
            && self.presence == Presence::Unknown
            && self.finished.is_empty()
    }
}
