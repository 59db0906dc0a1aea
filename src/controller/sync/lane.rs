//! A lane for each member: its own client, watches and queue, so that none waits for another.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::{Engine, Message, Name, Post, kinds::Kind, tracked::Key};
use crate::{
    api::{member::Member, names},
    cluster::Error,
    controller::{
        context::{Connection, Context, Joined, Roster, Task},
        evidence::Surveyor,
    },
    plan::{
        Plan,
        health::Vitals,
        scheduling::{Capacity, MEMBER_MISSING},
    },
};

/// How many requests a cluster gets at once.
pub const CONCURRENCY: usize = 8;
/// A status waits for a member's results while it makes progress, and no longer than this without any.
pub const STALL: Duration = Duration::from_secs(3);

pub struct Lane {
    pub member: Arc<Member>,
    pub connection: Option<Connection>,
    pub surveyor: Option<Surveyor>,
    /// When it got its connection, or was left without one.
    pub since: Instant,
    /// The pause that is being acknowledged.
    pub acknowledging: Option<(String, Task)>,
    /// By type.
    pub caches: BTreeMap<Name, Cache>,
    pub queue: Queue,
    pub inquiries: Arc<Semaphore>,
    pub progressed: Instant,
    pub stalled: bool,
    pub capacity: Option<Result<Capacity, Error>>,
    pub capacity_task: Option<Task>,
}

/// The watch of one type's copies. The copies themselves are kept with their owners.
pub struct Cache {
    pub watch: u64,
    pub load: Load,
    pub started: Instant,
    /// Since when the member has answered the watch with errors.
    pub failing_since: Option<Instant>,
    _task: Task,
}

pub enum Load {
    Loading,
    Loaded,
    Failed(Error),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Edit,
    New,
    #[default]
    Backlog,
}

#[derive(Default)]
pub struct Queue {
    waiting: [VecDeque<Key>; 3],
    pub permits: Permits,
}

impl Queue {
    pub fn push(&mut self, key: Key, urgency: Urgency) {
        self.waiting[urgency as usize].push_back(key);
    }

    /// The most urgent key, if there is room for another job.
    pub fn pop(&mut self, concurrency: usize) -> Option<Key> {
        if self.permits.taken() < concurrency {
            self.waiting.iter_mut().find_map(VecDeque::pop_front)
        } else {
            None
        }
    }

    pub fn len(&self) -> usize {
        self.waiting.iter().map(VecDeque::len).sum()
    }

    pub fn is_idle(&self) -> bool {
        self.len() + self.permits.taken() == 0
    }
}

/// Counts the jobs that exist, however they end.
#[derive(Default)]
pub struct Permits(Arc<()>);

impl Permits {
    pub fn taken(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    pub fn start(
        &self,
        id: u64,
        post: &Post,
        work: impl Future<Output = Message> + Send + 'static,
    ) -> Job {
        let post = post.clone();
        Job {
            id,
            _task: Task::spawn(async move { drop(post.send(work.await)) }),
            _permit: self.0.clone(),
        }
    }
}

/// Dropping a job cancels it.
pub struct Job {
    pub id: u64,
    _task: Task,
    _permit: Arc<()>,
}

impl Lane {
    fn new(member: Arc<Member>, now: Instant) -> Self {
        Self {
            surveyor: None,
            since: now,
            acknowledging: None,
            member,
            connection: None,
            caches: BTreeMap::new(),
            queue: Queue::default(),
            inquiries: Arc::new(Semaphore::new(super::inquiries::CONCURRENCY)),
            progressed: now,
            stalled: false,
            capacity: None,
            capacity_task: None,
        }
    }

    pub fn stalls_at(&self) -> Option<Instant> {
        (!self.stalled && self.queue.permits.taken() > 0).then(|| self.progressed + STALL)
    }

    /// Whether the member fails its probes, or passes them and cannot answer for this type.
    pub fn is_down(&self, kind: &str) -> bool {
        match self.caches.get(kind).map(|cache| &cache.load) {
            Some(Load::Failed(error)) => error.code().is_none_or(|code| code >= 500),
            Some(_) => false,
            None => self.connection.is_none(),
        }
    }

    pub fn is_listing(&self) -> bool {
        self.caches
            .values()
            .any(|cache| matches!(cache.load, Load::Loading))
    }

