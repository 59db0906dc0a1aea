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
