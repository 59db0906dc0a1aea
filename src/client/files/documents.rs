//! Objects that the host does not have yet, laid over a snapshot of it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::{
    api::{
        Object, ObjectKey, Resource,
        code::Reason,
        condition::{Condition, READY},
        config::Config,
        decode, kinds,
        member::Member,
        names,
        selector::is_dns_subdomain,
        type_config::FederatedType,
    },
    client::{
        Session,
        host::{LISTS_AT_ONCE, RULE_KINDS},
    },
    cluster::Cluster,
    plan::preview::{Collection, Planned, Snapshot, applied},
};

/// The kinds that count only in the control plane's namespace.
pub const SYSTEM_KINDS: [Resource; 3] = [kinds::CONFIG, kinds::TYPE_CONFIG, kinds::MEMBER];

/// The documents that bear on the fleet, by kind and key.
#[derive(Default)]
pub struct Documents(BTreeMap<(String, ObjectKey), Entry>);

struct Entry {
    kind: Resource,
    /// Its file and line, if it came from a file.
    origin: Option<String>,
    object: Value,
}

/// One object before and after `kubectl apply`.
pub struct Merged {
    pub kind: Resource,
    pub key: ObjectKey,
    /// `Null` if it is new.
    pub stored: Value,
    pub merged: Value,
}

impl Documents {
    pub fn add(&mut self, kind: &Resource, key: &ObjectKey, origin: Option<String>, object: Value) {
        let entry = Entry {
            kind: kind.clone(),
            origin,
            object,
        };
        self.0.insert((kind.kind.to_string(), key.clone()), entry);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one is a policy, a member or the like, which bears on objects that it does not name.
    pub fn has_rules(&self) -> bool {
        self.0
            .values()
            .any(|entry| RULE_KINDS.contains(&entry.kind) || SYSTEM_KINDS.contains(&entry.kind))
    }

    /// The one namespace that all their effects lie in, if there is one.
    pub fn reach(&self) -> Option<&str> {
        let ((_, first), _) = self.0.first_key_value()?;
        let is_confined = self.0.iter().all(|((_, key), entry)| {
            key.namespace == first.namespace && !SYSTEM_KINDS.contains(&entry.kind)
        });
        (is_confined && !first.namespace.is_empty()).then_some(&first.namespace)
    }

    pub(super) fn origin(&self, kind: &str, key: ObjectKey) -> Option<&str> {
        self.0.get(&(kind.to_owned(), key))?.origin.as_deref()
    }

    pub fn has(&self, planned: &Planned) -> bool {
        self.0
            .contains_key(&(planned.kind.federated.kind.to_string(), planned.key()))
    }

    /// The object's title, after its place in the files if it has one.
    pub fn locate(&self, planned: &Planned) -> String {
        match self.origin(&planned.kind.federated.kind, planned.key()) {
            Some(origin) => format!("{origin}: {}", planned.title()),
            None => planned.title(),
        }
    }

    /// Warns of selectors that match nothing and the like, in these plans and in the files' policies.
    pub fn warn(&self, session: &Session, snapshot: &Snapshot, plans: &[Planned]) {
        for planned in plans {
            for remark in planned.remarks() {
                session.warn(format!("{}: {remark}", self.locate(planned)));
            }
        }
        for (kind, rule, remark) in snapshot.idle_rules() {
            if let Some(origin) = self.origin(kind, rule.key()) {
                session.warn(format!("{origin}: {kind} {}: {remark}", rule.key()));
            }
        }
    }

    /// Makes each document what the host would store if it were applied.
    pub async fn merge_with_stored(&mut self, host: &Cluster) -> Result<Vec<Merged>> {
        let merges: Vec<_> = self
            .0
            .iter_mut()
            .map(|((_, key), entry)| entry.merge_with_stored(key, host))
            .collect();
        stream::iter(merges)
            .buffered(LISTS_AT_ONCE)
            .try_collect()
            .await
    }

    /// Adds the documents to a snapshot that has their types, each in place of its namesake.
    pub fn put_into(&self, snapshot: &mut Snapshot) -> Result<()> {
        for ((kind, key), entry) in &self.0 {
            let place = || {
                entry
                    .origin
                    .clone()
                    .unwrap_or_else(|| format!("{kind} {key}"))
            };
            entry.put_into(key, snapshot).with_context(place)?;
        }
        Ok(())
    }
}

impl Entry {
    async fn merge_with_stored(&mut self, key: &ObjectKey, host: &Cluster) -> Result<Merged> {
        let api = host.api(&self.kind, key.namespace.as_str());
        let stored: Value = api.get(&key.name).await?.unwrap_or_default();
        if let Some(file) = self.object.as_object() {
            self.object = applied(&stored, file);
        }
        Ok(Merged {
            kind: self.kind.clone(),
            key: key.clone(),
            stored,
            merged: self.object.clone(),
        })
    }

