//! Propagation: keeps every member's copies equal to the plan.
//!
//! One task, the [`Engine`], owns all that is known and never waits for a server. Watches and finished jobs send
//! it messages (`observe`, `results`). After each batch it plans the objects that they touched (`planning`), works
//! out what each needs next (`advance`, `step`), and starts as many jobs as each cluster's lane allows (`dispatch`).

mod advance;
mod basis;
mod bookkeeping;
mod brakes;
mod consult;
mod copy;
mod dispatch;
mod inquiries;
mod kinds;
mod lane;
mod observe;
mod pauses;
mod planning;
mod policies;
mod policy_status;
mod removals;
mod results;
mod step;
mod summary;
mod tracked;
mod visit;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use copy::Seen;
use kinds::Kind;
use lane::{Lane, Queue};
pub use summary::Summary;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracked::{Key, Tracked};

use super::{
    context::{Context, Task},
    events::Allowance,
    types,
};
use crate::plan::health::Finding;
use crate::{
    api::{federated::FederatedObject, member::Member, version::PropagatedVersion},
    cluster::{Change, Error},
    plan::{
        outage::Absences,
        scheduling::{Answer, Capacity},
    },
};

/// How long work in hand may take to be stored after the order to stop.
const WIND_DOWN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Stopped,
    Settled,
}

type Post = mpsc::UnboundedSender<Message>;
type Name = Arc<str>;

/// A `watch` number tells a current watch's messages from those of one that was replaced.
enum Message {
    Types(types::Running, oneshot::Sender<()>),
    Objects {
        kind: Name,
        watch: u64,
        change: Box<Change<FederatedObject>>,
    },
    Records {
        kind: Name,
        watch: u64,
        records: Vec<PropagatedVersion>,
    },
    Copies {
        member: Name,
        kind: Name,
        watch: u64,
        change: Box<Change<(Key, Seen)>>,
    },
    Policies(Box<policies::News>),
    PolicyStatusStored {
        all: bool,
    },
    Capacity {
        member: Name,
        capacity: Result<Capacity, Error>,
    },
    Answered(Key, Box<Answer>),
    Found {
        key: Key,
        member: Name,
        inquiry: u64,
        finding: Finding,
    },
    Visited {
        key: Key,
        member: Name,
        job: u64,
        outcome: Box<visit::Outcome>,
    },
    HostWritten {
        key: Key,
        job: u64,
        outcome: Box<results::HostOutcome>,
    },
    Booked {
        key: Key,
        job: u64,
        outcome: Box<bookkeeping::Outcome>,
    },
}

struct Engine {
    context: Context,
    until: Until,
    post: Post,
    last_id: u64,
    /// Absent until the FederatedTypeConfigs have loaded.
    kinds: Option<BTreeMap<Name, Kind>>,
    members: Vec<Arc<Member>>,
    absences: Absences,
    lanes: BTreeMap<Name, Lane>,
    policies: policies::PolicyCache,
    objects: BTreeMap<Key, Box<Tracked>>,
    /// For each object that workloads take along: those workloads, and their members.
    needs: BTreeMap<Key, BTreeMap<Key, Vec<String>>>,
    brakes: brakes::Brakes,
    /// The copies that stay for the sake of something in their member, by member and namespace.
    held: BTreeMap<(Name, Name), BTreeSet<Key>>,
    /// The namespaces whose FederatedNamespace was seen to go as an orphan.
    orphaned_namespaces: BTreeSet<Name>,
    dirty: BTreeSet<Key>,
    timers: BTreeSet<(Instant, Key)>,
    /// Finalizers and status.
    host: Queue,
    /// Records and Events, oldest first. They wait for a pause in the other work.
    backlog: VecDeque<(Instant, Key)>,
    booking: lane::Permits,
    /// When other work last started or ended.
    busy_at: Instant,
    /// For ordinary Events and for warnings, so that a flood of the one leaves room for the other.
    allowances: [Allowance; 2],
    stopping: bool,
    written: summary::Counts,
}

pub async fn run(context: Context, until: Until, stop: CancellationToken) -> Summary {
    let (post, mut inbox) = mpsc::unbounded_channel();
    let _types = Task::spawn(types::run(context.clone(), {
        let post = post.clone();
        move |running, acknowledge| drop(post.send(Message::Types(running, acknowledge)))
    }));
    let mut roster = context.members.clone();
    let mut engine = Engine::new(context, until, post);
    engine.follow_roster(&roster.borrow_and_update().clone());
    let mut deadline = None;
    loop {
        let now = Instant::now();
        engine.work(now);
        let done = (engine.stopping && engine.is_stored())
            || (until == Until::Settled && engine.is_settled());
        if done || deadline.is_some_and(|deadline| now >= deadline) {
            return engine.summary();
        }
        let wake = engine.next_wake().into_iter().chain(deadline).min();
        tokio::select! {
            biased;
            () = stop.cancelled(), if !engine.stopping => (engine.stopping, deadline) = (true, Some(Instant::now() + WIND_DOWN)),
            Ok(()) = roster.changed() => engine.follow_roster(&roster.borrow_and_update().clone()),
            Some(message) = inbox.recv() => {
                engine.handle(message);
                while let Ok(message) = inbox.try_recv() {
                    engine.handle(message);
                }
            }
            () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => {}
        }
    }
}

