//! Follows the Moves, and starts the tasks that each needs.

use std::{collections::BTreeMap, time::Instant};

use super::{
    conditions,
    decision::{Attempts, decide},
    request::{Action, Request, Response, Setting, Step, Trouble},
    situation::{Presence, Rival, Situation},
    sweeps::Sweeps,
    turns::Turns,
};
use crate::{
    api::{
        ObjectKey,
        change::Change,
        moves::{Move, MoveStatus, Phase},
        names,
    },
    engine::{
        agenda::{Agenda, Running},
        fleet::Fleet,
        input::Input,
        member::Members,
        task::{Reply, Task, TaskId},
        time::Backoff,
    },
    plan::host::PolicyChange,
};

/// The Moves that have not ended, or that our finalizer still holds.
#[derive(Default)]
pub struct Moves {
    entries: BTreeMap<ObjectKey, Entry>,
    have_changed: bool,
    sweeps: Sweeps,
}

/// One Move, and the work on it.
#[derive(Default)]
struct Entry {
    stored: Move,
    /// As of the last decision.
    situation: Situation,
    rival: Option<Rival>,
    has_news: bool,
    look_again: Option<Instant>,
    write: Option<Running>,
    write_backoff: Option<Backoff>,
    work: Work,
}

/// The work on the step that is due.
#[derive(Default)]
struct Work {
    step: Option<Step>,
    task: Option<Running>,
    attempts: Attempts,
    backoff: Option<Backoff>,
    delayed_since: Option<Instant>,
}

impl Moves {
    pub fn observe(&mut self, input: &Input, now: Instant) {
        match input {
            Input::Policies(change) => {
                if let PolicyChange::Moves(change) = &**change {
                    self.follow(change);
                }
            }
            Input::Members(_) => self.sweeps.members_changed(),
            Input::Reply(task, reply) => {
                if let Reply::MoversSwept { member, is_done } = &**reply {
                    self.sweeps.ended(*task, member, *is_done, now);
                }
                if let Reply::Move(key, response) = &**reply
                    && let Some(entry) = self.entries.get_mut(key)
                {
                    entry.take_reply(*task, response, now);
                    self.have_changed = true;
                }
            }
            _ => {}
        }
    }

    fn follow(&mut self, change: &Change<Move>) {
        self.have_changed = true;
        match change {
            Change::Listed { objects, .. } => {
                let is_listed = |entry: &Entry| {
                    let mut uids = objects.iter().map(|listed| &listed.metadata.uid);
                    uids.any(|uid| *uid == entry.stored.metadata.uid)
                };
                self.entries.retain(|_, entry| is_listed(entry));
                // A host that was restored has lower versions, so a list always counts.
                for listed in objects {
                    self.entry(listed).replace(listed);
                }
            }
            Change::Applied(stored) => self.entry(stored).update(stored),
            Change::Deleted(stored) => drop(self.entries.remove(&stored.metadata.key())),
            Change::Failed(_) => {}
        }
    }

    fn entry(&mut self, stored: &Move) -> &mut Entry {
        let entry = self.entries.entry(stored.metadata.key()).or_default();
        if entry.stored.metadata.uid != stored.metadata.uid {
            *entry = Entry::default();
        }
        entry
    }

    /// Does what is due, and says when more will be.
    pub fn work(
        &mut self,
        fleet: &Fleet,
        members: &Members,
        agenda: &mut Agenda,
    ) -> Option<Instant> {
        if std::mem::take(&mut self.have_changed) {
            for Entry { stored, .. } in self.entries.values() {
                if let Some(status) = &stored.status
                    && status.phase.has_ended()
                    && stored.carries_data()
                    && !(stored.is_pass() && status.warnings.is_empty())
                {
                    self.sweeps.ask_for(&status.from);
                    self.sweeps.ask_for(&stored.spec.to);
                }
            }
            self.entries.retain(|_, entry| !entry.is_over());
            self.find_rivals();
        }
        let next_sweep = self.sweeps.work(fleet.host(), members, agenda);
        if self.entries.is_empty() || fleet.host().is_loading() {
            return next_sweep;
        }
        let mut turns = Turns::new(fleet.host().system_namespace());
        for entry in self.entries.values() {
            if let Some(step) = entry.step_with_a_turn() {
                turns.count(&entry.stored, step);
            }
        }
        let mut entries = Vec::from_iter(self.entries.values_mut());
        // Passes keep coming, so only their age can give each its turn.
        entries.sort_by_key(|Entry { stored, .. }| {
            stored
                .is_pass()
                .then_some(stored.metadata.creation_timestamp)
        });
        for entry in entries {
            entry.advance(fleet, members, &mut turns, agenda);
        }
        let entries = self.entries.values();
        entries
            .filter_map(|entry| entry.look_again)
            .chain(next_sweep)
            .min()
    }

