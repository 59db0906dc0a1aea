//! What nobody waits for: PropagatedVersions, Services' status objects and Events. They are written in pauses.

use std::{sync::Arc, time::Instant};

use serde_json::Value;

use crate::{
    api::{
        Meta,
        error::Error,
        federated::FederatedObject,
        version::{ClusterVersion, PropagatedVersion, VersionStatus},
    },
    engine::{
        agenda::{Agenda, Running, TaskCount},
        event::Event,
        running_type::RunningType,
        task::{RecordsWrite, RecordsWritten, Task, TaskId},
        time::Backoff,
    },
    plan::{Proof, SpecVersions, key::Key, planner::ObjectPlan},
};

/// Those of one object.
#[derive(Default)]
pub struct Records {
    versions: Option<Unsaved<VersionStatus>>,
    /// The UID of the object that `versions` is about.
    owner: Box<str>,
    /// The stored PropagatedVersion's name and resourceVersion.
    stored_as: Option<Box<(String, String)>>,
    /// The members' statuses.
    collected: Option<Box<Unsaved<Value>>>,
    event: Option<Box<Event>>,
    writing: Writing,
    backoff: Option<Box<Backoff>>,
}

/// A value, and whether it has yet to be stored.
struct Unsaved<T> {
    value: T,
    is_stale: bool,
}

impl<T: Clone> Unsaved<T> {
    fn take_if_stale(&mut self) -> Option<T> {
        std::mem::take(&mut self.is_stale).then(|| self.value.clone())
    }
}

/// How far their next write is.
#[derive(Default)]
enum Writing {
    #[default]
    No,
    Queued,
    Running(Box<Running>),
}

impl Records {
    pub fn stored(record: PropagatedVersion) -> Self {
        let Meta {
            name,
            resource_version,
            owner_references,
            ..
        } = record.metadata;
        Self {
            versions: record.status.map(|value| Unsaved {
                value,
                is_stale: false,
            }),
            owner: owner_references
                .first()
                .map_or("", |owner| &owner.uid)
                .into(),
            stored_as: Some(Box::new((name, resource_version))),
            ..Self::default()
        }
    }

    pub fn versions(&self) -> Option<&VersionStatus> {
        self.versions.as_ref().map(|versions| &versions.value)
    }

    /// Keeps the versions exact: they have the current digests, and only entries that are about the wanted copies.
    pub fn align(&mut self, object: &FederatedObject, planned: &ObjectPlan) {
        if *self.owner != object.metadata.uid {
            self.owner = object.metadata.uid.as_str().into();
            self.versions = None;
            self.stored_as = None;
            self.collected = None;
        }
        // A rollout may still keep the copies of an object that is being deleted.
        if object.metadata.is_terminating() && planned.plan.staging.is_none() {
            self.versions
                .iter_mut()
                .for_each(|versions| versions.is_stale = false);
            return;
        }
        // What was written stays so, whatever the mistake that keeps the object from being placed.
        if planned.plan.is_undecided() {
            return;
        }
        let old = self.versions();
        let stands = |entry: &&ClusterVersion| match planned.wanted_digest(&entry.cluster_name) {
            Some(Ok(wanted_digest)) => {
                Proof::find(old, &entry.cluster_name, &planned.versions, wanted_digest)
                    != Proof::None
            }
            _ => false,
        };
        let entries = || old.into_iter().flat_map(|record| &record.cluster_versions);
        if old.is_some_and(|record| planned.versions.are_in(record))
            && entries().all(|entry| stands(&entry))
        {
            return;
        }
        let mut standing: Vec<_> = entries().filter(stands).cloned().collect();
        standing.shrink_to_fit();
        let value = VersionStatus {
            template_version: planned.versions.template.clone(),
            overrides_version: planned.versions.overrides.clone(),
            cluster_versions: standing,
        };
        self.versions = Some(Unsaved {
            value,
            is_stale: true,
        });
    }

    /// Records a write that was made from a spec with these digests.
    pub fn enter(&mut self, entry: ClusterVersion, made_from: &SpecVersions) {
        if let Some(versions) = &mut self.versions
            && (!entry.digest.is_empty() || made_from.are_in(&versions.value))
        {
            versions.is_stale |= versions.value.enter(entry);
        }
    }

    pub fn note(&mut self, event: Event) {
        event.join(&mut self.event);
    }

    pub fn collect(&mut self, value: Value) {
        if self.collected.as_ref().is_none_or(|old| old.value != value) {
            self.collected = Some(Box::new(Unsaved {
                value,
                is_stale: true,
            }));
        }
    }

    pub fn want_a_turn(&self) -> bool {
        let is_behind = self
            .versions
            .as_ref()
            .is_some_and(|versions| versions.is_stale)
            || self
                .collected
                .as_ref()
                .is_some_and(|collected| collected.is_stale)
            || self.event.is_some();
        is_behind && matches!(self.writing, Writing::No)
    }

    /// Notes that they are in the backlog, or says when they may be.
    pub fn enqueue(&mut self, now: Instant) -> Result<(), Instant> {
        match &self.backoff {
            Some(backoff) if backoff.until > now => Err(backoff.until),
            _ => {
                self.writing = Writing::Queued;
                Ok(())
            }
        }
    }

    /// Leaves the backlog, and says whether they were in it.
    pub fn take_turn(&mut self) -> bool {
        let was_queued = matches!(self.writing, Writing::Queued);
        if was_queued {
            self.writing = Writing::No;
        }
        was_queued
    }

    /// Drops the Event that is waiting, unless it is allowed.
    pub fn limit_event(&mut self, is_allowed: impl FnOnce(&Event) -> bool) {
        self.event.take_if(|event| !is_allowed(event));
    }

    pub fn write(
        &mut self,
        key: &Key,
        kind: &Arc<RunningType>,
        uid: &str,
        count: &TaskCount,
        agenda: &mut Agenda,
    ) {
        let write = RecordsWrite {
            key: key.clone(),
            kind: kind.clone(),
            owner: Meta {
                uid: uid.to_owned(),
                ..Meta::named(&key.namespace, &key.name)
            },
            versions: self.versions.as_mut().and_then(Unsaved::take_if_stale),
            stored_as: self.stored_as.as_deref().cloned(),
            collected: self
                .collected
                .as_mut()
                .and_then(|collected| collected.take_if_stale()),
            event: self.event.take(),
        };
        self.writing = Writing::Running(Box::new(
            agenda.start_counted(Task::WriteRecords(Box::new(write)), count),
        ));
    }

    pub fn written(&mut self, task: TaskId, key: &Key, written: RecordsWritten, now: Instant) {
        if !matches!(&self.writing, Writing::Running(running) if running.is(task)) {
            return;
        }
        self.writing = Writing::No;
        let earlier = self.backoff.take().map(|backoff| *backoff);
        let mut is_worth_retrying = |error: Error| {
            tracing::debug!(
                "cannot store the records of {} {}: {error}",
                key.kind,
                key.object()
            );
            self.backoff = Some(Box::new(Backoff::after(earlier, now)));
            // What the server finds invalid, such as a name that is too long, would be so again.
            error.code() != Some(422)
        };
        match (written.versions, &mut self.versions) {
            (Some(Ok(stored)), _) => {
                self.stored_as = Some(Box::new((stored.name, stored.resource_version)))
            }
            (Some(Err(error)), Some(versions)) => versions.is_stale |= is_worth_retrying(error),
            _ => {}
        }
        if let (Some(Err(error)), Some(collected)) = (written.collected, &mut self.collected) {
            collected.is_stale |= is_worth_retrying(error);
        }
    }
}
