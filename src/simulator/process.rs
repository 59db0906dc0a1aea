//! One controller: the real engine, and the real code behind its tasks, with no runtime around them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::Instant,
};

use futures::future::BoxFuture;

use super::{
    health::Health,
    scene::{self, HOST, MEMBERS, SYSTEM, TYPES},
    server::{Answer, Id, Server},
    watch::{Feed, Watch},
    wire::{Call, Wire, poll},
};
use crate::{
    api::{change::Change, kinds},
    controller::propagation::perform::{Clusters, MemberClient, perform},
    copies::evidence::EvidenceReader,
    engine::{
        Effect, Engine, Input, Mode, Now, Settings,
        input::{PolicyChange, Reach},
        task::{Reply, Task, TaskId},
    },
    plan::rollout::Archive,
};

pub struct Process {
    engine: Engine,
    pub health: Health,
    pub watches: Vec<Watch>,
    pub jobs: BTreeMap<TaskId, Job>,
    pub flights: Vec<Flight>,
    pub alarm: Option<Instant>,
    /// Whether its lease is still good.
    leads: Arc<AtomicBool>,
}

pub struct Job {
    pub began: Instant,
    /// For a visit: its member and its copy.
    pub visits: Option<(&'static str, Id)>,
    /// The reasons against removing that copy that have held ever since the visit began.
    pub objections: Option<BTreeSet<String>>,
    work: BoxFuture<'static, ()>,
    wire: Wire,
    reply: mpsc::Receiver<Reply>,
}

/// A request that has been sent.
pub struct Flight {
    pub task: TaskId,
    pub call: Call,
    /// Once the server has dealt with it.
    pub answer: Option<Answer>,
}

fn none<T>() -> Change<T> {
    Change::Listed {
        objects: Vec::new(),
        unreadable: Vec::new(),
    }
}

fn member_named(name: &str) -> &'static str {
    MEMBERS.into_iter().find(|member| *member == name).unwrap()
}

impl Process {
    pub fn start(now: Now) -> Self {
        let config = Arc::new(scene::config());
        let settings = Settings {
            config: config.clone(),
            system_namespace: SYSTEM.into(),
            mode: Mode::Continuous,
        };
        Self {
            engine: Engine::new(settings, now),
            health: Health::new(&config, now.instant),
            // As in the controller, nothing else starts before the members are known.
            watches: vec![Watch::new(
                HOST,
                &kinds::MEMBER.plural,
                Feed::Members,
                now.instant,
            )],
            jobs: BTreeMap::new(),
            flights: Vec::new(),
            alarm: None,
            leads: Arc::new(AtomicBool::new(true)),
        }
    }

    pub fn leads(&self) -> bool {
        self.leads.load(Relaxed)
    }

    pub fn lose_the_lease(&self) {
        self.leads.store(false, Relaxed);
    }

    fn start_the_rest(&mut self, now: Now) {
        for reach in Reach::BOTH {
            self.watches.push(Watch::new(
                HOST,
                &reach.propagation_kind().plural,
                Feed::Propagation(reach),
                now.instant,
            ));
            self.watches.push(Watch::new(
                HOST,
                &reach.rollout_kind().plural,
                Feed::Rollouts(reach),
                now.instant,
            ));
            self.watches.push(Watch::new(
                HOST,
                &reach.override_kind().plural,
                Feed::Overrides(reach),
                now.instant,
            ));
        }
        self.handle(
            Input::Types(
                TYPES
                    .iter()
                    .map(|kind| (kind.name(), kind.clone()))
                    .collect(),
            ),
            now,
        );
        self.handle(
            Input::Policies(Box::new(PolicyChange::Schedulers(none()))),
            now,
        );
        self.handle(
            Input::Policies(Box::new(PolicyChange::Preferences(none()))),
            now,
        );
    }

    pub fn handle(&mut self, input: Input, now: Now) {
        let mut started = Vec::new();
        for effect in self.engine.handle(input, now) {
            match effect {
                Effect::Start(id, task) => {
                    self.begin(id, *task, now.instant);
                    started.push(id);
                }
                Effect::Cancel(id) => {
                    self.jobs.remove(&id);
                    self.watches.retain(|watch| watch.task() != Some(id));
                    self.flights.retain(|flight| flight.task != id);
                }
                Effect::WakeAt(time) => self.alarm = Some(time),
                Effect::QueueLength(..) | Effect::DelayedDeletions(_) => {}
            }
        }
        for id in started {
            self.resume(id, now);
        }
    }