    fn find_rivals(&mut self) {
        let all = self.entries.values().map(|entry| &entry.stored);
        let rivals: Vec<_> = all.clone().map(|own| Rival::of(own, all.clone())).collect();
        for (entry, rival) in self.entries.values_mut().zip(rivals) {
            entry.rival = rival;
        }
    }
}

impl Entry {
    fn is_held(&self) -> bool {
        self.stored.metadata.has_finalizer(names::MOVE_FINALIZER)
    }

    /// A pass keeps the turn of its first step until it ends, since its movers run between the steps too.
    fn step_with_a_turn(&self) -> Option<Step> {
        let running = self.work.step.filter(|_| self.work.task.is_some());
        if !self.stored.is_pass() {
            return running;
        }
        let is_resolved = |status: &MoveStatus| status.objects().next().is_some();
        let has_begun = running.is_some()
            || self.work.has_an_outcome()
            || self.stored.status.as_ref().is_some_and(is_resolved);
        (has_begun && !self.stored.phase().has_ended()).then_some(Step::Resolve)
    }

    /// One that was deleted before it had our finalizer has not begun.
    fn is_over(&self) -> bool {
        !self.is_held()
            && (self.stored.phase().has_ended() || self.stored.metadata.is_terminating())
    }

    /// The watch and the replies to our own writes overtake each other.
    fn update(&mut self, newer: &Move) {
        let version = |of: &Move| of.metadata.resource_version.parse::<u128>().ok();
        if version(newer).is_none() || version(newer) > version(&self.stored) {
            self.replace(newer);
        }
    }

    fn replace(&mut self, stored: &Move) {
        if stored.phase() != self.stored.phase() {
            self.work = Work::default();
        }
        self.stored = stored.clone();
        self.has_news = true;
    }

    fn take_reply(&mut self, task: TaskId, response: &Response, now: Instant) {
        let is_its = |running: &Option<Running>| running.as_ref().is_some_and(|own| own.is(task));
        if !is_its(&self.write) && !is_its(&self.work.task) {
            return;
        }
        self.has_news = true;
        let work = &mut self.work;
        match response {
            Response::Written(written) => {
                self.write = None;
                if let Ok(Some(stored)) = written {
                    self.write_backoff = None;
                    self.update(stored);
                } else {
                    self.write_backoff = Some(Backoff::after(self.write_backoff, now));
                }
            }
            Response::Progress(bytes) => {
                work.attempts.bytes_read = Some(*bytes);
                work.attempts.ended = None;
            }
            // The fleet has heard it.
            Response::Records(_) => {}
            Response::Ended(result) => {
                work.task = None;
                work.attempts.ended = work.step.map(|step| (step, result.clone()));
                if let Err(Trouble::Passing(_)) = result {
                    work.attempts.failures += 1;
                    work.backoff = Some(Backoff::after(work.backoff, now));
                } else {
                    work.delayed_since = None;
                }
            }
        }
    }

