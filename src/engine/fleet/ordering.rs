//! Waves at work: whether an object is ready in a member, and what a write there waits for.

use std::collections::BTreeSet;

use super::{state::Fleet, tracked::Phase};
use crate::{
    api::{Meta, error::Error, names},
    engine::{
        agenda::{Agenda, Item},
        basis::fingerprint,
        key::{Key, Name},
        member::MemberSync,
        task::{Task, TaskId},
    },
    plan::{
        WaveWait,
        rollout::Due,
        waves::{self, AppKey, Order, Place},
    },
};

impl Fleet {
    pub(super) fn wait_for_waves(&self, key: &Key, member: &str) -> Option<WaveWait> {
        let order = self.waves.order(key)?;
        if !waves::waits(&self.running_type(key)?.spec.target) {
            return None;
        }
        if let Some((wave, lower)) = self.waves.first_unready(key, member) {
            return Some(WaveWait::Unready {
                kind: lower.kind.to_string(),
                wave: *wave,
            });
        }
        if let Some(place) = order
            .after
            .iter()
            .find(|it| !self.kinds.known().contains(&it.kind))
        {
            return Some(WaveWait::Unfollowed(place.kind.clone()));
        }
        let may_miss_some = self.waves.is_unchecked(key) || (order.wave > 0 && self.is_loading());
        may_miss_some.then_some(WaveWait::Unchecked)
    }

    /// Tells the higher waves how an object stands, now that the member has worked that out.
    pub fn follow_wave(
        &mut self,
        key: &Key,
        name: &Name,
        member: &MemberSync,
        agenda: &mut Agenda,
    ) {
        if self.waves.order(key).is_some() {
            let holds_nothing = self.holds_nothing_back(key, name, member);
            self.waves.note(key, name, holds_nothing, agenda);
        }
    }

    fn holds_nothing_back(&self, key: &Key, name: &str, member: &MemberSync) -> bool {
        let Some(tracked) = self.objects.get(key) else {
            return true;
        };
        let (object, plan) = (&tracked.object, tracked.plan());
        match tracked.phase {
            Phase::Idle => true,
            _ if object.metadata.is_terminating() => true,
            Phase::Unplanned => false,
            _ if plan.is_some_and(|plan| !plan.selects(name) && !plan.is_undecided()) => true,
            // It is not part of the member's revision.
            _ if plan.is_some_and(|plan| matches!(plan.due(name), Some(Due::AsItIs))) => true,
            _ => member
                .report(key)
                .is_some_and(|report| report.doing(object.status.entry(name)).is_ready()),
        }
    }

    /// Lists the lower waves of the edits that have yet to be checked.
    pub fn start_wave_checks(&mut self, agenda: &mut Agenda) {
        let mut checks = std::mem::take(&mut self.waves.checks);
        for (app, check) in &mut checks {
            check.start_if_due(agenda.now.instant, |keys| {
                // A type that is followed only from later on is listed then.
                let places = self.places_before(keys).into_iter().filter_map(|place| {
                    Some((
                        self.kinds.get(&place.kind)?.running.clone(),
                        place.namespace.clone(),
                    ))
                });
                let selector = format!("{}={}", names::APP, app.name);
                agenda.start(Task::ListWaves(app.clone(), selector, places.collect()))
            });
        }
        self.waves.checks = checks;
    }

    fn places_before(&self, keys: &BTreeSet<Key>) -> BTreeSet<&Place> {
        let orders = keys.iter().filter_map(|key| self.waves.order(key));
        orders.flat_map(|order| &order.after).collect()
    }

    pub fn waves_listed(
        &mut self,
        task: TaskId,
        app: &AppKey,
        listed: Result<Vec<(Key, Meta)>, Error>,
        agenda: &mut Agenda,
    ) {
        let Some(keys) = self
            .waves
            .checks
            .get_mut(app)
            .and_then(|check| check.end(task))
        else {
            return;
        };
        let first_stale = match listed {
            Ok(listed) => self.first_stale_wave(app, &keys, &listed),
            Err(error) => {
                tracing::warn!("cannot list the waves of {:?}: {error}", app.name);
                Some(i64::MIN)
            }
        };
        let is_early = |key: &Key| {
            let waves = first_stale.zip(self.waves.order(key));
            waves.is_some_and(|(stale, order)| stale < order.wave)
        };
        let (early, checked): (Vec<_>, Vec<_>) = keys.into_iter().partition(is_early);
        agenda.objects.extend(checked);

        let first = early.first().cloned();
        let retry = self
            .waves
            .checks
            .get_mut(app)
            .and_then(|check| check.repeat(early, agenda.now.instant));
        if let Some((time, key)) = retry.zip(first) {
            agenda.add_at(time, Item::Object(key));
        }
        self.waves.checks.retain(|_, check| !check.is_over());
    }

    /// The lowest wave in which the cache and a list disagree.
    fn first_stale_wave(
        &self,
        app: &AppKey,
        edits: &BTreeSet<Key>,
        listed: &[(Key, Meta)],
    ) -> Option<i64> {
        let places = self.places_before(edits);
        let is_listed = |key: &Key| {
            places
                .iter()
                .any(|it| *it.kind == *key.kind && *it.namespace == *key.namespace)
        };
        let cached = self.waves.objects(app).filter(|(_, key)| is_listed(key));
        let cached: BTreeSet<_> = cached
            .filter_map(|(wave, key)| Some((*wave, key, fingerprint(&self.object(key)?.metadata))))
            .collect();
        let listed = listed.iter().filter_map(|(key, object)| {
            let order = Order::of(object).filter(|order| order.app == *app)?;
            Some((order.wave, key, fingerprint(object)))
        });
        let listed: BTreeSet<_> = listed.collect();
        cached
            .symmetric_difference(&listed)
            .map(|(wave, ..)| *wave)
            .min()
    }
}
