//! The clusters, the controllers and the network between them. A seed decides what happens next.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{
    process::{Flight, Process},
    referee::Referee,
    rules::{self, WANTED},
    scene::{self, Clusters, HOST, MEMBERS},
    server::{Id, Request, Server, is_managed, refusal},
    workloads,
};
use crate::{
    api::names,
    engine::{Input, Now},
};

/// How long a Pod takes for one step of its start.
const POD_STEP: Duration = Duration::from_millis(1500);

pub struct World {
    pub random: fastrand::Rng,
    pub now: Now,
    pub clusters: Clusters,
    /// The last is the leader. Any other has lost its lease, and has not noticed yet.
    pub processes: Vec<Process>,
    pub network: Network,
    pub pods_stand_still: bool,
    /// For each member: when its controllers next act, and how much of its log they have seen through.
    next_pod_steps: BTreeMap<&'static str, (Instant, usize)>,
    pub tally: Tally,
    /// Set by the tests of rollouts, which it judges after every step.
    pub referee: Option<Referee>,
    trace: DefaultHasher,
    is_verbose: bool,
}

#[derive(Default)]
pub struct Network {
    /// The clusters that no controller reaches.
    pub cut: BTreeSet<&'static str>,
    /// Those that pass their probes, and deal with no request for now.
    pub slow: BTreeSet<&'static str>,
    /// Whether some requests fail, and some replies are lost.
    pub is_flaky: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Everything that happened: each request, reply, watch event and timer, and each of the `actions`.
    pub operations: u64,
    /// Users' edits and slips, and faults.
    pub actions: u64,
    pub writes: u64,
    pub deletions: u64,
}

/// Something that could happen now, in one of the processes.
#[derive(Clone, Copy)]
enum Move {
    Watch(usize),
    Flight(usize),
    Alarm,
}

impl World {
    pub fn new(seed: u64, is_verbose: bool) -> Self {
        let now = Now {
            instant: Instant::now(),
            date: Timestamp::constant(1_800_000_000, 0),
        };
        Self {
            random: fastrand::Rng::with_seed(seed),
            now,
            clusters: scene::clusters(),
            processes: vec![Process::start(now)],
            network: Network::default(),
            pods_stand_still: false,
            next_pod_steps: MEMBERS.map(|name| (name, (now.instant, 0))).into(),
            tally: Tally::default(),
            referee: None,
            trace: DefaultHasher::new(),
            is_verbose,
        }
    }

    pub fn host(&mut self) -> &mut Server {
        self.cluster(HOST)
    }

