//! Follows the StandbyPolicies, and starts the tasks that each needs.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    request::{Request, Response, Work},
    situation::Surroundings,
};
use crate::{
    api::{ObjectKey, change::Change, standby::StandbyPolicy},
    engine::{
        agenda::{Agenda, Running},
        fleet::Fleet,
        input::Input,
        member::Members,
        task::{Reply, Task, TaskId},
        time::{Backoff, Now},
    },
    plan::{
        host::PolicyChange,
        standby::{Action, FenceAnswer, decide},
    },
};

/// Almost any news may bear on some policy. So that none slows propagation, all are looked at no more often than this.
const ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Standbys {
    entries: BTreeMap<ObjectKey, Entry>,
    last_round: Option<Instant>,
    next_round: Option<Instant>,
    /// The earliest of the next round, and of the entries' own times.
    next_look: Option<Instant>,
}

/// One policy, and the work on it.
#[derive(Default)]
struct Entry {
    stored: StandbyPolicy,
    look_again: Option<Instant>,
    task: Option<Running>,
    /// Apart, so that a Move that is refused does not keep the status from saying so.
    status_backoff: Option<Backoff>,
    move_backoff: Option<Backoff>,
    refusal: Option<String>,
    fence: Option<FenceAnswer>,
}

impl Standbys {
    pub fn observe(&mut self, input: &Input, now: Instant) {
        match input {
            Input::Tick => return,
            Input::Policies(change) => match &**change {
                PolicyChange::Standbys(change) => self.follow(change, now),
                PolicyChange::Moves(Change::Applied(stored) | Change::Deleted(stored)) => {
                    if let Some(asked) = &stored.spec.standby {
                        self.wake(
                            &ObjectKey::new(&stored.metadata.namespace, &asked.policy),
                            now,
                        );
                    }
                }
                _ => {}
            },
            Input::Reply(task, reply) => {
                if let Reply::Standby(key, response) = &**reply
                    && let Some(entry) = self.entries.get_mut(key)
                    && let Some(time) = entry.take_reply(*task, response, now)
                {
                    self.wake(key, time);
                }
            }
            _ => {}
        }
        if !self.entries.is_empty() {
            let time = self.last_round.map_or(now, |last| last + ROUND);
            self.next_round = Some(time);
            bring_forward(&mut self.next_look, time);
        }
    }

    fn follow(&mut self, change: &Change<StandbyPolicy>, now: Instant) {
        match change {
            Change::Listed { objects, .. } => {
                let mut before = std::mem::take(&mut self.entries);
                for listed in objects {
                    let key = listed.metadata.key();
                    self.entries.extend(before.remove_entry(&key));
                    // A host that was restored has lower versions, so a list always counts.
                    self.entry(listed).stored = listed.clone();
                }
            }
            Change::Applied(stored) => {
                self.entry(stored).update(stored);
                self.wake(&stored.metadata.key(), now);
            }
            Change::Deleted(stored) => drop(self.entries.remove(&stored.metadata.key())),
            Change::Failed(_) => {}
        }
    }

    fn entry(&mut self, stored: &StandbyPolicy) -> &mut Entry {
        let entry = self.entries.entry(stored.metadata.key()).or_default();
        if entry.stored.metadata.uid != stored.metadata.uid {
            *entry = Entry::default();
        }
        entry
    }

    fn wake(&mut self, policy: &ObjectKey, time: Instant) {
        if let Some(entry) = self.entries.get_mut(policy) {
            bring_forward(&mut entry.look_again, time);
            bring_forward(&mut self.next_look, time);
        }
    }

