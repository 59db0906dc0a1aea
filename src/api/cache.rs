//! What a watch has reported of one collection. It does no I/O, so plans and previews can hold one too.

use std::collections::BTreeMap;

use super::{Meta, Object, ObjectKey, change::Change, error::Error};

/// An object, or the part of one that a cache keeps. Two that are equal are no news.
pub trait Cached: PartialEq {
    fn key(&self) -> ObjectKey;
}

impl<Spec: PartialEq, Status: PartialEq> Cached for Object<Spec, Status> {
    fn key(&self) -> ObjectKey {
        self.metadata.key()
    }
}

/// The objects of one collection, and how far they can be relied on.
pub struct Cache<T> {
    /// One that has become unreadable stays as it was last read.
    pub objects: BTreeMap<ObjectKey, T>,
    pub unreadable: BTreeMap<ObjectKey, Meta>,
    /// Whether a list has ever come. Until then, absence means nothing.
    pub loaded: bool,
    failure: Option<Error>,
}

/// What one change did to a cache.
pub enum Update<T> {
    Nothing,
    /// An object came, changed or went.
    One {
        key: ObjectKey,
        before: Option<T>,
    },
    /// Any object may have changed.
    Listed,
    /// The watch has begun to fail, or fails in another way.
    Failed,
}

impl<T> Update<T> {
    pub fn is_news(&self) -> bool {
        !matches!(self, Self::Nothing)
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self {
            objects: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            loaded: false,
            failure: None,
        }
    }
}

impl<T: Cached> Cache<T> {
    pub fn apply(&mut self, change: Change<T>) -> Update<T> {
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
                self.objects
                    .extend(objects.into_iter().map(|object| (object.key(), object)));
                self.loaded = true;
                self.failure = None;
                Update::Listed
            }
            Change::Applied(object) => {
                let key = object.key();
                let was_unreadable = self.unreadable.remove(&key).is_some();
                if !was_unreadable && self.objects.get(&key) == Some(&object) {
                    return Update::Nothing;
                }
                let before = self.objects.insert(key.clone(), object);
                Update::One { key, before }
            }
            Change::Deleted(object) => {
                let key = object.key();
                let was_unreadable = self.unreadable.remove(&key).is_some();
                match self.objects.remove(&key) {
                    None if !was_unreadable => Update::Nothing,
                    before => Update::One { key, before },
                }
            }
            // The first of a run of failures is the one to report: later ones differ only in wording.
            Change::Failed(error) if self.failure().map(Error::code) == Some(error.code()) => {
                Update::Nothing
            }
            Change::Failed(error) => {
                self.failure = Some(error);
                Update::Failed
            }
        }
    }
}

impl<T> Cache<T> {
    /// Those that exist, and of which no readable state is known.
    pub fn never_read(&self) -> impl Iterator<Item = &Meta> {
        self.unreadable
            .iter()
            .filter(|(key, _)| !self.objects.contains_key(key))
            .map(|(_, metadata)| metadata)
    }

    /// Whether the server's first answer is still to come.
    pub fn is_waiting(&self) -> bool {
        !self.loaded && self.failure.is_none()
    }

    /// Why the objects may be out of date.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    pub fn surely_lacks(&self, key: &ObjectKey) -> bool {
        self.loaded && !self.objects.contains_key(key) && !self.unreadable.contains_key(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::error::Cause;

    fn object(name: &str, spec: u8) -> Object<u8> {
        Object {
            metadata: Meta::named("shop", name),
            spec,
            ..Object::default()
        }
    }

    fn listed(objects: Vec<Object<u8>>, unreadable: &[&str]) -> Change<Object<u8>> {
        let unreadable = unreadable.iter().map(|name| Meta::named("shop", name));
        Change::Listed {
            objects,
            unreadable: unreadable.collect(),
        }
    }

    #[test]
    fn an_object_that_cannot_be_read_is_not_taken_for_gone() {
        let key = |name| ObjectKey::new("shop", name);
        let mut cache = Cache::default();
        assert!(!cache.surely_lacks(&key("a")));
        cache.apply(listed(vec![object("a", 1), object("b", 1)], &[]));
        cache.apply(listed(Vec::new(), &["a", "c"]));
        assert_eq!(cache.objects[&key("a")].spec, 1);
        assert!(cache.surely_lacks(&key("b")));
        assert!(!cache.surely_lacks(&key("c")));
        assert_eq!(cache.never_read().count(), 1);
        assert!(cache.apply(Change::Deleted(object("c", 1))).is_news());
        assert!(cache.surely_lacks(&key("c")));
    }

    #[test]
    fn what_is_known_already_is_no_news() {
        let failed = |code| {
            Change::Failed(Error {
                cluster: "host".into(),
                cause: Cause::refused(code, b""),
            })
        };
        let mut cache = Cache::default();
        let changes = [
            (listed(vec![object("a", 1)], &[]), true),
            (Change::Applied(object("a", 1)), false),
            (Change::Applied(object("a", 2)), true),
            (Change::Deleted(object("b", 1)), false),
            (failed(500), true),
            (failed(500), false),
            (failed(403), true),
        ];
        for (index, (change, is_news)) in changes.into_iter().enumerate() {
            assert_eq!(cache.apply(change).is_news(), is_news, "change {index}");
        }
    }
}
