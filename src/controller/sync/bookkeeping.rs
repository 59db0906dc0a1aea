//! What nobody waits for: PropagatedVersions, Services' status objects and Events. It is written in pauses.

use std::{collections::VecDeque, time::Duration};

use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{
    Engine, Message,
    lane::{CONCURRENCY, Job},
    tracked::{Backoff, Key, Planned},
};
use crate::{
    api::{
        Meta, Partial,
        federated::FederatedObject,
        type_config::FederatedType,
        version::{ClusterVersion, PropagatedVersion, VersionStatus},
    },
    cluster::{Cluster, Error, Ignored},
    controller::events::Event,
    plan::{Proof, SpecVersions},
};

/// No other work for this long is a pause.
const PAUSE: Duration = Duration::from_millis(200);
/// Without a pause, what has waited this long is written one at a time.
const OVERDUE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Books {
    record: Option<VersionStatus>,
    /// The UID of the object that the record is about.
    owner: String,
    record_is_stale: bool,
    /// The stored record's name and resourceVersion.
    stored_as: Option<(String, String)>,
    /// The members' statuses, and whether they are yet to be stored.
    collected: Option<Box<(Value, bool)>>,
    event: Option<Box<Event>>,
    queued: bool,
    job: Option<Job>,
    backoff: Option<Backoff>,
}

pub struct Outcome {
    record: Option<Result<Meta, Error>>,
    collected: Option<Result<(), Error>>,
}

impl Books {
    pub fn stored(record: PropagatedVersion) -> Self {
        let Meta {
            name,
            resource_version,
            owner_references,
            ..
        } = record.metadata;
        let owner = owner_references
            .into_iter()
            .next()
            .map(|owner| owner.uid)
            .unwrap_or_default();
        Self {
            record: record.status,
            owner,
            stored_as: Some((name, resource_version)),
            ..Self::default()
        }
    }

    pub fn record(&self) -> Option<&VersionStatus> {
        self.record.as_ref()
    }

    /// Keeps the record exact: it has the current digests, and only entries that are about the current wanted copies.
    pub fn align(&mut self, object: &FederatedObject, planned: &Planned) {
        if self.owner != object.metadata.uid {
            (self.record, self.stored_as, self.collected) = (None, None, None);
            self.owner.clone_from(&object.metadata.uid);
        }
        if object.metadata.is_terminating() {
            self.record_is_stale = false;
            return;
        }
        // What was written stays so, whatever the mistake that keeps the object from being placed.
        if planned.plan.is_undecided() {
            return;
        }
        let stands = |entry: &&ClusterVersion| match planned.intent(&entry.cluster_name) {
            Some(Ok(intent)) => {
                Proof::find(
                    self.record(),
                    &entry.cluster_name,
                    &planned.versions,
                    intent,
                ) != Proof::None
            }
            _ => false,
        };
        if self.record().is_some_and(|record| {
            planned.versions.are_in(record)
                && record.cluster_versions.iter().all(|entry| stands(&entry))
        }) {
            return;
        }
        let cluster_versions = self
            .record
            .iter()
            .flat_map(|record| &record.cluster_versions)
            .filter(stands)
            .cloned()
            .collect();
        let SpecVersions {
            template,
            overrides,
        } = planned.versions.clone();
        self.record = Some(VersionStatus {
            template_version: template,
            overrides_version: overrides,
            cluster_versions,
        });
        self.record_is_stale = true;
    }

    /// Records a write that was made from a spec with these digests.
    pub fn enter(&mut self, entry: ClusterVersion, versions: &SpecVersions) {
        let Some(record) = self
            .record
            .as_mut()
            .filter(|record| !entry.digest.is_empty() || versions.are_in(record))
        else {
            return;
        };
        let entries = &mut record.cluster_versions;
        if !entries.contains(&entry) {
            entries.retain(|other| other.cluster_name != entry.cluster_name);
            entries.reserve_exact(1);
            entries.insert(
                entries.partition_point(|other| other.cluster_name < entry.cluster_name),
                entry,
            );
            self.record_is_stale = true;
        }
    }

    pub fn note(&mut self, event: Event) {
        event.join(&mut self.event);
    }

