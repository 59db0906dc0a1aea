//! Takes rollouts a step further. Each step is stored, and only then acted on.

use std::time::Duration;

use super::{state::Fleet, units::Work};
use crate::{
    api::{
        Meta, ObjectKey, names,
        rollout::{Phase, RolloutStatus},
    },
    engine::{
        agenda::Agenda,
        member::Members,
        task::{LedgerWrite, Task},
    },
    plan::rollout::{self, Next, Situation, unit_selector},
};

/// Soaks and deadlines are counted in whole seconds.
pub(super) const TICK: Duration = Duration::from_secs(1);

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
            let grace = self.settings.grace_for_the_missing();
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
