//! What plans and holds need to know of the members.

use jiff::Timestamp;

use crate::{
    api::{data::ClaimNames, member::Member},
    plan::{
        data::sight::Sight,
        host::Stored,
        ids::MemberList,
        outage::Outage,
        removal::replacements::Running,
        scheduling::{Answer, Capacity},
        subject::Observed,
    },
};

/// The controller answers from its watches. A preview answers from a look at the members, or else from the statuses.
pub trait Observer {
    fn now(&self) -> Timestamp;

    fn facts(&self, object: Stored, member: &Member) -> MemberFacts<'_>;

    fn running(&self, object: Stored, member: &str) -> Running;

    fn presence(&self, object: Stored, member: &str) -> Presence;

    /// A workload's claims in a member.
    fn sight(&self, object: Stored, member: &Member, claims: &ClaimNames) -> Sight;

    /// Whether more of the member's copies are about to become known.
    fn is_listing(&self, member: &str) -> bool;

    /// The last answer of the object's custom scheduler.
    fn answer(&self, object: Stored) -> Option<&Answer>;
}

/// What a policy goes by, of one object in one member.
#[derive(Default)]
pub struct MemberFacts<'a> {
    pub is_ready: bool,
    /// Whether it has yet to be probed or listed.
    pub is_unheard: bool,
    /// Absent without a copy, and 0 for a kind without replicas.
    pub asked_replicas: Option<i64>,
    pub ready_replicas: Option<i64>,
    pub capacity: Option<&'a Capacity>,
}

/// Whether a member holds a copy that is not being deleted.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Absent,
    /// Both with whether the object is known to have put it there, although its status may not say so yet.
    Present {
        was_written: bool,
    },
    Unknown {
        was_written: bool,
    },
}

pub(super) fn observe<'a>(
    observer: &'a dyn Observer,
    object: Stored,
    members: &'a MemberList,
) -> Observed<'a> {
    let mut observed = Observed {
        answer: observer.answer(object),
        ..Observed::default()
    };
    for member in members {
        let name = member.metadata.name.as_str();
        let facts = observer.facts(object, member);
        if !facts.is_ready {
            observed
                .outages
                .insert(name, Outage::of(member, observer.now()));
        }
        if facts.is_unheard {
            observed.unheard.insert(name);
        }
        observed
            .asked_replicas
            .extend(facts.asked_replicas.map(|count| (name, count)));
        observed
            .ready_replicas
            .extend(facts.ready_replicas.map(|count| (name, count)));
        observed
            .capacity
            .extend(facts.capacity.map(|room| (name, room)));
    }
    observed
}
