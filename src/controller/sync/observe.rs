//! Taking in what the watches report.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::{
    Engine, Name,
    bookkeeping::Books,
    copy::Seen,
    lane::{Load, Urgency},
    tracked::{Key, Presence, Tracked, revision, slot_in},
};
use crate::cluster::Cause;
use crate::plan::health::State;
use crate::{
    api::{Meta, federated::FederatedObject, kinds, names, version::PropagatedVersion},
    cluster::Change,
};

/// How long a member may pass its health check and answer a watch with errors, before its copies are unknown.
const LAST_SIGHTINGS_SERVE: Duration = Duration::from_secs(15);

impl Engine {
    pub(super) fn observe_objects(
        &mut self,
        name: &Name,
        watch: u64,
        change: Change<FederatedObject>,
    ) {
        let Some(kind) = self
            .kinds
            .as_mut()
            .and_then(|kinds| kinds.get_mut(name))
            .filter(|kind| kind.watch == watch)
        else {
            return;
        };
        let key_of = |metadata: &Meta| Key::new(name, &metadata.namespace, &metadata.name);
        match change {
            Change::Listed {
                objects,
                unreadable,
            } => {
                let was_loaded = matches!(
                    std::mem::replace(&mut kind.objects, Load::Loaded),
                    Load::Loaded
                );
                let mut gone: BTreeSet<_> = self.keys(name, None).into_iter().collect();
                for metadata in &unreadable {
                    gone.remove(&key_of(metadata));
                }
                for object in objects {
                    let key = key_of(&object.metadata);
                    gone.remove(&key);
                    self.store_object(key, object, false);
                }
                gone.into_iter()
                    .for_each(|key| self.forget_object(key, false));
                if !was_loaded {
                    self.dirty.extend(self.objects.keys().cloned());
                }
            }
            Change::Applied(object) => self.store_object(key_of(&object.metadata), object, true),
            Change::Deleted(object) => self.forget_object(key_of(&object.metadata), true),
            Change::Failed(error) => {
                // What was loaded stays in use: a copy is still repaired, and a deletion checks with the host first.
                if matches!(kind.objects, Load::Loading) {
                    tracing::warn!("cannot list {}: {error}", kind.spec.federated);
                    kind.objects = Load::Failed(error);
                    self.dirty.extend(self.objects.keys().cloned());
                }
            }
        }
    }

    /// `is_event` is false for an item of a list, which is the truth even if its version went back.
    fn store_object(&mut self, key: Key, object: FederatedObject, is_event: bool) {
        if is_namespace(&key) {
            self.orphaned_namespaces.remove(&key.name);
        }
        let tracked = self.objects.entry(key.clone()).or_default();
        let new = &object.metadata;
        let is_edit = match tracked
            .object
            .as_ref()
            .map(|old| &old.metadata)
            .filter(|old| old.uid == new.uid)
        {
            Some(old)
                if old.resource_version == new.resource_version
                    || (is_event && revision(new) < revision(old)) =>
            {
                return;
            }
            Some(old) => super::basis::fingerprint(old) != super::basis::fingerprint(new),
            None => {
                reset(tracked);
                true
            }
        };
        if is_edit && is_event {
            tracked.urgency = tracked.urgency.min(if new.generation > 1 {
                Urgency::Edit
            } else {
                Urgency::New
            });
        }
        tracked.plan_is_stale |= is_edit;
        (tracked.object, tracked.host_failure, tracked.strays_due) = (Some(object), None, None);
        if is_edit {
            self.policies.recount();
        }
        self.dirty.insert(key);
    }

    fn forget_object(&mut self, key: Key, seen_deleted: bool) {
        let Some(tracked) = self
            .objects
            .get_mut(&key)
            .filter(|tracked| tracked.object.is_some())
        else {
            return;
        };
        // One that only limits its contents has no finalizer to keep it in sight meanwhile.
        if is_namespace(&key)
            && tracked
                .object
                .as_ref()
                .is_some_and(|it| it.metadata.flag(names::ORPHAN))
        {
            self.orphaned_namespaces.insert(key.name.clone());
        }
        reset(tracked);
        (tracked.object, tracked.books) = (None, Books::default());
        tracked.strays_due = seen_deleted.then(Instant::now);
        self.policies.recount();
        self.replan(key);
    }

    pub(super) fn observe_records(
        &mut self,
        name: &Name,
        watch: u64,
        records: Vec<PropagatedVersion>,
    ) {
        let Some(kind) = self
            .kinds
            .as_mut()
            .and_then(|kinds| kinds.get_mut(name))
            .filter(|kind| kind.watch == watch)
        else {
            return;
        };
        kind.has_records = true;
        for record in records {
            let Some(owner) = record.metadata.owner_references.first() else {
                continue;
            };
            let key = Key::new(name, &record.metadata.namespace, &owner.name);
            self.objects.entry(key).or_default().books = Books::stored(record);
        }
        self.dirty.extend(self.objects.keys().cloned());
    }

