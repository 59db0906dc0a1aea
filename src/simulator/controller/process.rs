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

use super::{
    probes::Members,
    watch::{Feed, Watch},
};
use crate::{
    api::{
        Partial,
        change::Change,
        kinds,
        type_config::{FederatedType, TypeConfig},
    },
    controller::propagation::perform::{Clusters, MemberClient, perform},
    copies::evidence::EvidenceReader,
    engine::{
        Effect, Engine, Input, Mode, Now, Settings,
        task::{Reply, Task, TaskId},
    },
    plan::{
        data::sight::SeenClaim,
        host::{PolicyChange, Reach},
    },
    simulator::{
        node::ModelFiles,
        providers::Calls,
        scene::{self, HOST, SYSTEM, cluster_named},
        server::{Id, Server},
        wire::{Flight, Wire, Work},
    },
};

/// Stands in for the engine's driver.
pub struct Process {
    engine: Engine,
    /// The cluster that its requests to the host reach.
    pub host: &'static str,
    pub members: Members,
    types: BTreeMap<String, FederatedType>,
    pub watches: Vec<Watch>,
    pub jobs: BTreeMap<TaskId, Job>,
    pub calls: Calls,
    pub alarm: Option<Instant>,
    /// Whether its lease is still good.
    leads: Arc<AtomicBool>,
}

/// One of the engine's tasks, other than a watch.
pub struct Job {
    pub began: Instant,
    /// For a visit: its member and its copy.
    pub visits: Option<(&'static str, Id)>,
    /// The reasons against removing that copy that have held ever since the visit began.
    pub objections: Option<BTreeSet<String>>,
    pub work: Work<'static, ()>,
    replies: mpsc::Receiver<Reply>,
}

fn policies(change: PolicyChange) -> Input {
    Input::Policies(Box::new(change))
}

impl Process {
    pub fn start(host: &'static str, now: Now) -> Self {
        let config = Arc::new(scene::config());
        let settings = Settings {
            config: config.clone(),
            system_namespace: SYSTEM.into(),
            mode: Mode::Continuous,
        };
        Self {
            engine: Engine::new(settings, now),
            host,
            members: Members::new(&config, now.instant),
            types: BTreeMap::new(),
            // As in the controller, nothing else starts before the members are known.
            watches: vec![Watch::of_host(&kinds::MEMBER, Feed::Members, now.instant)],
            jobs: BTreeMap::new(),
            calls: Calls::default(),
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

    /// The requests that have yet to reach their servers.
    pub fn unanswered(&self) -> impl Iterator<Item = &Flight> {
        let flights = self.jobs.values().flat_map(|job| &job.work.flights);
        flights.filter(|flight| flight.answer.is_none())
    }

    fn start_the_rest(&mut self, now: Now) {
        let mut feeds = vec![
            (kinds::TYPE_CONFIG, Feed::Types),
            (kinds::PREFERENCE, Feed::Preferences),
            (kinds::MOVE, Feed::Moves),
            (kinds::STANDBY_POLICY, Feed::Standbys),
        ];
        for reach in Reach::BOTH {
            feeds.push((reach.propagation_kind(), Feed::Propagation(reach)));
            feeds.push((reach.rollout_kind(), Feed::Rollouts(reach)));
            feeds.push((reach.override_kind(), Feed::Overrides(reach)));
        }
        for (kind, feed) in feeds {
            self.watches.push(Watch::of_host(&kind, feed, now.instant));
        }
        let schedulers = Change::Listed {
            objects: Vec::new(),
            unreadable: Vec::new(),
        };
        self.handle(policies(PolicyChange::Schedulers(schedulers)), now);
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
                }
                Effect::WakeAt(time) => self.alarm = Some(time),
                Effect::QueueLength(..) | Effect::Rollout(..) | Effect::DelayedDeletions(_) => {}
            }
        }
        for id in started {
            self.resume(id, now);
        }
    }

    fn begin(&mut self, id: TaskId, task: Task, now: Instant) {
        match task {
            Task::WatchObjects(kind) => {
                let feed = Feed::Objects(id, kind.clone());
                let watch = Watch::of_host(&kind.spec.federated, feed, now);
                self.watches.push(watch);
            }
            Task::WatchCopies(member, kind) => {
                let feed = Feed::Copies(id, member.clone(), kind.clone());
                let watch = Watch::of_host(&kind.spec.target, feed, now)
                    .in_member(cluster_named(&member), self.members.token(&member));
                self.watches.push(watch);
            }
            Task::WatchClaims(member) => {
                let feed = Feed::Claims(id, member.clone());
                let watch = Watch::of_host(&kinds::PERSISTENT_VOLUME_CLAIM, feed, now)
                    .in_member(cluster_named(&member), self.members.token(&member));
                self.watches.push(watch);
            }
            Task::WatchDataRecords(_) => {
                let watch = Watch::of_host(&kinds::DATA_RECORD, Feed::DataRecords(id), now);
                self.watches.push(watch);
            }
            task => {
                let job = self.job(task, now);
                self.jobs.insert(id, job);
            }
        }
    }

