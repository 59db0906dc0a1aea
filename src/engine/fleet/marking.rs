//! Writing the marks and the DataRecords that plans ask for, and deleting a record once all its data is gone.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{data::DataRecord, moves::ObjectName},
    engine::{
        agenda::{Agenda, Item, Running, TaskCount},
        member::Members,
        task::{DataRecordWrite, Task, TaskId},
        time::Backoff,
    },
    plan::{
        data::{records::Listing, sight::Reading},
        host::Host,
        key::{Key, Name},
        planner::{Phase, Planner},
    },
};

/// In each cluster.
const WRITES_AT_ONCE: usize = 4;

/// A member, or else the host.
type Cluster = Option<Name>;

#[derive(Default)]
pub struct Marking {
    /// Of the records. It runs only once some workload has claims.
    watch: Option<Running>,
    /// The workloads that may need a write.
    due: BTreeSet<Key>,
    attempts: BTreeMap<Key, BTreeMap<Cluster, Attempt>>,
    running: BTreeMap<Cluster, TaskCount>,
    /// Whether the data of some record without a workload may be gone by now.
    is_sweep_due: bool,
}

/// The last write for one workload in one cluster.
struct Attempt {
    /// Until it has replied.
    task: Option<Running>,
    /// The versions that it replaces. The same write is not made again before its backoff has passed.
    basis: String,
    backoff: Option<Backoff>,
}

/// What the writes are worked out from.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub host: &'a Host<'a>,
    pub planner: &'a Planner,
    pub members: &'a Members,
}

impl Marking {
    /// A workload with claims has a new plan.
    pub fn replanned(&mut self, key: &Key, host: &Host, agenda: &mut Agenda) {
        let namespace = host.system_namespace().to_owned();
        self.watch
            .get_or_insert_with(|| agenda.start(Task::WatchDataRecords(namespace)));
        self.due.insert(key.clone());
    }

    /// Whether some workload has, or had, claims.
    pub fn is_at_work(&self) -> bool {
        self.watch.is_some()
    }

    pub fn ask_for_sweep(&mut self) {
        self.is_sweep_due = self.is_at_work();
    }

    pub fn is_settled(&self, attempts: u32) -> bool {
        let mut all = self.attempts.values().flat_map(BTreeMap::values);
        all.all(|attempt| {
            attempt
                .backoff
                .is_some_and(|backoff| backoff.attempts >= attempts)
                && attempt.task.is_none()
        })
    }

    pub fn written(&mut self, task: TaskId, key: &Key, agenda: &mut Agenda) {
        let attempts = self
            .attempts
            .get_mut(key)
            .into_iter()
            .flat_map(BTreeMap::values_mut);
        for attempt in attempts {
            if attempt.task.take_if(|running| running.is(task)).is_some() {
                let backoff = Backoff::after(attempt.backoff, agenda.now.instant);
                attempt.backoff = Some(backoff);
                agenda.add_at(backoff.until, Item::Object(key.clone()));
            }
        }
    }

    pub fn start(&mut self, scene: Scene, agenda: &mut Agenda) {
        if std::mem::take(&mut self.is_sweep_due) {
            let records = scene.host.data_records().iter();
            let keys = records.map(|record| key_of(&record.spec.workload));
            self.due.extend(keys.filter(|key| scene.has_no_claims(key)));
        }
        for key in std::mem::take(&mut self.due) {
            if self.start_for(&key, scene, agenda) {
                self.due.insert(key);
            }
        }
    }

