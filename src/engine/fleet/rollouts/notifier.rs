//! Sends what the stored ledgers have yet to tell. No step of a rollout waits for it.

use std::{collections::BTreeMap, time::Instant};

use crate::{
    api::ObjectKey,
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
        time::Backoff,
    },
    plan::{
        providers::{Call, Outcome, Request},
        rollout::{Ledger, Unsent},
    },
};

/// The receivers that have something to come.
#[derive(Default)]
pub struct Notifier {
    /// By unit, and then by Provider.
    receivers: BTreeMap<ObjectKey, BTreeMap<String, Receiver>>,
}

/// One Provider, as one rollout tells it of its events: one at a time, and the oldest first.
#[derive(Default)]
struct Receiver {
    /// With the notification's ID.
    sending: Option<(Running, String)>,
    backoff: Option<Backoff>,
    /// By ID, until the stored ledger no longer has the notification.
    attempts: BTreeMap<String, Attempt>,
}

/// How the attempts to send one notification have ended.
#[derive(Default)]
struct Attempt {
    is_delivered: bool,
    failure: String,
    /// One that the receiver will not take must not keep the later ones from it.
    rejections: u32,
}

impl Notifier {
    /// Takes what has been delivered out of the `next` ledger, and sends what is due of the `stored` one. Says when to
    /// try again, if something has failed.
    pub fn follow(
        &mut self,
        unit: &ObjectKey,
        stored: Option<&Ledger>,
        next: Option<&mut Ledger>,
        agenda: &mut Agenda,
    ) -> Option<Instant> {
        let mut known = self.receivers.remove(unit).unwrap_or_default();
        let stored = &stored?.state.outbox;
        let next = &mut next?.state.outbox;
        let mut receivers = BTreeMap::<String, Receiver>::new();
        for Unsent { provider, .. } in stored {
            let receiver = receivers.entry(provider.clone());
            receiver.or_insert_with(|| known.remove(provider).unwrap_or_default());
        }
        let mut retries = Vec::new();
        for (provider, receiver) in &mut receivers {
            let own = Vec::from_iter(stored.iter().filter(|unsent| unsent.provider == *provider));
            receiver.note_attempts(provider, &own, next);
            retries.extend(receiver.send_one(unit, &own, agenda));
        }
        if !receivers.is_empty() {
            self.receivers.insert(unit.clone(), receivers);
        }
        retries.into_iter().min()
    }

    /// Says whether the task was one of its own.
    pub fn answered(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        outcome: &Outcome,
        now: Instant,
    ) -> bool {
        for (_, receiver) in self.receivers.get_mut(unit).into_iter().flatten() {
            if let Some((_, id)) = receiver.sending.take_if(|(running, _)| running.is(task)) {
                receiver.hear(unit, id, outcome, now);
                return true;
            }
        }
        false
    }

    pub fn is_idle(&self) -> bool {
        let mut receivers = self.receivers.values().flat_map(BTreeMap::values);
        receivers.all(|receiver| receiver.sending.is_none())
    }
}

impl Receiver {
    fn note_attempts(&mut self, provider: &str, stored: &[&Unsent], next: &mut Vec<Unsent>) {
        let is_stored = |id: &String| stored.iter().any(|unsent| unsent.notification.id == *id);
        self.attempts.retain(|id, _| is_stored(id));
        next.retain_mut(|unsent| match self.attempts.get(&unsent.notification.id) {
            Some(attempt) if unsent.provider == provider => {
                unsent.failure.clone_from(&attempt.failure);
                !attempt.is_delivered
            }
            _ => true,
        });
    }

    /// If it has to wait after a failure, says until when.
    fn send_one(
        &mut self,
        unit: &ObjectKey,
        stored: &[&Unsent],
        agenda: &mut Agenda,
    ) -> Option<Instant> {
        if self.sending.is_some() {
            return None;
        }
        let attempt = |unsent: &Unsent| self.attempts.get(&unsent.notification.id);
        let unsent = stored
            .iter()
            .filter(|unsent| attempt(unsent).is_none_or(|attempt| !attempt.is_delivered))
            .min_by_key(|unsent| attempt(unsent).map_or(0, |attempt| attempt.rejections))?;
        if let Some(backoff) = self.backoff
            && backoff.until > agenda.now.instant
        {
            return Some(backoff.until);
        }
        let call = Call {
            provider: unsent.provider.clone(),
            namespace: unit.namespace.clone(),
            request: Request::Notify(unsent.notification.clone()),
        };
        let running = agenda.start(Task::CallProvider(unit.clone(), Box::new(call)));
        self.sending = Some((running, unsent.notification.id.clone()));
        None
    }

