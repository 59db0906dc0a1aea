//! Multi-cluster DNS: collects addresses from members and writes DNSEndpoints.
//!
//! Watches and lookups run as tasks that send their news to one loop. Records compete for names, so each
//! pass plans them all; it writes only what differs.

mod addresses;
mod lookups;
mod members;
mod news;
mod publish;
mod served;
mod stored;

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, bail};
use futures::StreamExt;

use tokio::time::Instant;

use self::{
    lookups::Resolver,
    members::Members,
    news::{Arrivals, Inbox, News},
    publish::Job,
    served::Touched,
    stored::{OURS, Stored},
};
use super::context::Context;

use crate::{
    api::{
        ObjectKey,
        dns::{Record, RecordStatus, Source},
    },
    plan::dns::{self, Claims, Fault, Holders, Problems, Request},
};

const CONCURRENT_WRITES: usize = 16;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// All that the loop knows.
struct State {
    context: Context,
    stored: Stored,
    members: Members,
    resolver: Resolver,
    holders: Holders,
    /// Set when a pass changes a DNSEndpoint, which may free a name that another record waits for.
    replan: bool,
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
    fn start(context: Context) -> Option<(Self, Arrivals)> {
        let sources: Vec<_> = Source::ALL
            .into_iter()
            .filter(|source| context.config.enabled(source.gate()))
            .collect();
        if sources.is_empty() {
            return None;
        }
        let (inbox, arrivals) = Inbox::open();
        let state = Self {
            stored: Stored::watch(&context, &sources, &inbox),
            members: Members::new(inbox.clone(), context.confinement()),
            resolver: Resolver::new(inbox),
            holders: Holders::new(),
            replan: false,
            context,
        };
        Some((state, arrivals))
    }

    /// Takes in news until some needs a pass, or it is time to retry.
    async fn wait(&mut self, arrivals: &mut Arrivals, retry: Option<Instant>) {
        let mut due = std::mem::take(&mut self.replan);
        loop {
            while let Ok(news) = arrivals.try_recv() {
                due |= self.take_in(*news);
            }
            if due {
                return;
            }
            due = tokio::select! {
                Some(news) = arrivals.recv() => self.take_in(*news),
                Ok(()) = self.context.members.changed() => true,
                () = tokio::time::sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => true,
            };
        }
    }

    /// Says whether a pass is needed.
    fn take_in(&mut self, news: News) -> bool {
        let stored = &mut self.stored;
        match news {
            News::Domains(change) => stored.domains.apply(change).is_news(),
            News::Endpoints(kind, change) => stored.endpoints[kind].apply(change).is_news(),
            News::Records(source, change) => stored
                .records
                .entry(source)
                .or_default()
                .apply(change)
                .is_news(),
            News::Member(origin, change) => match self.members.apply(&origin, change) {
                Touched::Only(objects) => objects
                    .iter()
                    .any(|object| stored.has_record(origin.source, object)),
                Touched::All => true,
            },
            News::Resolved(host, answer) => {
                self.resolver.answers.insert(host, answer.clone()) != Some(answer)
            }
        }
    }

    /// Whether a first answer is still to come from anywhere.
    fn is_waiting(&self) -> bool {
        self.stored.is_waiting() || self.members.is_waiting() || self.resolver.is_waiting()
    }

    /// Plans every record and writes what differs. Returns what failed.
    async fn pass(&mut self) -> Vec<String> {
        let roster = self.context.members.borrow_and_update().clone();
        let in_use = self
            .stored
            .records
            .iter()
            .filter(|(_, cache)| !cache.objects.is_empty())
            .map(|(source, _)| *source);
        self.members.follow(roster, &in_use.collect::<Vec<_>>());
        if !self.stored.allows_planning() {
            return self.stored.failures();
        }
        let jobs = self.plan();
        let host = self.context.host.clone();
        let writes = futures::stream::iter(jobs)
            .map(|job| job.run(&host))
            .buffer_unordered(CONCURRENT_WRITES);
        let mut failures = self.stored.failures();
        for outcome in writes.collect::<Vec<_>>().await {
            self.replan |= outcome.remember(&mut self.stored, &mut failures);
        }
        failures
    }

    fn plan(&mut self) -> Vec<Job> {
        let mut records: Vec<_> = (self.stored.records.iter())
            .flat_map(|(source, cache)| cache.objects.values().map(|record| (*source, record)))
            .collect();
        records.sort_by_key(|(_, record)| record.metadata.creation_timestamp);
        let claimants: BTreeSet<_> = records
            .iter()
            .map(|(source, record)| source.endpoint_key(&record.metadata.key()))
            .collect();
        self.holders.retain(|_, holder| claimants.contains(holder));
        let published = self
            .stored
            .endpoints
            .iter()
            .flat_map(|cache| cache.objects.values());
        let mut claims = Claims::new(std::mem::take(&mut self.holders), published);
        let mut jobs = Job::removals(&self.stored);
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
        let key = record.metadata.key();
        let mut problems = Problems::default();
        let domain = match self.domain_of(source, record) {
            Ok(domain) => domain,
            Err(message) => {
                problems.add(Fault::DomainNotFound, message);
                return Job::update(
                    &self.stored,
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
        let published = self.stored.endpoints[OURS]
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
        Job::update(
            &self.stored,
            source,
            record,
            status,
            Some(&publication),
            problems,
        )
    }

    fn domain_of(&self, source: Source, record: &Record) -> Result<&str, String> {
        if source == Source::Ingress {
            return Ok("");
        }
        let key = ObjectKey::new(&self.context.system_namespace, &record.spec.domain_ref);
        let domain = self
            .stored
            .domains
            .objects
            .get(&key)
            .map(|found| found.domain.as_str());
        domain.filter(|domain| !domain.is_empty()).ok_or_else(|| {
            format!("There is no Domain {key} with a domain, so nothing changes; create it, or correct spec.domainRef")
        })
    }
}
