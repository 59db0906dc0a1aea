//! [`Rollouts`]: what is heard of each rollout, and the reads and writes that its steps take.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    listing::has_heard_of_all,
    notifier::Notifier,
    sampler::Sampler,
    units::{Units, Work},
    view::{Outlook, Scene, Timing},
};
use crate::{
    api::{Meta, ObjectKey, Resource, error::Error, names, rollout::Phase},
    engine::{
        agenda::{Agenda, Effect, RolloutFigures, Running},
        task::{LedgerWrite, Task, TaskId},
        time::Backoff,
    },
    plan::{
        Plan,
        host::{Host, Touched},
        key::{Key, Name},
        planner::Planner,
        providers::Outcome,
        rollout::{Archive, EditWait, Ledger, Staging, unit_selector},
    },
};

/// Soaks and deadlines are counted in whole seconds.
const TICK: Duration = Duration::from_secs(1);
/// Windows go by the date, which may be set or drift meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// All rollouts. The ledgers that it stores go to the [`Host`], from which each member's due follows.
#[derive(Default)]
pub struct Rollouts {
    units: Units,
    sampler: Sampler,
    /// The first read of all ledgers, and later the making of the restart key.
    reading: Option<Running>,
    /// By member and StatefulSet.
    replacing_pods: BTreeMap<(Name, Key), Running>,
    notifier: Notifier,
}

/// Hearing.
impl Rollouts {
    /// It must come before the planner's, which forgets the plan of an object that is gone.
    pub fn follow(&mut self, host: &Host, planner: &Planner, touched: &Touched, now: Instant) {
        match touched {
            Touched::Gone(gone) => {
                if let Some(staging) = staging_of(planner.plan(gone.id)) {
                    self.touch(staging, true, now);
                }
            }
            Touched::AllRules => {
                let rollouts = host.rollouts();
                let of_policies = rollouts.policies.iter().map(|policy| policy.metadata.key());
                for unit in of_policies.chain(rollouts.ledgers.keys().cloned()) {
                    self.units.touch(&unit, now);
                }
            }
            Touched::RolloutPolicies(news) => {
                for unit in &news.named {
                    let state = self.units.get(unit);
                    state.awaited_until = None;
                    state.was_deleted = news.were_deleted;
                    self.units.touch(unit, now);
                }
                for policy in &news.changed {
                    self.units.touch(&policy.metadata.key(), now);
                }
            }
            _ => {}
        }
    }

    pub fn replanned(&mut self, object: &Meta, old: Option<&Plan>, new: &Plan, now: Instant) {
        let stagings = [old, Some(new)].map(staging_of);
        let [was, is] = stagings.map(|staging| staging.map(|staging| &staging.digest));
        let is_edit = was != is || object.is_terminating() || object.flag(names::PRUNED);
        for staging in stagings.into_iter().flatten() {
            self.touch(staging, is_edit, now);
        }
    }

    /// Something is new about one of an object's copies.
    pub fn copy_changed(&mut self, plan: Option<&Plan>, now: Instant) {
        if let Some(staging) = staging_of(plan) {
            self.units.touch(&staging.unit, now);
        }
    }

    fn touch(&mut self, staging: &Staging, is_edit: bool, now: Instant) {
        for unit in std::iter::once(&staging.unit).chain(&staging.selected_by) {
            self.units.touch(unit, now);
            if is_edit {
                self.units.note_edit(unit, now);
            }
        }
    }

    /// Without a unit, this was the read of all ledgers.
    pub fn ledgers_read(
        &mut self,
        task: TaskId,
        unit: Option<ObjectKey>,
        mut archive: Archive,
        host: &mut Host,
        now: Instant,
    ) -> Option<Touched> {
        let Some(unit) = unit else {
            self.reading.take_if(|running| running.is(task))?;
            return Some(host.observe_archive(archive));
        };
        self.units.end(&unit, task)?;
        let stored = archive.ledgers.remove(&unit);
        let known = host.rollouts().ledgers.get(&unit);
        let state = self.units.get(&unit);
        state.is_in_doubt = false;
        state.is_unstored = stored.is_none() && known.is_some();
        let unstored = known.map(|known| {
            Arc::new(Ledger {
                stored_as: Meta::default(),
                ..Ledger::clone(known)
            })
        });
        Some(self.act_on(&unit, stored.or(unstored), host, now))
    }

    pub fn release_listed(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        listed: Result<Vec<(Resource, Meta)>, Error>,
        host: &Host,
        now: Instant,
    ) {
        let Some(Work::Listing {
            content,
            applications,
        }) = self.units.end(unit, task)
        else {
            return;
        };
        let listed = listed.inspect_err(|error| {
            tracing::warn!("cannot list the objects of the rollout {unit}: {error}");
        });
        let state = self.units.get(unit);
        if listed.is_ok_and(|listed| has_heard_of_all(host, unit, &applications, &listed)) {
            state.confirmed = Some(content);
            state.look_by(now);
        } else {
            state.look_by(now + TICK);
        }
    }