    pub fn collect<'a>(&mut self, statuses: impl Iterator<Item = (&'a str, Option<&'a RawValue>)>) {
        let parsed = |status: Option<&RawValue>| {
            status
                .and_then(|status| serde_json::from_str(status.get()).ok())
                .unwrap_or(json!({}))
        };
        let all: Value = statuses
            .map(|(member, status)| json!({"clusterName": member, "status": parsed(status)}))
            .collect();
        if self
            .collected
            .as_ref()
            .is_none_or(|collected| collected.0 != all)
        {
            self.collected = Some(Box::new((all, true)));
        }
    }

    pub fn wants_turn(&self) -> bool {
        let is_behind = self.record_is_stale
            || self.event.is_some()
            || self.collected.as_ref().is_some_and(|collected| collected.1);
        is_behind && !self.queued && self.job.is_none()
    }

    /// Joins the backlog, or says when it may.
    pub fn queue(
        &mut self,
        key: &Key,
        now: Instant,
        backlog: &mut VecDeque<(Instant, Key)>,
    ) -> Option<Instant> {
        let later = self
            .backoff
            .map(|backoff| backoff.until)
            .filter(|until| *until > now);
        if later.is_none() {
            backlog.push_back((now, key.clone()));
            self.queued = true;
        }
        later
    }
}

impl Engine {
    /// When something that has waited since then may be written, given how many such writes are under way.
    fn turn_of(&self, since: Instant, under_way: usize) -> Option<Instant> {
        let pause = (self.busy_at + if self.stopping { Duration::ZERO } else { PAUSE }).max(since);
        (under_way < CONCURRENCY).then(|| {
            if under_way == 0 {
                pause.min(since + OVERDUE)
            } else {
                pause
            }
        })
    }

    fn backlog_due(&self) -> Option<Instant> {
        self.turn_of(self.backlog.front()?.0, self.booking.taken())
    }

    fn counts_due(&self) -> Option<Instant> {
        let is_loading = self
            .kinds
            .as_ref()?
            .values()
            .any(|kind| matches!(kind.objects, super::lane::Load::Loading));
        let since = self
            .policies
            .counts_stale_since
            .filter(|_| self.policies.storing_counts.is_none() && !is_loading)?;
        self.turn_of(since + PAUSE, 0)
    }

    pub(super) fn bookkeeping_due(&self) -> Option<Instant> {
        self.backlog_due()
            .into_iter()
            .chain(self.counts_due())
            .min()
    }

    pub(super) fn keep_books(&mut self, now: Instant) {
        while self.backlog_due().is_some_and(|due| due <= now)
            && let Some((_, key)) = self.backlog.pop_front()
        {
            self.start_booking(key, now);
        }
        if self.counts_due().is_some_and(|due| due <= now) {
            self.store_counts();
        }
    }

    fn start_booking(&mut self, key: Key, now: Instant) -> Option<()> {
        let (job, kind, host) = (
            self.new_id(),
            self.kind(&key.kind)?.spec.clone(),
            self.context.host.clone(),
        );
        let tracked = self.objects.get_mut(&key)?;
        let books = &mut tracked.books;
        books.queued = false;
        let Some(object) = &tracked.object else {
            *books = Books::default();
            return None;
        };
        if tracked.is_pending || books.job.is_some() {
            return None;
        }
        let owner = Meta {
            uid: object.metadata.uid.clone(),
            ..Meta::named(&key.namespace, &key.name)
        };
        let record = books
            .record
            .clone()
            .filter(|_| std::mem::take(&mut books.record_is_stale))
            .map(|record| (record, books.stored_as.clone()));
        let collected = books
            .collected
            .as_mut()
            .and_then(|collected| std::mem::take(&mut collected.1).then(|| collected.0.clone()));
        let event = books
            .event
            .take()
            .filter(|event| self.allowances[usize::from(event.is_warning)].take(now));
        books.job = Some(self.booking.start(job, &self.post, async move {
            let mut outcome = Outcome {
                record: None,
                collected: None,
            };
            if let Some((record, stored_as)) = record {
                outcome.record = Some(store_record(&host, &kind, &owner, &record, stored_as).await);
            }
            if let Some(collected) = collected {
                outcome.collected = Some(store_collected(&host, &kind, &owner, collected).await);
            }
            if let Some(event) = event {
                event.record(&host, &kind.federated, &owner).await;
            }
            Message::Booked {
                key,
                job,
                outcome: Box::new(outcome),
            }
        }));
        Some(())
    }

