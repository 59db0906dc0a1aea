//! The writes to the host: a record's DNSEndpoints, then its status.
//!
//! A conflict is no failure: the watch is about to bring the newer object, and with it another pass.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};

use super::State;
use crate::{
    api::{
        Meta, Resource,
        dns::{DnsEndpoint, DnsEndpointSpec, Record, RecordStatus, Source},
        kinds, now,
    },
    cluster::{Change, Cluster},
    plan::dns::{Fault, Problems, Publication},
};

/// Ours, then external-dns's, which is written wherever its CRD is installed.
pub const ENDPOINT_KINDS: [Resource; 2] = [kinds::DNS_ENDPOINT, kinds::EXTERNAL_DNS_ENDPOINT];
pub const OURS: usize = 0;
pub const EXTERNAL: usize = 1;

pub enum Job {
    Update(Box<Update>),
    /// A DNSEndpoint whose record is gone, with the index of its kind.
    Remove(usize, Box<DnsEndpoint>),
}

pub struct Update {
    source: Source,
    record: Record,
    /// The DNSEndpoints that differ, each with the index of its kind.
    endpoints: Vec<(usize, DnsEndpoint)>,
    status: RecordStatus,
    problems: Problems,
}

#[derive(Default)]
pub struct Published {
    endpoints: Vec<(usize, Change<DnsEndpoint>)>,
    record: Option<(Source, Record)>,
    failures: Vec<String>,
}

impl Job {
    /// Garbage collection would get to these too, but it can be slow to notice a new kind.
    pub fn removals(state: &State) -> Vec<Self> {
        let is_abandoned = |object: &&DnsEndpoint| {
            let mut kinds = state.records.iter();
            !object.metadata.is_terminating()
                && kinds.any(|(source, store)| {
                    source
                        .owner_of(&object.metadata)
                        .is_some_and(|key| store.surely_lacks(&key))
                })
        };
        let mut jobs = Vec::new();
        for (kind, store) in state.endpoints.iter().enumerate() {
            let abandoned = store.objects.values().filter(is_abandoned);
            jobs.extend(abandoned.map(|object| Self::Remove(kind, Box::new(object.clone()))));
        }
        jobs
    }

    /// The writes that a record needs, if any. Without a publication, its DNSEndpoints stay as they are.
    pub fn update(
        state: &State,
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
            (0..ENDPOINT_KINDS.len()).for_each(|kind| update.compare(state, kind, publication));
        }
        (!update.endpoints.is_empty() || update.changed_status().is_some())
            .then(|| Self::Update(Box::new(update)))
    }

    pub async fn run(self, host: &Cluster) -> Published {
        let mut outcome = Published::default();
        match self {
            Self::Update(update) => update.run(host, &mut outcome).await,
            Self::Remove(kind, object) => {
                let (resource, key) = (&ENDPOINT_KINDS[kind], object.metadata.key());
                tracing::info!("deleting {resource} {key}, whose record is gone");
                match host
                    .api(resource, key.namespace.as_str())
                    .delete_with(&key.name, unchanged(&object.metadata))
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

/// Spares an object that has been orphaned since it was read.
fn unchanged(read: &Meta) -> DeleteOptions {
    let (uid, resource_version) = (Some(read.uid.clone()), Some(read.resource_version.clone()));
    DeleteOptions {
        preconditions: Some(Preconditions {
            uid,
            resource_version,
        }),
        ..DeleteOptions::default()
    }
}

impl Update {
    fn compare(&mut self, state: &State, kind: usize, publication: &Publication) {
        let (store, resource) = (&state.endpoints[kind], &ENDPOINT_KINDS[kind]);
        let key = self.source.endpoint_key(&self.record.metadata.key());
        match store.failure().filter(|_| kind == EXTERNAL) {
            Some(error) if error.is_not_found() => return,
            Some(error) if !store.loaded => {
                return self.problems.add(
                    Fault::PublishFailed,
                    format!("{resource} cannot be read: {}", error.cause),
                );
            }
            _ => {}
        }
        let live = store.objects.get(&key);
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
            let (resource, key) = (&ENDPOINT_KINDS[kind], wanted.metadata.key());
            tracing::debug!("writing {resource} {key}");
            let api = host.api(resource, key.namespace.as_str());
            let is_new = wanted.metadata.uid.is_empty();
            match if is_new {
                api.create(&wanted).await
            } else {
                api.replace(&key.name, &wanted).await
            } {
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
        let (resource, read) = (self.source.record_kind(), &self.record.metadata);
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
    /// Puts the replies into the caches, so that the next pass need not wait for the watches. Returns the failures.
    pub fn remember(self, state: &mut State) -> Vec<String> {
        for (kind, change) in self.endpoints {
            state.replan |= state.endpoints[kind].apply(change);
        }
        if let Some((source, record)) = self.record {
            state
                .records
                .entry(source)
                .or_default()
                .apply(Change::Applied(record));
        }
        self.failures
    }
}
