//! The writes to the host: a record's DNSEndpoints, then its status.
//!
//! A conflict is no failure: the watch is about to bring the newer object, and with it another pass.

use super::stored::{ENDPOINT_KINDS, EXTERNAL, Stored};
use crate::{
    api::{
        Meta,
        dns::{DnsEndpoint, DnsEndpointSpec, Record, RecordStatus, Source},
        now,
    },
    cluster::{Change, Cluster},
    plan::dns::{Fault, Problems, Publication},
};

/// The writes that belong together.
pub enum Job {
    Update(Box<Update>),
    /// A DNSEndpoint whose record is gone, with the index of its kind.
    Remove(usize, Box<DnsEndpoint>),
}

/// What one record needs written.
pub struct Update {
    source: Source,
    record: Record,
    /// The DNSEndpoints that differ, each with the index of its kind.
    endpoints: Vec<(usize, DnsEndpoint)>,
    status: RecordStatus,
    problems: Problems,
}

/// What came of a [`Job`].
#[derive(Default)]
pub struct Published {
    endpoints: Vec<(usize, Change<DnsEndpoint>)>,
    record: Option<(Source, Record)>,
    failures: Vec<String>,
}

impl Job {
    /// Garbage collection would get to these too, but it can be slow to notice a new kind.
    pub fn removals(stored: &Stored) -> Vec<Self> {
        let is_abandoned = |object: &&DnsEndpoint| {
            let mut kinds = stored.records.iter();
            !object.metadata.is_terminating()
                && kinds.any(|(source, cache)| {
                    source
                        .owner_of(&object.metadata)
                        .is_some_and(|key| cache.surely_lacks(&key))
                })
        };
        let mut jobs = Vec::new();
        for (kind, cache) in stored.endpoints.iter().enumerate() {
            let abandoned = cache.objects.values().filter(is_abandoned);
            jobs.extend(abandoned.map(|object| Self::Remove(kind, Box::new(object.clone()))));
        }
        jobs
    }

    /// The writes that a record needs, if any. Without a publication, its DNSEndpoints stay as they are.
    pub fn update(
        stored: &Stored,
        source: Source,
        record: &Record,
        status: RecordStatus,
        publication: Option<&Publication>,
        problems: Problems,
    ) -> Option<Self> {
        let mut update = Update {
            source,
            record: record.clone(),
            endpoints: Vec::new(),
            status,
            problems,
        };
        if let Some(publication) = publication {
            (0..ENDPOINT_KINDS.len()).for_each(|kind| update.compare(stored, kind, publication));
        }
        (!update.endpoints.is_empty() || update.changed_status().is_some())
            .then(|| Self::Update(Box::new(update)))
    }

    pub async fn run(self, host: &Cluster) -> Published {
        let mut outcome = Published::default();
        match self {
            Self::Update(update) => update.run(host, &mut outcome).await,
            Self::Remove(kind, object) => {
                let resource = &ENDPOINT_KINDS[kind];
                let key = object.metadata.key();
                tracing::info!("deleting {resource} {key}, whose record is gone");
                // One that has been orphaned since it was read is spared.
                match host
                    .api(resource, key.namespace.as_str())
                    .delete_unchanged(&object.metadata)
                    .await
                {
                    Ok(_) => outcome.endpoints.push((kind, Change::Deleted(*object))),
                    Err(error) if error.is_conflict() => {}
                    Err(error) => outcome
                        .failures
                        .push(format!("{resource} {key} was not deleted: {error}")),
                }
            }
        }
        outcome
    }
}

impl Update {
    fn compare(&mut self, stored: &Stored, kind: usize, publication: &Publication) {
        let cache = &stored.endpoints[kind];
        let resource = &ENDPOINT_KINDS[kind];
        let key = self.source.endpoint_key(&self.record.metadata.key());
        if kind == EXTERNAL
            && let Some(error) = cache.failure()
        {
            if error.is_not_found() {
                return;
            }
            if !cache.loaded {
                let message = format!("{resource} cannot be read: {}", error.cause);
                return self.problems.add(Fault::PublishFailed, message);
            }
        }
        let live = cache.objects.get(&key);
        // KubeFed set no owner on its own kind, and never wrote the other.
        if kind == EXTERNAL
            && live.is_some_and(|live| self.source.owner_of(&live.metadata).is_none())
        {
            let message =
                format!("{resource} {key} does not belong to this record; delete it, or rename it");
            return self.problems.add(Fault::PublishFailed, message);
        }
        let fresh = || {
            DnsEndpoint::new(
                resource,
                Meta::named(&key.namespace, &key.name),
                DnsEndpointSpec::default(),
            )
        };
        let mut wanted = live.cloned().unwrap_or_else(fresh);
        publication.write_into(&mut wanted);
        let owner = self.record.metadata.as_owner(&self.source.record_kind());
        let owners = &mut wanted.metadata.owner_references;
        if !owners.contains(&owner) {
            owners.retain(|other| other.kind != owner.kind);
            owners.push(owner);
        }
        if live != Some(&wanted) {
            self.endpoints.push((kind, wanted));
        }
    }

    fn changed_status(&self) -> Option<RecordStatus> {
        let before = self.record.status.as_ref();
        let conditions = vec![
            self.problems
                .condition()
                .since(before.map_or(&[], |old| &old.conditions), now()),
        ];
        let status = RecordStatus {
            observed_generation: self.record.metadata.generation,
            conditions,
            ..self.status.clone()
        };
        (before != Some(&status)).then_some(status)
    }

    async fn run(mut self, host: &Cluster, outcome: &mut Published) {
        for (kind, wanted) in std::mem::take(&mut self.endpoints) {
            let resource = &ENDPOINT_KINDS[kind];
            let key = wanted.metadata.key();
            tracing::debug!("writing {resource} {key}");
            let api = host.api(resource, key.namespace.as_str());
            let is_new = wanted.metadata.uid.is_empty();
            let written = if is_new {
                api.create(&wanted).await
            } else {
                api.replace(&key.name, &wanted).await
            };
            match written {
                Ok(written) => outcome.endpoints.push((kind, Change::Applied(written))),
                Err(error) if error.is_conflict() => return,
                Err(error) => {
                    let failure = format!("{resource} {key} was not written: {}", error.cause);
                    self.problems.add(Fault::PublishFailed, &failure);
                    outcome.failures.push(failure);
                }
            }
        }
        let Some(status) = self.changed_status() else {
            return;
        };
        let resource = self.source.record_kind();
        let read = &self.record.metadata;
        match host
            .api(&resource, read.namespace.as_str())
            .replace_status(&resource, read, &status)
            .await
        {
            Ok(written) => outcome.record = Some((self.source, written)),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => outcome.failures.push(format!(
                "the status of {resource} {} was not written: {error}",
                read.key()
            )),
        }
    }
}

impl Published {
    /// Puts the replies into the caches, so that the next pass need not wait for the watches.
    /// Says whether a DNSEndpoint changed.
    pub fn remember(self, stored: &mut Stored, failures: &mut Vec<String>) -> bool {
        let mut has_changed = false;
        for (kind, change) in self.endpoints {
            has_changed |= stored.endpoints[kind].apply(change).is_news();
        }
        if let Some((source, record)) = self.record {
            stored
                .records
                .entry(source)
                .or_default()
                .apply(Change::Applied(record));
        }
        failures.extend(self.failures);
        has_changed
    }
}
