//! Telling `pause --cluster` that nothing more will be written to a member.

use std::time::{Duration, Instant};

use crate::{
    api::{Meta, names},
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
    },
    plan::Pause,
};

const TRY_AGAIN: Duration = Duration::from_secs(1);

/// The echo of a pause's time on the member's KubeFedCluster.
#[derive(Default)]
pub enum Acknowledgement {
    #[default]
    NotSent,
    Sent {
        paused_at: String,
        task: Running,
    },
    RetryAt(Instant),
}

impl Acknowledgement {
    /// Sends one if the KubeFedCluster asks for it, once no write to the member is under way.
    pub fn follow(&mut self, record: &Meta, is_visiting: bool, agenda: &mut Agenda) {
        let Some(asked) = unacknowledged_pause(record) else {
            *self = Self::NotSent;
            return;
        };
        let is_due = match self {
            Self::NotSent => true,
            Self::Sent { paused_at, .. } => paused_at != asked,
            Self::RetryAt(time) => *time <= agenda.now.instant,
        };
        if is_due && !is_visiting {
            *self = Self::Sent {
                paused_at: asked.to_owned(),
                task: agenda.start(Task::AcknowledgePause(record.clone(), asked.to_owned())),
            };
        }
    }

    /// Says when to try again, unless it is an earlier one that failed.
    pub fn failed(&mut self, id: TaskId, now: Instant) -> Option<Instant> {
        if !matches!(self, Self::Sent { task, .. } if task.is(id)) {
            return None;
        }
        *self = Self::RetryAt(now + TRY_AGAIN);
        Some(now + TRY_AGAIN)
    }
}

fn unacknowledged_pause(record: &Meta) -> Option<&str> {
    Pause::of_member(record)?;
    let asked = record.annotation(names::PAUSED_AT)?;
    (record.annotation(names::PAUSE_ACKNOWLEDGED) != Some(asked)).then_some(asked)
}
