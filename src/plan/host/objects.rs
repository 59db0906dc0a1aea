//! The federated objects, by name and by ID.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use crate::{
    api::{Meta, federated::FederatedObject, type_config::FederatedType},
    plan::{
        ids::{ObjectId, ObjectIds, ObjectMap},
        key::{Key, Name, keys_of},
    },
};

/// One federated object of the host.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub id: ObjectId,
    /// The one allocation that everything about this object shares.
    pub key: &'a Key,
    pub kind: &'a FederatedType,
    pub object: &'a FederatedObject,
}

/// The controller owns its objects. A preview borrows them from its snapshot.
#[derive(Default)]
pub(super) struct Objects<'a> {
    ids: ObjectIds,
    by_key: BTreeMap<Key, ObjectId>,
    entries: ObjectMap<Entry<'a>>,
}

struct Entry<'a> {
    key: Key,
    kind: Arc<FederatedType>,
    object: Cow<'a, FederatedObject>,
}

impl<'a> Objects<'a> {
    pub fn get(&self, id: ObjectId) -> Option<Stored<'_>> {
        let entry = self.entries.get(id)?;
        Some(Stored {
            id,
            key: &entry.key,
            kind: &entry.kind,
            object: &entry.object,
        })
    }

    pub fn find(&self, key: &Key) -> Option<Stored<'_>> {
        self.get(*self.by_key.get(key)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = Stored<'_>> + Clone {
        self.by_key.values().filter_map(|id| self.get(*id))
    }

    pub fn keys(&self, kind: &Name, namespace: Option<&str>) -> Vec<Key> {
        keys_of(&self.by_key, kind, namespace)
    }

    pub fn object_mut(&mut self, id: ObjectId) -> Option<&mut Cow<'a, FederatedObject>> {
        self.entries.get_mut(id).map(|entry| &mut entry.object)
    }

    /// The key must be free.
    pub fn add(
        &mut self,
        key: Key,
        kind: Arc<FederatedType>,
        object: Cow<'a, FederatedObject>,
    ) -> ObjectId {
        let id = self.ids.take();
        self.by_key.insert(key.clone(), id);
        self.entries.insert(id, Entry { key, kind, object });
        id
    }

    pub fn remove(&mut self, key: &Key) -> Option<(ObjectId, Cow<'a, FederatedObject>)> {
        let id = self.by_key.remove(key)?;
        self.ids.give_back(id);
        Some((id, self.entries.remove(id)?.object))
    }
}

/// Changes with everything about an object that a plan depends on.
pub fn fingerprint(metadata: &Meta) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((
        &metadata.uid,
        metadata.generation,
        &metadata.labels,
        &metadata.annotations,
        metadata.is_terminating(),
    ))
}

/// A resourceVersion as a number; 0, which is never taken as older, if it is not one.
pub fn revision(metadata: &Meta) -> u64 {
    metadata.resource_version.parse().unwrap_or(0)
}
