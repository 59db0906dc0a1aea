//! The objects of a collection, as its watch last saw them.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    api::{ObjectKey, cache::Cached},
    cluster::{Api, Watched},
};

/// How often a stand-in acts on what it has seen. A write that failed is tried again then.
pub const PERIOD: Duration = Duration::from_millis(100);

/// A watched collection of one of Kubernetes' own types.
pub struct Mirror<T>(Watched<Shared<T>>);

#[derive(PartialEq, Deserialize)]
#[serde(transparent)]
struct Shared<T>(Arc<T>);

impl<T: ResourceExt + PartialEq> Cached for Shared<T> {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.0.namespace().unwrap_or_default(), &self.0.name_any())
    }
}

impl<T: ResourceExt + PartialEq + DeserializeOwned + Send + Sync + 'static> Mirror<T> {
    pub fn of(api: Api) -> Self {
        Self(Watched::start(api))
    }

    pub fn objects(&mut self) -> Vec<Arc<T>> {
        self.0.catch_up();
        // Nothing can be done about a server that is away until it is back.
        if self.0.failure().is_some() {
            return Vec::new();
        }
        let objects = self.0.objects.values();
        objects.map(|object| object.0.clone()).collect()
    }
}
