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
    actions::hosts,
    clock::Clock,
    command::{Action, Command, Success},
    controller::{Process, election},
    network::Network,
    observer::Observer,
    pairs::Happening,
    providers::{ModelProviders, Pending, is_good, sampled},
    referee::{Referee, Write, deletions},
    scene::{self, FORMER_HOST, HOST, MEMBERS},
    server::{Answer, Clusters, Id, Server, is_managed},
    tally::Tally,
    trace::Trace,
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
    /// Each host has at most one leader. Any other has lost its lease, and has not noticed yet.
    pub processes: Vec<Process>,
    pub former_host_has_a_controller: bool,
    pub commands: Vec<Command>,
    pub network: Network,
    pub providers: ModelProviders,
    pub pods_stand_still: bool,
    pub referee: Referee,
    pub observer: Observer,
    pub tally: Tally,
    /// Why the command that ended last failed, if it did.
    pub last_failure: Option<anyhow::Error>,
    clock: Rc<Clock>,
    next_election: Instant,
    /// For each member: when its own controllers next act, if they have work, and the version that they last saw.
    next_pod_steps: BTreeMap<&'static str, (Option<Instant>, u64)>,
    fingerprint: DefaultHasher,
    trace: Trace,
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
    pub fn new(clock: Rc<Clock>, clusters: Clusters, seed: u64, trace: Trace) -> Self {
        // Real code makes names and jitter from the thread's generator.
        fastrand::seed(seed);
        let now = clock.now();
        Self {
            random: fastrand::Rng::with_seed(seed),
            now,
            clusters,
            processes: Vec::new(),
            former_host_has_a_controller: false,
            commands: Vec::new(),
            network: Network::default(),
            providers: ModelProviders::default(),
            pods_stand_still: false,
            referee: Referee::default(),
            observer: Observer::default(),
            tally: Tally::default(),
            last_failure: None,
            clock,
            next_election: now.instant,
            next_pod_steps: MEMBERS.map(|name| (name, (None, 0))).into(),
            fingerprint: DefaultHasher::new(),
            trace,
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
        self.fingerprint.finish()
    }

    /// Most steps are reads, and leave this as it was. Whatever follows from it need not be looked at again then.
    pub fn state(&self) -> u64 {
        let mut state = self.tally.actions;
        for (name, server) in &self.clusters {
            let own = 2 * server.version() + u64::from(self.network.cut.contains(name));
            state = state.wrapping_mul(1_000_003).wrapping_add(own);
        }
        state
    }

    /// Counts something that a user or a fault does.
    pub fn action(&mut self, what: impl AsRef<str>) {
        self.tally.actions += 1;
        self.tally.operations += 1;
        self.trace(what.as_ref());
    }

    fn trace(&mut self, line: &str) {
        (line, self.now.date).hash(&mut self.fingerprint);
        self.show(line);
    }

    fn show(&self, line: &str) {
        self.trace.add(self.now.date, line);
    }

    /// A controller starts, if it can take the lock.
    pub fn elect(&mut self) {
        self.next_election = self.now.instant + election::RENEW_EVERY;
        self.elect_in(HOST);
        if self.former_host_has_a_controller {
            self.elect_in(FORMER_HOST);
        }
    }

    fn elect_in(&mut self, host: &'static str) {
        if !election::may_lead(self.cluster(host)) {
            self.processes.retain(|process| process.host != host);
            return;
        }
        election::renew(self.cluster(host));
        if !self.is_led(host) {
            self.processes.push(Process::start(host, self.now));
        }
    }

    fn is_led(&self, host: &str) -> bool {
        let mut processes = self.processes.iter();
        processes.any(|process| process.leads() && process.host == host)
    }

    /// A user starts a command, which goes on as time passes.
    pub fn start(&mut self, action: impl Action + 'static) {
        self.action(format!("{action:?} starts"));
        let mut command = Command::new(Rc::new(action), TIMEOUT, self.now.instant);
        for other in &mut self.commands {
            other.runs_alone &= !command.action.interferes();
            command.runs_alone &= !other.action.interferes();
            other.exit.met_a_restore |= command.action.name() == "restore";
            command.exit.met_a_restore |= other.action.name() == "restore";
        }
        self.commands.push(command);
        self.resume(Sender::Command(self.commands.len() - 1));
    }

    /// The same for a command that is counted among the pairs.
    pub fn start_as(&mut self, happening: Happening, action: impl Action + 'static) {
        self.start(action);
        self.commands.last_mut().unwrap().happening = Some(happening);
    }

    /// A member's own controllers look at everything again.
    pub fn wake_members(&mut self) {
        for (_, seen) in self.next_pod_steps.values_mut() {
            *seen = 0;
        }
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
            self.referee.watch(&self.clusters, self.now);
            self.watch_data();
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
        for command in &mut self.commands {
            command.exit.was_kept_waiting |= self.network.slow.contains(HOST);
        }
        self.probe();
        self.run_pods();
        self.answer_calls();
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
            if process
                .members
                .probe(now, process.host, &mut self.clusters, &self.network)
            {
                process.handle(Input::Members(process.members.roster()), now);
            }
            if process.leads() && !self.network.cut.contains(process.host) {
                let host = self.clusters.get_mut(process.host).unwrap();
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
                let before = member.disks.describe();
                workloads::advance(member);
                let after = member.disks.describe();
                if after != before {
                    self.trace
                        .add(self.now.date, &format!("in {name} run: {after}"));
                }
            }
            if due.is_none() && *seen < member.version() {
                *due = Some(self.now.instant + POD_STEP.mul_f64(self.random.f64()));
            }
        }
    }

    fn answer_calls(&mut self) {
        let all = (self.processes.iter()).flat_map(|process| process.calls.take());
        for Pending { call, reply } in Vec::from_iter(all) {
            let (outcome, delay) = self.providers.answer(&call, &self.clusters);
            self.show(&format!("{call:?}: {outcome:?}"));
            if let Some(gates) = &mut self.referee.gates
                && let Some((member, check)) = sampled(&call)
                && is_good(&outcome)
            {
                gates.note_good_sample(member, check, &self.clusters, self.now.date);
            }
            drop(reply.send((outcome, delay)));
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
        let state = self.state();
        let mut moves = Vec::new();
        for (process, controller) in self.processes.iter().enumerate() {
            for (index, watch) in controller.watches.iter().enumerate() {
                if watch.quiet_at.get() == Some(state) {
                    continue;
                }
                let server = watch.server(&self.clusters, &self.network, controller.host);
                if !watch.has_news(server) {
                    watch.quiet_at.set(Some(state));
                } else if watch.late_until <= now {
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
                let server =
                    process.watches[watch].server(&self.clusters, &self.network, process.host);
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

    fn host_of(&self, sender: Sender) -> &'static str {
        match sender {
            Sender::Job { process, .. } => self.processes[process].host,
            Sender::Command(index) => self.commands[index].host,
        }
    }

    /// A controller sends no write to a member that another host has taken over.
    fn is_fenced(&self, sender: Sender, flight: &Flight) -> bool {
        let host = &self.clusters[self.host_of(sender)];
        matches!(sender, Sender::Job { .. })
            && flight.answer.is_none()
            && flight.request.is_write()
            && MEMBERS.contains(&flight.cluster)
            && hosts::is_superseded(host, &self.clusters[flight.cluster])
    }

    /// A request reaches its server, or its reply comes back.
    fn fly(&mut self, sender: Sender, index: usize) {
        let mut flight = self.flights(sender).remove(index);
        if flight.cluster == HOST {
            flight.cluster = self.host_of(sender);
        }
        let goes_wrong = self.network.is_flaky && self.one_in(20);
        let is_cut = self.network.cut.contains(flight.cluster) || self.is_fenced(sender, &flight);
        if flight.answer.is_some() || is_cut {
            if goes_wrong || is_cut {
                flight.answer = None;
            }
            flight.land();
            return self.resume(sender);
        }
        if let (Sender::Job { process, task }, None) = (sender, &self.referee.data) {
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
        if let Sender::Command(index) = sender {
            let state = self.state();
            let Command { action, exit, .. } = &mut self.commands[index];
            let holds = || action.shortfall(&self.clusters).is_none();
            exit.watch(state, self.now.instant, holds);
        }
    }

    fn serve(&mut self, sender: Sender, flight: &Flight) -> Answer {
        let Flight {
            cluster, request, ..
        } = flight;
        let before = self.clusters[cluster].stored(&request.id);
        let answer = self.cluster(cluster).answer(request);
        if request.is_for_files || (request.is_write() && !answer.is_success()) {
            self.show(&format!("{request} in {cluster}: {}", answer.body));
        }
        if !request.is_write() || !answer.is_success() {
            return answer;
        }
        let write = Write {
            cluster,
            request,
            before: before.as_ref().map(|object| &***object),
            clusters: &self.clusters,
            is_led: self.is_led(HOST),
        };
        (write.to_string(), self.now.date).hash(&mut self.fingerprint);
        let detail = if self.trace.is_read() {
            write.detail()
        } else {
            String::new()
        };
        match sender {
            Sender::Job { process, task } => {
                let mark = if self.processes[process].host == HOST {
                    ""
                } else {
                    "former controller: "
                };
                self.show(&format!("{mark}{write}{detail}"));
                self.tally.writes += 1;
                let is_of_copy = MEMBERS.contains(cluster);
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
                self.commands[index].deletions += u64::from(write.is_delete());
                let Command { action, host, .. } = &self.commands[index];
                self.show(&format!("{}: {write}{detail}", action.name()));
                if *host == HOST {
                    action.check_write(&write);
                }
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
        if let Some(happening) = command.has_brought_about(outcome.is_ok()) {
            let timeline = &mut self.observer.timeline;
            timeline.add(happening, command.began, self.now.instant);
        }
        if let Err(error) = &outcome {
            self.trace(&format!("{name} fails"));
            self.show(&format!("{name} says: {error:#}"));
        } else {
            self.trace(&format!("{name} succeeds"));
            *self.tally.successes.entry(name).or_default() += 1;
        }
        if outcome.is_ok() && command.host == HOST {
            let shortfall = command.action.shortfall(&self.clusters);
            command
                .exit
                .check_success(name, shortfall, self.now.instant);
            let answers = |member: &&str| self.has_connection_to(member);
            let answers = MEMBERS.into_iter().filter(answers).collect();
            command.action.check_success(Success {
                clusters: &self.clusters,
                referee: &mut self.referee,
                ran_alone: command.runs_alone,
                answers,
            });
        }
        self.last_failure = outcome.err();
    }
}
