//! What the fleet lets preferences read.

use super::parts::Fleet;
use crate::{
    api::federated::FederatedObject,
    engine::{
        preferences::{HostCache, Unknown},
        running_type::RunningType,
    },
    plan::key::{Key, Name},
};

impl HostCache for Fleet {
    fn types(&self) -> Option<Vec<&RunningType>> {
        let types = self.running_types().map(|kind| &**kind);
        self.host()
            .kinds()
            .are_configured()
            .then(|| types.collect())
    }

    fn require_listed(&self, kind: &Name) -> Result<(), Unknown> {
        let Some(kind) = self.host().kinds().get(kind) else {
            return Ok(());
        };
        match kind.failure() {
            Some(error) => Err(Unknown::Unreadable(error.clone())),
            None if kind.is_loaded() => Ok(()),
            None => Err(Unknown::Loading),
        }
    }

    fn stored(&self, key: &Key) -> Option<&FederatedObject> {
        let stored = self.host().find(key)?;
        (!self.host().revived().contains(key)).then_some(stored.object)
    }

    fn stored_in(&self, kind: &Name, namespace: &str) -> Vec<&FederatedObject> {
        let keys = self.host().keys(kind, Some(namespace));
        keys.iter().filter_map(|key| self.stored(key)).collect()
    }
}
