//! What the engine has yet to look at, now or later, and the effects that it has asked for.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc},
    time::Instant,
};

use super::{
    task::{Task, TaskId},
    time::Now,
};
use crate::{
    api::{ObjectKey, rollout::Phase},
    plan::key::{Key, Name},
};

/// What the engine asks of its driver.
pub enum Effect {
    Start(TaskId, Box<Task>),
    /// Every task gets this in the end, even one that has replied.
    Cancel(TaskId),
    /// When to send the next [`super::Input::Tick`], in place of any earlier time.
    WakeAt(Instant),
    /// For the metrics: how many copies wait for a member.
    QueueLength(Name, usize),
    /// For the metrics: the member of each copy whose deletion is delayed.
    DelayedDeletions(Vec<Name>),
    /// For the metrics: how a rollout stands, or that its policy is gone.
    Rollout(ObjectKey, Option<RolloutFigures>),
}

/// What the metrics say of one rollout.
pub struct RolloutFigures {
    pub phase: Phase,
    pub unsent_notifications: usize,
}

/// Something to look at.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// An object, with its copies in all members.
    Object(Key),
    Copy(Key, Name),
    /// A member's queues.
    Member(Name),
}

/// What all parts of the engine share: the time, the work that is due, and the way to start a task.
pub struct Agenda {
    pub now: Now,
    pub objects: BTreeSet<Key>,
    pub copies: BTreeSet<(Key, Name)>,
    pub members: BTreeSet<Name>,
    timers: BTreeSet<(Instant, Item)>,
    last_task: u64,
    effects: (mpsc::Sender<Effect>, mpsc::Receiver<Effect>),
}

/// A task that has been asked for. Dropping this cancels it, so that none outlives the state that wanted it.
pub struct Running {
    id: TaskId,
    effects: mpsc::Sender<Effect>,
    _counted: Option<Arc<()>>,
}

/// Counts the tasks of one sort that exist, however they end.
#[derive(Default)]
pub struct TaskCount(Arc<()>);

impl TaskCount {
    pub fn running(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

impl Running {
    /// Whether a reply is to this task, and not to one that it replaced.
    pub fn is(&self, id: TaskId) -> bool {
        self.id == id
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It fails only once the whole engine is being dropped.
        let _ = self.effects.send(Effect::Cancel(self.id));
    }
}

impl Agenda {
    pub fn new(now: Now) -> Self {
        Self {
            now,
            objects: BTreeSet::new(),
            copies: BTreeSet::new(),
            members: BTreeSet::new(),
            timers: BTreeSet::new(),
            last_task: 0,
            effects: mpsc::channel(),
        }
    }

    pub fn add(&mut self, item: Item) {
        match item {
            Item::Object(key) => self.objects.insert(key),
            Item::Copy(key, member) => self.copies.insert((key, member)),
            Item::Member(member) => self.members.insert(member),
        };
    }

    pub fn add_at(&mut self, time: Instant, item: Item) {
        self.timers.insert((time, item));
    }

    /// Moves the clock, and takes up what has become due.
    pub fn advance(&mut self, now: Now) {
        self.now = now;
        while self.next_timer().is_some_and(|time| time <= now.instant)
            && let Some((_, item)) = self.timers.pop_first()
        {
            self.add(item);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn start(&mut self, task: Task) -> Running {
        self.last_task += 1;
        let id = TaskId(self.last_task);
        self.emit(Effect::Start(id, Box::new(task)));
        Running {
            id,
            effects: self.effects.0.clone(),
            _counted: None,
        }
    }

    pub fn start_counted(&mut self, task: Task, count: &TaskCount) -> Running {
        let mut running = self.start(task);
        running._counted = Some(count.0.clone());
        running
    }

    pub fn emit(&self, effect: Effect) {
        // The receiver is right here.
        let _ = self.effects.0.send(effect);
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.effects.1.try_iter().collect()
    }
}
