//! Which objects bear on which: Services and their workloads, autoscalers, restarts and rollouts.

use std::collections::{BTreeMap, BTreeSet};

use super::links::Links;
use crate::{
    api::ObjectKey,
    plan::{
        autoscaling::Following,
        host::{Host, Stored},
        key::{Key, Name},
        label_set::LabelSet,
        verdict::Plan,
    },
};

/// Indexes, so that no plan costs a look at every other object.
#[derive(Default)]
pub struct Relations {
    /// By namespace and each label of their Pods.
    workloads: Links<(Name, u64)>,
    /// By namespace and the first label of their selector.
    services: Links<(Name, u64)>,
    /// The autoscalers that follow a workload.
    autoscalers: BTreeMap<Key, Following>,
    /// The same, by the namespace and the name of that.
    autoscalers_by_workload: Links<(Name, Name)>,
    /// The workloads that restart when a ConfigMap or Secret changes.
    restarting: BTreeSet<Key>,
    /// The same, by each of those.
    restarting_by_setting: Links<Key>,
    /// By the rollout that they are in, and the one that selects them.
    staged: Links<ObjectKey>,
    /// The workloads with claims, by namespace.
    with_claims: Links<Name>,
}

impl Relations {
    /// Takes in an object's new plan. One that is gone has the empty plan.
    pub fn follow_plan(&mut self, key: &Key, plan: &Plan) {
        let in_namespace = |label| (key.namespace.clone(), label);
        let pod_labels = plan.pod_labels.iter().map(in_namespace);
        self.workloads.set(key, pod_labels.collect());
        let selector = plan.pod_selector.iter().take(1).map(in_namespace);
        self.services.set(key, selector.collect());

        let namespace = plan.data.iter().map(|_| key.namespace.clone());
        self.with_claims.set(key, namespace.collect());

        if plan.stamps.is_empty() {
            self.restarting.remove(key);
        } else {
            self.restarting.insert(key.clone());
        }
        let stamps = plan.stamps.values().flatten();
        let named: BTreeSet<_> = stamps.map(|stamp| (&stamp.target, &stamp.name)).collect();
        let settings = named
            .into_iter()
            .map(|(target, name)| key.beside(target, name));
        self.restarting_by_setting.set(key, settings.collect());

        let units = plan
            .staging
            .iter()
            .flat_map(|staging| std::iter::once(&staging.unit).chain(&staging.selected_by));
        self.staged.set(key, units.cloned().collect());
    }

    /// Takes in what an object follows as an autoscaler, and returns the workloads for which that changes something.
    pub fn follow_autoscaler(
        &mut self,
        host: &Host,
        key: &Key,
        new: Option<Following>,
    ) -> Vec<Key> {
        if self.autoscalers.get(key) == new.as_ref() {
            return Vec::new();
        }
        let old = self.autoscalers.remove(key);
        let both = old.iter().chain(&new);
        let workloads = both
            .filter_map(|following| workload_key(host, key, following))
            .collect();
        let named = new
            .iter()
            .map(|following| (key.namespace.clone(), following.name.as_str().into()));
        self.autoscalers_by_workload.set(key, named.collect());
        self.autoscalers
            .extend(new.map(|following| (key.clone(), following)));
        workloads
    }

    pub fn following(&self, autoscaler: &Key) -> Option<&Following> {
        self.autoscalers.get(autoscaler)
    }

    pub fn followed_workload(&self, host: &Host, autoscaler: &Key) -> Option<Key> {
        workload_key(host, autoscaler, self.following(autoscaler)?)
    }

    /// The autoscalers that follow an object of this name, be it this one or one of another type.
    pub fn autoscalers_naming(&self, workload: &Key) -> &BTreeSet<Key> {
        let name = (workload.namespace.clone(), workload.name.clone());
        self.autoscalers_by_workload.to(&name)
    }

    pub fn autoscaler_of(&self, workload: Stored) -> Option<&Following> {
        self.autoscalers_naming(workload.key)
            .iter()
            .filter_map(|autoscaler| self.following(autoscaler))
            .find(|following| following.is_of_type(&workload.kind.target))
    }

    /// The workloads that a selector may select: those with its rarest label.
    pub fn possible_backends(
        &self,
        namespace: &Name,
        selector: &LabelSet,
    ) -> Option<&BTreeSet<Key>> {
        selector
            .iter()
            .map(|label| self.workloads.to(&(namespace.clone(), label)))
            .min_by_key(|workloads| workloads.len())
    }

    /// The Services that may select Pods with these labels.
    pub fn possible_services(&self, namespace: &Name, pod_labels: &LabelSet) -> Vec<&Key> {
        pod_labels
            .iter()
            .flat_map(|label| self.services.to(&(namespace.clone(), label)))
            .collect()
    }

    pub fn with_claims_in(&self, namespace: &Name) -> &BTreeSet<Key> {
        self.with_claims.to(namespace)
    }

    pub fn any_restarts(&self) -> bool {
        !self.restarting.is_empty()
    }

    pub fn restarted_by(&self, setting: &Key) -> &BTreeSet<Key> {
        self.restarting_by_setting.to(setting)
    }

    pub fn staged_by(&self, unit: &ObjectKey) -> &BTreeSet<Key> {
        self.staged.to(unit)
    }
}

fn workload_key(host: &Host, autoscaler: &Key, following: &Following) -> Option<Key> {
    let mut kinds = host.kinds().iter();
    let kind = kinds.find(|kind| following.is_of_type(&kind.spec.target))?;
    Some(Key::new(&kind.name, &autoscaler.namespace, &following.name))
}
