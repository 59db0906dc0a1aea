//! Following a member's free room, for as long as some policy divides by it.

use std::time::Duration;

use crate::{
    api::error::Error,
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
    },
    plan::{key::Name, scheduling::Capacity},
};

pub struct CapacityWatch {
    task: Running,
    has_answered: bool,
    /// The last measurement that succeeded.
    capacity: Option<Capacity>,
}

impl CapacityWatch {
    pub fn start(member: &Name, period: Duration, agenda: &mut Agenda) -> Self {
        Self {
            task: agenda.start(Task::WatchCapacity(member.clone(), period)),
            has_answered: false,
            capacity: None,
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn capacity(&self) -> Option<&Capacity> {
        self.capacity.as_ref()
    }

    /// Says whether that is news.
    pub fn measured(&mut self, task: TaskId, measured: Result<Capacity, Error>) -> bool {
        if !self.task.is(task) {
            return false;
        }
        let is_first = !std::mem::replace(&mut self.has_answered, true);
        match measured {
            Ok(capacity) => self.capacity.replace(capacity) != self.capacity,
            Err(error) if is_first => {
                tracing::warn!("cannot measure the free capacity: {error}");
                true
            }
            Err(_) => false,
        }
    }
}