    pub(super) fn booked(&mut self, key: Key, job: u64, outcome: Outcome) {
        let Some(books) = self.objects.get_mut(&key).map(|tracked| &mut tracked.books) else {
            return;
        };
        if books.job.take_if(|running| running.id == job).is_none() {
            return;
        }
        let previous = books.backoff.take();
        // What the server finds invalid, such as a name that is too long, would be so again.
        let mut is_worth_retrying = |error: Error| {
            if previous.is_none() {
                tracing::debug!(
                    "cannot store the records of {} {}: {error}",
                    key.kind,
                    key.object()
                );
            }
            books.backoff = Some(Backoff::after(previous, Instant::now()));
            error.code() != Some(422)
        };
        match outcome.record {
            Some(Ok(stored)) => books.stored_as = Some((stored.name, stored.resource_version)),
            Some(Err(error)) => books.record_is_stale |= is_worth_retrying(error),
            None => {}
        }
        if let (Some(Err(error)), Some(collected)) = (outcome.collected, &mut books.collected) {
            collected.1 |= is_worth_retrying(error);
        }
        if books.wants_turn() {
            self.dirty.insert(key);
        }
    }
}

async fn store_record(
    host: &Cluster,
    kind: &FederatedType,
    owner: &Meta,
    status: &VersionStatus,
    stored_as: Option<(String, String)>,
) -> Result<Meta, Error> {
    let resource = kind.version_kind();
    let api = host
        .api(&resource, owner.namespace.as_str())
        .metadata_only();
    if let Some((name, resource_version)) = stored_as {
        match api
            .replace_status::<Partial>(
                &resource,
                &Meta {
                    resource_version,
                    ..Meta::named(&owner.namespace, &name)
                },
                status,
            )
            .await
        {
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            stored => return stored.map(|stored| stored.metadata),
        }
    }
    let mut record = PropagatedVersion {
        api_version: resource.api_version(),
        kind: resource.kind.to_string(),
        metadata: Meta {
            owner_references: vec![owner.as_owner(&kind.federated)],
            ..Meta::named(&owner.namespace, &kind.version_name(&owner.name))
        },
        status: None,
    };
    let mut names = [format!("{}.{}", record.metadata.name, kind.federated.group)].into_iter();
    let stored: Partial = loop {
        let found: PropagatedVersion = match api.create(&record).await {
            Err(error) if error.is_already_exists() => api.require(&record.metadata.name).await?,
            created => break created?,
        };
        // A kind of the same name in another group got there first.
        if !found.is_of(kind)
            && !found.metadata.owner_references.is_empty()
            && let Some(name) = names.next()
        {
            record.metadata.name = name;
            continue;
        }
        record.metadata.resource_version = found.metadata.resource_version;
        break api.replace(&record.metadata.name, &record).await?;
    };
    api.replace_status(&resource, &stored.metadata, status)
        .await
        .map(|stored: Partial| stored.metadata)
}

async fn store_collected(
    host: &Cluster,
    kind: &FederatedType,
    owner: &Meta,
    collected: Value,
) -> Result<(), Error> {
    let Some(resource) = &kind.status_type else {
        return Ok(());
    };
    let api = host.api(resource, owner.namespace.as_str());
    let metadata = Meta {
        owner_references: vec![owner.as_owner(&kind.federated)],
        ..Meta::named(&owner.namespace, &owner.name)
    };
    let wanted = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "clusterStatus": collected});
    let Some(stored) = api.get::<Value>(&owner.name).await? else {
        return api.create::<Ignored>(&wanted).await.map(drop);
    };
    let mut updated = stored.clone();
    json_patch::merge(&mut updated, &wanted);
    if updated != stored {
        api.replace::<Ignored>(&owner.name, &updated).await?;
    }
    Ok(())
}