    fn put_into(&self, key: &ObjectKey, snapshot: &mut Snapshot) -> Result<()> {
        let Self { kind, object, .. } = self;
        // The document may be what mends a policy.
        snapshot
            .policies
            .unreadable
            .retain(|(other, metadata)| *other != kind.kind || metadata.key() != *key);
        if *kind == kinds::CONFIG && key.name == names::CONFIG {
            snapshot.config = decode::<Config>(object)?.spec;
        } else if *kind == kinds::MEMBER {
            put_member(snapshot, decode(object)?)?;
        } else if *kind == kinds::PREFERENCE {
            put(&mut snapshot.preferences, decode(object)?);
        } else if [kinds::PROPAGATED_POLICY, kinds::CLUSTER_PROPAGATED_POLICY].contains(kind) {
            put(&mut snapshot.policies.propagation, decode(object)?);
        } else if [kinds::OVERRIDE_POLICY, kinds::CLUSTER_OVERRIDE_POLICY].contains(kind) {
            put(&mut snapshot.policies.overrides, decode(object)?);
        } else if [kinds::ROLLOUT_POLICY, kinds::CLUSTER_ROLLOUT_POLICY].contains(kind) {
            put(&mut snapshot.rollouts.policies, decode(object)?);
        } else if let Some(collection) = collection_of(snapshot, kind) {
            collection.objects.insert(key.clone(), decode(object)?);
        }
        Ok(())
    }
}

/// Adds types to a snapshot, each in place of its namesake.
pub fn put_types(snapshot: &mut Snapshot, types: Vec<FederatedType>) {
    for kind in types {
        match collection_of(snapshot, &kind.federated) {
            Some(collection) => collection.kind = kind,
            None => snapshot.collections.push(Collection::empty(kind)),
        }
    }
}

fn collection_of<'a>(
    snapshot: &'a mut Snapshot,
    federated: &Resource,
) -> Option<&'a mut Collection> {
    snapshot
        .collections
        .iter_mut()
        .find(|collection| collection.kind.federated.is(federated))
}

fn put<Spec, Status>(all: &mut Vec<Object<Spec, Status>>, object: Object<Spec, Status>) {
    all.retain(|other| other.metadata.key() != object.metadata.key());
    if !object.metadata.is_terminating() {
        all.push(object);
    }
}

/// A member that nobody has probed yet is taken to be ready.
pub fn put_member(snapshot: &mut Snapshot, mut member: Member) -> Result<()> {
    let name = &member.metadata.name;
    ensure!(
        is_dns_subdomain(name),
        "{name:?} is not a valid name for a member"
    );
    snapshot
        .members
        .retain(|other| other.metadata.name != *name);
    let conditions = &mut member.status.get_or_insert_default().conditions;
    if conditions.is_empty() {
        conditions.push(Condition::new(READY, true, Reason::None, ""));
    }
    snapshot.members.push(Arc::new(member));
    snapshot
        .members
        .sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
    Ok(())
}
