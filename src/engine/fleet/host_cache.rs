//! What the fleet lets preferences read.

use super::state::Fleet;
use crate::{
    api::federated::FederatedObject,
    engine::{
        key::{Key, Name, keys_of},
        preferences::{HostCache, Unknown},
        sighting::RunningType,
    },
    plan::rollout::Tombstone,
};

impl HostCache for Fleet {
    fn types(&self) -> Option<Vec<&RunningType>> {
        let types = self.kinds.iter().map(|kind| &*kind.running);
        self.kinds.are_configured().then(|| types.collect())
    }

    fn require_listed(&self, kind: &Name) -> Result<(), Unknown> {
        let Some(kind) = self.kinds.get(kind) else {
            return Ok(());
        };
        match kind.failure() {
            Some(error) => Err(Unknown::Unreadable(error.clone())),
            None if kind.is_loaded() => Ok(()),
            None => Err(Unknown::Loading),
        }
    }

    fn stored(&self, key: &Key) -> Option<&FederatedObject> {
        self.object(key)
            .filter(|object| !Tombstone::is_ghost(object))
    }

    fn stored_in(&self, kind: &Name, namespace: &str) -> Vec<&FederatedObject> {
        let keys = keys_of(&self.objects, kind, Some(namespace));
        keys.iter().filter_map(|key| self.stored(key)).collect()
    }
}
