//! Planning every object of a snapshot, in the order in which plans depend on each other.

use std::collections::HashMap;

use super::{
    Collection, Sightings, Snapshot,
    planned::{Needs, Planned},
    removals,
};
use crate::{
    api::{kinds, type_config::FederatedType},
    plan::{is_synced, scheduling::can_follow},
};

impl Snapshot {
    /// The plans of all objects that are propagated, by type and then by name.
    pub fn plans(&self, sightings: &Sightings) -> Vec<Planned<'_>> {
        let follows =
            |kind: &FederatedType| can_follow(&kind.target) || kind.target.is(&kinds::SERVICE);
        let stage = |collection: &&Collection| {
            (!collection.kind.is_namespaces(), follows(&collection.kind))
        };
        let mut collections: Vec<_> = self.collections.iter().collect();
        collections.sort_by_key(stage);
        let (mut plans, mut namespaces, mut needs) = (Vec::new(), HashMap::new(), Needs::new());
        for Collection { kind, objects, .. } in collections {
            for (key, object) in objects
                .iter()
                .filter(|_| self.propagates(kind) || kind.is_namespaces())
            {
                let namespace = namespaces
                    .get(&key.namespace)
                    .filter(|_| kind.target.namespaced)
                    .cloned();
                let needed_in = needs
                    .remove(&(kind.name(), key.clone()))
                    .unwrap_or_default();
                let planned = Planned::new(
                    self,
                    kind,
                    object,
                    (namespace, needed_in),
                    &plans,
                    sightings,
                );
                if kind.is_namespaces() && key.name == key.namespace {
                    namespaces.insert(&key.namespace, planned.plan.clone());
                }
                planned.take_along(&mut needs);
                if self.propagates(kind) && is_synced(kind, key, &self.system_namespace) {
                    plans.push(planned);
                }
            }
        }
        removals::apply_brakes(self, &mut plans);
        plans.sort_by_key(|planned| (!planned.kind.is_namespaces(), &planned.kind.target.kind));
        plans
    }
}
