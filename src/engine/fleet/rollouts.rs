//! What the fleet hears of rollouts: changed policies, and ledgers that were read or stored.

use std::sync::Arc;

use super::{
    policies::RolloutNews, rollout_steps::TICK, state::Fleet, tracked::Tracked, units::Work,
};
use crate::{
    api::{Meta, ObjectKey, error::Error, names},
    engine::{agenda::Agenda, key::Key, task::TaskId, time::Backoff},
    plan::rollout::{self, Archive, Ledger, Staging, Tombstone},
};

impl Fleet {
    pub(super) fn rollout_policies_changed(
        &mut self,
        RolloutNews {
            named,
            were_deleted,
            changed,
        }: RolloutNews,
        agenda: &mut Agenda,
    ) {
        for unit in &named {
            self.units.get(unit).awaited_until = were_deleted.then_some(agenda.now.instant);
        }
        let keys = changed.iter().map(|it| it.metadata.key());
        for unit in keys.chain(named.iter().cloned()) {
            self.units.touch(&unit, agenda.now.instant);
        }
        if !changed.is_empty() {
            self.replan_where(
                |it| {
                    changed
                        .iter()
                        .any(|policy| rollout::selects(policy, &it.object))
                },
                agenda,
            );
        }
    }

    /// An object has a new plan, or none any more.
    pub(super) fn staging_changed(&mut self, old: Option<&Staging>, key: &Key, agenda: &Agenda) {
        let new = self
            .objects
            .get(key)
            .and_then(|it| it.plan()?.staging.as_deref());
        let is_leaving = self
            .object(key)
            .is_none_or(|it| it.metadata.is_terminating() || it.metadata.flag(names::PRUNED));
        let is_edit = is_leaving || old.map(|it| &it.digest) != new.map(|it| &it.digest);
        for staging in old.into_iter().chain(new) {
            for unit in [&staging.unit].into_iter().chain(&staging.selected_by) {
                self.units.touch(unit, agenda.now.instant);
                if is_edit {
                    self.units.note_edit(unit, agenda.now.instant);
                }
            }
        }
    }

    /// Something is new about one of an object's copies.
    pub fn follow_rollout(&mut self, key: &Key, agenda: &Agenda) {
        if let Some(staging) = self
            .objects
            .get(key)
            .and_then(|it| it.plan()?.staging.as_ref())
        {
            self.units.touch(&staging.unit, agenda.now.instant);
        }
    }

    /// Says whether this was the read of all ledgers.
    pub fn ledgers_read(
        &mut self,
        task: TaskId,
        unit: Option<ObjectKey>,
        mut archive: Archive,
        agenda: &mut Agenda,
    ) -> bool {
        if let Some(unit) = unit {
            if self.units.end(&unit, task).is_some() {
                self.units.get(&unit).is_in_doubt = false;
                self.act_on(&unit, archive.ledgers.remove(&unit), agenda);
            }
            return false;
        }
        if self.units.reading.take_if(|it| it.is(task)).is_none() {
            return false;
        }
        self.policies.rollouts.restart_key = archive.restart_key;
        if !std::mem::replace(&mut self.policies.has_ledgers, true) {
            self.policies.rollouts.ledgers = archive.ledgers;
            self.units.ghosts_are_stale = true;
        }
        self.look_at_all_units(agenda);
        self.replan_where(|_| true, agenda);
        true
    }

    pub(super) fn look_at_all_units(&mut self, agenda: &Agenda) {
        let rollouts = &self.policies.rollouts;
        let of_policies = rollouts.policies.iter().map(|it| it.metadata.key());
        for unit in of_policies.chain(rollouts.ledgers.keys().cloned()) {
            self.units.touch(&unit, agenda.now.instant);
        }
    }

    pub fn ledger_written(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        stored: Result<Meta, Error>,
        agenda: &mut Agenda,
    ) {
        let Some(Work::Storing(ledger)) = self.units.end(unit, task) else {
            return;
        };
        self.units.touch(unit, agenda.now.instant);
        let state = self.units.get(unit);
        let earlier = state.failure.take().map(|(backoff, _)| backoff);
        match stored {
            Ok(stored_as) => self.act_on(
                unit,
                ledger.map(|it| Arc::new(Ledger { stored_as, ..*it })),
                agenda,
            ),
            Err(error) => {
                tracing::warn!("cannot store the rollout {unit}: {error}");
                state.failure = Some((
                    Backoff::after(earlier, agenda.now.instant),
                    error.cause.to_string(),
                ));
                state.is_in_doubt = true;
            }
        }
    }

    pub fn rollout_reported(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        is_stored: bool,
        agenda: &Agenda,
    ) {
        if self.units.end(unit, task).is_some() && !is_stored {
            self.units.get(unit).look_by(agenda.now.instant + TICK);
        }
    }

    fn act_on(&mut self, unit: &ObjectKey, ledger: Option<Arc<Ledger>>, agenda: &mut Agenda) {
        let rollouts = &mut self.policies.rollouts;
        let old = match ledger {
            Some(ledger) => rollouts.ledgers.insert(unit.clone(), ledger),
            None => rollouts.ledgers.remove(unit),
        };
        let new = rollouts.ledgers.get(unit);
        if old.as_ref().map(|it| it.state.latest) != new.map(|it| it.state.latest)
            || new.is_none_or(|it| it.state.refused.is_some())
        {
            rollouts.edited.remove(unit);
        }
        if let Some(state) = new
            .map(|it| &it.state)
            .filter(|new| old.as_ref().is_none_or(|old| old.state.phase != new.phase))
        {
            tracing::info!(
                "the rollout {unit} is {:?} at revision {}: {}",
                state.phase,
                state.latest,
                state.message
            );
        }
        self.units.ghosts_are_stale = true;
        self.units.touch(unit, agenda.now.instant);
        self.replan_unit(unit, agenda);
    }

    pub(super) fn replan_unit(&mut self, unit: &ObjectKey, agenda: &mut Agenda) {
        let is_in = |tracked: &Tracked| {
            let staging = tracked.plan().and_then(|it| it.staging.as_ref());
            // A ghost is part of no unit while no member is due a revision that names it.
            Tombstone::is_ghost(&tracked.object)
                || staging
                    .is_some_and(|it| it.unit == *unit || it.selected_by.as_ref() == Some(unit))
        };
        self.replan_where(is_in, agenda);
    }
}
