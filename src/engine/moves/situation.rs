//! What the rest of the engine knows that bears on a Move.

use std::collections::BTreeSet;

use crate::{
    api::{
        ObjectKey,
        moves::{Move, MoveStatus, ObjectName},
    },
    engine::{fleet::Fleet, member::Members},
    plan::{
        Pause,
        key::{Key, Name},
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Situation {
    pub source: Presence,
    pub destination: Presence,
    /// In words, the pause of a workload or of a member that the move writes to.
    pub pause: Option<String>,
    /// A workload that has been deleted or pruned.
    pub deleted: Option<ObjectName>,
    pub rival: Option<Rival>,
    /// What the planner has yet to do for the stored phase.
    pub awaited: Option<String>,
}

/// How a member is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    /// With the number of its connection.
    Ready(u64),
    Down,
    /// It is not joined.
    #[default]
    Left,
}

/// Another Move of the same objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Rival {
    CameFirst(ObjectKey),
    /// It says where the workloads are to run, and began while this one got no further.
    Overrules(ObjectKey),
    /// A pass, which must have removed its movers before this one goes on.
    GivesWay(ObjectKey),
}

impl Presence {
    fn of(members: &Members, name: &str) -> Self {
        match members.get(name) {
            Some(member) => member.connection().map_or(Self::Down, Self::Ready),
            None => Self::Left,
        }
    }

    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready(_))
    }
}

impl Situation {
    /// Without its rival and what is awaited, which cost more to find.
    pub fn of(stored: &Move, fleet: &Fleet, members: &Members) -> Self {
        let mut situation = Self {
            destination: Presence::of(members, &stored.spec.to),
            ..Self::default()
        };
        let Some(status) = &stored.status else {
            return situation;
        };
        situation.source = Presence::of(members, &status.from);

        let host = fleet.host();
        for name in &status.workloads {
            let kind = Name::from(name.kind.as_str());
            let found = host.find(&Key::new(&kind, &name.namespace, &name.name));
            match found.map(|workload| &workload.object.metadata) {
                Some(workload) if !workload.is_terminating() => {
                    let pause = Pause::of_object(workload);
                    let pause = pause.map(|pause| pause.said_of(&name.to_string()));
                    situation.pause = situation.pause.or(pause);
                }
                None if host.kinds().get(&kind).is_some() && !host.can_plan(&kind) => {}
                _ => situation.deleted = Some(name.clone()),
            }
        }

        let mut written = vec![&stored.spec.to];
        if stored.carries_data() || status.memory.stopped_at.is_some() {
            written.push(&status.from);
        }
        for name in written {
            let member = members.get(name.as_str());
            let pause = member.and_then(|member| Pause::of_member(&member.record().metadata));
            let pause = pause.map(|pause| pause.said_of(&format!("the member {name}")));
            // A pass ends at once, as does a Move that was refused. Any movers in that member are left for later.
            let is_refused = status.failure.is_some() && !status.phase.is_under_way();
            if pause.is_some() && (stored.is_pass() || is_refused) {
                let is_source = *name == status.from;
                let side = if is_source {
                    &mut situation.source
                } else {
                    &mut situation.destination
                };
                *side = Presence::Down;
            }
            situation.pause = situation.pause.or(pause);
        }
        situation
    }
}

impl Rival {
    /// One Move runs for each object: the one that is under way, or else the oldest. A pass gives way to any other.
    pub fn of<'a>(own: &Move, all: impl Iterator<Item = &'a Move>) -> Option<Self> {
        let objects: BTreeSet<_> = own.status.iter().flat_map(MoveStatus::objects).collect();
        let overlaps = |other: &&Move| {
            let Some(status) = &other.status else {
                return false;
            };
            let is_shared = |object: &ObjectName| objects.contains(object);
            let shares_some = if own.is_pass() || other.is_pass() {
                status.workloads.iter().any(is_shared)
            } else {
                status.objects().any(is_shared)
            };
            other.metadata.uid != own.metadata.uid && !status.phase.has_ended() && shares_some
        };
        let rivals = all.filter(overlaps);
        let rivals = rivals.filter_map(|other| Self::between(own, other));
        rivals.min_by_key(|rival| matches!(rival, Self::GivesWay(_)))
    }

    fn between(own: &Move, other: &Move) -> Option<Self> {
        let key = other.metadata.key();
        match (own.is_pass(), other.is_pass()) {
            (true, false) => return Some(Self::CameFirst(key)),
            (false, true) => return other.phase().is_under_way().then_some(Self::GivesWay(key)),
            _ => {}
        }
        let age = |of: &Move| (of.metadata.creation_timestamp, of.metadata.key());
        let is_older = age(other) < age(own);
        match (own.phase().is_under_way(), other.phase().is_under_way()) {
            // A failover waits for nobody's answer. Whichever begins first ends the other.
            (false, false) if own.fails_over() && other.spec.consent.is_none() => None,
            (false, false) => is_older.then_some(Self::CameFirst(key)),
            (false, true) => {
                let overrules = other.may_be_overruled_by(own.spec.data);
                (!overrules).then_some(Self::CameFirst(key))
            }
            (true, false) => None,
            (true, true) => (!is_older).then_some(Self::Overrules(key)),
        }
    }
}
