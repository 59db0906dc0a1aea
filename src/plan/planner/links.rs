//! An index from anything to the objects that refer to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::key::Key;

/// The targets of each object, and the objects of each target.
pub struct Links<Target> {
    targets: BTreeMap<Key, Vec<Target>>,
    objects: BTreeMap<Target, BTreeSet<Key>>,
}

impl<Target> Default for Links<Target> {
    fn default() -> Self {
        Self {
            targets: BTreeMap::new(),
            objects: BTreeMap::new(),
        }
    }
}

impl<Target: Clone + Ord> Links<Target> {
    /// Replaces an object's targets.
    pub fn set(&mut self, object: &Key, targets: Vec<Target>) {
        if self.targets.get(object).map_or(&[][..], Vec::as_slice) == targets {
            return;
        }
        for target in self.targets.remove(object).unwrap_or_default() {
            if let Some(objects) = self.objects.get_mut(&target) {
                objects.remove(object);
                if objects.is_empty() {
                    self.objects.remove(&target);
                }
            }
        }
        for target in &targets {
            let objects = self.objects.entry(target.clone()).or_default();
            objects.insert(object.clone());
        }
        if !targets.is_empty() {
            self.targets.insert(object.clone(), targets);
        }
    }

    pub fn to(&self, target: &Target) -> &BTreeSet<Key> {
        static NONE: BTreeSet<Key> = BTreeSet::new();
        self.objects.get(target).unwrap_or(&NONE)
    }
}
