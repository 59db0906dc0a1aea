//! Putting together what the engine knows of a copy that is to go, and looking again at those that stayed.

use tokio::time::Instant;

use super::{
    Engine, Name,
    kinds::Kind,
    tracked::{Backoff, Key},
};
use crate::{
    api::{config::Scope, kinds},
    plan::{
        removal::{FederatedNamespace, Removal},
        services::{Backend, LabelSet, backend_is_leaving},
    },
};

impl Engine {
    /// For a visit. What holds a copy back without a look at the member was settled in `step`.
    pub(super) fn removal(&self, key: &Key, member: &str) -> Option<Removal> {
        let tracked = self.objects.get(key)?;
        let (object, plan) = (tracked.object.as_ref()?, tracked.plan()?);
        let target = &self.kind(&key.kind)?.spec.target;
        let in_doubt = || {
            self.kinds
                .iter()
                .flatten()
                .any(|(_, kind)| Kind::may_hide_workloads(kind))
        };
        let is_leaving =
            || backend_is_leaving(plan, &self.backends(key, &plan.pod_selector), member);
        Some(Removal {
            namespace: if target.namespaced {
                self.federated_namespace(key)
            } else {
                FederatedNamespace::Ordinary
            },
            backend_is_leaving: target.is(&kinds::SERVICE) && (in_doubt() || is_leaving()),
            ..Removal::planned(target, object, plan, member)
        })
    }

    fn federated_namespace(&self, key: &Key) -> FederatedNamespace {
        if self.context.config.scope == Scope::Namespaced {
            return FederatedNamespace::Ordinary;
        }
        if self.orphaned_namespaces.contains(&key.namespace) {
            return FederatedNamespace::Orphaned;
        }
        let namespace = self
            .namespace_of(key)
            .and_then(|key| self.objects.get(&key)?.object.as_ref());
        FederatedNamespace::of(namespace.map(|it| &it.metadata))
    }

    /// The workloads that a Service selects.
    pub(super) fn backends(&self, service: &Key, selector: &LabelSet) -> Vec<Backend<'_>> {
        let neighbours = self.contents_of(&service.namespace).into_iter();
        let planned = neighbours.filter_map(|key| {
            let tracked = self.objects.get(&key)?;
            Some(Backend {
                object: tracked.object.as_ref()?,
                plan: tracked.plan()?,
            })
        });
        planned
            .filter(|it| selector.selects(&it.plan.pod_labels))
            .collect()
    }

    /// Something changed in a member's namespace, so what stayed there may be free to go.
    pub(super) fn revisit_held(&mut self, member: &Name, namespace: &Name) {
        let now = Instant::now();
        for key in self
            .held
            .remove(&(member.clone(), namespace.clone()))
            .unwrap_or_default()
        {
            let slot = self
                .objects
                .get_mut(&key)
                .and_then(|tracked| tracked.find_slot(member));
            if let Some(held) = slot
                .and_then(|slot| slot.failure.as_mut())
                .filter(|it| it.is_hold)
            {
                held.backoff = Backoff::after(None, now);
                self.dirty.insert(key);
            }
        }
    }
}
