//! The types that run, and their watches in the host.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::copy::Reader;
use super::{Engine, Message, Name, Post, lane::Load};
use crate::plan::health::Judge;
use crate::{
    api::{Resource, config::Gate, names, type_config::FederatedType, version::PropagatedVersion},
    controller::{
        context::{Context, Task},
        types::{self, Running},
    },
};

const LIST_RETRY: Duration = Duration::from_secs(2);

pub struct Kind {
    pub spec: Arc<FederatedType>,
    pub reader: Arc<Reader>,
    pub watch: u64,
    pub objects: Load,
    pub has_records: bool,
    /// Whether each copy's status goes into its owner's.
    pub raw_status: bool,
    /// Whether it goes into an object of the `statusType`.
    pub status_objects: bool,
    _watch: Task,
    _records: Option<Arc<Task>>,
}

impl Kind {
    /// A custom type that cannot be listed holds up only the copies that it is on record as needing.
    pub fn may_hide_workloads(&self) -> bool {
        match &self.objects {
            Load::Failed(error) => {
                !error.is_not_found() && ["", "apps", "batch"].contains(&&*self.spec.target.group)
            }
            _ => !self.is_loaded(),
        }
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.objects, Load::Loading) || !self.has_records
    }

    fn has_no_crd(&self) -> bool {
        matches!(&self.objects, Load::Failed(error) if error.is_not_found())
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.objects, Load::Loaded) && self.has_records
    }
}

impl Engine {
    pub(super) fn switch_types(&mut self, running: Running) {
        let mut kinds = self.kinds.take().unwrap_or_default();
        kinds.retain(|name, kind| {
            let stays = running.get(&**name) == Some(&*kind.spec);
            if !stays {
                tracing::info!("stopped propagating {name}");
            }
            stays
        });
        self.objects.retain(|key, _| kinds.contains_key(&key.kind));
        self.drop_unowned_brakes();
        self.needs.values_mut().for_each(|workloads| {
            workloads.retain(|workload, _| kinds.contains_key(&workload.kind))
        });
        self.lanes
            .values_mut()
            .for_each(|lane| lane.caches.retain(|name, _| kinds.contains_key(name)));

        let new = running
            .into_iter()
            .filter(|(name, _)| !kinds.contains_key(name.as_str()));
        let mut new: BTreeMap<Name, Kind> = new
            .map(|(name, spec)| self.start_kind(name.into(), spec))
            .collect();
        let owners = new
            .iter()
            .map(|(name, kind)| (name.clone(), kind.watch, kind.spec.clone()))
            .collect();
        let records = Arc::new(Task::spawn(load_records(
            self.context.clone(),
            self.post.clone(),
            owners,
        )));
        new.values_mut()
            .for_each(|kind| kind._records = Some(records.clone()));
        kinds.append(&mut new);
        self.kinds = Some(kinds);
        self.watch_copies();
        self.replan_where(|_| true);
    }

    fn start_kind(&mut self, name: Name, spec: FederatedType) -> (Name, Kind) {
        if spec.enabled {
            tracing::info!("propagating {name}");
        }
        let (watch, post, kind, config) = (
            self.new_id(),
            self.post.clone(),
            name.clone(),
            &self.context.config,
        );
        let api = self
            .context
            .host
            .api(&spec.federated, self.context.confinement());
        let report = move |change| {
            drop(post.send(Message::Objects {
                kind: kind.clone(),
                watch,
                change: Box::new(change),
            }))
        };
        let raw_status = spec.collects_status && config.enabled(Gate::RawResourceStatusCollection);
        let status_objects = types::has_status_objects(&spec, config);
        let kind = Kind {
            watch,
            objects: Load::Loading,
            has_records: false,
            raw_status,
            status_objects,
            reader: Arc::new(Reader {
                target: spec.target.clone(),
                judge: Judge::new(&spec),
                collects_status: raw_status || status_objects,
            }),
            spec: Arc::new(spec),
            _watch: Task::spawn(api.watch(report)),
            _records: None,
        };
        (name, kind)
    }

    /// Whether some federated objects have yet to be planned for the first time.
    pub(super) fn is_loading_types(&self) -> bool {
        !self.policies.is_loaded()
            || self
                .kinds
                .as_ref()
                .is_none_or(|kinds| kinds.values().any(Kind::is_loading))
    }

    /// Whether everything that an object of this type is planned from has loaded.
    pub(super) fn can_plan(&self, kind: &Kind) -> bool {
        let namespaces = || {
            self.kind(names::NAMESPACES_TYPE)
                .is_some_and(|it| it.is_loaded() || it.has_no_crd())
        };
        kind.is_loaded()
            && self.policies.is_loaded()
            && (!kind.spec.target.namespaced || namespaces())
    }
}

/// Lists the PropagatedVersions once for all the types that start together; only this controller writes them.
async fn load_records(context: Context, post: Post, owners: Vec<(Name, u64, Arc<FederatedType>)>) {
    let mut lists: BTreeMap<Resource, Vec<PropagatedVersion>> = BTreeMap::new();
    for (kind, watch, spec) in owners {
        let resource = spec.version_kind();
        while !lists.contains_key(&resource) {
            match context
                .host
                .api(&resource, context.confinement())
                .list()
                .await
            {
                Ok(list) => drop(lists.insert(resource.clone(), list)),
                Err(error) => {
                    tracing::warn!("cannot list {resource}: {error}");
                    tokio::time::sleep(LIST_RETRY).await;
                }
            }
        }
        let list = lists.entry(resource).or_default();
        let records = list.extract_if(.., |record| record.is_of(&spec)).collect();
        drop(post.send(Message::Records {
            kind,
            watch,
            records,
        }));
    }
}
