//! Multi-cluster DNS: collects addresses from members and writes DNSEndpoints.
//!
//! Watches and lookups run as tasks that send their news to one loop. Records compete for names, so each
//! pass plans them all; it writes only what differs.

mod lookups;
mod members;
mod publish;
mod served;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Result, bail};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, time::Instant};

use self::{
    lookups::Resolver,
    members::Members,
    publish::{ENDPOINT_KINDS, EXTERNAL, Job, OURS},
};
use super::context::Context;
use crate::cluster::Task;
use crate::{
    api::{
        ObjectKey,
        dns::{DnsEndpoint, Domain, Record, RecordStatus, Source},
        kinds,
    },
    cluster::{Api, Change, Error},
    engine::store::Store,
    plan::dns::{self, Claims, Fault, Holders, Problems, Request},
};

const CONCURRENT_WRITES: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// Updates the loop's state, and says whether a pass is needed.
type News = Box<dyn FnOnce(&mut State) -> bool + Send>;

#[derive(Clone)]
struct Inbox(mpsc::UnboundedSender<News>);

impl Inbox {
    fn send(&self, news: impl FnOnce(&mut State) -> bool + Send + 'static) {
        // The receiver goes only with the loop, which ends the senders too.
        let _ = self.0.send(Box::new(news));
    }

    fn watch<T: DeserializeOwned + Send + 'static>(
        &self,
        api: Api,
        apply: impl Fn(&mut State, Change<T>) -> bool + Clone + Send + 'static,
    ) -> Task {
        let inbox = self.clone();
        Task::spawn(api.watch(move |change| {
            let apply = apply.clone();
            inbox.send(move |state| apply(state, change));
        }))
    }
}

struct State {
    context: Context,
    /// An entry for each kind whose gate is on.
    records: BTreeMap<Source, Store<Record>>,
    domains: Store<Domain>,
    /// In the order of [`ENDPOINT_KINDS`].
    endpoints: [Store<DnsEndpoint>; 2],
    members: Members,
    resolver: Resolver,
    holders: Holders,
    /// Set when a pass changes a DNSEndpoint, which may free a name that another record waits for.
    replan: bool,
    _watches: Vec<Task>,
}

/// Runs the loops that the feature gates turn on, until dropped.
pub async fn run(context: Context) {
    let Some((mut state, mut news)) = State::start(context) else {
        return std::future::pending().await;
    };
    let mut pause = FIRST_RETRY;
    loop {
        let failures = state.pass().await;
        failures
            .iter()
            .for_each(|failure| tracing::warn!("DNS: {failure}"));
        let retry = (!failures.is_empty()).then(|| Instant::now() + pause);
        pause = if failures.is_empty() {
            FIRST_RETRY
        } else {
            LONGEST_RETRY.min(pause * 2)
        };
        state.wait(&mut news, retry).await;
    }
}

/// Brings every record up to date once.
pub async fn settle(context: &Context) -> Result<()> {
    let Some((mut state, mut news)) = State::start(context.clone()) else {
        return Ok(());
    };
    loop {
        state.wait(&mut news, None).await;
        let failures = state.pass().await;
        if state.replan || state.is_waiting() {
            continue;
        }
        return match failures.first() {
            Some(failure) => bail!("DNS records are not up to date: {failure}"),
            None => Ok(()),
        };
    }
}

impl State {
    /// Starts the watches of the host; `None` if both gates are off.
    fn start(context: Context) -> Option<(Self, mpsc::UnboundedReceiver<News>)> {
        let sources: Vec<_> = Source::ALL
            .into_iter()
            .filter(|source| context.config.enabled(source.gate()))
            .collect();
        if sources.is_empty() {
            return None;
        }
        let (sender, receiver) = mpsc::unbounded_channel();
        let inbox = Inbox(sender);
        let (host, confinement) = (&context.host, context.confinement());
        let domains = host.api(&kinds::DOMAIN, context.system_namespace.as_str());
        let mut watches = vec![inbox.watch(domains, |state, change| state.domains.apply(change))];
        for (index, kind) in ENDPOINT_KINDS.iter().enumerate() {
            let apply = move |state: &mut State, change| state.endpoints[index].apply(change);
            watches.push(inbox.watch(host.api(kind, confinement), apply));
        }
        for &source in &sources {
            let apply = move |state: &mut State, change| {
                state.records.entry(source).or_default().apply(change)
            };
            watches.push(inbox.watch(host.api(&source.record_kind(), confinement), apply));
        }
        let state = Self {
            records: sources
                .into_iter()
                .map(|source| (source, Store::default()))
                .collect(),
            domains: Store::default(),
            endpoints: Default::default(),
            members: Members::new(inbox.clone(), confinement),
            resolver: Resolver::new(inbox),
            holders: Holders::new(),
            replan: false,
            _watches: watches,
            context,
        };
        Some((state, receiver))
    }

    /// Takes in news until some needs a pass, or it is time to retry.
    async fn wait(&mut self, news: &mut mpsc::UnboundedReceiver<News>, retry: Option<Instant>) {
        let mut due = std::mem::take(&mut self.replan);
        loop {
            while let Ok(update) = news.try_recv() {
                due |= update(self);
            }
            if due {
                return;
            }
            due = tokio::select! {
                Some(update) = news.recv() => update(self),
                Ok(()) = self.context.members.changed() => true,
                () = tokio::time::sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => true,
            };
        }
    }

