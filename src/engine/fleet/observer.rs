//! What the members' watches tell the planner.

use std::time::Instant;

use jiff::Timestamp;

use super::schedulers::Schedulers;
use crate::{
    api::{data::ClaimNames, member::Member},
    engine::{
        member::{MemberSync, Members},
        settings::{Mode, Settings},
        time::{Now, PATIENCE},
    },
    plan::{
        data::sight::{Reading, Sight},
        host::Stored,
        planner::{MemberFacts, Observer, Presence},
        removal::replacements::Running,
        scheduling::Answer,
    },
};

/// The members and the schedulers, at one moment.
#[derive(Clone, Copy)]
pub struct Watching<'a> {
    pub members: &'a Members,
    pub schedulers: &'a Schedulers,
    pub settings: &'a Settings,
    pub now: Now,
}

impl Watching<'_> {
    /// Until when a member that is neither ready nor known to be lost is waited for, if it still is.
    pub fn awaits_until(&self, member: &MemberSync) -> Option<Instant> {
        let is_in_doubt = member.connection().is_none() && member.record().lost_since().is_none();
        if !is_in_doubt || self.settings.mode == Mode::Once {
            return None;
        }
        let check = &self.settings.config.cluster_health_check;
        let probes = u32::try_from(check.failure_threshold).unwrap_or(u32::MAX);
        let patience = (check.period.0 + check.timeout.0).saturating_mul(probes);
        let end = member.since().checked_add(patience)?;
        (end > self.now.instant).then_some(end)
    }
}

impl Observer for Watching<'_> {
    fn now(&self) -> Timestamp {
        self.now.date
    }

    fn facts(&self, object: Stored, member: &Member) -> MemberFacts<'_> {
        let Some(member) = self.members.get(member.metadata.name.as_str()) else {
            return MemberFacts::default();
        };
        let replicas = member.seen(object.key).map(|copy| copy.health.replicas);
        MemberFacts {
            is_ready: member.connection().is_some(),
            is_unheard: member.is_listing(&object.key.kind) || self.awaits_until(member).is_some(),
            asked_replicas: replicas.map(|replicas| replicas.map_or(0, |replicas| replicas.wanted)),
            ready_replicas: replicas.flatten().map(|replicas| replicas.ready),
            capacity: member.capacity(),
        }
    }

    fn running(&self, object: Stored, member: &str) -> Running {
        let member = self.members.get(member);
        member.map_or(Running::Unknown, |member| member.running(object.key))
    }

    fn presence(&self, object: Stored, member: &str) -> Presence {
        let Some(member) = self.members.get(member) else {
            return Presence::Absent;
        };
        let was_written = member.has_written(object.key);
        match member.last_seen(object.key) {
            Some(copy) if !copy.is_terminating => Presence::Present { was_written },
            None if !member.has_listed(&object.key.kind) => Presence::Unknown { was_written },
            _ => Presence::Absent,
        }
    }

    fn sight(&self, object: Stored, member: &Member, names: &ClaimNames) -> Sight {
        let now = self.now.instant;
        let Some(member) = self.members.get(member.metadata.name.as_str()) else {
            return Sight {
                reading: Reading::Down,
                ..Sight::default()
            };
        };
        let awaited = if now < member.since() + PATIENCE {
            Reading::Awaited
        } else {
            Reading::Overdue
        };
        let watch = member.claims();
        let reading = match watch.map(|watch| watch.reading(now)) {
            _ if self.awaits_until(member).is_some() => awaited,
            _ if member.connection().is_none() => Reading::Down,
            Some(Reading::Current) if member.is_listing(&object.key.kind) => awaited,
            Some(reading) => reading,
            None => Reading::Awaited,
        };
        let claims = watch.map(|watch| watch.find(&object.key.namespace, names));
        Sight {
            reading,
            claims: claims.unwrap_or_default(),
            has_copy: member.has_copy(object.key),
        }
    }

    fn is_listing(&self, member: &str) -> bool {
        self.members
            .get(member)
            .is_some_and(MemberSync::is_listing_any)
    }

    fn answer(&self, object: Stored) -> Option<&Answer> {
        self.schedulers.answer(object.id)
    }
}
