//! From the members' reports back to the host: finalizers and statuses first, then records and Events.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    state::Fleet,
    tracked::{HostWrite, Phase, Propagating, Sent, Tracked},
};
use crate::{
    api::{
        Meta,
        code::Reason,
        error::Error,
        federated::{ClusterEntry, FederatedObject, FederatedStatus},
        names,
    },
    engine::{
        agenda::{Agenda, Item},
        event::{self, Event},
        key::{Key, Name},
        member::{Looked, MemberSync, Members, VISITS_AT_ONCE},
        queue::Urgency,
        sighting::{StatusCollection, revision},
        task::{ObjectWrite, RecordsWritten, Task, TaskId},
        time::{Backoff, Now},
        visit::{Operation, VisitResult},
    },
    plan::{
        self, Standing,
        removal::{brake::Brake, replacements::starts_without_data},
        rollout::Tombstone,
    },
};

/// The host takes a finalizer and a status for each object, where a member takes one write.
const WRITES_AT_ONCE: usize = 2 * VISITS_AT_ONCE;
/// No other work for this long is a pause, in which records are written.
const PAUSE: Duration = Duration::from_millis(200);
/// Without a pause, what has waited this long is written one at a time.
const OVERDUE: Duration = Duration::from_secs(10);

/// What an object needs written to the host.
enum Due {
    Finalizer { is_wanted: bool },
    Status(Box<FederatedStatus>),
}

/// Taking in.
impl Fleet {
    /// Records what a visit did. `is_repeated` says whether the visit before it ended with the same code.
    pub fn visited(
        &mut self,
        key: &Key,
        member: &Name,
        result: &VisitResult,
        is_repeated: bool,
        now: Instant,
    ) {
        self.writes.busy_at = now;
        let Some(target) = self.running_type(key).map(|kind| &kind.spec.target) else {
            return;
        };
        let name = if target.namespaced {
            key.object().to_string()
        } else {
            key.name.to_string()
        };
        let copy = format!("{} {name:?} in cluster {member:?}", target.kind);
        let mut events = Vec::new();
        match result {
            VisitResult::Failed { code, message } if !is_repeated => {
                tracing::warn!("{code}: {copy}: {message}")
            }
            VisitResult::Spared(why) => {
                tracing::warn!("{copy} stays: {why}");
                events.push(Event::warning(
                    Reason::KeptForContents,
                    &format!("{copy} stays: {why}"),
                ));
            }
            _ => {}
        }
        events.extend(
            result
                .operation()
                .map(|operation| announce(operation, &copy)),
        );
        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        for event in events {
            tracked.records.note(event);
        }
        if let VisitResult::InPlace {
            entry, versions, ..
        } = result
        {
            let mut entry = entry.clone();
            entry.cluster_name = member.to_string();
            tracked.records.enter(entry, versions);
        }
    }

    pub fn take_report(&mut self, key: &Key, member: &Name, looked: Looked) {
        let Some(Phase::Propagating(propagating)) =
            self.objects.get_mut(key).map(|it| &mut it.phase)
        else {
            return;
        };
        propagating.status_is_stale |= looked.progress_changed;
        propagating.status_is_stale |= match looked.is_awaited {
            true => propagating.unreported.insert(member.clone()),
            false => propagating.unreported.remove(member),
        };
    }