    /// Whether a first answer is still to come from anywhere.
    fn is_waiting(&self) -> bool {
        self.records.values().any(Store::is_waiting)
            || self.domains.is_waiting()
            || self.endpoints.iter().any(Store::is_waiting)
            || self.members.is_waiting()
            || self.resolver.is_waiting()
    }

    /// Why the host's own DNS kinds cannot be followed.
    fn unread(&self) -> Vec<String> {
        let records = self
            .records
            .iter()
            .map(|(source, store)| (source.record_kind(), store.failure()));
        let others = [
            (kinds::DOMAIN, self.domains.failure()),
            (kinds::DNS_ENDPOINT, self.endpoints[OURS].failure()),
        ];
        let explain = |(kind, failure): (_, Option<&Error>)| {
            let hint = if matches!(failure?.code(), Some(403 | 404)) {
                "; run `kubefedctl init --dns`"
            } else {
                ""
            };
            Some(format!("{kind} cannot be read: {}{hint}", failure?))
        };
        records.chain(others).filter_map(explain).collect()
    }

    /// Plans every record and writes what differs. Returns what failed.
    async fn pass(&mut self) -> Vec<String> {
        let roster = self.context.members.borrow_and_update().clone();
        let in_use = self
            .records
            .iter()
            .filter(|(_, store)| !store.objects.is_empty())
            .map(|(source, _)| *source);
        self.members.follow(roster, &in_use.collect::<Vec<_>>());
        // Who holds a name is known only once the DNSEndpoints are.
        if !self.endpoints[OURS].loaded
            || self.endpoints[EXTERNAL].is_waiting()
            || !self.domains.loaded
        {
            return self.unread();
        }
        let jobs = self.plan();
        let host = self.context.host.clone();
        let writes = futures::stream::iter(jobs)
            .map(|job| job.run(&host))
            .buffer_unordered(CONCURRENT_WRITES);
        let mut failures = self.unread();
        for outcome in writes.collect::<Vec<_>>().await {
            failures.extend(outcome.remember(self));
        }
        failures
    }

    fn plan(&mut self) -> Vec<Job> {
        let mut records: Vec<_> = (self.records.iter())
            .flat_map(|(source, store)| store.objects.values().map(|record| (*source, record)))
            .collect();
        records.sort_by_key(|(_, record)| record.metadata.creation_timestamp);
        let claimants: BTreeSet<_> = records
            .iter()
            .map(|(source, record)| source.endpoint_key(&record.metadata.key()))
            .collect();
        self.holders.retain(|_, holder| claimants.contains(holder));
        let published = self
            .endpoints
            .iter()
            .flat_map(|store| store.objects.values());
        let mut claims = Claims::new(std::mem::take(&mut self.holders), published);
        let mut jobs = Job::removals(self);
        let mut host_names = BTreeSet::new();
        // Garbage collection is at work on a terminating record's DNSEndpoints, to delete or to orphan them.
        for (source, record) in records
            .into_iter()
            .filter(|(_, record)| !record.metadata.is_terminating())
        {
            jobs.extend(self.plan_record(source, record, &mut claims, &mut host_names));
        }
        self.holders = claims.into_holders();
        self.resolver.follow(host_names);
        jobs
    }

    fn plan_record(
        &self,
        source: Source,
        record: &Record,
        claims: &mut Claims,
        host_names: &mut BTreeSet<String>,
    ) -> Option<Job> {
        let (key, mut problems) = (record.metadata.key(), Problems::default());
        let domain = match self.domain_of(source, record) {
            Ok(domain) => domain,
            Err(message) => {
                problems.add(Fault::DomainNotFound, message);
                return Job::update(
                    self,
                    source,
                    record,
                    record.status.clone().unwrap_or_default(),
                    None,
                    problems,
                );
            }
        };
        let entries = dns::collect(
            source,
            record,
            self.members.sights(source, &key),
            self.members.absences(),
            &mut problems,
        );
        host_names.extend(dns::host_names(&entries).map(str::to_owned));
        let published = self.endpoints[OURS]
            .objects
            .get(&source.endpoint_key(&key))
            .map(|object| &object.metadata);
        let request = Request {
            source,
            record,
            domain,
            entries: &entries,
            published,
        };
        let publication =
            dns::publication(&request, &self.resolver.answers, claims, &mut problems)?;
        // Without entries to go on with, as after a restore, the addresses of an unread member would be withdrawn.
        if record.status.is_none() && self.members.is_loading(source) {
            return None;
        }
        let status = RecordStatus {
            domain: domain.to_owned(),
            dns: entries,
            ..RecordStatus::default()
        };
        Job::update(self, source, record, status, Some(&publication), problems)
    }

    fn domain_of(&self, source: Source, record: &Record) -> Result<&str, String> {
        if source == Source::Ingress {
            return Ok("");
        }
        let key = ObjectKey::new(&self.context.system_namespace, &record.spec.domain_ref);
        let domain = self
            .domains
            .objects
            .get(&key)
            .map(|found| found.domain.as_str());
        domain.filter(|domain| !domain.is_empty()).ok_or_else(|| {
            format!("There is no Domain {key} with a domain, so nothing changes; create it, or correct spec.domainRef")
        })
    }
}