    fn job(&self, task: Task, began: Instant) -> Job {
        let wire = Wire::default();
        let leads = self.leads.clone();
        let host = wire
            .client(HOST)
            .writing_only_while(move || leads.load(Relaxed));
        let member = task.member().map(|name| {
            let cluster = wire
                .client_with_token(cluster_named(name), self.members.token(name))
                .guarded_like(&host);
            MemberClient {
                evidence_reader: EvidenceReader::new(&host, SYSTEM, name, &cluster),
                cluster,
            }
        });
        let visits = match &task {
            Task::Visit(visit) => {
                let owner = scene::federated(&visit.kind.spec.target.plural, &visit.name);
                Some((cluster_named(&visit.member), scene::copy_of(&owner)))
            }
            _ => None,
        };
        let destination = task.destination().map(|name| {
            wire.client_with_token(cluster_named(name), self.members.token(name))
                .guarded_like(&host)
        });
        let clusters = Clusters {
            host,
            member,
            destination,
            files: Arc::new(ModelFiles),
            providers: Arc::new(self.calls.clone()),
            confinement: None,
        };
        let (post, replies) = mpsc::channel();
        let future = perform(task, clusters, move |reply| drop(post.send(reply)));
        Job {
            began,
            visits,
            objections: None,
            work: Work::new(wire, future),
            replies,
        }
    }

    /// Lets a task run until it waits or ends, and gives the engine its replies.
    pub fn resume(&mut self, task: TaskId, now: Now) {
        let Some(job) = self.jobs.get_mut(&task) else {
            return;
        };
        let has_ended = job.work.resume().is_ready();
        let replies: Vec<_> = job.replies.try_iter().collect();
        if has_ended {
            self.jobs.remove(&task);
        }
        for reply in replies {
            self.handle(Input::Reply(task, Box::new(reply)), now);
        }
    }

    /// Takes the next thing that one of its watches has to say.
    pub fn hear(
        &mut self,
        index: usize,
        server: Option<&Server>,
        now: Now,
        random: &mut fastrand::Rng,
    ) {
        if let Some(input) = self.next_input(index, server, now, random) {
            self.handle(input, now);
        }
        if self.watches.len() == 1 && server.is_some() {
            self.start_the_rest(now);
        }
    }

    fn next_input(
        &mut self,
        index: usize,
        server: Option<&Server>,
        now: Now,
        random: &mut fastrand::Rng,
    ) -> Option<Input> {
        let watch = &mut self.watches[index];
        let reply = |task, reply| Input::Reply(task, Box::new(reply));
        Some(match watch.feed.clone() {
            Feed::Members => {
                let change = watch.next(server)?;
                let is_list = matches!(change, Change::Listed { .. });
                let before = self.members.roster();
                self.members.observe(change, now.instant, random);
                let roster = self.members.roster();
                if !is_list && roster.members == before.members {
                    return None;
                }
                Input::Members(roster)
            }
            Feed::Types => {
                let entry = |config: TypeConfig| (config.metadata.name.clone(), (&config).into());
                match watch.next(server)? {
                    Change::Listed { objects, .. } => {
                        self.types = objects.into_iter().map(entry).collect();
                    }
                    Change::Applied(config) => self.types.extend([entry(config)]),
                    Change::Deleted(config) => drop(self.types.remove(&config.metadata.name)),
                    Change::Failed(_) => return None,
                }
                Input::Types(self.types.clone())
            }
            Feed::Preferences => policies(PolicyChange::Preferences(watch.next(server)?)),
            Feed::Moves => policies(PolicyChange::Moves(watch.next(server)?)),
            Feed::Standbys => policies(PolicyChange::Standbys(watch.next(server)?)),
            Feed::Propagation(reach) => {
                policies(PolicyChange::Propagation(reach, watch.next(server)?))
            }
            Feed::Overrides(reach) => policies(PolicyChange::Overrides(reach, watch.next(server)?)),
            Feed::Rollouts(reach) => policies(PolicyChange::Rollouts(reach, watch.next(server)?)),
            Feed::Objects(task, kind) => {
                reply(task, Reply::Objects(kind.name.clone(), watch.next(server)?))
            }
            Feed::Claims(task, member) => {
                let change = watch
                    .next(server)?
                    .map(|claim: Partial| SeenClaim::of(&claim.metadata));
                reply(task, Reply::Claims(member, change))
            }
            Feed::DataRecords(task) => reply(task, Reply::DataRecords(Some(watch.next(server)?))),
            Feed::Copies(task, member, kind) => {
                let change = watch.next(server)?.map(|copy| kind.reduce_with_key(copy));
                reply(task, Reply::Copies(member, kind.name.clone(), change))
            }
        })
    }
}