    fn hear(&mut self, unit: &ObjectKey, id: String, outcome: &Outcome, now: Instant) {
        let attempt = self.attempts.entry(id).or_default();
        let (Outcome::Rejected(cause) | Outcome::NoAnswer(cause)) = outcome else {
            attempt.is_delivered = true;
            self.backoff = None;
            return;
        };
        if attempt.failure != *cause {
            tracing::warn!("cannot send a notification of the rollout {unit}: {cause}");
            attempt.failure.clone_from(cause);
        }
        if matches!(outcome, Outcome::Rejected(_)) {
            attempt.rejections = attempt.rejections.saturating_add(1);
        }
        self.backoff = Some(Backoff::after(self.backoff, now));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;
    use crate::{
        api::provider::Event,
        engine::{agenda::Effect, time::Now},
        plan::providers::Notification,
    };

    /// One leader, and a ledger whose every write is stored.
    struct Scene {
        notifier: Notifier,
        agenda: Agenda,
        ledger: Ledger,
        /// The last call to each Provider.
        calls: BTreeMap<String, TaskId>,
    }

    impl Scene {
        /// Each notification is a Provider and an ID.
        fn new(outbox: &[(&str, &str)]) -> Self {
            let unsent = |(provider, id): &(&str, &str)| Unsent {
                provider: provider.to_string(),
                failure: String::new(),
                notification: Notification {
                    id: id.to_string(),
                    event: Event::Complete,
                    namespace: String::new(),
                    policy: String::new(),
                    revision: 1,
                    stage: String::new(),
                    message: String::new(),
                    time: Timestamp::UNIX_EPOCH,
                },
            };
            let mut ledger = Ledger::default();
            ledger.state.outbox = outbox.iter().map(unsent).collect();
            let now = Now {
                instant: Instant::now(),
                date: Timestamp::UNIX_EPOCH,
            };
            Self {
                notifier: Notifier::default(),
                agenda: Agenda::new(now),
                ledger,
                calls: BTreeMap::new(),
            }
        }

        /// What a step sends, this many seconds later.
        fn after(&mut self, seconds: u64) -> String {
            self.agenda.now.instant += Duration::from_secs(seconds);
            let stored = self.ledger.clone();
            let unit = ObjectKey::default();
            (self.notifier).follow(
                &unit,
                Some(&stored),
                Some(&mut self.ledger),
                &mut self.agenda,
            );
            let mut sent = Vec::new();
            for effect in self.agenda.take_effects() {
                if let Effect::Start(id, task) = effect
                    && let Task::CallProvider(_, call) = *task
                    && let Request::Notify(notification) = &call.request
                {
                    sent.push(format!("{} {}", call.provider, notification.id));
                    self.calls.insert(call.provider.clone(), id);
                }
            }
            sent.join(", ")
        }

        fn answer(&mut self, provider: &str, outcome: Outcome) {
            let unit = ObjectKey::default();
            let now = self.agenda.now.instant;
            assert!((self.notifier).answered(self.calls[provider], &unit, &outcome, now));
        }
    }

    #[test]
    fn a_notification_stays_until_it_is_taken_and_a_new_leader_sends_it_again() {
        let mut scene = Scene::new(&[("chat", "1"), ("pager", "1"), ("chat", "2")]);
        assert_eq!(scene.after(0), "chat 1, pager 1");
        assert_eq!(scene.after(9), "");
        scene.answer("chat", Outcome::NoAnswer("it is dead".to_owned()));
        scene.answer("pager", Outcome::Accepted);
        assert_eq!(scene.after(0), "");
        assert_eq!(scene.ledger.state.outbox[0].failure, "it is dead");
        assert_eq!(scene.after(1), "chat 1");

        scene.notifier = Notifier::default();
        assert_eq!(scene.after(0), "chat 1");
        scene.answer("chat", Outcome::Accepted);
        assert_eq!(scene.after(0), "chat 2");
        scene.answer("chat", Outcome::Accepted);
        assert_eq!(scene.after(0), "");
        assert!(scene.ledger.state.outbox.is_empty() && scene.notifier.is_idle());
    }

    #[test]
    fn one_that_is_rejected_lets_the_later_ones_pass() {
        let mut scene = Scene::new(&[("chat", "1"), ("chat", "2")]);
        assert_eq!(scene.after(0), "chat 1");
        scene.answer("chat", Outcome::Rejected("no".to_owned()));
        assert_eq!(scene.after(1), "chat 2");
        scene.answer("chat", Outcome::Accepted);
        assert_eq!(scene.after(0), "chat 1");
    }
}
