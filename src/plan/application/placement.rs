//! Where an application's objects go when their manifests do not say.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;

use super::inventory::{Inventory, outline};
use crate::{
    api::{
        Meta, ObjectKey, Resource, application::Record, decode, federated::FederatedObject,
        selector::Placement,
    },
    plan::{
        scheduling::{Policies, dependencies},
        wrapping::{InputObject, ObjectId},
    },
};

/// What the flags of one apply say.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stated {
    #[default]
    Nothing,
    Members(Placement),
    /// That the remembered placement is to be forgotten.
    Anywhere,
}

impl Stated {
    /// The application's placement from now on.
    pub fn or_remembered(&self, record: &Record) -> Option<Placement> {
        match self {
            Self::Nothing => record.memory.placement.clone(),
            Self::Members(placement) => Some(placement.clone()),
            Self::Anywhere => None,
        }
    }
}

/// The objects that a workload's Pods name, each by its target's kind and its key.
pub fn named_by((workload, target): (&InputObject, &Resource)) -> Vec<ObjectId> {
    let named = dependencies(target, &workload.body["spec"]["template"]).into_iter();
    let namespace = workload.key().namespace;
    named
        .map(|(target, name)| (target.to_string(), ObjectKey::new(&namespace, &name)))
        .collect()
}

/// The objects that a policy places, and those that their Pods take along; each by its target's kind and its key.
pub fn left_to_policies<'a>(
    objects: impl Iterator<Item = (&'a InputObject, &'a Resource)>,
    policies: &Policies,
) -> BTreeSet<ObjectId> {
    let mut left = BTreeSet::new();
    for (object, target) in objects {
        let federated = FederatedObject {
            kind: object.resource.kind.to_string(),
            ..outline(&object.body)
        };
        let Some(policy) = policies.governing(&federated) else {
            continue;
        };
        left.insert((target.to_string(), object.key()));
        if policy.spec.propagate_dependencies {
            left.extend(named_by((object, target)));
        }
    }
    left
}

/// Whether a stored object is taken along by a workload, and has no placement of its own.
pub fn is_taken_along(stored: &Value) -> bool {
    let is_needed = || {
        let entries = outline(stored).status.clusters;
        entries.iter().any(|entry| !entry.needed_by.is_empty())
    };
    stored["spec"]["placement"].is_null() && is_needed()
}

/// Refuses a placement of a namespace that would take other people's objects out of a member.
pub fn check_namespace(
    namespace: &str,
    placement: &Value,
    members: &[Meta],
    record: &Record,
    inventory: &Inventory,
    objects: &[InputObject],
) -> Result<()> {
    let Some(placement): Option<Placement> = decode(placement)? else {
        return Ok(());
    };
    let adopted: BTreeSet<_> = objects.iter().map(InputObject::id).collect();
    for stranger in inventory
        .strangers(record)
        .filter(|stored| stored.metadata.namespace == namespace && !adopted.contains(&stored.id()))
    {
        let status = outline(&stranger.object).status;
        let mut left_out = members
            .iter()
            .filter(|member| placement.selects(member) != Some(true));
        if let Some(member) = left_out.find(|member| status.entry(&member.name).is_some()) {
            bail!(
                "its placement would take {}, which is not part of the application, out of {:?}; leave the Namespace out of the input, or move that object first",
                stranger.title(),
                member.name
            );
        }
    }
    Ok(())
}