    fn advance(
        &mut self,
        fleet: &Fleet,
        members: &Members,
        turns: &mut Turns,
        agenda: &mut Agenda,
    ) {
        let now = agenda.now.instant;
        let is_time = self.look_again.take_if(|time| *time <= now).is_some();
        let situation = self.look(fleet, members);
        // A step may be writing to a member that another host has taken over.
        if (situation.source, situation.destination)
            != (self.situation.source, self.situation.destination)
        {
            self.work.start_afresh();
        }
        self.has_news |= is_time || situation != self.situation;
        self.situation = situation;
        if self.write.is_some() || !std::mem::take(&mut self.has_news) {
            return;
        }
        let has_ended = self.stored.phase().has_ended();
        if has_ended || !self.is_held() {
            return self.write(Action::Finalize(!has_ended), agenda);
        }

        let work = &mut self.work;
        work.attempts.is_running = work.task.is_some();
        work.attempts.delayed = now - work.delayed_since.unwrap_or(now);
        let date = agenda.now.date;
        let mut decision = decide(&self.stored, &self.situation, &work.attempts, date);
        let is_stored = self.stored.status.as_ref() == Some(&decision.status);
        let is_spent = is_stored && !decision.is_delayed && work.has_an_outcome();
        if decision.due != work.step && (decision.may_run || is_stored) || is_spent {
            *work = Work {
                step: decision.due,
                ..Work::default()
            };
            decision = decide(&self.stored, &self.situation, &work.attempts, date);
        }
        if !decision.may_run {
            work.task = None;
        }
        work.delayed_since = decision
            .is_delayed
            .then(|| work.delayed_since.unwrap_or(now));
        self.look_again = decision.look_again.map(|left| now + left);

        if self.stored.status.as_ref() != Some(&decision.status) {
            let event = conditions::event(&self.stored, &decision.status);
            self.write(Action::Store(Box::new(decision.status), event), agenda);
        } else if decision.may_run {
            self.begin_step(fleet, turns, agenda);
        }
    }

    fn look(&self, fleet: &Fleet, members: &Members) -> Situation {
        let mut situation = Situation::of(&self.stored, fleet, members);
        situation.rival = self.rival.clone();
        let phase = self.stored.phase();
        let matters = phase == Phase::Returning || self.work.has_an_outcome();
        if matters && phase.is_under_way() && situation.deleted.is_none() {
            situation.awaited = fleet.awaited_by(&self.stored, members);
        }
        situation
    }

    fn write(&mut self, action: Action, agenda: &mut Agenda) {
        if !self.backs_off(self.write_backoff, agenda) {
            self.write = Some(agenda.start(self.task(action)));
        }
    }

    fn begin_step(&mut self, fleet: &Fleet, turns: &mut Turns, agenda: &mut Agenda) {
        let Some(step) = self.work.step else {
            return;
        };
        if self.work.task.is_some() || self.backs_off(self.work.backoff, agenda) {
            return;
        }
        if !turns.take(&self.stored, step) {
            self.has_news = true;
            return;
        }
        let host = fleet.host();
        let if_ready = |presence: Presence, name: &str| presence.is_ready().then(|| name.into());
        let from = self
            .stored
            .status
            .as_ref()
            .map_or("", |status| &status.from);
        let setting = Setting {
            config: host.config().clone(),
            system_namespace: host.system_namespace().to_owned(),
            types: Vec::from_iter(host.kinds().iter().map(|kind| (*kind.spec).clone())),
            source: if_ready(self.situation.source, from),
            destination: if_ready(self.situation.destination, &self.stored.spec.to),
        };
        let task = self.task(Action::Take(step, Box::new(setting)));
        self.work.task = Some(agenda.start(task));
    }

    fn backs_off(&mut self, backoff: Option<Backoff>, agenda: &Agenda) -> bool {
        let Some(backoff) = backoff.filter(|backoff| backoff.until > agenda.now.instant) else {
            return false;
        };
        self.look_again = Some(backoff.until);
        true
    }

    fn task(&self, action: Action) -> Task {
        Task::Move(Box::new(Request {
            stored: self.stored.clone(),
            action,
        }))
    }
}

impl Work {
    fn has_an_outcome(&self) -> bool {
        matches!(self.attempts.ended, Some((_, Ok(_))))
    }

    /// For other connections: what went wrong with the last ones no longer counts.
    fn start_afresh(&mut self) {
        self.task = None;
        self.backoff = None;
        let attempts = &mut self.attempts;
        attempts
            .ended
            .take_if(|(_, result)| matches!(result, Err(Trouble::Passing(_))));
    }
}