    pub fn is_loaded(&self, kind: &str) -> bool {
        self.caches
            .get(kind)
            .is_some_and(|cache| matches!(cache.load, Load::Loaded))
    }
}

impl Engine {
    pub(super) fn follow_roster(&mut self, roster: &Roster) {
        let absences = std::mem::replace(&mut self.absences, roster.absences.clone());
        let roster = &roster.members;
        let is_as_before = |(name, joined): (&String, &Joined)| {
            let lane = self.lanes.get(name.as_str());
            lane.is_some_and(|lane| {
                Arc::ptr_eq(&lane.member, &joined.member)
                    && id(&lane.connection) == id(&joined.connection)
            })
        };
        if absences != self.absences
            && roster.len() == self.lanes.len()
            && roster.iter().all(is_as_before)
        {
            let waits = |plan: &Plan| {
                plan.ruling
                    .decision
                    .as_ref()
                    .is_some_and(|it| it.reason == MEMBER_MISSING)
            };
            return self.replan_where(|tracked| tracked.plan().is_some_and(waits));
        }
        let now = Instant::now();
        self.lanes.retain(|name, lane| {
            roster
                .get(&**name)
                .is_some_and(|joined| joined.member.metadata.uid == lane.member.metadata.uid)
        });
        for tracked in self.objects.values_mut() {
            tracked
                .slots
                .retain(|slot| self.lanes.contains_key(&slot.member));
        }
        for (name, joined) in roster {
            let lane = self
                .lanes
                .entry(name.as_str().into())
                .or_insert_with(|| Lane::new(joined.member.clone(), now));
            lane.member = joined.member.clone();

            if id(&lane.connection) != id(&joined.connection) {
                *lane = Lane {
                    connection: joined.connection.clone(),
                    surveyor: joined.connection.as_ref().map(|it| {
                        Surveyor::new(
                            &self.context.host,
                            &self.context.system_namespace,
                            name,
                            &it.cluster,
                        )
                    }),
                    ..Lane::new(joined.member.clone(), now)
                };
                for slot in self
                    .objects
                    .values_mut()
                    .filter_map(|tracked| tracked.find_slot(name))
                {
                    (slot.job, slot.queued, slot.failure) = (None, None, None);
                }
            }
        }
        self.members = roster
            .values()
            .map(|joined| joined.member.clone())
            .collect();
        self.watch_copies();
        self.replan_where(|_| true);
    }

    /// Starts the watches that a ready member lacks.
    pub(super) fn watch_copies(&mut self) {
        for (member, lane) in &mut self.lanes {
            let Some(connection) = &lane.connection else {
                continue;
            };
            for (name, kind) in self
                .kinds
                .iter()
                .flatten()
                .filter(|(_, kind)| kind.spec.enabled)
            {
                lane.caches.entry(name.clone()).or_insert_with(|| {
                    self.last_id += 1;
                    Cache::start(
                        &self.context,
                        &self.post,
                        self.last_id,
                        (member, connection),
                        (name, kind),
                    )
                });
            }
        }
    }

    /// Lets statuses stop waiting for a member that has gone quiet.
    pub(super) fn notice_stalls(&mut self, now: Instant) {
        for (member, lane) in self
            .lanes
            .iter_mut()
            .filter(|(_, lane)| lane.stalls_at().is_some_and(|at| at <= now))
        {
            tracing::warn!("member {member:?} is not answering");
            lane.stalled = true;
            self.dirty.extend(
                self.objects
                    .iter()
                    .filter(|(_, tracked)| tracked.is_pending)
                    .map(|(key, _)| key.clone()),
            );
        }
    }
}

fn id(connection: &Option<Connection>) -> Option<u64> {
    connection.as_ref().map(|connection| connection.id)
}

impl Cache {
    fn start(
        context: &Context,
        post: &Post,
        watch: u64,
        (member, connection): (&Name, &Connection),
        (name, kind): (&Name, &Kind),
    ) -> Self {
        let api = connection
            .cluster
            .api(&kind.spec.target, context.confinement())
            .labelled(names::MANAGED_SELECTOR);
        let (spec, reader, name_in_keys) = (kind.spec.clone(), kind.reader.clone(), name.clone());
        let reduce = move |copy: Vitals| {
            let owner = spec.owner_of(&copy.metadata);
            (
                Key::new(&name_in_keys, &owner.namespace, &owner.name),
                reader.seen(copy),
            )
        };
        let (post, member, kind) = (post.clone(), member.clone(), name.clone());
        let report = move |change| {
            drop(post.send(Message::Copies {
                member: member.clone(),
                kind: kind.clone(),
                watch,
                change: Box::new(change),
            }))
        };
        Self {
            watch,
            load: Load::Loading,
            started: Instant::now(),
            failing_since: None,
            _task: Task::spawn(api.watch_reduced(reduce, report)),
        }
    }
}