    pub fn object_written(
        &mut self,
        task: TaskId,
        key: Key,
        stored: Result<Meta, Error>,
        agenda: &mut Agenda,
    ) {
        let Some(tracked) = self.objects.get_mut(&key) else {
            return;
        };
        let sent = match std::mem::replace(&mut tracked.host, HostWrite::Idle) {
            HostWrite::Sent(sent) if sent.task.is(task) => sent,
            other => return tracked.host = other,
        };
        let earlier = tracked.host_failure.take();
        match stored {
            Ok(stored) => {
                tracked.plan_is_stale |=
                    tracked.plan_reads_status(self.dependencies.takes_any(&key));
                tracked.take_in(*sent, stored);
            }
            Err(_) if tracked.object.metadata.resource_version != sent.based_on => {}
            Err(error) => {
                if earlier.is_none() && !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!(
                        "cannot update {} {}: {error}",
                        tracked.object.kind,
                        key.object()
                    );
                    if sent.status.is_none() {
                        tracked.records.note(Event::warning(
                            Reason::EnsureFinalizerError,
                            &error.cause.to_string(),
                        ));
                    }
                }
                let backoff = Backoff::after(earlier.map(|earlier| earlier.0), agenda.now.instant);
                tracked.host_failure = Some(Box::new((backoff, error.cause.to_string())));
            }
        }
        self.writes.busy_at = agenda.now.instant;
        agenda.add(Item::Object(key));
    }

    pub fn records_written(
        &mut self,
        task: TaskId,
        key: &Key,
        written: RecordsWritten,
        agenda: &mut Agenda,
    ) {
        if let Some(tracked) = self.objects.get_mut(key) {
            tracked
                .records
                .written(task, key, written, agenda.now.instant);
            self.queue_writes(key, agenda);
        }
    }

    pub fn policy_statuses_written(&mut self, task: TaskId, all: bool, now: Instant) {
        self.writes.policy_statuses.written(task, all, now);
    }

    /// A visit has begun, so this is no pause.
    pub fn note_work(&mut self, now: Instant) {
        self.writes.busy_at = now;
    }
}

impl Tracked {
    /// What was written counts as stored even if an older CRD pruned it, or it would be written for ever.
    fn take_in(&mut self, sent: Sent, stored: Meta) {
        if let Some(event) = sent.event {
            self.records.note(event);
        }
        let metadata = &mut self.object.metadata;
        if metadata.resource_version != sent.based_on && revision(metadata) != revision(&stored) {
            return;
        }
        metadata.resource_version = stored.resource_version;
        metadata.finalizers = stored.finalizers;
        match sent.status {
            Some(status) => self.object.status = status,
            // The reply to the write that ends an object shows it as it was before.
            None if metadata.is_terminating() => metadata
                .finalizers
                .retain(|name| name != names::SYNC_FINALIZER),
            None => {}
        }
    }
}

/// Writing.
impl Fleet {
    /// Queues what an object needs written, now that its members have reported.
    pub fn queue_writes(&mut self, key: &Key, agenda: &mut Agenda) {
        let now = agenda.now.instant;
        let Some(tracked) = self
            .objects
            .get_mut(key)
            .filter(|it| !Tombstone::is_ghost(&it.object))
        else {
            return;
        };
        if tracked.has_news_for_the_host() {
            // Copies wait for a finalizer, so that goes ahead of the statuses of other new objects.
            let urgency = match (&tracked.phase, tracked.urgency) {
                (Phase::NeedsFinalizer, urgency) | (_, urgency @ Urgency::Edit) => urgency,
                _ => Urgency::Backlog,
            };
            match (&tracked.host, tracked.host_failure.as_deref()) {
                (_, Some((backoff, _))) if backoff.until > now => {
                    agenda.add_at(backoff.until, Item::Object(key.clone()))
                }
                (HostWrite::Sent(_), _) => {}
                (HostWrite::Queued(queued), _) if *queued <= urgency => {}
                _ => {
                    tracked.host = HostWrite::Queued(urgency);
                    self.writes.queue.push(key.clone(), urgency);
                }
            }
        }
        if tracked.is_pending() {
            return;
        }
        tracked.urgency = Urgency::Backlog;
        if tracked.records.want_a_turn() {
            match tracked.records.enqueue(now) {
                Ok(()) => self.writes.backlog.push_back((now, key.clone())),
                Err(later) => agenda.add_at(later, Item::Object(key.clone())),
            }
        }
    }

    /// Starts as many writes as the host has room for.
    pub fn start_writes(&mut self, members: &Members, is_stopping: bool, agenda: &mut Agenda) {
        while self.writes.turns.taken() < WRITES_AT_ONCE
            && let Some(key) = self.writes.queue.pop()
        {
            self.start_object_write(&key, members, agenda);
        }
        let now = agenda.now.instant;
        while self.records_due(is_stopping).is_some_and(|due| due <= now)
            && let Some((_, key)) = self.writes.backlog.pop_front()
        {
            self.start_records_write(&key, agenda);
        }
        if self
            .policy_statuses_due(is_stopping)
            .is_some_and(|due| due <= now)
        {
            let objects = self.objects.values().map(|tracked| &tracked.object);
            self.writes
                .policy_statuses
                .write(self.policies.current(), objects, agenda);
        }
    }

