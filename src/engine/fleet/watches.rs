//! The watch of each followed type on the host, and the list of its PropagatedVersions.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    engine::{
        agenda::{Agenda, Running},
        running_type::RunningType,
        task::{Task, TaskId},
    },
    plan::{host::Host, key::Name},
};

/// By the name of the type.
#[derive(Default)]
pub struct Watches(BTreeMap<Name, Watch>);

struct Watch {
    kind: Arc<RunningType>,
    objects: Running,
    /// Until that list has come.
    records: Option<Arc<Running>>,
}

impl Watches {
    /// Ends the watches of the `stopped` types, and starts one for each of the host's types that has none.
    pub fn follow(&mut self, host: &Host, stopped: &[Name], agenda: &mut Agenda) {
        for name in stopped {
            tracing::info!("stopped propagating {name}");
            self.0.remove(name);
        }
        // All that keep their records in one kind share one list of them.
        let mut by_record_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for kind in host
            .kinds()
            .iter()
            .filter(|kind| !self.0.contains_key(&kind.name))
        {
            if kind.spec.enabled {
                tracing::info!("propagating {}", kind.name);
            }
            let running = RunningType::new(kind.name.clone(), (*kind.spec).clone(), host.config());
            let sharing = by_record_kind.entry(kind.spec.version_kind()).or_default();
            sharing.push(Arc::new(running));
        }
        for sharing in by_record_kind.into_values() {
            let records = Arc::new(agenda.start(Task::ListRecords(sharing.clone())));
            for kind in sharing {
                let watch = Watch {
                    objects: agenda.start(Task::WatchObjects(kind.clone())),
                    records: Some(records.clone()),
                    kind,
                };
                self.0.insert(watch.kind.name.clone(), watch);
            }
        }
    }

    pub fn kind(&self, name: &str) -> Option<&Arc<RunningType>> {
        self.0.get(name).map(|watch| &watch.kind)
    }

    pub fn kinds(&self) -> impl Iterator<Item = &Arc<RunningType>> {
        self.0.values().map(|watch| &watch.kind)
    }

    pub fn is_watched_by(&self, name: &str, task: TaskId) -> bool {
        self.0.get(name).is_some_and(|watch| watch.objects.is(task))
    }

    /// Returns the types that were waiting for this list of records.
    pub fn records_listed(&mut self, task: TaskId) -> Vec<Arc<RunningType>> {
        let mut served = Vec::new();
        for watch in self.0.values_mut() {
            if watch.records.take_if(|running| running.is(task)).is_some() {
                served.push(watch.kind.clone());
            }
        }
        served
    }
}
