//! What becomes of an application's objects that are not in the input.

use std::collections::{BTreeMap, BTreeSet};

use super::inventory::{Inventory, Stored};
use crate::{
    api::{Resource, application::Record, kinds, names, rollout, type_config::FederatedType},
    plan::{
        digest,
        scheduling::copy_takes_its_volumes,
        waves,
        wrapping::{Catalog, InputObject},
    },
};

/// How much the user has allowed to go.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pruning {
    #[default]
    Nothing,
    AllButData,
    All,
}

pub struct Leftover {
    pub stored: Stored,
    pub fate: Fate,
}

impl Leftover {
    pub fn pruned(all: &[Self]) -> impl Iterator<Item = &Stored> {
        all.iter()
            .filter(|it| it.fate == Fate::Pruned)
            .map(|it| &it.stored)
    }

    /// Empty if nothing is pruned.
    pub fn digest_of_pruned(all: &[Self]) -> String {
        let uids: Vec<_> = Self::pruned(all).map(|it| &it.metadata.uid).collect();
        if uids.is_empty() {
            return String::new();
        }
        digest::of(&uids)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Pruned,
    /// With the reason.
    Kept(String),
}

/// The federated objects whose copies a member deletes together with a Namespace or a CRD.
pub enum Contents<'a> {
    InNamespace(&'a str),
    OfType(&'a Resource),
}

impl<'a> Contents<'a> {
    pub fn of(container: &'a Stored, types: &'a [FederatedType]) -> Option<Self> {
        let kind = types
            .iter()
            .find(|kind| kind.federated.is(&container.resource))?;
        if kind.is_namespaces() {
            return Some(Self::InNamespace(&container.metadata.namespace));
        }
        let mut defined = types.iter().filter(|_| kind.target.is(&kinds::CRD));
        let defined = defined.find(|it| it.target.to_string() == container.metadata.name)?;
        Some(Self::OfType(&defined.federated))
    }

    fn has(&self, resource: &Resource, namespace: &str) -> bool {
        match self {
            Self::InNamespace(name) => *name == namespace,
            Self::OfType(federated) => federated.is(resource),
        }
    }
}

/// `input` is empty when the whole application goes. What is already being deleted is left out.
pub fn leftovers(
    record: &Record,
    inventory: &Inventory,
    input: &[InputObject],
    types: &[FederatedType],
    pruning: Pruning,
) -> Vec<Leftover> {
    let ids: BTreeSet<_> = input.iter().map(InputObject::id).collect();
    let fate = |stored: &Stored| {
        let kind = types
            .iter()
            .find(|kind| kind.federated.is(&stored.resource));
        let template = &stored.object["spec"]["template"];
        let asks_to_stay = [template, &stored.object]
            .iter()
            .any(|it| it["metadata"]["annotations"][names::HELM_RESOURCE_POLICY] == "keep");
        let holds_data = kind.is_some_and(|kind| kinds::holds_data(&kind.target))
            || copy_takes_its_volumes(template);
        let still_holds = |contents: Contents| {
            let of_input = input
                .iter()
                .find(|it| contents.has(&it.resource, &it.key().namespace));
            of_input.map(InputObject::label).or_else(|| {
                inventory
                    .strangers(record)
                    .find(|it| contents.has(&it.resource, &it.metadata.namespace))
                    .map(Stored::title)
            })
        };
        let reason = match pruning {
            Pruning::Nothing => "it has left the input; --prune removes it".to_owned(),
            // Nothing tells what such a type holds, and no controller would remove the copies.
            _ if stored.is_federated() && kind.is_none() => "its type is not enabled".to_owned(),
            Pruning::AllButData if holds_data => {
                "it may hold data; --delete-data removes it".to_owned()
            }
            Pruning::AllButData if asks_to_stay => {
                "it has helm.sh/resource-policy: keep; --delete-data removes it".to_owned()
            }
            _ => match Contents::of(stored, types).and_then(still_holds) {
                Some(content) => format!("it still holds {content}"),
                None => return Fate::Pruned,
            },
        };
        Fate::Kept(reason)
    };
    inventory
        .owned_by(record)
        .filter(|stored| !ids.contains(&stored.id()) && !stored.metadata.is_terminating())
        .map(|stored| Leftover {
            stored: stored.clone(),
            fate: fate(stored),
        })
        .collect()
}

/// Objects that are deleted together.
pub struct Group<'a> {
    pub objects: Vec<&'a Stored>,
    /// Whether their copies must be gone before the next group is deleted.
    pub is_awaited: bool,
}

/// The order in which a whole application goes.
pub fn deletion_order<'a>(objects: &'a [Leftover], types: &[FederatedType]) -> Vec<Group<'a>> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Step {
        /// With them gone, the rest goes from all members at once.
        Rollouts,
        /// Their finalizers may need the operator that goes next.
        CustomObjects,
        Others,
        /// Nothing that they hold or place is left by then.
        ContainersAndPolicies,
    }
    let built_in = Catalog::built_in();
    let mut steps = BTreeMap::<_, Vec<_>>::new();
    for stored in Leftover::pruned(objects) {
        let kind = types
            .iter()
            .find(|kind| kind.federated.is(&stored.resource));
        let step = match kind.map(|kind| &kind.target) {
            None if rollout::kind_in(&stored.metadata.namespace).is(&stored.resource) => {
                Step::Rollouts
            }
            Some(target) if built_in.of_kind(&target.group, &target.kind).is_none() => {
                Step::CustomObjects
            }
            Some(target) if waves::waits(target) => Step::Others,
            _ => Step::ContainersAndPolicies,
        };
        steps.entry(step).or_default().push(stored);
    }
    let groups = steps.into_iter();
    groups
        .map(|(step, objects)| Group {
            objects,
            is_awaited: step == Step::CustomObjects,
        })
        .collect()
}
