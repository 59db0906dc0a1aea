//! What becomes of an application's objects that are not in the input.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::inventory::{Inventory, Stored};
use crate::{
    api::{Resource, application::Record, kinds, names, rollout, type_config::FederatedType},
    plan::{
        digest,
        held_data::HeldData,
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

/// An object of the application that is not in the input.
pub struct Leftover {
    pub stored: Stored,
    pub fate: Fate,
}

impl Leftover {
    pub fn pruned(all: &[Self]) -> impl Iterator<Item = &Stored> {
        all.iter()
            .filter(|leftover| leftover.fate == Fate::Pruned)
            .map(|leftover| &leftover.stored)
    }

    /// Empty if nothing is pruned.
    pub fn digest_of_pruned(all: &[Self]) -> String {
        let uids: Vec<_> = Self::pruned(all)
            .map(|stored| &stored.metadata.uid)
            .collect();
        if uids.is_empty() {
            return String::new();
        }
        digest::of(&uids)
    }
}

/// What becomes of a leftover.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Pruned,
    Kept(WhyKept),
}

/// Why a leftover is not pruned.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyKept {
    NotAskedToPrune,
    /// Nothing tells what such a type holds, and no controller would remove the copies.
    TypeNotEnabled,
    MayHoldData,
    AsksToStay,
    /// It is a Namespace or a CRD, and the object with this title would go with it.
    StillHolds(String),
    /// The apply waited for the input in vain.
    RestNotReady,
}

impl fmt::Display for WhyKept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAskedToPrune => "it has left the input; --prune removes it",
            Self::TypeNotEnabled => "its type is not enabled",
            Self::MayHoldData => "it may hold data; --delete-data removes it",
            Self::AsksToStay => "it has helm.sh/resource-policy: keep; --delete-data removes it",
            Self::StillHolds(content) => return write!(f, "it still holds {content}"),
            Self::RestNotReady => "it is pruned only once the rest is ready",
        })
    }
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
        if !kind.target.is(&kinds::CRD) {
            return None;
        }
        let defined = types
            .iter()
            .find(|kind| kind.target.to_string() == container.metadata.name)?;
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
    let first_of = |contents: Contents| {
        let of_input = input
            .iter()
            .find(|object| contents.has(&object.resource, &object.key().namespace));
        of_input.map(InputObject::label).or_else(|| {
            inventory
                .strangers(record)
                .find(|stranger| contents.has(&stranger.resource, &stranger.metadata.namespace))
                .map(Stored::title)
        })
    };
    let fate = |stored: &Stored| {
        let still_holds = || {
            Contents::of(stored, types)
                .and_then(first_of)
                .map(WhyKept::StillHolds)
        };
        protection(stored, types, pruning)
            .or_else(still_holds)
            .map_or(Fate::Pruned, Fate::Kept)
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

/// What keeps an object for its own sake.
fn protection(stored: &Stored, types: &[FederatedType], pruning: Pruning) -> Option<WhyKept> {
    let kind = types
        .iter()
        .find(|kind| kind.federated.is(&stored.resource));
    let template = &stored.object["spec"]["template"];
    let asks_to_stay = [template, &stored.object]
        .iter()
        .any(|object| object["metadata"]["annotations"][names::HELM_RESOURCE_POLICY] == "keep");
    let target = kind.map_or(&stored.resource, |kind| &kind.target);
    let holds_data = HeldData::of_copy(target, template).is_any();
    match pruning {
        Pruning::Nothing => Some(WhyKept::NotAskedToPrune),
        _ if stored.is_federated() && kind.is_none() => Some(WhyKept::TypeNotEnabled),
        Pruning::AllButData if holds_data => Some(WhyKept::MayHoldData),
        Pruning::AllButData if asks_to_stay => Some(WhyKept::AsksToStay),
        Pruning::AllButData | Pruning::All => None,
    }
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
