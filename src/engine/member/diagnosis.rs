//! Finding out why a copy is not ready. No Pod is watched or kept, so memory does not follow their number.

use std::time::{Duration, Instant};

use crate::{
    api::{packed::Uid, version::Version},
    engine::{agenda::Running, seen::SeenCopy, task::TaskId, time::PATIENCE},
    plan::health::{Finding, Lead},
};

/// Most copies are ready before anyone has to look.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Lasts while a copy is not ready for the same reason, and looks less and less often.
pub struct Diagnosis {
    about: Subject,
    started: Instant,
    finding: Option<Finding>,
    state: State,
}

/// The state of the copy that a diagnosis is about.
#[derive(PartialEq)]
struct Subject {
    uid: Uid,
    version: Version,
    lead: Lead,
    /// Whether the status waits for the first finding.
    is_urgent: bool,
}

/// How far the next look is.
enum State {
    Resting(Instant),
    Queued,
    Looking(Running),
    Final,
}

impl Diagnosis {
    /// The diagnosis that this copy calls for, which is the old one if that still applies.
    pub fn follow(old: Option<Box<Self>>, seen: &SeenCopy, now: Instant) -> Option<Box<Self>> {
        let about = Subject {
            lead: seen.health.lead.as_deref()?.clone(),
            uid: seen.uid.clone(),
            version: seen.version.clone(),
            is_urgent: seen.health.needs_its_finding(),
        };
        if let Some(old) = old.filter(|old| old.about == about) {
            return Some(old);
        }
        let first_look = if about.is_urgent {
            now
        } else {
            now + SHORTEST_PAUSE
        };
        Some(Box::new(Self {
            about,
            started: now,
            finding: None,
            state: State::Resting(first_look),
        }))
    }

    pub fn finding(&self) -> Option<&Finding> {
        self.finding.as_ref()
    }

    /// Until when the status waits for the first finding, if it still does.
    pub fn is_awaited_until(&self, now: Instant) -> Option<Instant> {
        let end = self.started + PATIENCE;
        (self.about.is_urgent && self.finding.is_none() && now < end).then_some(end)
    }

    pub fn next_look(&self) -> Option<Instant> {
        match self.state {
            State::Resting(until) => Some(until),
            _ => None,
        }
    }

    /// Says whether it is time to join the queue.
    pub fn enqueue(&mut self, now: Instant) -> bool {
        let is_due = self.next_look().is_some_and(|time| time <= now);
        if is_due {
            self.state = State::Queued;
        }
        is_due
    }

    /// Starts the look, given the copy's UID and the lead, if it still waits for one.
    pub fn look(&mut self, start: impl FnOnce(&Uid, &Lead) -> Running) {
        if matches!(self.state, State::Queued) {
            self.state = State::Looking(start(&self.about.uid, &self.about.lead));
        }
    }

    /// Says whether that is news.
    pub fn found(&mut self, task: TaskId, finding: Finding, now: Instant) -> bool {
        if !matches!(&self.state, State::Looking(running) if running.is(task)) {
            return false;
        }
        let pause = ((now - self.started) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.state = match finding {
            Finding::WaitsForItsPod => State::Final,
            _ => State::Resting(now + pause),
        };
        let is_news = self.finding.as_ref() != Some(&finding);
        self.finding = Some(finding);
        is_news
    }
}