    /// Says whether anything remains to be done.
    fn start_for(&mut self, key: &Key, scene: Scene, agenda: &mut Agenda) -> bool {
        let Some(writes) = scene.writes(key, agenda) else {
            return true;
        };
        let mut attempts = self.attempts.remove(key).unwrap_or_default();
        attempts.retain(|cluster, attempt| attempt.task.is_some() || writes.contains_key(cluster));
        let remains = !writes.is_empty() || !attempts.is_empty();
        for (cluster, (basis, task)) in writes {
            let last = attempts.get(&cluster);
            let backoff = last
                .filter(|last| last.basis == basis)
                .and_then(|last| last.backoff);
            let running = self.running.entry(cluster.clone()).or_default();
            if last.is_some_and(|last| last.task.is_some())
                || backoff.is_some_and(|backoff| backoff.until > agenda.now.instant)
                || running.running() >= WRITES_AT_ONCE
            {
                continue;
            }
            let task = Some(agenda.start_counted(task, running));
            attempts.insert(
                cluster,
                Attempt {
                    task,
                    basis,
                    backoff,
                },
            );
        }
        if !attempts.is_empty() {
            self.attempts.insert(key.clone(), attempts);
        }
        remains
    }
}

impl Scene<'_> {
    /// Each with its basis. `None` until the workload's plan is acted on.
    fn writes(self, key: &Key, agenda: &Agenda) -> Option<BTreeMap<Cluster, (String, Task)>> {
        let stored = self.host.data_records().of(&workload_of(key));
        let of_record = |spec| {
            let before = stored.map(|record| record.metadata.clone());
            let basis = before
                .as_ref()
                .map(|before| before.resource_version.clone());
            let write = DataRecordWrite {
                key: key.clone(),
                namespace: self.host.system_namespace().to_owned(),
                before,
                spec,
            };
            (
                None,
                (
                    basis.unwrap_or_default(),
                    Task::WriteDataRecord(Box::new(write)),
                ),
            )
        };
        let mut writes = BTreeMap::new();
        let id = self.host.find(key).map(|stored| stored.id);
        let Some((id, data)) = id.and_then(|id| Some((id, self.planner.plan(id)?.data.as_ref()?)))
        else {
            if self.has_no_claims(key)
                && stored.is_some_and(|record| self.is_all_gone(record, agenda))
            {
                writes.extend([of_record(None)]);
            }
            return Some(writes);
        };
        match self.planner.phase(id) {
            Phase::Propagating => {}
            Phase::Idle => return Some(writes),
            Phase::Unplanned | Phase::NeedsFinalizer | Phase::StoringDecision => return None,
        }
        if let Some(spec) = &data.record {
            let spec = (!spec.locations.is_empty()).then(|| (**spec).clone());
            writes.extend([of_record(spec)]);
        }
        for (member, marks) in &data.marks {
            let member = Name::from(member.as_str());
            let basis = marks
                .iter()
                .map(|write| write.resource_version.as_str())
                .collect();
            let task = Task::WriteMarks(member.clone(), key.clone(), marks.clone());
            writes.insert(Some(member), (basis, task));
        }
        Some(writes)
    }

    /// Whether the federated object is known to be gone, or to name no claim any more.
    fn has_no_claims(self, key: &Key) -> bool {
        match self.host.find(key) {
            Some(stored) => (self.planner.plan(stored.id))
                .is_some_and(|plan| plan.data.is_none() && plan.problem.is_none()),
            None => self.host.can_plan(&key.kind),
        }
    }

    /// A member that has left may still have the current data, but older data there matters to nobody.
    fn is_all_gone(self, record: &DataRecord, agenda: &Agenda) -> bool {
        let spec = &record.spec;
        let is_empty = |member: &str| {
            let Some(watch) = self.members.get(member)?.claims() else {
                return Some(false);
            };
            let is_current = watch.reading(agenda.now.instant) == Reading::Current;
            Some(
                is_current
                    && watch
                        .find(&spec.workload.namespace, &spec.claims)
                        .is_empty(),
            )
        };
        *self.host.data_records().listing() == Listing::Listed
            && spec.locations.iter().all(|location| {
                is_empty(&location.member).unwrap_or(location.idle)
                    && location
                        .copies
                        .iter()
                        .all(|member| is_empty(member).unwrap_or(true))
            })
    }
}

fn key_of(workload: &ObjectName) -> Key {
    Key::new(
        &workload.kind.as_str().into(),
        &workload.namespace,
        &workload.name,
    )
}

pub fn workload_of(key: &Key) -> ObjectName {
    ObjectName {
        kind: key.kind.to_string(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
    }
}