    pub fn stuck_pods_replaced(&mut self, task: TaskId) {
        self.replacing_pods.retain(|_, running| !running.is(task));
    }

    pub fn provider_answered(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        outcome: Outcome,
        now: Instant,
    ) {
        if self.notifier.answered(task, unit, &outcome, now)
            || self.sampler.answered(task, unit, &outcome)
        {
            self.units.touch(unit, now);
        }
    }

    pub fn ledger_written(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        stored: Result<Meta, Error>,
        host: &mut Host,
        now: Instant,
    ) -> Option<Touched> {
        let Work::Storing(ledger) = self.units.end(unit, task)? else {
            return None;
        };
        self.units.touch(unit, now);
        let state = self.units.get(unit);
        let earlier = state.failure.take().map(|(backoff, _)| backoff);
        match stored {
            Ok(stored_as) => {
                state.is_unstored = false;
                let ledger = ledger.map(|ledger| {
                    Arc::new(Ledger {
                        stored_as,
                        ..*ledger
                    })
                });
                let old = host.rollouts().ledgers.get(unit);
                let changes_no_plan = (old.zip(ledger.as_ref()))
                    .is_some_and(|(old, new)| new.state.refused.is_none() && old.plans_like(new));
                let touched = self.act_on(unit, ledger, host, now);
                (!changes_no_plan).then_some(touched)
            }
            Err(error) => {
                tracing::warn!("cannot store the rollout {unit}: {error}");
                state.failure = Some((Backoff::after(earlier, now), error.cause.to_string()));
                state.is_in_doubt = true;
                None
            }
        }
    }

    pub fn reported(&mut self, task: TaskId, unit: &ObjectKey, is_stored: bool, now: Instant) {
        if self.units.end(unit, task).is_some() && !is_stored {
            self.units.get(unit).look_by(now + TICK);
        }
    }

    fn act_on(
        &mut self,
        unit: &ObjectKey,
        ledger: Option<Arc<Ledger>>,
        host: &mut Host,
        now: Instant,
    ) -> Touched {
        let old = host.rollouts().ledgers.get(unit);
        if let Some(new) = ledger.as_ref().map(|ledger| &ledger.state)
            && old.is_none_or(|old| old.state.phase != new.phase)
        {
            tracing::info!(
                "the rollout {unit} is {:?} at revision {}: {}",
                new.phase,
                new.latest,
                new.message
            );
        }
        self.units.touch(unit, now);
        host.store_ledger(unit, ledger)
    }
}

/// Stepping.
impl Rollouts {
    pub fn next_due(&self) -> Option<Instant> {
        self.units.next_due()
    }

    /// Whether only time could take a rollout further. A failure counts once it has been tried this often.
    pub fn are_settled(&self, attempts: u32) -> bool {
        self.reading.is_none() && self.notifier.is_idle() && self.units.are_settled(attempts)
    }

    /// Takes the steps that are due. It must follow the members' look at their goals.
    pub fn step(&mut self, host: &mut Host, scene: Scene, agenda: &mut Agenda) -> Vec<Touched> {
        let needs_key = host.rollouts().restart_key.is_none() && scene.planner.has_restarts();
        if self.reading.is_none() && (!host.has_ledgers() || needs_key) {
            self.reading = Some(agenda.start(Task::ReadLedgers {
                namespace: host.system_namespace().to_owned(),
                selector: names::ROLLOUT.to_owned(),
                unit: None,
                makes_key: host.has_ledgers(),
            }));
        }
        let mut touched = Vec::new();
        for unit in self.units.take_due(agenda.now.instant) {
            if self.may_step(&unit, host, scene, agenda) {
                touched.extend(self.step_unit(&unit, host, scene, agenda));
            }
        }
        touched
    }

    /// If it may not, sees to it that it will.
    fn may_step(
        &mut self,
        unit: &ObjectKey,
        host: &Host,
        scene: Scene,
        agenda: &mut Agenda,
    ) -> bool {
        let now = agenda.now.instant;
        let state = self.units.get(unit);
        if state.is_in_doubt {
            let read = Task::ReadLedgers {
                namespace: host.system_namespace().to_owned(),
                selector: unit_selector(unit),
                unit: Some(unit.clone()),
                makes_key: false,
            };
            state.work = Some((agenda.start(read), Work::Reading));
            return false;
        }
        // A policy that has vanished may be on its way back, as in a restore.
        let rollouts = host.rollouts();
        if rollouts.policy(unit).is_some() || !rollouts.ledgers.contains_key(unit) {
            state.awaited_until = None;
            return true;
        }
        let grace = scene.watching.settings.grace_for_the_missing();
        let end = *state.awaited_until.get_or_insert(now + grace);
        if end <= now {
            return true;
        }
        state.forget_edits();
        state.look_by(end);
        state.was_deleted
    }

