//! The deletion guard's memory. All deletions that one batch of news brings about count as one change.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Engine, Name, lane::Lane, tracked::Key};
use crate::{
    controller::metrics,
    plan::removal::brake::{Brake, Doomed},
};

#[derive(Default)]
pub struct Brakes {
    /// For each copy that is to go, by member.
    by_object: BTreeMap<Key, BTreeMap<Name, Brake>>,
    uncounted: BTreeSet<(Key, Name)>,
    /// Copies that belong to the same change as the uncounted ones, but wait in any case.
    already_waiting: usize,
}

impl Brakes {
    pub fn of(&self, key: &Key, member: &str) -> Brake {
        let known = self
            .by_object
            .get(key)
            .and_then(|brakes| brakes.get(member));
        known.copied().unwrap_or(Brake::Off)
    }

    fn publish(&self) {
        let all = self.by_object.values().flatten();
        let on = all.filter(|(_, brake)| matches!(brake, Brake::On(_)));
        metrics::get().delayed(on.map(|(member, _)| &**member));
    }
}

impl Engine {
    /// Updates the brakes of the objects that were just planned, and adds those whose brakes that settles.
    pub(super) fn apply_brakes(&mut self, planned: &mut BTreeSet<Key>, now: Instant) {
        let time = Timestamp::now();
        let mut changed = false;
        for key in planned.iter() {
            changed |= self.follow_brakes(key, time);
        }
        let counted = self.count_brakes(time);
        if changed || !counted.is_empty() {
            self.brakes.publish();
        }
        planned.extend(counted);
        let guard = &self.context.config.deletion_guard;
        for key in planned.iter() {
            let brakes = self
                .brakes
                .by_object
                .get(key)
                .into_iter()
                .flat_map(BTreeMap::values);
            if let Some(end) = brakes.filter_map(|brake| brake.ends(guard)).min() {
                let left = Duration::try_from(end.duration_since(time)).unwrap_or_default();
                self.timers
                    .insert((now + left + Duration::from_millis(10), key.clone()));
            }
        }
    }

    fn doomed(&self, key: &Key, member: &str, now: Timestamp) -> Option<Doomed<'_>> {
        let tracked = self.objects.get(key)?;
        let (object, plan) = (tracked.object.as_ref()?, tracked.plan()?);
        let lane = self
            .lanes
            .get(member)
            .filter(|lane| Doomed::applies(object, plan, &lane.member))?;
        let slot = tracked.slot(member);
        let is_there = match slot.and_then(|slot| slot.seen.as_ref()) {
            Some(seen) => !seen.terminating,
            None => !lane.is_loaded(&key.kind) && object.status.entry(member).is_some(),
        };
        is_there.then_some(Doomed {
            guard: &self.context.config.deletion_guard,
            is_namespace: self.kind(&key.kind)?.spec.is_namespaces(),
            object,
            plan,
            member: &lane.member,
            was_written: slot.is_some_and(|slot| slot.confirmed),
            now,
        })
    }

    /// Says whether any changed.
    fn follow_brakes(&mut self, key: &Key, now: Timestamp) -> bool {
        let before = self.brakes.by_object.remove(key).unwrap_or_default();
        let mut after = BTreeMap::new();
        let mut newly_waiting = 0;
        for member in self.lanes.keys() {
            let Some(doomed) = self.doomed(key, member, now) else {
                continue;
            };
            let known = before.get(member).copied();
            let brake = doomed.brake(known);
            newly_waiting +=
                usize::from(known.is_none() && brake.since().is_some() && doomed.is_collateral());
            after.insert(member.clone(), brake);
        }
        self.brakes.already_waiting += newly_waiting;
        let uncounted = after
            .iter()
            .filter(|(_, brake)| **brake == Brake::Uncounted);
        self.brakes
            .uncounted
            .extend(uncounted.map(|(member, _)| (key.clone(), member.clone())));
        let changed = after != before;
        if !after.is_empty() {
            self.brakes.by_object.insert(key.clone(), after);
        }
        changed
    }

    /// Settles the uncounted brakes. None is let off while the count may still grow.
    fn count_brakes(&mut self, now: Timestamp) -> Vec<Key> {
        let mut uncounted = std::mem::take(&mut self.brakes.uncounted);
        uncounted.retain(|(key, member)| self.brakes.of(key, member) == Brake::Uncounted);
        let count = uncounted.len() + self.brakes.already_waiting;
        let host_is_loading = self.is_loading_types();
        let mut settled = Vec::new();
        for (key, member) in uncounted {
            let Some(brake) = self
                .doomed(&key, &member, now)
                .map(|it| it.after_count(count))
            else {
                continue;
            };
            let is_listing = self.lanes.get(&member).is_some_and(Lane::is_listing);
            if brake == Brake::Off && (host_is_loading || is_listing) {
                self.brakes.uncounted.insert((key, member));
                continue;
            }
            self.brakes.already_waiting += usize::from(brake != Brake::Off);
            self.brakes
                .by_object
                .entry(key.clone())
                .or_default()
                .insert(member, brake);
            settled.push(key);
        }
        if self.brakes.already_waiting > 0
            && !host_is_loading
            && !self.lanes.values().any(Lane::is_listing)
        {
            self.brakes.already_waiting = 0;
        }
        settled
    }

    /// Forgets the objects of types that no longer run.
    pub(super) fn drop_unowned_brakes(&mut self) {
        self.brakes
            .by_object
            .retain(|key, _| self.objects.contains_key(key));
        self.brakes.publish();
    }
}
