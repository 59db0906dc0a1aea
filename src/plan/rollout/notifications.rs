//! What a rollout has yet to tell. An event is stored in the same write as the phase that it is about, and stays until
//! its receiver has taken it.

use jiff::Timestamp;

use super::{
    ledger::{State, Unsent},
    rollback,
    situation::MemberView,
};
use crate::{
    api::{
        code::Reason,
        condition::{Condition, NOTIFIED},
        provider::{Event, Subscription},
        rollout::{MemberState, Phase},
    },
    plan::{providers::Notification, short_digest::short_digest},
};

/// For each receiver. With the longest message, it keeps one that is dead for good from filling the ledger.
const MOST_UNSENT: usize = 100;
const LONGEST_MESSAGE: usize = 1000;

/// Where a rollout stands, as far as a change of that is an event.
#[derive(PartialEq)]
pub struct Milestone {
    revision: u64,
    event: Event,
    /// What tells two events of one kind apart.
    detail: String,
}

impl Milestone {
    pub fn of(state: &State) -> Self {
        let mut positions = state.members.values();
        let has_given_up = positions.any(|position| position.state == MemberState::Failed);
        let event = match state.phase {
            Phase::Progressing => Event::Progressing,
            Phase::WaitingForApproval => Event::WaitingForApproval,
            Phase::WaitingForWindow => Event::WaitingForWindow,
            Phase::Halted => Event::Halted,
            // It may never be back, and needs a person as much as a halt does.
            Phase::RollingBack if has_given_up => Event::Halted,
            Phase::RollingBack => Event::RollingBack,
            Phase::RolledBack => Event::RolledBack,
            Phase::Complete => Event::Complete,
        };
        let detail = match event {
            Event::WaitingForApproval | Event::WaitingForWindow => state.stage.clone(),
            Event::Halted => state.message.clone(),
            Event::RollingBack | Event::RolledBack => state.stable.to_string(),
            Event::Progressing | Event::Complete => String::new(),
        };
        Self {
            revision: state.latest,
            event,
            detail,
        }
    }

    /// Goes on to where the rollout is now, and queues the notifications of that if it is somewhere else.
    pub fn follow(
        &mut self,
        state: &mut State,
        notify: &[Subscription],
        members: &[MemberView],
        now: Timestamp,
    ) {
        let reached = Self::of(state);
        if reached != *self {
            let obstacle = match state.phase {
                Phase::RollingBack if reached.event == Event::Halted => {
                    rollback::obstacle(state, members)
                }
                _ => None,
            };
            let notification = describe(state, reached.event, obstacle, now);
            queue(&mut state.outbox, notify, &notification);
            *self = reached;
        }
        let is_subscribed = |unsent: &Unsent| {
            let mut providers = notify.iter().map(|subscription| &subscription.provider);
            providers.any(|provider| *provider == unsent.provider)
        };
        state.outbox.retain(is_subscribed);
    }
}

fn describe(state: &State, event: Event, obstacle: Option<String>, now: Timestamp) -> Notification {
    let message = match obstacle {
        Some(obstacle) => format!("{}; {obstacle}", state.message),
        None => state.message.clone(),
    };
    let identity = (state.unit(), state.latest, event, &message, now);
    Notification {
        id: short_digest(&identity),
        event,
        namespace: state.namespace.clone(),
        policy: state.name.clone(),
        revision: state.latest,
        stage: state.stage.clone(),
        message: message.chars().take(LONGEST_MESSAGE).collect(),
        time: now,
    }
}

fn queue(outbox: &mut Vec<Unsent>, notify: &[Subscription], notification: &Notification) {
    for subscription in notify {
        let is_its_own = |unsent: &Unsent| unsent.provider == subscription.provider;
        let is_queued =
            |unsent: &Unsent| is_its_own(unsent) && unsent.notification == *notification;
        if !subscription.covers(notification.event) || outbox.iter().any(is_queued) {
            continue;
        }
        if outbox.iter().filter(|unsent| is_its_own(unsent)).count() >= MOST_UNSENT
            && let Some(oldest) = outbox.iter().position(is_its_own)
        {
            outbox.remove(oldest);
        }
        outbox.push(Unsent {
            provider: subscription.provider.clone(),
            notification: notification.clone(),
            failure: String::new(),
        });
    }
}

