//! The last check before a copy is deleted or unlabelled: that the host still says what the caches said.
//!
//! Each cache has its own watch, so together they can show a state that never was: an object's new selector,
//! say, without the label that a member got just before.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{Engine, Name, policies::PROPAGATION_KINDS, tracked::Key};
use crate::{
    api::{Meta, Partial, Resource, kinds},
    cluster::{Api, Error},
};

/// Changes with everything about an object that a plan depends on.
pub fn fingerprint(metadata: &Meta) -> u64 {
    let Meta {
        uid,
        generation,
        labels,
        annotations,
        ..
    } = metadata;
    BuildHasherDefault::<DefaultHasher>::new().hash_one((
        uid,
        generation,
        labels,
        annotations,
        metadata.is_terminating(),
    ))
}

#[derive(Default)]
pub struct Basis(Vec<Fact>);

struct Fact {
    api: Api,
    /// One object, or else the whole collection.
    name: Option<Name>,
    fingerprints: u64,
}

fn sum<'a>(objects: impl IntoIterator<Item = &'a Meta>) -> u64 {
    objects
        .into_iter()
        .map(fingerprint)
        .fold(0, u64::wrapping_add)
}

impl Basis {
    pub async fn holds(&self) -> Result<bool, Error> {
        for Fact {
            api,
            name,
            fingerprints,
        } in &self.0
        {
            let found: Vec<Partial> = match name {
                Some(name) => api.get(name).await?.into_iter().collect(),
                None => match api.list().await {
                    // A host with KubeFed's CRDs and RBAC has no policies.
                    Err(error) if *fingerprints == 0 && matches!(error.code(), Some(403 | 404)) => {
                        Vec::new()
                    }
                    list => list?,
                },
            };
            if sum(found.iter().map(|object| &object.metadata)) != *fingerprints {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Engine {
    pub(super) fn basis(&self, key: &Key, member: &Name) -> Option<Basis> {
        let api = |kind: &Resource, namespace: &str| {
            self.context.host.api(kind, namespace).metadata_only()
        };
        let federated = |key: &Key| {
            let cached = self
                .objects
                .get(key)
                .and_then(|tracked| tracked.object.as_ref())
                .map(|object| &object.metadata);
            let api = self
                .context
                .host
                .api(&self.kind(&key.kind)?.spec.federated, &*key.namespace)
                .metadata_only();
            Some(Fact {
                api,
                name: Some(key.name.clone()),
                fingerprints: sum(cached),
            })
        };
        let cached = &self.lanes.get(member)?.member.metadata;
        let mut facts = vec![Fact {
            api: api(&kinds::MEMBER, &cached.namespace),
            name: Some(member.clone()),
            fingerprints: fingerprint(cached),
        }];
        let is_deselected = self
            .objects
            .get(key)?
            .object
            .as_ref()
            .is_some_and(|object| !object.metadata.is_terminating());
        let has_owner = self.objects.get(key)?.object.is_some();
        if has_owner && self.kind(&key.kind)?.spec.target.namespaced {
            facts.push(federated(&self.namespace_of(key)?)?);
        }
        if is_deselected {
            for (kind, store) in PROPAGATION_KINDS.iter().zip(&self.policies.propagation) {
                let namespace = if kind.namespaced { &*key.namespace } else { "" };
                let applies = if kind.namespaced {
                    !namespace.is_empty()
                } else {
                    self.context.confinement().is_none()
                };
                if applies {
                    let cached = store
                        .objects
                        .values()
                        .map(|policy| &policy.metadata)
                        .filter(|policy| !store.unreadable.contains_key(&policy.key()));
                    let cached = cached
                        .chain(store.unreadable.values())
                        .filter(|policy| policy.namespace == namespace);
                    facts.push(Fact {
                        api: api(kind, namespace),
                        name: None,
                        fingerprints: sum(cached),
                    });
                }
            }
        }
        facts.push(federated(key)?);
        Some(Basis(facts))
    }
}