    /// When something that waits for a pause may next be written.
    pub fn next_write(&self, is_stopping: bool) -> Option<Instant> {
        self.records_due(is_stopping)
            .into_iter()
            .chain(self.policy_statuses_due(is_stopping))
            .min()
    }

    /// When a rollout is next to be looked at.
    pub fn next_rollout_step(&self) -> Option<Instant> {
        self.units.next_due()
    }

    fn records_due(&self, is_stopping: bool) -> Option<Instant> {
        let (since, _) = self.writes.backlog.front()?;
        self.turn_of(*since, self.writes.backlog_turns.taken(), is_stopping)
    }

    fn policy_statuses_due(&self, is_stopping: bool) -> Option<Instant> {
        let since = self
            .writes
            .policy_statuses
            .waiting_since()
            .filter(|_| !self.kinds.are_loading())?;
        self.turn_of(since + PAUSE, 0, is_stopping)
    }

    /// When something that has waited since then may be written, given how many such writes are under way.
    fn turn_of(&self, since: Instant, under_way: usize, is_stopping: bool) -> Option<Instant> {
        let pause = if is_stopping {
            since
        } else {
            since.max(self.writes.busy_at + PAUSE)
        };
        match under_way {
            0 => Some(pause.min(since + OVERDUE)),
            1..VISITS_AT_ONCE => Some(pause),
            _ => None,
        }
    }

    fn start_records_write(&mut self, key: &Key, agenda: &mut Agenda) {
        let (Some(kind), Some(tracked)) = (self.kinds.get(&key.kind), self.objects.get_mut(key))
        else {
            return;
        };
        if !tracked.records.take_turn() || tracked.is_pending() {
            return;
        }
        let writes = &mut self.writes;
        tracked.records.limit_event(|event| {
            let limit = if event.is_warning {
                &mut writes.warnings
            } else {
                &mut writes.events
            };
            limit.take(agenda.now.instant)
        });
        tracked.records.write(
            key,
            &kind.running,
            &tracked.object.metadata.uid,
            &writes.backlog_turns,
            agenda,
        );
    }

    /// What to write is worked out only now, so that all the news since it was queued costs one status.
    fn start_object_write(
        &mut self,
        key: &Key,
        members: &Members,
        agenda: &mut Agenda,
    ) -> Option<()> {
        let kind = self.running_type(key)?.clone();
        let tracked = self
            .objects
            .get(key)
            .filter(|it| matches!(it.host, HostWrite::Queued(_)))?;
        let has_news = tracked.has_news_for_the_host();
        let due = has_news
            .then(|| self.due(key, tracked, members, agenda.now))
            .flatten();

        let tracked = self.objects.get_mut(key)?;
        tracked.host = HostWrite::Idle;
        if let (Phase::Propagating(propagating), true) = (&mut tracked.phase, has_news) {
            propagating.status_is_stale = false;
            if kind.collection == StatusCollection::IntoAnObject
                && !tracked.object.metadata.is_terminating()
            {
                tracked.records.collect(collected_statuses(key, members));
            }
        }
        if let Some(due) = due {
            let object = &tracked.object;
            let (write, status) = match due {
                Due::Finalizer { is_wanted } => (
                    ObjectWrite::Finalizers(with_finalizer(object, is_wanted)),
                    None,
                ),
                Due::Status(status) => (
                    ObjectWrite::Status(Box::new((object.metadata.clone(), (*status).clone()))),
                    Some(*status),
                ),
            };
            tracked.host = HostWrite::Sent(Box::new(Sent {
                task: agenda.start_in_turn(
                    Task::WriteObject(key.clone(), kind, write),
                    &self.writes.turns,
                ),
                based_on: object.metadata.resource_version.clone(),
                event: status
                    .as_ref()
                    .and_then(|new| event::of_status_change(&object.metadata, &object.status, new)),
                status,
            }));
            self.writes.busy_at = agenda.now.instant;
        }
        self.queue_writes(key, agenda);
        Some(())
    }

