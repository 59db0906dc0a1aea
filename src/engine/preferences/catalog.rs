//! The preferences that the host stores, by name and by target.

use std::collections::{BTreeMap, BTreeSet};

use super::cache::Unknown;
use crate::api::{ObjectKey, cache::Cache, change::Change, preference::Preference};

#[derive(Default)]
pub struct Catalog {
    stored: Cache<Preference>,
    by_target: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
}

impl Catalog {
    /// Returns the preferences that this concerns. One that changes its target may take it from a rival, and leave
    /// the old one to another.
    pub fn apply(&mut self, change: Change<Preference>) -> Vec<ObjectKey> {
        let key = match &change {
            Change::Applied(preference) | Change::Deleted(preference) => preference.metadata.key(),
            Change::Listed { .. } | Change::Failed(_) => return self.replace_all(change),
        };
        let old_target = self.stored.objects.get(&key).map(Preference::target);
        self.stored.apply(change);
        let new_target = self.stored.objects.get(&key).map(Preference::target);
        if let Some(target) = &old_target
            && let Some(rivals) = self.by_target.get_mut(target)
        {
            rivals.remove(&key);
            if rivals.is_empty() {
                self.by_target.remove(target);
            }
        }
        if let Some(target) = new_target.clone() {
            let rivals = self.by_target.entry(target).or_default();
            rivals.insert(key.clone());
        }
        let targets = old_target.iter().chain(&new_target);
        let rivals = targets.flat_map(|target| self.aimed_at(target));
        rivals.cloned().chain([key]).collect()
    }

    fn replace_all(&mut self, change: Change<Preference>) -> Vec<ObjectKey> {
        self.stored.apply(change);
        self.by_target.clear();
        for (key, preference) in &self.stored.objects {
            let rivals = self.by_target.entry(preference.target()).or_default();
            rivals.insert(key.clone());
        }
        self.keys().cloned().collect()
    }

    /// A preference that may have been edited unseen must not be written into its target.
    pub fn require_current(&self) -> Result<(), Unknown> {
        match self.stored.failure() {
            Some(error) => Err(Unknown::Unreadable(error.clone())),
            None if self.stored.loaded => Ok(()),
            None => Err(Unknown::Loading),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stored.objects.is_empty()
    }

    /// Not one that has become unreadable: what it asks for is not known.
    pub fn get(&self, key: &ObjectKey) -> Option<&Preference> {
        if self.stored.unreadable.contains_key(key) {
            return None;
        }
        self.stored.objects.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.stored.objects.keys()
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &ObjectKey> {
        let from_here = self.stored.objects.range(ObjectKey::new(namespace, "")..);
        let keys = from_here.map(|(key, _)| key);
        keys.take_while(move |key| key.namespace == namespace)
    }

    /// Those whose target has this name, of whatever kind.
    pub fn aimed_at(&self, target: &ObjectKey) -> impl Iterator<Item = &ObjectKey> + use<'_> {
        self.by_target.get(target).into_iter().flatten()
    }
}
