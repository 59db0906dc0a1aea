//! The clusters, the controllers, the users' commands and the network between them. A seed decides what happens next.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    rc::Rc,
    task::Poll,
    time::{Duration, Instant},
};

use http::Method;
use serde_json::Value;

use super::{
    clock::Clock,
    command::{Action, Command, Success},
    controller::{Process, election},
    network::Network,
    referee::{Referee, Write, deletions},
    scene::{self, HOST, MEMBERS},
    server::{Answer, Clusters, Id, Server, is_managed},
    wire::{Flight, Wire},
    workloads,
};
use crate::engine::{Input, Now, task::TaskId};

/// The longest that a Pod takes for one step of its start.
const POD_STEP: Duration = Duration::from_millis(2250);
/// The `--timeout` of every command.
const TIMEOUT: Duration = Duration::from_secs(40);
/// In seconds. A command may wait that long several times over.
const LONGEST_COMMAND: f64 = 600.0;

/// One simulation.
pub struct World {
    pub random: fastrand::Rng,
    pub now: Now,
    pub clusters: Clusters,
    /// The last is the leader. Any other has lost its lease, and has not noticed yet.
    pub processes: Vec<Process>,
    pub commands: Vec<Command>,
    pub network: Network,
    pub pods_stand_still: bool,
    pub referee: Referee,
    pub tally: Tally,
    /// Why the command that ended last failed, if it did.
    pub last_failure: Option<anyhow::Error>,
    clock: Rc<Clock>,
    next_election: Instant,
    /// For each member: when its own controllers next act, if they have work, and the version that they last saw.
    next_pod_steps: BTreeMap<&'static str, (Option<Instant>, u64)>,
    trace: DefaultHasher,
    is_verbose: bool,
}

/// How much has happened.
#[derive(Clone, Default)]
pub struct Tally {
    /// Everything: each request, reply, watch event and timer, and each of the `actions`.
    pub operations: u64,
    /// Users' commands, edits and slips, and faults.
    pub actions: u64,
    /// The controller's, to any cluster.
    pub writes: u64,
    /// The controller's, of copies.
    pub deletions: u64,
    /// Of commands, by the name of the action.
    pub successes: BTreeMap<&'static str, u64>,
}

/// Something that could happen now.
#[derive(Clone, Copy)]
enum Move {
    Hear { process: usize, watch: usize },
    Tick { process: usize },
    Fly { sender: Sender, flight: usize },
    Wake(Sender),
}

/// Real code that sends requests.
#[derive(Clone, Copy)]
enum Sender {
    Job { process: usize, task: TaskId },
    Command(usize),
}

