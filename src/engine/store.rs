//! The objects of one watched collection.

use std::collections::BTreeMap;

use crate::{
    api::{Meta, Object, ObjectKey, dns::Domain},
    api::{change::Change, error::Error},
};

pub trait Stored: PartialEq {
    fn metadata(&self) -> &Meta;
}

impl<Spec: PartialEq, Status: PartialEq> Stored for Object<Spec, Status> {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }
}

impl Stored for Domain {
    fn metadata(&self) -> &Meta {
        &self.metadata
    }
}

pub struct Store<T> {
    /// One that has become unreadable stays as it was last read.
    pub objects: BTreeMap<ObjectKey, T>,
    pub unreadable: BTreeMap<ObjectKey, Meta>,
    /// Whether a list has ever come. Until then, absence means nothing.
    pub loaded: bool,
    failure: Option<Error>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            loaded: false,
            failure: None,
        }
    }
}

impl<T: Stored> Store<T> {
    /// Says whether anything changed.
    pub fn apply(&mut self, change: Change<T>) -> bool {
        match change {
            Change::Listed {
                objects,
                unreadable,
            } => {
                self.unreadable = unreadable
                    .into_iter()
                    .map(|metadata| (metadata.key(), metadata))
                    .collect();
                self.objects
                    .retain(|key, _| self.unreadable.contains_key(key));
                self.objects.extend(
                    objects
                        .into_iter()
                        .map(|object| (object.metadata().key(), object)),
                );
                (self.loaded, self.failure) = (true, None);
                true
            }
            Change::Applied(object) => {
                let key = object.metadata().key();
                let changed = self.objects.get(&key) != Some(&object);
                self.unreadable.remove(&key);
                self.objects.insert(key, object);
                changed
            }
            Change::Deleted(object) => self.objects.remove(&object.metadata().key()).is_some(),
            Change::Failed(error) => {
                let is_new = self.failure.as_ref().map(Error::code) != Some(error.code());
                self.failure = Some(error);
                is_new
            }
        }
    }

    /// Those that exist, and of which no readable state is known.
    pub fn never_read(&self) -> impl Iterator<Item = &Meta> {
        let unknown = self
            .unreadable
            .iter()
            .filter(|(key, _)| !self.objects.contains_key(key));
        unknown.map(|(_, metadata)| metadata)
    }

    pub fn is_waiting(&self) -> bool {
        !self.loaded && self.failure.is_none()
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub fn surely_lacks(&self, key: &ObjectKey) -> bool {
        self.loaded && !self.objects.contains_key(key) && !self.unreadable.contains_key(key)
    }
}