/// Only present while a notification has failed, and has not been sent since.
pub fn condition(state: &State) -> Option<Condition> {
    let mut outbox = state.outbox.iter();
    let failed = outbox.find(|unsent| !unsent.failure.is_empty())?;
    let waiting = match state.outbox.len() {
        1 => "1 notification is".to_owned(),
        count => format!("{count} notifications are"),
    };
    let message = format!("{waiting} not sent yet: {}", failed.failure);
    Some(Condition::new(NOTIFIED, false, Reason::Unsent, message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::decode, plan::rollout::ledger::Position};

    /// Takes a step, and returns what that has queued.
    fn step(state: &mut State, notify: &Value, change: impl FnOnce(&mut State)) -> Vec<String> {
        let notify: Vec<Subscription> = decode(notify).unwrap();
        let before = state.outbox.clone();
        let mut milestone = Milestone::of(state);
        change(state);
        milestone.follow(state, &notify, &[], Timestamp::UNIX_EPOCH);
        let added = (state.outbox.iter()).filter(|unsent| !before.contains(unsent));
        added
            .map(|unsent| format!("{} {:?}", unsent.provider, unsent.notification.event))
            .collect()
    }

    #[test]
    fn each_event_is_queued_once_for_those_who_ask_for_it() {
        let notify = json!([{"provider": "chat"}, {"provider": "pager", "events": ["Halted", "RollingBack"]}, {"provider": "chat"}]);
        let mut state = State::default();
        let mut enter = |phase, stage: &str, message: &str| {
            let queued = step(&mut state, &notify, |state| {
                state.stage = stage.to_owned();
                state.enter(phase, message);
            });
            queued.join(", ")
        };
        assert_eq!(enter(Phase::Progressing, "one", ""), "");
        assert_eq!(
            enter(Phase::WaitingForApproval, "two", "two waits"),
            "chat WaitingForApproval"
        );
        assert_eq!(
            enter(Phase::WaitingForApproval, "two", "it still waits"),
            ""
        );
        assert_eq!(
            enter(Phase::WaitingForApproval, "three", "three waits"),
            "chat WaitingForApproval"
        );
        assert_eq!(
            enter(Phase::Halted, "three", "why"),
            "chat Halted, pager Halted"
        );
        assert_eq!(enter(Phase::Halted, "three", "why"), "");
        assert_eq!(
            enter(Phase::RollingBack, "three", "why"),
            "pager RollingBack"
        );
        assert_eq!(enter(Phase::RolledBack, "three", "why"), "chat RolledBack");
        assert_eq!(enter(Phase::Complete, "", ""), "chat Complete");
        assert_eq!(
            step(&mut state, &notify, |state| state.latest += 1),
            ["chat Complete"]
        );
    }

    #[test]
    fn a_rollback_that_does_not_get_back_is_told_as_a_halt() {
        let notify = json!([{"provider": "chat"}]);
        let mut state = State::default();
        assert!(
            step(&mut state, &notify, |state| state
                .enter(Phase::RollingBack, "why"))
            .is_empty()
        );
        let failed = Position {
            state: MemberState::Failed,
            ..Position::default()
        };
        let queued = step(&mut state, &notify, |state| {
            state.members.insert("eu".to_owned(), failed);
        });
        assert_eq!(queued, ["chat Halted"]);
    }

    #[test]
    fn a_receiver_that_is_dead_for_good_keeps_only_its_latest_and_none_once_it_is_removed() {
        let notify = json!([{"provider": "pager", "events": ["Halted"]}, {"provider": "chat", "events": ["Complete"]}]);
        let mut state = State::default();
        step(&mut state, &notify, |state| {
            state.enter(Phase::Halted, "é".repeat(5000))
        });
        assert_eq!(
            state.outbox[0].notification.message.chars().count(),
            LONGEST_MESSAGE
        );
        for _ in 0..MOST_UNSENT + 2 {
            step(&mut state, &notify, |state| {
                state.latest += 1;
                state.enter(Phase::Complete, "");
            });
        }
        assert_eq!(state.outbox.len(), 1 + MOST_UNSENT);
        assert_eq!(state.outbox[1].notification.revision, 3);
        step(&mut state, &json!([{"provider": "pager"}]), |_| ());
        assert_eq!(state.outbox.len(), 1);
    }
}