    /// Does what is due, and says when more will be.
    pub fn work(
        &mut self,
        fleet: &Fleet,
        members: &Members,
        agenda: &mut Agenda,
    ) -> Option<Instant> {
        let now = agenda.now;
        if self.next_look.is_none_or(|time| time > now.instant) {
            return self.next_look;
        }
        let has_come = |time: &mut Instant| *time <= now.instant;
        let is_a_round = self.next_round.take_if(has_come).is_some();
        if is_a_round {
            self.last_round = Some(now.instant);
        }
        let mut due = Vec::new();
        for (key, entry) in &mut self.entries {
            let is_its_time = entry.look_again.take_if(has_come).is_some();
            if (is_a_round || is_its_time) && entry.task.is_none() {
                due.push(key.clone());
            }
        }

        let policies = self.entries.values().map(|entry| &entry.stored);
        let surroundings = Surroundings::new(fleet, members, policies, now.instant);
        let next = |key| {
            let (work, look_again) = self.entries.get(&key)?.next(&surroundings, now)?;
            Some((key, work, look_again))
        };
        let decided = Vec::from_iter(due.into_iter().filter_map(next));
        for (key, work, look_again) in decided {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.look_again = look_again;
                entry.task = work.map(|work| agenda.start(entry.task_for(work)));
            }
        }
        let times = self.entries.values().filter_map(|entry| entry.look_again);
        self.next_look = times.chain(self.next_round).min();
        self.next_look
    }
}

impl Entry {
    /// The watch and the replies to our own writes overtake each other.
    fn update(&mut self, newer: &StandbyPolicy) {
        let version = |of: &StandbyPolicy| of.metadata.resource_version.parse::<u128>().ok();
        if version(newer).is_none() || version(newer) > version(&self.stored) {
            self.stored = newer.clone();
        }
    }

    /// Says when to look at the policy again; `None` if the reply is to an earlier task.
    fn take_reply(&mut self, task: TaskId, response: &Response, now: Instant) -> Option<Instant> {
        self.task.take_if(|running| running.is(task))?;
        match response {
            Response::Stored(Ok(stored)) => {
                self.status_backoff = None;
                self.update(stored);
            }
            Response::Stored(Err(_)) => {
                self.status_backoff = Some(Backoff::after(self.status_backoff, now));
            }
            Response::MoveWritten(Ok(())) => {
                self.move_backoff = None;
                self.refusal = None;
                // Until the watch has told of the write, the same would be decided again.
                return Some(now + ROUND);
            }
            Response::MoveWritten(Err(error)) => {
                self.move_backoff = Some(Backoff::after(self.move_backoff, now));
                let is_refused = error.is_forbidden() || error.is_invalid();
                self.refusal = is_refused.then(|| error.cause.to_string());
            }
            Response::Fence(answer) => self.fence = Some(answer.clone()),
        }
        Some(now)
    }

    /// What to do now, and when to look again. `None` while too little is known; news will come of that.
    fn next(
        &self,
        surroundings: &Surroundings,
        now: Now,
    ) -> Option<(Option<Work>, Option<Instant>)> {
        if self.stored.metadata.is_terminating() {
            return None;
        }
        let mut situation = surroundings.of(&self.stored)?;
        situation.fence = self.fence.as_ref();
        situation.refusal = self.refusal.as_deref();
        let date = now.in_whole_seconds();
        let decision = decide(&self.stored, &situation, date);
        let mut look_again = decision.look_again.and_then(|time| {
            // The decision goes by whole seconds, and must find that the time has passed.
            let left = Duration::try_from(time.duration_since(date)).unwrap_or_default();
            now.instant.checked_add(left.max(ROUND))
        });

        let (work, backoff) = if self.stored.status.as_ref() == Some(&decision.status) {
            let act = decision.action.map(Box::new).map(Work::Act);
            (act, self.move_backoff)
        } else {
            let store = Work::Store(Box::new(decision.status));
            (Some(store), self.status_backoff)
        };
        if let Some(backoff) = backoff.filter(|backoff| backoff.until > now.instant) {
            bring_forward(&mut look_again, backoff.until);
            return Some((None, look_again));
        }
        Some((work, look_again))
    }

    fn task_for(&self, work: Work) -> Task {
        if let Work::Act(action) = &work
            && let Action::Consent(failover, _) = &**action
        {
            tracing::warn!(
                "StandbyPolicy {} fails over, by the Move {}",
                self.stored.metadata.key(),
                failover.name
            );
        }
        Task::Standby(Box::new(Request {
            policy: self.stored.metadata.clone(),
            work,
        }))
    }
}

fn bring_forward(planned: &mut Option<Instant>, time: Instant) {
    *planned = Some(planned.map_or(time, |planned| planned.min(time)));
}