    fn step_unit(
        &mut self,
        unit: &ObjectKey,
        host: &mut Host,
        scene: Scene,
        agenda: &mut Agenda,
    ) -> Option<Touched> {
        let now = agenda.now.instant;
        let state = self.units.get(unit);
        let quiet_at = state.quiet_at().filter(|time| *time > now);
        let timing = Timing {
            is_quiet: quiet_at.is_none(),
            confirmed: state.confirmed.as_deref(),
            awaits_successor: state.awaited_until.is_some_and(|end| end > now),
            failure: state.failure.as_ref().map(|(_, cause)| cause.as_str()),
            answers: self.sampler.answers(unit),
        };
        let Some(outlook) = scene.next_step(host, unit, timing) else {
            state.look_by(now + TICK);
            return None;
        };
        let Outlook {
            mut next,
            status,
            stuck,
            samples,
        } = outlook;
        if !samples.all.is_empty() {
            state.look_by(now + TICK);
        }
        self.sampler.follow(unit, samples, agenda);
        for (member, set) in stuck {
            let task = Task::ReplaceStuckPods(member.clone(), set.clone());
            let replacing = self.replacing_pods.entry((member, set));
            replacing.or_insert_with(|| agenda.start(task));
        }

        let stored = host.rollouts().ledgers.get(unit).map(Arc::as_ref);
        if let Some(retry) = self
            .notifier
            .follow(unit, stored, next.ledger.as_mut(), agenda)
        {
            state.look_by(retry);
        }
        agenda.emit(Effect::Rollout(unit.clone(), figures(host, unit)));

        let is_edited = next.edit.is_some();
        if is_edited {
            state.look_by(quiet_at.unwrap_or(now + TICK));
        } else {
            state.confirmed = None;
        }
        if matches!(next.edit, None | Some(EditWait::TheRestOfItsApply)) {
            state.forget_edits();
        }
        let new = next.ledger.as_ref().map(|ledger| &ledger.state);
        if new.is_some_and(|new| {
            matches!(new.phase, Phase::Progressing | Phase::RollingBack) || new.is_failing()
        }) {
            state.look_by(now + TICK);
        }
        if let Some(held) = new
            && (held.phase == Phase::WaitingForWindow || !held.latecomers().is_empty())
        {
            let left = held.opens_at.map_or(LONGEST_SLEEP, |time| {
                Duration::try_from(agenda.now.date.duration_until(time)).unwrap_or_default()
            });
            state.look_by(now + left.clamp(TICK, LONGEST_SLEEP));
        }
        let stored = host.rollouts().ledgers.get(unit).cloned();
        let is_changed = stored.as_ref().map(|ledger| &ledger.state) != new || state.is_unstored;
        // A failure is reported before the next attempt, or it would never show.
        if let Some((policy, status)) = status
            && (!is_changed || state.failure.is_some())
        {
            let report = Task::WriteRolloutStatus(policy, Box::new(status));
            state.work = Some((agenda.start(report), Work::Reporting));
            if is_changed {
                state.look_by(now + TICK);
            }
        } else if is_changed {
            let write = Task::WriteLedger(Box::new(LedgerWrite {
                unit: unit.clone(),
                namespace: host.system_namespace().to_owned(),
                old: if state.is_unstored { None } else { stored },
                new: next.ledger.clone(),
            }));
            state.work = Some((
                agenda.start(write),
                Work::Storing(next.ledger.map(Box::new)),
            ));
        } else if state.failure.take().is_some() {
            state.look_by(now);
        } else if let Some(EditWait::AList {
            content,
            applications,
        }) = next.edit
        {
            let list = Task::ListRelease {
                unit: unit.clone(),
                namespace: host.system_namespace().to_owned(),
                applications: applications.clone(),
            };
            let work = Work::Listing {
                content,
                applications,
            };
            state.work = Some((agenda.start(list), work));
        }
        // An edit that is going into a ledger counts as one until that is stored.
        if is_changed && !is_edited {
            return None;
        }
        host.mark_edited(unit, is_edited)
    }
}

/// `None` without a policy.
fn figures(host: &Host, unit: &ObjectKey) -> Option<RolloutFigures> {
    let rollouts = host.rollouts();
    rollouts.policy(unit)?;
    let state = &rollouts.ledgers.get(unit)?.state;
    Some(RolloutFigures {
        phase: state.phase,
        unsent_notifications: state.outbox.len(),
    })
}

fn staging_of(plan: Option<&Plan>) -> Option<&Staging> {
    plan?.staging.as_deref()
}
