//! The types that are followed, and whether their objects are known.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::{config::ConfigSpec, error::Error, names, type_config::FederatedType},
    engine::{
        agenda::{Agenda, Running},
        key::Name,
        sighting::RunningType,
        task::{Task, TaskId},
    },
    plan::removal::departure::hides_workloads,
};

#[derive(Default)]
pub struct Kinds {
    /// Absent until the FederatedTypeConfigs have loaded.
    all: Option<BTreeMap<Name, Kind>>,
    /// The names of those that are loaded.
    known: Vec<String>,
}

pub struct Kind {
    pub running: Arc<RunningType>,
    watch: Running,
    objects: Objects,
    /// The list of its PropagatedVersions, until that has come.
    records: Option<Arc<Running>>,
}

enum Objects {
    Loading,
    Loaded,
    Failed(Error),
}

impl Kind {
    pub fn is_loading(&self) -> bool {
        matches!(self.objects, Objects::Loading) || self.records.is_some()
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.objects, Objects::Loaded) && self.records.is_none()
    }

    pub fn failure(&self) -> Option<&Error> {
        match &self.objects {
            Objects::Failed(error) => Some(error),
            _ => None,
        }
    }

    fn may_hide_workloads(&self) -> bool {
        match self.failure() {
            Some(error) => hides_workloads(&self.running.spec.target, error),
            None => !self.is_loaded(),
        }
    }
}

impl Kinds {
    /// Starts following these types, and returns the names of those that it stopped following.
    pub fn switch_to(
        &mut self,
        mut types: BTreeMap<String, FederatedType>,
        config: &ConfigSpec,
        agenda: &mut Agenda,
    ) -> Vec<Name> {
        let all = self.all.get_or_insert_default();
        let stopped = all.extract_if(.., |name, kind| {
            types.get(&**name) != Some(&kind.running.spec)
        });
        let stopped: Vec<_> = stopped.map(|(name, _)| name).collect();
        for name in &stopped {
            tracing::info!("stopped propagating {name}");
        }

        types.retain(|name, _| !all.contains_key(name.as_str()));
        // All that keep their records in one kind share one list of them.
        let mut by_record_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, spec) in types {
            if spec.enabled {
                tracing::info!("propagating {name}");
            }
            let sharing = by_record_kind.entry(spec.version_kind()).or_default();
            sharing.push(Arc::new(RunningType::new(name.into(), spec, config)));
        }
        for sharing in by_record_kind.into_values() {
            let records = Arc::new(agenda.start(Task::ListRecords(sharing.clone())));
            for running in sharing {
                let watch = agenda.start(Task::WatchObjects(running.clone()));
                let kind = Kind {
                    running,
                    watch,
                    objects: Objects::Loading,
                    records: Some(records.clone()),
                };
                all.insert(kind.running.name.clone(), kind);
            }
        }
        self.note_the_known();
        stopped
    }

    pub fn get(&self, name: &str) -> Option<&Kind> {
        self.all.as_ref()?.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Kind> {
        self.all.iter().flat_map(BTreeMap::values)
    }

    pub fn enabled(&self) -> Vec<Arc<RunningType>> {
        let all = self.iter().map(|kind| &kind.running);
        all.filter(|kind| kind.spec.enabled).cloned().collect()
    }

    pub fn are_configured(&self) -> bool {
        self.all.is_some()
    }

    pub fn are_loading(&self) -> bool {
        !self.are_configured() || self.iter().any(Kind::is_loading)
    }

    pub fn known(&self) -> &[String] {
        &self.known
    }

    /// A type of workloads whose objects are not known.
    pub fn hidden_workloads(&self) -> Option<&str> {
        let kind = self.iter().find(|kind| kind.may_hide_workloads())?;
        Some(&kind.running.name)
    }

    /// Whether the objects of this type have loaded, and the FederatedNamespaces that they are planned from.
    pub fn can_plan(&self, name: &str) -> bool {
        let is_settled =
            |kind: &Kind| kind.is_loaded() || kind.failure().is_some_and(Error::is_not_found);
        self.get(name).is_some_and(|kind| {
            let needs_namespaces = kind.running.spec.target.namespaced;
            kind.is_loaded()
                && (!needs_namespaces || self.get(names::NAMESPACES_TYPE).is_some_and(is_settled))
        })
    }

    pub fn is_watched_by(&self, name: &str, task: TaskId) -> bool {
        self.get(name).is_some_and(|kind| kind.watch.is(task))
    }

    /// Says whether this is the first list.
    pub fn listed(&mut self, name: &str) -> bool {
        let kind = self.all.as_mut().and_then(|all| all.get_mut(name));
        let before = kind.map(|kind| std::mem::replace(&mut kind.objects, Objects::Loaded));
        self.note_the_known();
        !matches!(before, Some(Objects::Loaded))
    }

    /// Says whether that is news. What was loaded stays in use: a copy is still repaired, and a deletion checks with
    /// the host first.
    pub fn failed(&mut self, name: &str, error: Error) -> bool {
        let kind = self.all.as_mut().and_then(|all| all.get_mut(name));
        let Some(kind) = kind.filter(|kind| matches!(kind.objects, Objects::Loading)) else {
            return false;
        };
        tracing::warn!("cannot list {}: {error}", kind.running.spec.federated);
        kind.objects = Objects::Failed(error);
        true
    }

    /// Returns the types that were waiting for this list of records.
    pub fn records_listed(&mut self, task: TaskId) -> Vec<Arc<RunningType>> {
        let mut served = Vec::new();
        for kind in self.all.iter_mut().flat_map(BTreeMap::values_mut) {
            if kind.records.take_if(|running| running.is(task)).is_some() {
                served.push(kind.running.clone());
            }
        }
        self.note_the_known();
        served
    }

    fn note_the_known(&mut self) {
        let loaded = self.iter().filter(|kind| kind.is_loaded());
        self.known = loaded.map(|kind| kind.running.name.to_string()).collect();
    }
}
