//! The deletion guard at work. All deletions that one input brings about count as one change.

use std::time::Duration;

use jiff::Timestamp;

use super::state::Fleet;
use crate::{
    engine::{
        agenda::{Agenda, Effect, Item},
        key::{Key, Name},
        member::{MemberSync, Members},
    },
    plan::removal::brake::{Brake, UnwantedCopy},
};

/// So that the date has surely passed the end of a delay when its timer fires.
const MARGIN: Duration = Duration::from_millis(10);

impl Fleet {
    /// Brings the brake of one copy up to date.
    pub fn follow_brake(
        &mut self,
        key: &Key,
        name: &Name,
        member: &MemberSync,
        agenda: &mut Agenda,
    ) {
        let known = self.brakes.of(key, name);
        let unwanted = self.unwanted(key, member, agenda.now.date);
        let brake = unwanted.as_ref().map(|it| it.brake(known));
        let starts_waiting = known.is_none() && brake.and_then(Brake::since).is_some();
        if starts_waiting && unwanted.is_some_and(|it| it.is_collateral()) {
            self.brakes.count_one_that_waits();
        }
        self.set_brake(key, name, brake, agenda);
    }

    /// Settles the brakes that depend on a count, and returns their copies. None is let off while the count may grow.
    pub fn count_brakes(&mut self, members: &Members, agenda: &mut Agenda) -> Vec<(Key, Name)> {
        let mut settled = Vec::new();
        let count = self.brakes.count();
        if count > 0 {
            let is_loading = self.is_loading();
            for (key, name) in self.brakes.uncounted() {
                let member = members.get(&name);
                let unwanted =
                    member.and_then(|member| self.unwanted(&key, member, agenda.now.date));
                let brake = unwanted.map(|it| it.after_count(count));
                if brake == Some(Brake::Off)
                    && (is_loading || member.is_some_and(MemberSync::is_listing_any))
                {
                    continue;
                }
                if brake.and_then(Brake::since).is_some() {
                    self.brakes.count_one_that_waits();
                }
                self.set_brake(&key, &name, brake, agenda);
                settled.push((key, name));
            }
            if !is_loading && !members.values().any(MemberSync::is_listing_any) {
                self.brakes.close_the_count();
            }
        }
        if let Some(delayed) = self.brakes.news() {
            agenda.emit(Effect::DelayedDeletions(delayed));
        }
        settled
    }

    fn set_brake(&mut self, key: &Key, member: &Name, brake: Option<Brake>, agenda: &mut Agenda) {
        if self.brakes.set(key, member, brake)
            && let Some(tracked) = self.objects.get_mut(key)
        {
            tracked.outdate_status();
        }
        if let Some(end) = brake.and_then(|it| it.ends(&self.settings.config.deletion_guard)) {
            let left = Duration::try_from(end.duration_since(agenda.now.date)).unwrap_or_default();
            agenda.add_at(
                agenda.now.instant + left + MARGIN,
                Item::Copy(key.clone(), member.clone()),
            );
        }
    }

    fn unwanted<'a>(
        &'a self,
        key: &Key,
        member: &'a MemberSync,
        now: Timestamp,
    ) -> Option<UnwantedCopy<'a>> {
        let tracked = self.objects.get(key)?;
        let (object, plan, record) = (&tracked.object, tracked.plan()?, member.record());
        if !UnwantedCopy::applies(object, plan, record) {
            return None;
        }
        let is_there = match member.last_sighting(key) {
            Some(sighting) => !sighting.is_terminating,
            None => {
                !member.has_listed(&key.kind)
                    && object.status.entry(&record.metadata.name).is_some()
            }
        };
        is_there.then(|| UnwantedCopy {
            guard: &self.settings.config.deletion_guard,
            is_namespace: key.is_of_namespaces(),
            object,
            plan,
            member: record,
            was_written: member.has_written(key),
            now,
        })
    }
}
