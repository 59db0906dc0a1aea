//! One watched collection, and which preferences each of its changes concerns.

use std::{collections::BTreeMap, sync::Arc};

use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::{
    api::{
        Meta, ObjectKey, federated::FederatedObject, preference::Preference,
        type_config::TypeConfig,
    },
    cluster::{Api, Change, Error, Task},
    plan::scheduling::Running,
};

/// Updates the state, and says which preferences that concerns.
pub type News<State> = Box<dyn FnOnce(&mut State) -> Concerns + Send>;

pub enum Concerns {
    None,
    /// Those with this name, or with a target of this name.
    Object(ObjectKey),
    Namespace(String),
    All,
}

/// How a watched type is told apart, and which of its changes matter.
pub trait Watched: DeserializeOwned + Send + 'static {
    fn metadata(&self) -> &Meta;

    /// Whom it concerns that it came or went.
    fn concerns_presence(&self) -> Concerns {
        Concerns::Namespace(self.metadata().namespace.clone())
    }

    /// Whom it concerns that `old` became this.
    fn concerns(&self, old: &Self) -> Concerns {
        let (a, b) = (self.metadata(), old.metadata());
        let same = (&a.uid, a.generation, &a.annotations) == (&b.uid, b.generation, &b.annotations);
        if same {
            Concerns::None
        } else {
            Concerns::Object(a.key())
        }
    }
}

impl Watched for Preference {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }

    fn concerns(&self, old: &Self) -> Concerns {
        // A new target may be taken from another preference, and the old one left to it.
        if (self.target_name(), &self.spec.target_kind)
            == (old.target_name(), &old.spec.target_kind)
        {
            Concerns::Object(self.metadata.key())
        } else {
            Concerns::Namespace(self.metadata.namespace.clone())
        }
    }
}

impl Watched for TypeConfig {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }
}

impl Watched for FederatedObject {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }
}

impl Watched for Running {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }

    fn concerns_presence(&self) -> Concerns {
        Concerns::Object(self.metadata.key())
    }

    fn concerns(&self, old: &Self) -> Concerns {
        if self.usage() == old.usage() {
            Concerns::None
        } else {
            Concerns::Object(self.metadata.key())
        }
    }
}

pub struct Collection<T> {
    pub objects: BTreeMap<ObjectKey, Arc<T>>,
    /// `None` until the first reply.
    pub health: Option<Result<(), Error>>,
    /// Tells its news from that of a watch that it replaced.
    id: u64,
    _watch: Task,
}

impl<T: Watched> Collection<T> {
    pub fn start<State: 'static>(
        api: Api,
        inbox: &mpsc::UnboundedSender<News<State>>,
        find: impl Fn(&mut State) -> Option<&mut Self> + Clone + Send + 'static,
        concerns: fn(Concerns) -> Concerns,
    ) -> Self {
        let (inbox, id) = (inbox.clone(), fastrand::u64(..));
        let watch = api.watch(move |change| {
            let find = find.clone();
            // The receiver goes only with the loop, which ends this watch too.
            let _ = inbox.send(Box::new(move |observed| {
                match find(observed).filter(|it| it.id == id) {
                    Some(collection) => concerns(collection.apply(change)),
                    None => Concerns::None,
                }
            }));
        });
        Self {
            objects: BTreeMap::new(),
            health: None,
            id,
            _watch: Task::spawn(watch),
        }
    }

    fn apply(&mut self, change: Change<T>) -> Concerns {
        match change {
            Change::Listed { objects, .. } => {
                self.objects = objects
                    .into_iter()
                    .map(|it| (it.metadata().key(), Arc::new(it)))
                    .collect();
                self.health = Some(Ok(()));
                Concerns::All
            }
            Change::Applied(object) => {
                let (key, object) = (object.metadata().key(), Arc::new(object));
                match self.objects.insert(key, object.clone()) {
                    Some(old) => object.concerns(&old),
                    None => object.concerns_presence(),
                }
            }
            Change::Deleted(object) => {
                self.objects.remove(&object.metadata().key());
                object.concerns_presence()
            }
            Change::Failed(error) => match self.health.replace(Err(error)) {
                Some(Err(_)) => Concerns::None,
                _ => Concerns::All,
            },
        }
    }

    pub fn is_current(&self) -> bool {
        matches!(self.health, Some(Ok(())))
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&ObjectKey, &Arc<T>)> {
        self.objects
            .range(ObjectKey::new(namespace, "")..)
            .take_while(move |(key, _)| key.namespace == namespace)
    }
}
