//! The name of a federated object, which is also that of its copies.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use crate::api::{ObjectKey, Resource, names};

/// Of a member, a type, a namespace or an object.
pub type Name = Arc<str>;

/// A federated object, and its copies in all members. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Arc<Parts>);

/// What a [`Key`] is made of, in the order in which keys sort.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parts {
    /// The name of the FederatedTypeConfig.
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(kind: &Name, namespace: &str, name: &str) -> Self {
        Self(Arc::new(Parts {
            kind: kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }))
    }

    /// The object in the same namespace whose copies have this type and name.
    pub fn beside(&self, target: &Resource, name: &str) -> Self {
        Self::new(&target.to_string().into(), &self.namespace, name)
    }

    pub fn object(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    /// The FederatedNamespace of the namespace that it is in.
    pub fn federated_namespace(&self) -> Self {
        Self(Arc::new(Parts {
            kind: names::NAMESPACES_TYPE.into(),
            namespace: self.namespace.clone(),
            name: self.namespace.clone(),
        }))
    }

    pub fn is_of_namespaces(&self) -> bool {
        *self.kind == *names::NAMESPACES_TYPE
    }

    /// Whether it is the FederatedNamespace that the contents of its namespace go by.
    pub fn governs_its_namespace(&self) -> bool {
        self.is_of_namespaces() && self.name == self.namespace
    }
}

impl Deref for Key {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// The keys of one type: all, or those in one namespace.
pub fn keys_of<T>(map: &BTreeMap<Key, T>, kind: &Name, namespace: Option<&str>) -> Vec<Key> {
    let first = Key::new(kind, namespace.unwrap_or_default(), "");
    let is_inside = |key: &&Key| {
        key.kind == *kind && namespace.is_none_or(|namespace| *key.namespace == *namespace)
    };
    map.range(first..)
        .map(|(key, _)| key)
        .take_while(is_inside)
        .cloned()
        .collect()
}