impl Engine {
    fn new(context: Context, until: Until, post: Post) -> Self {
        Self {
            policies: policies::PolicyCache::start(&context, &post),
            context,
            until,
            post,
            last_id: 0,
            kinds: None,
            members: Vec::new(),
            lanes: BTreeMap::new(),
            objects: BTreeMap::new(),
            needs: BTreeMap::new(),
            absences: Absences::default(),
            brakes: brakes::Brakes::default(),
            held: BTreeMap::new(),
            orphaned_namespaces: BTreeSet::new(),
            dirty: BTreeSet::new(),
            timers: BTreeSet::new(),
            host: Queue::default(),
            backlog: VecDeque::new(),
            booking: lane::Permits::default(),
            busy_at: Instant::now(),
            allowances: Default::default(),
            stopping: false,
            written: summary::Counts::default(),
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Types(running, acknowledge) => {
                self.switch_types(running);
                let _ = acknowledge.send(());
            }
            Message::Objects {
                kind,
                watch,
                change,
            } => self.observe_objects(&kind, watch, *change),
            Message::Records {
                kind,
                watch,
                records,
            } => self.observe_records(&kind, watch, records),
            Message::Copies {
                member,
                kind,
                watch,
                change,
            } => self.observe_copies(&member, &kind, watch, *change),
            Message::Policies(news) => self.observe_policies(*news),
            Message::PolicyStatusStored { all } => self.policies.status_stored(all),
            Message::Capacity { member, capacity } => self.observe_capacity(&member, capacity),
            Message::Answered(key, answer) => self.answered(key, *answer),
            Message::Found {
                key,
                member,
                inquiry,
                finding,
            } => self.found(key, &member, inquiry, finding),
            Message::Visited {
                key,
                member,
                job,
                outcome,
            } => self.visited(key, &member, job, *outcome),
            Message::HostWritten { key, job, outcome } => self.host_written(key, job, *outcome),
            Message::Booked { key, job, outcome } => self.booked(key, job, *outcome),
        }
    }

    fn work(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            self.dirty
                .extend(self.timers.pop_first().map(|(_, key)| key));
        }
        self.notice_stalls(now);
        // All plans come first, since one object's plan can change another's.
        let mut planned = BTreeSet::new();
        while let Some(key) = self.dirty.pop_first() {
            self.plan(&key, now);
            planned.insert(key);
        }
        self.apply_brakes(&mut planned, now);
        for key in planned {
            self.inquire(&key, now);
            self.advance(&key, now);
        }
        self.dispatch(now);
        self.acknowledge_pauses();
    }

    fn next_wake(&self) -> Option<Instant> {
        let timer = self.timers.first().map(|(at, _)| *at);
        self.lanes
            .values()
            .filter_map(Lane::stalls_at)
            .chain(timer)
            .chain(self.bookkeeping_due())
            .min()
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.as_ref()?.get(name)
    }

    /// The objects of a type: all, or those in one namespace.
    fn keys(&self, kind: &Name, namespace: Option<&str>) -> Vec<Key> {
        let from = self
            .objects
            .range(Key::new(kind, namespace.unwrap_or_default(), "")..)
            .map(|(key, _)| key);
        from.take_while(|key| {
            key.kind == *kind && namespace.is_none_or(|namespace| *key.namespace == *namespace)
        })
        .cloned()
        .collect()
    }

    fn contents_of(&self, namespace: &str) -> Vec<Key> {
        let kinds = self
            .kinds
            .iter()
            .flatten()
            .filter(|(_, kind)| kind.spec.target.namespaced);
        kinds
            .flat_map(|(name, _)| self.keys(name, Some(namespace)))
            .collect()
    }

    fn replan(&mut self, key: Key) {
        if let Some(tracked) = self.objects.get_mut(&key) {
            tracked.plan_is_stale = true;
            self.dirty.insert(key);
        }
    }

    fn replan_where(&mut self, affected: impl Fn(&Tracked) -> bool) {
        for (key, tracked) in self
            .objects
            .iter_mut()
            .filter(|(_, tracked)| affected(tracked))
        {
            tracked.plan_is_stale = true;
            self.dirty.insert(key.clone());
        }
    }
}
