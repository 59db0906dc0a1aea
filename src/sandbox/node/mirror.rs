//! The objects of a collection, as its watch last saw them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube::ResourceExt;
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet};

use crate::cluster::{Api, Change};

/// How often the node acts on what it has seen. A write that failed is tried again then.
pub const PERIOD: Duration = Duration::from_millis(100);

type ByUid<T> = BTreeMap<Option<String>, Arc<T>>;

pub struct Mirror<T> {
    objects: watch::Receiver<ByUid<T>>,
    _watch: JoinSet<()>,
}

impl<T: ResourceExt + DeserializeOwned + Send + Sync + 'static> Mirror<T> {
    pub fn of(api: Api) -> Self {
        let (sender, objects) = watch::channel(ByUid::new());
        let mut task = JoinSet::new();
        task.spawn(api.watch(move |change| sender.send_modify(|known| record(known, change))));
        Self {
            objects,
            _watch: task,
        }
    }

    pub fn objects(&self) -> Vec<Arc<T>> {
        self.objects.borrow().values().cloned().collect()
    }
}

fn record<T: ResourceExt>(known: &mut ByUid<T>, change: Change<T>) {
    match change {
        Change::Listed { objects, .. } => {
            let entry = |object: T| (object.uid(), Arc::new(object));
            *known = objects.into_iter().map(entry).collect();
        }
        Change::Applied(object) => {
            known.insert(object.uid(), Arc::new(object));
        }
        Change::Deleted(object) => {
            known.remove(&object.uid());
        }
        // Nothing can be done about a server that is away until it is back.
        Change::Failed(_) => known.clear(),
    }
}