impl World {
    pub fn new(clock: Rc<Clock>, clusters: Clusters, seed: u64, is_verbose: bool) -> Self {
        // Real code makes names and jitter from the thread's generator.
        fastrand::seed(seed);
        let now = clock.now();
        Self {
            random: fastrand::Rng::with_seed(seed),
            now,
            clusters,
            processes: Vec::new(),
            commands: Vec::new(),
            network: Network::default(),
            pods_stand_still: false,
            referee: Referee::default(),
            tally: Tally::default(),
            last_failure: None,
            clock,
            next_election: now.instant,
            next_pod_steps: MEMBERS.map(|name| (name, (None, 0))).into(),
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

    pub fn managed_copy(&self, member: &str, id: &Id) -> Option<&Value> {
        self.clusters[member]
            .get(id)
            .filter(|copy| is_managed(copy))
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    /// The same for two runs in which the same things happened.
    pub fn fingerprint(&self) -> u64 {
        self.trace.finish()
    }

    /// Counts something that a user or a fault does.
    pub fn action(&mut self, what: impl AsRef<str>) {
        self.tally.actions += 1;
        self.tally.operations += 1;
        self.trace(what.as_ref());
    }

    fn trace(&mut self, line: &str) {
        (line, self.now.date).hash(&mut self.trace);
        self.show(line);
    }

    fn show(&self, line: &str) {
        if self.is_verbose {
            println!("{:.3} {line}", self.now.date);
        }
    }

    /// A controller starts, if it can take the lock.
    pub fn elect(&mut self) {
        self.next_election = self.now.instant + election::RENEW_EVERY;
        if !election::may_lead(self.host()) {
            self.processes.clear();
            return;
        }
        election::renew(self.host());
        if !self.processes.iter().any(Process::leads) {
            self.processes.push(Process::start(self.now));
        }
    }

    /// A user starts a command, which goes on as time passes.
    pub fn start(&mut self, action: impl Action + 'static) {
        self.action(format!("{action:?} starts"));
        let mut command = Command::new(Rc::new(action), TIMEOUT);
        for other in &mut self.commands {
            other.runs_alone &= !command.action.interferes();
            command.runs_alone &= !other.action.interferes();
        }
        self.commands.push(command);
        self.resume(Sender::Command(self.commands.len() - 1));
    }

    /// Lets time pass until no command runs. `meanwhile` is called after every step.
    pub fn finish_commands(&mut self, mut meanwhile: impl FnMut(&mut Self)) {
        let have_ended = self.run_until(LONGEST_COMMAND, |world| {
            meanwhile(world);
            world.commands.is_empty()
        });
        assert!(have_ended, "a command hangs");
    }

    /// The revision of the RolloutPolicy, if that waits for an approval.
    pub fn revision_that_waits(&self) -> Option<u64> {
        let status = &self.clusters[HOST].get(&scene::rollout_policy())?["status"];
        if status["phase"] != "WaitingForApproval" {
            return None;
        }
        status["revision"].as_u64()
    }

    pub fn run(&mut self, seconds: f64) {
        self.run_until(seconds, |_| false);
    }

    /// Lets this much time pass, unless the condition, which is asked after every step, holds first.
    pub fn run_until(&mut self, seconds: f64, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let end = self.now.instant + Duration::from_secs_f64(seconds);
        while self.now.instant < end {
            self.step(end);
            self.referee.watch(&self.clusters, self.now.instant);
            if is_done(self) {
                return true;
            }
        }
        false
    }

    fn step(&mut self, end: Instant) {
        if self.next_election <= self.now.instant {
            self.elect();
        }
        self.probe();
        self.run_pods();
        let moves = self.moves();
        if moves.is_empty() {
            self.clock.skip_to(self.next_due().min(end), &self.wires());
        } else {
            self.tally.operations += 1;
            let chosen = self.pick(&moves);
            self.make(chosen);
            let passed = Duration::from_micros(self.random.u64(100..4000));
            self.clock.advance(passed);
        }
        self.now = self.clock.now();
    }

    fn probe(&mut self) {
        let now = self.now;
        for process in &mut self.processes {
            if process
                .members
                .next_due()
                .is_none_or(|due| due > now.instant)
            {
                continue;
            }
            if process.members.probe(now, &self.clusters, &self.network) {
                process.handle(Input::Members(process.members.roster()), now);
            }
            if process.leads() && !self.network.cut.contains(HOST) {
                let host = self.clusters.get_mut(HOST).unwrap();
                process
                    .members
                    .store_statuses(host, !self.commands.is_empty());
            }
        }
    }

    fn run_pods(&mut self) {
        for (name, (due, seen)) in &mut self.next_pod_steps {
            let member = self.clusters.get_mut(name).unwrap();
            let is_due = due.take_if(|due| *due <= self.now.instant).is_some();
            if self.pods_stand_still {
                continue;
            }
            if is_due {
                *seen = member.version();
                workloads::advance(member);
            }
            if due.is_none() && *seen < member.version() {
                *due = Some(self.now.instant + POD_STEP.mul_f64(self.random.f64()));
            }
        }
    }

    fn senders(&self) -> Vec<(Sender, &Wire, &[Flight])> {
        let mut senders = Vec::new();
        for (process, controller) in self.processes.iter().enumerate() {
            for (&task, job) in &controller.jobs {
                let sender = Sender::Job { process, task };
                senders.push((sender, &job.work.wire, &job.work.flights[..]));
            }
        }
        for (index, Command { work, .. }) in self.commands.iter().enumerate() {
            senders.push((Sender::Command(index), &work.wire, &work.flights[..]));
        }
        senders
    }

    fn wires(&self) -> Vec<&Wire> {
        let senders = self.senders().into_iter();
        senders.map(|(_, wire, _)| wire).collect()
    }

    fn moves(&self) -> Vec<Move> {
        let now = self.now.instant;
        let mut moves = Vec::new();
        for (process, controller) in self.processes.iter().enumerate() {
            for (index, watch) in controller.watches.iter().enumerate() {
                let server = watch.server(&self.clusters, &self.network);
                if watch.has_news(server) && watch.late_until <= now {
                    moves.push(Move::Hear {
                        process,
                        watch: index,
                    });
                }
            }
            if controller.alarm.is_some_and(|time| time <= now) {
                moves.push(Move::Tick { process });
            }
        }
        for (sender, wire, flights) in self.senders() {
            for (flight, Flight { cluster, .. }) in flights.iter().enumerate() {
                if !self.network.slow.contains(cluster) {
                    moves.push(Move::Fly { sender, flight });
                }
            }
            if wire.is_woken() {
                moves.push(Move::Wake(sender));
            }
        }
        moves
    }

    /// Timers of real code are not among these: the clock knows them.
    fn next_due(&self) -> Instant {
        let of_processes = self.processes.iter().flat_map(|process| {
            let late = process.watches.iter().map(|watch| watch.late_until);
            late.chain(process.alarm).chain(process.members.next_due())
        });
        let of_pods = self.next_pod_steps.values().filter_map(|(due, _)| *due);
        of_processes
            .chain(of_pods)
            .filter(|time| *time > self.now.instant)
            .fold(self.next_election, Instant::min)
    }

    fn make(&mut self, chosen: Move) {
        match chosen {
            Move::Hear { process, watch } => {
                let process = &mut self.processes[process];
                let server = process.watches[watch].server(&self.clusters, &self.network);
                process.hear(watch, server, self.now, &mut self.random);
            }
            Move::Tick { process } => {
                self.processes[process].alarm = None;
                self.processes[process].handle(Input::Tick, self.now);
            }
            Move::Fly { sender, flight } => self.fly(sender, flight),
            Move::Wake(sender) => self.resume(sender),
        }
    }

    fn flights(&mut self, sender: Sender) -> &mut Vec<Flight> {
        match sender {
            Sender::Job { process, task } => {
                let job = self.processes[process].jobs.get_mut(&task).unwrap();
                &mut job.work.flights
            }
            Sender::Command(index) => &mut self.commands[index].work.flights,
        }
    }

    /// A request reaches its server, or its reply comes back.
    fn fly(&mut self, sender: Sender, index: usize) {
        let mut flight = self.flights(sender).remove(index);
        let goes_wrong = self.network.is_flaky && self.one_in(20);
        let is_cut = self.network.cut.contains(flight.cluster);
        if flight.answer.is_some() || is_cut {
            if goes_wrong || is_cut {
                flight.answer = None;
            }
            flight.land();
            return self.resume(sender);
        }
        if let Sender::Job { process, task } = sender {
            let job = self.processes[process].jobs.get_mut(&task).unwrap();
            deletions::follow_objections(job, &self.clusters);
        }
        flight.answer = Some(if goes_wrong {
            let (code, reason) = self.pick(&[(409, "Conflict"), (500, "InternalError")]);
            Answer::refusal(code, reason)
        } else {
            self.serve(sender, &flight)
        });
        self.flights(sender).push(flight);
    }

    fn serve(&mut self, sender: Sender, flight: &Flight) -> Answer {
        let Flight {
            cluster, request, ..
        } = flight;
        let before = self.clusters[cluster].stored(&request.id);
        let answer = self.cluster(cluster).answer(request);
        if !request.is_write() || !answer.is_success() {
            return answer;
        }
        let write = Write {
            cluster,
            request,
            before: before.as_ref().map(|object| &***object),
            clusters: &self.clusters,
            is_led: self.processes.iter().any(Process::leads),
        };
        (write.to_string(), self.now.date).hash(&mut self.trace);
        match sender {
            Sender::Job { process, task } => {
                self.show(&write.to_string());
                self.tally.writes += 1;
                let is_of_copy = *cluster != HOST;
                self.tally.deletions += u64::from(is_of_copy && request.method == Method::DELETE);
                let process = &self.processes[process];
                let job = &process.jobs[&task];
                // A pause does not wait for a member that has stopped answering.
                let is_prompt = self.now.instant < job.began + Duration::from_secs(1)
                    && self.network.slow.is_empty();
                self.referee.check_write(&write, process, job, is_prompt);
            }
            Sender::Command(index) => {
                self.commands[index].writes += 1;
                let action = &self.commands[index].action;
                self.show(&format!("{}: {write}", action.name()));
                action.check_write(&write);
            }
        }
        answer
    }

    fn resume(&mut self, sender: Sender) {
        match sender {
            Sender::Job { process, task } => self.processes[process].resume(task, self.now),
            Sender::Command(index) => self.resume_command(index),
        }
    }

    fn resume_command(&mut self, index: usize) {
        let outcome = self.commands[index].work.resume();
        let name = self.commands[index].action.name();
        for line in self.commands[index].take_output() {
            self.show(&format!("{name} says: {line}"));
        }
        let Poll::Ready(outcome) = outcome else {
            return;
        };
        let command = self.commands.remove(index);
        if let Err(error) = &outcome {
            self.trace(&format!("{name} fails"));
            self.show(&format!("{name} says: {error:#}"));
        } else {
            self.trace(&format!("{name} succeeds"));
            *self.tally.successes.entry(name).or_default() += 1;
            command.action.check_success(Success {
                clusters: &self.clusters,
                referee: &mut self.referee,
                ran_alone: command.runs_alone,
            });
        }
        self.last_failure = outcome.err();
    }
}
