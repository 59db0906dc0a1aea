//! Planning every object of a snapshot, in the order in which plans depend on each other.

use std::{collections::HashMap, rc::Rc};

use super::{
    Collection, Sightings, Snapshot,
    planned::{Needs, Planned, Ties},
    removals,
};
use crate::{
    api::{ObjectKey, kinds, type_config::FederatedType},
    plan::{is_synced, restart::is_setting, scheduling::can_follow},
};

impl Snapshot {
    /// The plans of all objects that are propagated, by type and then by name.
    pub fn plans(&self, sightings: &Sightings) -> Vec<Planned<'_>> {
        let follows = |kind: &FederatedType| {
            can_follow(&kind.target)
                || kind.target.is(&kinds::SERVICE)
                || kind.target.is(&kinds::AUTOSCALER)
        };
        let autoscalers = self.autoscalers();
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
                let autoscaler = autoscalers.iter().find(|(namespace, it)| {
                    *namespace == key.namespace
                        && it.name == key.name
                        && it.is_of_type(&kind.target)
                });
                let ties = Ties {
                    namespace,
                    needed_in,
                    autoscaled_from: autoscaler.map(|(_, it)| it.min_replicas),
                };
                let planned = Planned::new(self, kind, object, ties, &plans, sightings);
                if kind.is_namespaces() && key.name == key.namespace {
                    namespaces.insert(&key.namespace, planned.plan.clone());
                }
                planned.take_along(&mut needs);
                if self.propagates(kind) && is_synced(kind, key, &self.system_namespace) {
                    plans.push(planned);
                }
            }
        }
        stamp_restarts(&mut plans);
        removals::apply_brakes(self, &mut plans);
        plans.sort_by_key(|planned| (!planned.kind.is_namespaces(), &planned.kind.target.kind));
        plans
    }
}

/// A workload's stamps come from the plans of its ConfigMaps and Secrets, which come after its own.
fn stamp_restarts(plans: &mut [Planned]) {
    let settings = plans.iter().filter(|it| is_setting(&it.kind.target));
    let settings: HashMap<_, _> = settings
        .map(|it| ((&it.kind.target.kind, it.key()), it))
        .collect();
    let stamps = plans.iter().map(|workload| {
        workload.stamps(|target, name, member| {
            let key = ObjectKey::new(&workload.object.metadata.namespace, name);
            settings.get(&(&target.kind, key))?.due_copy(member)
        })
    });
    let stamps: Vec<_> = stamps.collect();
    for (planned, stamps) in plans.iter_mut().zip(stamps) {
        // Only the plans of namespaces are shared, and those have no Pods.
        if let Some(plan) = Rc::get_mut(&mut planned.plan) {
            plan.stamps = stamps;
        }
    }
}