    fn begin(&mut self, id: TaskId, task: Task, now: Instant) {
        let watch = match &task {
            Task::WatchObjects(kind) => Watch::new(
                HOST,
                &kind.spec.federated.plural,
                Feed::Objects(id, kind.clone()),
                now,
            ),
            Task::WatchCopies(member, kind) => {
                let feed = Feed::Copies(id, member.clone(), kind.clone());
                Watch::new(member_named(member), &kind.spec.target.plural, feed, now)
            }
            Task::ListRecords(_) => Watch::new(
                HOST,
                &kinds::PROPAGATED_VERSION.plural,
                Feed::Records(id),
                now,
            ),
            Task::ReadLedgers { unit, .. } => Watch::new(
                HOST,
                &kinds::SECRET.plural,
                Feed::Ledgers(id, unit.clone()),
                now,
            ),
            _ => return drop(self.jobs.insert(id, self.job(task, now))),
        };
        self.watches.push(watch);
    }

    fn job(&self, task: Task, began: Instant) -> Job {
        let (wire, leads) = (Wire::default(), self.leads.clone());
        let host = wire
            .client(HOST)
            .writing_only_while(move || leads.load(Relaxed));
        let member = task.member().map(|name| {
            let cluster = wire.client(member_named(name)).guarded_like(&host);
            MemberClient {
                evidence_reader: EvidenceReader::new(&host, SYSTEM, name, &cluster),
                cluster,
            }
        });
        let visits = match &task {
            Task::Visit(visit) => {
                let owner = scene::federated(&visit.kind.spec.target.plural, &visit.name);
                Some((member_named(&visit.member), scene::copy_of(&owner)))
            }
            _ => None,
        };
        let (post, reply) = mpsc::channel();
        let work = perform(
            task,
            Clusters {
                host,
                member,
                confinement: None,
            },
            move |it| drop(post.send(it)),
        );
        Job {
            began,
            visits,
            objections: None,
            work,
            wire,
            reply,
        }
    }

    /// Lets a task run until it waits for a server, or ends.
    pub fn resume(&mut self, task: TaskId, now: Now) {
        let Some(job) = self.jobs.get_mut(&task) else {
            return;
        };
        if poll(&mut job.work).is_pending() {
            let calls = job.wire.take_calls().into_iter();
            return self.flights.extend(calls.map(|call| Flight {
                task,
                call,
                answer: None,
            }));
        }
        let reply = job.reply.try_recv().unwrap();
        self.jobs.remove(&task);
        self.flights.retain(|flight| flight.task != task);
        self.handle(Input::Reply(task, Box::new(reply)), now);
    }

    /// Takes the next thing that one of its watches has to say.
    pub fn hear(
        &mut self,
        index: usize,
        server: Option<&Server>,
        now: Now,
        random: &mut fastrand::Rng,
    ) -> Option<()> {
        let watch = &mut self.watches[index];
        let reply = |task, reply| Input::Reply(task, Box::new(reply));
        let input = match watch.feed.clone() {
            Feed::Members => {
                self.health
                    .observe(watch.next(server)?, now.instant, random);
                self.handle(Input::Members(self.health.roster()), now);
                let has_begun = self
                    .watches
                    .iter()
                    .any(|it| matches!(it.feed, Feed::Propagation(_)));
                return (!has_begun && server.is_some()).then(|| self.start_the_rest(now));
            }
            Feed::Propagation(reach) => Input::Policies(Box::new(PolicyChange::Propagation(
                reach,
                watch.next(server)?,
            ))),
            Feed::Overrides(reach) => Input::Policies(Box::new(PolicyChange::Overrides(
                reach,
                watch.next(server)?,
            ))),
            Feed::Rollouts(reach) => {
                Input::Policies(Box::new(PolicyChange::Rollouts(reach, watch.next(server)?)))
            }
            Feed::Ledgers(task, unit) => match watch.next(server)? {
                Change::Listed { objects, .. } => {
                    reply(task, Reply::Ledgers(unit, Archive::read(&objects)))
                }
                _ => return None,
            },
            Feed::Objects(task, kind) => {
                reply(task, Reply::Objects(kind.name.clone(), watch.next(server)?))
            }
            Feed::Copies(task, member, kind) => {
                let change = watch.next(server)?.map(|copy| kind.keyed_sighting(copy));
                reply(task, Reply::Copies(member, kind.name.clone(), change))
            }
            Feed::Records(task) => match watch.next(server)? {
                Change::Listed { objects, .. } => reply(task, Reply::Records(objects)),
                _ => return None,
            },
        };
        self.handle(input, now);
        Some(())
    }
}