    pub fn cluster(&mut self, name: &str) -> &mut Server {
        self.clusters.get_mut(name).unwrap()
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// The same for two runs in which the same things happened.
    pub fn fingerprint(&self) -> u64 {
        self.trace.finish()
    }

    /// Counts something that a user or a fault does.
    pub fn action(&mut self, what: impl AsRef<str>) {
        self.tally.actions += 1;
        self.tally.operations += 1;
        self.note(what.as_ref());
    }

    fn note(&mut self, line: &str) {
        (line, self.now.date).hash(&mut self.trace);
        if self.is_verbose {
            println!("{:.3} {line}", self.now.date);
        }
    }

    /// The controller is killed, and another starts.
    pub fn restart(&mut self) {
        self.action("the controller restarts");
        self.processes = vec![Process::start(self.now)];
    }

    pub fn run(&mut self, seconds: f64) {
        self.run_until(seconds, |_| false);
    }

    /// Lets this much time pass, unless the condition, which is asked after every step, holds first.
    pub fn run_until(&mut self, seconds: f64, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.now.instant + Duration::from_secs_f64(seconds);
        while self.now.instant < end {
            self.step(end);
            if let Some(referee) = &mut self.referee {
                referee.watch(&self.clusters, self.now.instant);
            }
            if is_done(self) {
                return true;
            }
        }
        false
    }

    fn step(&mut self, end: Instant) {
        self.probe_and_run_pods();
        let moves = self.moves();
        let passed = if moves.is_empty() {
            self.next_due().min(end) - self.now.instant
        } else {
            self.tally.operations += 1;
            match self.pick(&moves) {
                (process, Move::Watch(index)) => self.deliver_watch(process, index),
                (process, Move::Flight(index)) => self.fly(process, index),
                (process, Move::Alarm) => {
                    self.processes[process].alarm = None;
                    self.processes[process].handle(Input::Tick, self.now);
                }
            }
            Duration::from_micros(self.random.u64(100..4000))
        };
        self.now = Now {
            instant: self.now.instant + passed,
            date: self.now.date + passed,
        };
    }

    fn probe_and_run_pods(&mut self) {
        let now = self.now;
        for process in self
            .processes
            .iter_mut()
            .filter(|it| it.health.next_due().is_some_and(|due| due <= now.instant))
        {
            if process
                .health
                .probe(now, |member| !self.network.cut.contains(member))
            {
                process.handle(Input::Members(process.health.roster()), now);
            }
        }
        for (name, (due, seen)) in self
            .next_pod_steps
            .iter_mut()
            .filter(|(_, (due, _))| *due <= now.instant)
        {
            *due = now.instant + POD_STEP.mul_f64(0.5 + self.random.f64());
            let member = self.clusters.get_mut(name).unwrap();
            let logged = member.log("deployments").len();
            if *seen < logged && !self.pods_stand_still {
                *seen = logged;
                workloads::advance(member);
            }
        }
    }

    fn reachable(&self, cluster: &str) -> Option<&Server> {
        self.clusters
            .get(cluster)
            .filter(|_| !self.network.cut.contains(cluster))
    }

    fn moves(&self) -> Vec<(usize, Move)> {
        let now = self.now.instant;
        let mut moves = Vec::new();
        for (number, process) in self.processes.iter().enumerate() {
            for (index, watch) in process.watches.iter().enumerate() {
                if watch.late_until <= now && watch.has_news(self.reachable(watch.cluster)) {
                    moves.push((number, Move::Watch(index)));
                }
            }
            let flights = process
                .flights
                .iter()
                .enumerate()
                .filter(|(_, it)| !self.network.slow.contains(it.call.cluster));
            moves.extend(flights.map(|(index, _)| (number, Move::Flight(index))));
            moves.extend(
                process
                    .alarm
                    .filter(|time| *time <= now)
                    .map(|_| (number, Move::Alarm)),
            );
        }
        moves
    }

    fn next_due(&self) -> Instant {
        let of_processes = self.processes.iter().flat_map(|process| {
            let late = process.watches.iter().map(|watch| watch.late_until);
            late.chain(process.alarm).chain(process.health.next_due())
        });
        let of_pods = self.next_pod_steps.values().map(|(due, _)| *due);
        of_processes
            .chain(of_pods)
            .filter(|time| *time > self.now.instant)
            .min()
            .unwrap()
    }

    fn deliver_watch(&mut self, process: usize, index: usize) {
        let process = &mut self.processes[process];
        let cluster = process.watches[index].cluster;
        let server = self
            .clusters
            .get(cluster)
            .filter(|_| !self.network.cut.contains(cluster));
        process.hear(index, server, self.now, &mut self.random);
    }

    /// A request reaches its server, or its reply comes back.
    fn fly(&mut self, process: usize, index: usize) {
        let mut flight = self.processes[process].flights.remove(index);
        let goes_wrong = self.network.is_flaky && self.random.u8(..20) == 0;
        let is_cut = self.network.cut.contains(flight.call.cluster);
        if flight.answer.is_some() || is_cut {
            flight
                .call
                .end(flight.answer.filter(|_| !goes_wrong && !is_cut));
            return self.processes[process].resume(flight.task, self.now);
        }
        self.follow_objections(process, &flight);
        let (cluster, request) = (flight.call.cluster, &flight.call.request);
        flight.answer = Some(if goes_wrong {
            let (code, reason) = self.pick(&[(409, "Conflict"), (500, "InternalError")]);
            refusal(code, reason)
        } else {
            let before = self.clusters[cluster].get(&request.id).map(is_managed);
            let answer = self.cluster(cluster).answer(request);
            if request.is_write() && answer.0 < 300 {
                self.check_write(process, &flight, before == Some(true));
            }
            answer
        });
        self.processes[process].flights.push(flight);
    }

    /// No controller can know what changes after its last read, so an objection counts only if it held all along.
    fn follow_objections(&mut self, process: usize, flight: &Flight) {
        let job = self.processes[process].jobs.get_mut(&flight.task).unwrap();
        if let Some((member, copy)) = &job.visits
            && job.objections.as_ref().is_none_or(|held| !held.is_empty())
        {
            let now = rules::objections(&self.clusters, member, copy);
            job.objections = Some(
                job.objections
                    .as_ref()
                    .map_or_else(|| now.clone(), |held| held & &now),
            );
        }
    }

    fn check_write(&mut self, process: usize, flight: &Flight, was_managed: bool) {
        let (cluster, Request { method, id, .. }) = (flight.call.cluster, &flight.call.request);
        self.tally.writes += 1;
        let what = format!(
            "{method} {}/{} in {cluster}",
            id.plural,
            if id.plural == "events" { "" } else { &id.name }
        );
        self.note(&what);
        let process = &self.processes[process];
        assert!(process.leads(), "{what}: this controller no longer leads");
        let job = &process.jobs[&flight.task];
        if cluster == HOST {
            return self.check_release(process, id);
        }

        let record = self.clusters[HOST].get(&scene::record(cluster));
        let annotations = record.map(|it| &it["metadata"]["annotations"]);
        let is_acknowledged = annotations.is_some_and(|it| {
            it[names::PAUSED_AT].is_string()
                && it[names::PAUSED_AT] == it[names::PAUSE_ACKNOWLEDGED]
        });
        // A pause does not wait for a member that has stopped answering.
        let is_prompt =
            self.now.instant < job.began + Duration::from_secs(1) && self.network.slow.is_empty();
        assert!(
            !(is_acknowledged && is_prompt),
            "{what}: the member's pause was acknowledged"
        );
        let objections = job.objections.as_ref().unwrap();
        match method.as_str() {
            "DELETE" => {
                assert!(was_managed, "{what}: it is not managed");
                assert!(objections.is_empty(), "{what}: {objections:?}");
                self.tally.deletions += 1;
            }
            "PATCH" => assert!(!objections.contains(WANTED), "{what}: {WANTED}"),
            _ => {}
        }
    }

    /// An object must not go while a create of its copy is on its way.
    fn check_release(&self, process: &Process, id: &Id) {
        let log = self.clusters[HOST].log(&id.plural);
        let Some((Some(gone), None)) = log.last().filter(|_| id.plural.starts_with("federated"))
        else {
            return;
        };
        let creates_it = |flight: &Flight| {
            flight.answer.is_none()
                && flight.call.request.method == "POST"
                && flight.call.request.id == scene::copy_of(id)
        };
        let is_wrong = self.clusters[HOST].get(id).is_none()
            && !rules::flag(gone, names::ORPHAN)
            && process.flights.iter().any(creates_it);
        assert!(
            !is_wrong,
            "{id:?} was released while a create of its copy is in flight"
        );
    }
}
