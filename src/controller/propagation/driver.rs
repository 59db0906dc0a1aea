//! The loop around the engine.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    perform::{Clusters, MemberClient, perform},
    policies,
};
use crate::{
    api::clock,
    cluster::Task,
    controller::{
        context::{self, Context},
        metrics, moves, providers, types,
    },
    copies::{evidence::EvidenceReader, movers::Streams},
    engine::{
        Effect, Engine, Input, Mode, Now, Settings, Summary,
        input::Roster,
        preferences::Unapplied,
        task::{self, TaskId},
    },
};

/// How long work in hand may take to be stored after the order to stop.
const WIND_DOWN: Duration = Duration::from_secs(2);
const QUESTIONS_AT_ONCE: usize = 8;

/// Carries out the engine's effects, and holds the tasks that they start.
struct Driver {
    engine: Engine,
    context: Context,
    /// Of the members that are ready, each with the number of its connection.
    clients: HashMap<String, (u64, MemberClient)>,
    tasks: HashMap<TaskId, Task>,
    questions: Arc<Semaphore>,
    providers: Arc<providers::Stored>,
    post: mpsc::UnboundedSender<Input>,
    alarm: Option<Instant>,
}

/// Divides replicas and propagates until it is stopped or, in a single pass, until all is settled.
pub async fn run(
    context: Context,
    mode: Mode,
    stop: CancellationToken,
) -> Result<Summary, Unapplied> {
    let (post, mut inbox) = mpsc::unbounded_channel();
    let (switch, mut switches) = mpsc::unbounded_channel::<(_, oneshot::Sender<()>)>();
    let _types = Task::spawn(types::run(context.clone(), move |types, done| {
        drop(switch.send((types, done)))
    }));
    let _policies = policies::watch_all(&context, &post);
    let mut roster = context.members.clone();
    let settings = Settings {
        config: context.config.clone(),
        system_namespace: context.system_namespace.clone(),
        mode,
    };
    let providers = providers::Stored::new(&context.host, &context.system_namespace);
    let mut driver = Driver {
        engine: Engine::new(settings, now()),
        context,
        clients: HashMap::new(),
        tasks: HashMap::new(),
        questions: Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)),
        providers: Arc::new(providers),
        post,
        alarm: None,
    };
    driver.follow(&roster.borrow_and_update().clone());

    let mut deadline = None;
    loop {
        let alarm = driver.alarm;
        tokio::select! {
            biased;
            () = stop.cancelled(), if deadline.is_none() => {
                deadline = Some(Instant::now() + WIND_DOWN);
                driver.handle(Input::Stop);
            }
            () = until(deadline) => break,
            Ok(()) = roster.changed() => driver.follow(&roster.borrow_and_update().clone()),
            Some((types, done)) = switches.recv() => {
                driver.handle(Input::Types(types));
                let _ = done.send(());
            }
            Some(input) = inbox.recv() => driver.handle(input),
            () = until(alarm) => {
                driver.alarm = None;
                driver.handle(Input::Tick);
            }
        }
        let is_stopped = deadline.is_some() && driver.engine.is_stored();
        if is_stopped || (mode == Mode::Once && inbox.is_empty() && driver.engine.is_settled()) {
            break;
        }
    }
    driver.engine.summary()
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

fn now() -> Now {
    Now {
        instant: std::time::Instant::now(),
        date: clock::now(),
    }
}

impl Driver {
    fn handle(&mut self, input: Input) {
        for effect in self.engine.handle(input, now()) {
            match effect {
                Effect::Start(id, task) => self.start(id, *task),
                Effect::Cancel(id) => drop(self.tasks.remove(&id)),
                Effect::WakeAt(time) => self.alarm = Some(time.into()),
                Effect::QueueLength(member, length) => metrics::get().queued(&member, length),
                Effect::Rollout(unit, figures) => metrics::get().rollout(&unit, figures),
                Effect::DelayedDeletions(members) => {
                    metrics::get().delayed(members.iter().map(|name| &**name))
                }
            }
        }
    }

    fn follow(&mut self, roster: &context::Roster) {
        let mut clients = HashMap::new();
        let mut members = Vec::new();
        for (name, joined) in &roster.members {
            members.push((
                joined.member.clone(),
                joined.connection.as_ref().map(|connection| connection.id),
            ));
            let Some(connection) = &joined.connection else {
                continue;
            };
            let known = self
                .clients
                .remove(name)
                .filter(|(id, _)| *id == connection.id);
            let client = known.unwrap_or_else(|| {
                let cluster = connection.cluster.clone();
                let evidence_reader = EvidenceReader::new(
                    &self.context.host,
                    &self.context.system_namespace,
                    name,
                    &cluster,
                );
                (
                    connection.id,
                    MemberClient {
                        cluster,
                        evidence_reader,
                    },
                )
            });
            clients.insert(name.clone(), client);
        }
        self.clients = clients;
        self.handle(Input::Members(Roster {
            members,
            absences: roster.absences.clone(),
        }));
    }

    fn start(&mut self, id: TaskId, task: task::Task) {
        let client = task.member().and_then(|name| self.clients.get(&**name));
        let destination = task
            .destination()
            .and_then(|name| self.clients.get(&**name));
        let clusters = Clusters {
            host: self.context.host.clone(),
            member: client.map(|(_, client)| client.clone()),
            destination: destination.map(|(_, client)| client.cluster.clone()),
            files: Arc::new(Streams),
            providers: self.providers.clone(),
            confinement: self.context.confinement().map(str::to_owned),
        };
        let post = self.post.clone();
        let reply = move |reply| drop(post.send(Input::Reply(id, Box::new(reply))));
        let permits = matches!(task, task::Task::AskScheduler(..)).then(|| self.questions.clone());
        let is_a_move = matches!(task, task::Task::Move(_));
        let work = perform(task, clusters, reply);
        if is_a_move {
            self.tasks.insert(id, moves::spawn_apart(work));
            return;
        }
        let running = Task::spawn(async move {
            let _permit = match &permits {
                Some(permits) => permits.acquire().await.ok(),
                None => None,
            };
            work.await;
        });
        self.tasks.insert(id, running);
    }
}