    fn due(&self, key: &Key, tracked: &Tracked, members: &Members, now: Now) -> Option<Due> {
        let (object, plan) = (&tracked.object, tracked.plan()?);
        let status = match &tracked.phase {
            Phase::Unplanned | Phase::Idle => return None,
            Phase::NeedsFinalizer => return Some(Due::Finalizer { is_wanted: true }),
            Phase::StoringDecision => FederatedStatus {
                scheduling: plan.ruling.decision.clone(),
                ..object.status.clone()
            },
            Phase::Propagating(propagating) => {
                let standing = |member| self.standing(key, tracked, propagating, member);
                let standings: Vec<_> = members.values().filter_map(standing).collect();
                if standings.is_empty() && object.metadata.is_terminating() {
                    return Some(Due::Finalizer { is_wanted: false });
                }
                plan::status::status(object, plan, standings, now.in_whole_seconds())
            }
        };
        (status != object.status).then(|| Due::Status(Box::new(status)))
    }

    /// `None` for a member that has no copy and should have none.
    fn standing(
        &self,
        key: &Key,
        tracked: &Tracked,
        propagating: &Propagating,
        member: &MemberSync,
    ) -> Option<Standing> {
        let (object, plan) = (&tracked.object, tracked.plan()?);
        let (name, report) = (&member.record().metadata.name, member.report(key)?);
        let reported = report.entry(object.status.entry(name))?;
        let is_collected = self.running_type(key)?.collection == StatusCollection::IntoTheOwner;
        let entry = ClusterEntry {
            name: name.clone(),
            needed_by: self.needed_by(key, tracked, name),
            arriving: propagating.awaited.binary_search(name).is_ok(),
            without_data: starts_without_data(object, plan, name, member.running(key)),
            delayed_since: self.brakes.of(key, name).and_then(Brake::since),
            remote_status: is_collected
                .then(|| status_of(member, key))
                .flatten()
                .filter(Value::is_object),
            ..reported
        };
        Some(Standing {
            entry,
            replicas: report.sighting.and_then(|it| it.health.replicas),
            state: report.state,
            is_down: member.is_down(&key.kind),
        })
    }

    /// A type is forgotten only once it is seen not to need a copy that is there for another reason.
    fn needed_by(&self, key: &Key, tracked: &Tracked, member: &str) -> BTreeSet<String> {
        let before = tracked
            .object
            .status
            .entry(member)
            .into_iter()
            .flat_map(|entry| &entry.needed_by);
        let stays = |kind: &&String| {
            !tracked.plan().is_some_and(|plan| plan.selects(member))
                || !self.kinds.known().contains(kind)
        };
        self.dependencies
            .types_needing(key, member)
            .chain(before.filter(stays).cloned())
            .collect()
    }
}

fn with_finalizer(object: &FederatedObject, is_wanted: bool) -> Box<FederatedObject> {
    let mut object = Box::new(object.clone());
    let finalizers = &mut object.metadata.finalizers;
    finalizers.retain(|name| name != names::SYNC_FINALIZER);
    if is_wanted {
        finalizers.push(names::SYNC_FINALIZER.to_owned());
    }
    object
}

fn status_of(member: &MemberSync, key: &Key) -> Option<Value> {
    serde_json::from_str(member.sighting(key)?.status.as_ref()?.get()).ok()
}

fn collected_statuses(key: &Key, members: &Members) -> Value {
    let listed = members
        .iter()
        .filter(|(_, member)| member.has_listed(&key.kind));
    listed.map(|(name, member)| json!({"clusterName": name, "status": status_of(member, key).unwrap_or(json!({}))})).collect()
}

/// Logs what was done to a copy, and returns the Event for it.
fn announce(operation: Operation, copy: &str) -> Event {
    let (reason, verb) = match operation {
        Operation::Create => (Reason::CreateInCluster, "Creating"),
        Operation::Adopt => (Reason::UpdateInCluster, "Adopting"),
        Operation::Update => (Reason::UpdateInCluster, "Updating"),
        Operation::Delete => (Reason::DeleteInCluster, "Deleting"),
        Operation::Unlabel => (
            Reason::RemoveManagedLabelFromInCluster,
            "Removing the managed label from",
        ),
    };
    let message = format!("{verb} {copy}");
    match operation {
        Operation::Create | Operation::Update => tracing::debug!("{message}"),
        Operation::Adopt | Operation::Delete | Operation::Unlabel => tracing::info!("{message}"),
    }
    Event::normal(reason, &message)
}
