//! Rollouts at work: each step is stored, and only then acted on.

use std::{sync::Arc, time::Duration};

use super::{policies::RolloutNews, state::Fleet, tracked::Tracked, units::Work};
use crate::plan::rollout::Tombstone;
use crate::{
    api::{
        Meta, ObjectKey,
        error::Error,
        names,
        rollout::{Phase, RolloutStatus},
    },
    engine::{
        agenda::Agenda,
        key::Key,
        member::Members,
        task::{LedgerWrite, Task, TaskId},
        time::Backoff,
    },
    plan::rollout::{self, Archive, Ledger, Next, Situation, Staging, unit_selector},
};

/// Soaks and deadlines are counted in whole seconds.
const TICK: Duration = Duration::from_secs(1);

/// Taking in.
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

    fn replan_unit(&mut self, unit: &ObjectKey, agenda: &mut Agenda) {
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

/// Stepping.
impl Fleet {
    /// Takes the steps that are due. It must follow the members' look at their goals, and may leave more to plan.
    pub fn step_rollouts(&mut self, members: &Members, agenda: &mut Agenda) {
        let needs_key = self.policies.rollouts.restart_key.is_none() && !self.restarting.is_empty();
        if self.units.reading.is_none() && (!self.policies.has_ledgers || needs_key) {
            let (namespace, selector) = (
                self.settings.system_namespace.clone(),
                names::ROLLOUT.to_owned(),
            );
            let makes_key = self.policies.has_ledgers;
            self.units.reading = Some(agenda.start(Task::ReadLedgers {
                namespace,
                selector,
                unit: None,
                makes_key,
            }));
        }
        for unit in self.units.take_due(agenda.now.instant) {
            self.step_unit(&unit, members, agenda);
        }
    }

    fn step_unit(&mut self, unit: &ObjectKey, members: &Members, agenda: &mut Agenda) {
        let (now, namespace) = (agenda.now.instant, self.settings.system_namespace.clone());
        let state = self.units.get(unit);
        if state.is_in_doubt {
            let read = Task::ReadLedgers {
                namespace,
                selector: unit_selector(unit),
                unit: Some(unit.clone()),
                makes_key: false,
            };
            return state.work = Some((agenda.start(read), Work::Reading));
        }
        // A policy that has vanished may be on its way back, as in a restore.
        let rollouts = &self.policies.rollouts;
        if rollouts.policy(unit).is_none() && rollouts.ledgers.contains_key(unit) {
            let grace = self
                .settings
                .config
                .controller_duration
                .cache_sync_timeout
                .0;
            let end = *state.awaited_until.get_or_insert(now + grace);
            if end > now {
                state.forget_edits();
                return state.look_by(end);
            }
        }
        let (quiet_at, failure) = (
            state.quiet_at(),
            state.failure.as_ref().map(|(_, cause)| cause.clone()),
        );
        let is_quiet = quiet_at.is_none_or(|time| time <= now);
        let Some((next, status)) =
            self.next_step(unit, members, is_quiet, failure.as_deref(), agenda)
        else {
            return self.units.get(unit).look_by(now + TICK);
        };

        let edited = &mut self.policies.rollouts.edited;
        let stored = self.policies.rollouts.ledgers.get(unit).cloned();
        let is_changed =
            stored.as_ref().map(|it| &it.state) != next.ledger.as_ref().map(|it| &it.state);
        let is_edit_news = match next.is_edited {
            true => edited.insert(unit.clone()),
            false => !is_changed && edited.remove(unit),
        };
        if is_edit_news {
            self.replan_unit(unit, agenda);
        }
        let state = self.units.get(unit);
        if next.is_edited {
            state.look_by(quiet_at.filter(|time| *time > now).unwrap_or(now + TICK));
        } else {
            state.forget_edits();
        }
        if next
            .ledger
            .as_ref()
            .is_some_and(|it| it.state.phase == Phase::Progressing || it.state.is_failing())
        {
            state.look_by(now + TICK);
        }
        // A failure is reported before the next attempt, or it would never show.
        if let Some((policy, status)) = status.filter(|_| !is_changed || failure.is_some()) {
            state.work = Some((
                agenda.start(Task::WriteRolloutStatus(policy, Box::new(status))),
                Work::Reporting,
            ));
            if is_changed {
                state.look_by(now + TICK);
            }
        } else if is_changed {
            let write = LedgerWrite {
                unit: unit.clone(),
                namespace,
                old: stored,
                new: next.ledger.clone(),
            };
            state.work = Some((
                agenda.start(Task::WriteLedger(Box::new(write))),
                Work::Storing(next.ledger.map(Box::new)),
            ));
        } else if state.failure.take().is_some() {
            state.look_by(now);
        }
    }

    /// The next ledger, and the policy's status if that is out of date. `None` while the unit is not wholly known.
    fn next_step(
        &self,
        unit: &ObjectKey,
        members: &Members,
        is_quiet: bool,
        failure: Option<&str>,
        agenda: &Agenda,
    ) -> Option<(Next, Option<(Meta, RolloutStatus)>)> {
        let (keys, parts) = self.parts_of(unit, members)?;
        let rollouts = &self.policies.rollouts;
        let situation = Situation {
            unit,
            policies: self.policies.current(),
            rollouts,
            members: &self.member_views(unit, &keys, &parts, members, agenda.now.instant),
            parts: &parts,
            // A lower wave of the same apply may be yet to come.
            is_quiet: is_quiet && !keys.iter().any(|key| self.waves.is_unchecked(key)),
            now: agenda.now.in_whole_seconds(),
        };
        let next = rollout::step(&situation);
        let status = rollouts.policy(unit).and_then(|policy| {
            let status = rollout::status(&situation, next.is_edited, failure)?;
            (policy.status.as_ref() != Some(&status)).then(|| (policy.metadata.clone(), status))
        });
        Some((next, status))
    }
}