    pub(super) fn observe_copies(
        &mut self,
        member: &Name,
        kind: &Name,
        watch: u64,
        change: Change<(Key, Seen)>,
    ) {
        let Some(cache) = self
            .lanes
            .get_mut(member)
            .and_then(|lane| lane.caches.get_mut(kind))
            .filter(|cache| cache.watch == watch)
        else {
            return;
        };
        match change {
            Change::Listed { objects, .. } => {
                (cache.load, cache.failing_since) = (Load::Loaded, None);
                for key in self.keys(kind, None) {
                    if let Some(slot) = self
                        .objects
                        .get_mut(&key)
                        .and_then(|tracked| tracked.find_slot(member))
                    {
                        // The result of a job that began before this list could not be put in order with it.
                        (slot.seen, slot.newest, slot.job, slot.queued) = (None, 0, None, None);
                    }
                }
                for (key, seen) in objects {
                    slot_in(&mut self.objects.entry(key).or_default().slots, member).see(seen);
                }
                for key in self.keys(kind, None) {
                    self.copy_changed(key, true);
                }
            }
            Change::Applied((key, seen)) => {
                let tracked = self.objects.entry(key.clone()).or_default();
                let slot = slot_in(&mut tracked.slots, member);
                if seen.revision != 0 && seen.revision <= slot.newest {
                    return;
                }
                let (is_new, is_changed) = (
                    slot.seen.is_none(),
                    slot.seen
                        .as_ref()
                        .is_some_and(|old| old.version != seen.version || old.marks != seen.marks),
                );
                let ready = |seen: &Seen| seen.health.replicas.map(|replicas| replicas.ready);
                let readiness_changed = slot.seen.as_ref().map(ready) != Some(ready(&seen));
                slot.overtaken = true;
                slot.see(seen);
                if is_changed && slot.job.is_none() {
                    tracked.urgency = Urgency::Edit;
                }
                if is_new && tracked.object.is_none() {
                    tracked.strays_due.get_or_insert_with(Instant::now);
                }
                if is_changed || readiness_changed {
                    self.revisit_held(member, &key.namespace);
                }
                if is_new {
                    self.copy_appeared(&key, member);
                }
                self.copy_changed(key, readiness_changed);
            }
            Change::Deleted((key, last)) => {
                let Some(tracked) = self.objects.get_mut(&key) else {
                    return;
                };
                if let Some(slot) = tracked
                    .find_slot(member)
                    .filter(|slot| last.revision == 0 || last.revision >= slot.newest)
                {
                    let end = slot
                        .state()
                        .filter(State::has_failed)
                        .unwrap_or_else(|| last.health.given(None));
                    slot.last_words = end.cause().filter(|_| end.has_failed()).map(Into::into);
                    (slot.seen, slot.newest, slot.overtaken) = (None, last.revision, true);
                    if slot.presence != Presence::Clean {
                        slot.presence = Presence::Deleted {
                            finished: last.health.finished,
                        };
                    }
                    tracked.urgency = Urgency::Edit;
                    self.revisit_held(member, &key.namespace);
                    self.copy_changed(key, true);
                }
            }
            Change::Failed(error) => {
                // Through a short outage the last sightings serve; the health check says when a member is gone.
                let now = Instant::now();
                let is_reachable = !matches!(error.cause, Cause::Unreachable(_));
                let since = *cache.failing_since.get_or_insert(now);
                let is_lasting = is_reachable && now >= since + LAST_SIGHTINGS_SERVE;
                let is_news = match &cache.load {
                    Load::Loading => true,
                    Load::Loaded => is_lasting || matches!(error.code(), Some(403 | 404)),
                    Load::Failed(old) => old.code() != error.code(),
                };
                if is_news {
                    tracing::warn!("cannot list {kind}: {error}");
                    cache.load = Load::Failed(error);
                    for key in self.keys(kind, None) {
                        self.copy_changed(key, true);
                    }
                }
            }
        }
    }

    pub(super) fn copy_changed(&mut self, key: Key, readiness_changed: bool) {
        if let Some(tracked) = self.objects.get_mut(&key).filter(|_| readiness_changed) {
            // Replicas that are moving wait for their replacements to be ready.
            let mut shares = tracked
                .plan()
                .and_then(|plan| plan.ruling.decision.as_ref())
                .into_iter()
                .flat_map(|decision| &decision.clusters);
            tracked.plan_is_stale |=
                shares.any(|share| share.target.is_some() || share.leaving || share.arriving);
            tracked.plan_is_stale |= tracked
                .planned
                .as_ref()
                .is_some_and(|it| it.plan.ruling.awaits_members);
        }
        self.dirty.insert(key);
    }

    /// What a member refused for want of a namespace or a CRD is tried again as soon as that is there.
    pub(super) fn copy_appeared(&mut self, key: &Key, member: &str) {
        if self
            .kind(&key.kind)
            .is_some_and(|kind| kind.spec.target.is(&kinds::CRD))
        {
            self.lanes
                .get_mut(member)
                .and_then(|lane| lane.caches.remove(&key.name));
            self.watch_copies();
        }
        if *key.kind != *names::NAMESPACES_TYPE {
            return;
        }
        for key in self.contents_of(&key.name) {
            if let Some(failure) = self
                .objects
                .get_mut(&key)
                .and_then(|tracked| tracked.find_slot(member)?.failure.as_mut())
            {
                failure.backoff.until = Instant::now();
                self.dirty.insert(key);
            }
        }
    }
}

fn is_namespace(key: &Key) -> bool {
    *key.kind == *names::NAMESPACES_TYPE && key.name == key.namespace
}

/// Ends all work on behalf of an object that is gone, or that another of its name has replaced.
fn reset(tracked: &mut Tracked) {
    (tracked.host_due, tracked.host_job, tracked.consultation) = (None, None, None);
    if let Some(planned) = &mut tracked.planned {
        planned.plan = std::sync::Arc::default();
    }
    for slot in &mut tracked.slots {
        (slot.job, slot.due, slot.failure, slot.fight) = (None, None, None, None);
        slot.finished.clear();
        slot.last_words = None;
        slot.presence = if slot.seen.is_some() {
            Presence::Possible
        } else {
            Presence::Unknown
        };
    }
}
