//! The last check before a copy is deleted or unlabelled: that the host still says what the caches said.
//!
//! Each cache has its own watch, so together they can show a state that never was: an object's new selector,
//! say, without the label that a member got just before.

use crate::{
    api::{Meta, Resource},
    plan::{host::fingerprint, key::Name},
};

/// The facts that a decision rests on, in the order in which to read them again.
pub type Basis = Vec<Fact>;

/// How one object, or all of a type in one namespace, stood in the cache.
pub struct Fact {
    pub resource: Resource,
    pub namespace: Name,
    /// Absent for the whole collection.
    pub name: Option<Name>,
    fingerprints: u64,
}

impl Fact {
    pub fn new<'a>(
        resource: &Resource,
        namespace: &str,
        name: Option<&Name>,
        cached: impl IntoIterator<Item = &'a Meta>,
    ) -> Self {
        Self {
            resource: resource.clone(),
            namespace: namespace.into(),
            name: name.cloned(),
            fingerprints: sum(cached),
        }
    }

    pub fn matches<'a>(&self, found: impl IntoIterator<Item = &'a Meta>) -> bool {
        sum(found) == self.fingerprints
    }
}

fn sum<'a>(objects: impl IntoIterator<Item = &'a Meta>) -> u64 {
    objects
        .into_iter()
        .map(fingerprint)
        .fold(0, u64::wrapping_add)
}
