//! The policies, schedulers and preferences.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{
        Meta, Object, ObjectKey,
        change::Change,
        federated::FederatedObject,
        policy::{OverridePolicy, PropagationPolicy, ResourceSelector, Scheduler, SchedulerSpec},
        preference::Preference,
        rollout::RolloutPolicy,
    },
    engine::{
        basis::Fact,
        input::{PolicyChange, Reach},
        store::Store,
    },
    plan::{
        rollout::Rollouts,
        scheduling::{Policies, driving},
    },
};

#[derive(Default)]
pub struct PolicyCache {
    /// All three by [`Reach`].
    propagation: [Store<PropagationPolicy>; 2],
    overrides: [Store<OverridePolicy>; 2],
    rollout_policies: [Store<RolloutPolicy>; 2],
    schedulers: Store<Scheduler>,
    preferences: Store<Preference>,
    /// The kinds and keys of the objects that preferences aim at, each with those preferences.
    driven: BTreeMap<(String, ObjectKey), BTreeSet<String>>,
    current: Policies,
    pub rollouts: Rollouts,
    /// Whether the ledgers of the rollouts have been read.
    pub has_ledgers: bool,
}

/// The objects whose plans a change may alter.
pub enum Affected {
    All,
    /// Those that one of these policies selects.
    Selected(Vec<(Meta, Vec<ResourceSelector>)>),
    Rollouts(RolloutNews),
    /// Those that ask a scheduler.
    Asking,
    /// By federated kind and key.
    Named(BTreeSet<(String, ObjectKey)>),
}

pub struct RolloutNews {
    /// The policies that were heard of.
    pub named: Vec<ObjectKey>,
    /// Whether they were seen to be deleted.
    pub were_deleted: bool,
    /// Those whose specs have changed, as they were and as they are.
    pub changed: Vec<RolloutPolicy>,
}

impl PolicyCache {
    pub fn is_loaded(&self) -> bool {
        self.propagation.iter().all(|store| store.loaded)
            && self.overrides.iter().all(|store| store.loaded)
            && self.schedulers.loaded
            && self.rollout_policies.iter().all(|store| store.loaded)
            && self.has_ledgers
            && self.preferences.loaded
    }

    pub fn current(&self) -> &Policies {
        &self.current
    }

    pub fn has_preference(&self, object: &FederatedObject) -> bool {
        let names = self
            .driven
            .get(&(object.kind.clone(), object.metadata.key()))
            .into_iter()
            .flatten();
        driving(
            names.filter_map(|name| {
                self.preferences
                    .objects
                    .get(&ObjectKey::new(&object.metadata.namespace, name))
            }),
            object,
        )
        .is_some()
    }

    pub fn scheduler(&self, namespace: &str, name: &str) -> Result<SchedulerSpec, String> {
        let found = self
            .schedulers
            .objects
            .get(&ObjectKey::new(namespace, name));
        found
            .map(|it| it.spec.clone())
            .ok_or_else(|| format!("there is no Scheduler {name:?} in namespace {namespace:?}"))
    }

    /// The propagation policies of a namespace, or without one the cluster's, as they are cached.
    pub fn fact(&self, namespace: &str) -> Fact {
        let reach = Reach::of(namespace);
        let store = &self.propagation[reach as usize];
        let read = store
            .objects
            .iter()
            .filter(|(key, _)| !store.unreadable.contains_key(key));
        let cached = read
            .map(|(_, policy)| &policy.metadata)
            .chain(store.unreadable.values());
        Fact::new(
            &reach.propagation_kind(),
            namespace,
            None,
            cached.filter(|it| it.namespace == namespace),
        )
    }

    pub fn apply(&mut self, change: PolicyChange) -> Affected {
        let was_loaded = self.is_loaded();
        let affected = match change {
            PolicyChange::Propagation(reach, change) => {
                self.propagation[reach as usize].apply(change);
                let changed = refresh(&mut self.current.propagation, &self.propagation).into_iter();
                Affected::Selected(
                    changed
                        .map(|it| (it.metadata, it.spec.resource_selectors))
                        .collect(),
                )
            }
            PolicyChange::Overrides(reach, change) => {
                self.overrides[reach as usize].apply(change);
                let changed = refresh(&mut self.current.overrides, &self.overrides).into_iter();
                Affected::Selected(
                    changed
                        .map(|it| (it.metadata, it.spec.resource_selectors))
                        .collect(),
                )
            }
            PolicyChange::Rollouts(reach, change) => {
                let named = match &change {
                    Change::Applied(policy) | Change::Deleted(policy) => {
                        vec![policy.metadata.key()]
                    }
                    Change::Listed { objects, .. } => {
                        objects.iter().map(|it| it.metadata.key()).collect()
                    }
                    Change::Failed(_) => Vec::new(),
                };
                let were_deleted = matches!(change, Change::Deleted(_));
                self.rollout_policies[reach as usize].apply(change);
                let changed = refresh(&mut self.rollouts.policies, &self.rollout_policies);
                Affected::Rollouts(RolloutNews {
                    named,
                    were_deleted,
                    changed,
                })
            }
            PolicyChange::Schedulers(change) => match self.schedulers.apply(change) {
                true => Affected::Asking,
                false => Affected::Selected(Vec::new()),
            },
            PolicyChange::Preferences(change) => Affected::Named(self.follow_preferences(change)),
        };
        let unreadable = self.unreadable();
        if unreadable != self.current.unreadable || self.is_loaded() != was_loaded {
            self.current.unreadable = unreadable;
            return Affected::All;
        }
        affected
    }

    /// Those that have never been read. One that has stays in force as it was.
    fn unreadable(&self) -> Vec<(String, Meta)> {
        let mut all = Vec::new();
        for reach in Reach::BOTH {
            let propagation = self.propagation[reach as usize].never_read();
            all.extend(propagation.map(|it| (reach.propagation_kind().kind.into(), it.clone())));
            let rollouts = self.rollout_policies[reach as usize].never_read();
            all.extend(rollouts.map(|it| (reach.rollout_kind().kind.into(), it.clone())));
            let overrides = self.overrides[reach as usize].never_read();
            all.extend(overrides.map(|it| (reach.override_kind().kind.into(), it.clone())));
        }
        all
    }

    /// Says which objects gained or lost a preference.
    fn follow_preferences(&mut self, change: Change<Preference>) -> BTreeSet<(String, ObjectKey)> {
        let keys: Vec<_> = match &change {
            Change::Applied(preference) | Change::Deleted(preference) => {
                vec![preference.metadata.key()]
            }
            Change::Listed { objects, .. } => objects
                .iter()
                .map(|preference| preference.metadata.key())
                .chain(self.preferences.objects.keys().cloned())
                .collect(),
            Change::Failed(_) => Vec::new(),
        };
        let target = |store: &Store<Preference>, key| {
            let preference = store.objects.get(key)?;
            Some((
                preference.spec.target_kind.clone(),
                ObjectKey::new(&preference.metadata.namespace, preference.target_name()),
            ))
        };
        let before: Vec<_> = keys
            .iter()
            .map(|key| target(&self.preferences, key))
            .collect();
        self.preferences.apply(change);
        let mut affected = BTreeSet::new();
        for (key, before) in keys.iter().zip(before) {
            let after = target(&self.preferences, key);
            if before == after {
                continue;
            }
            if let Some(before) = &before
                && self
                    .driven
                    .get_mut(before)
                    .is_some_and(|names| names.remove(&key.name) && names.is_empty())
            {
                self.driven.remove(before);
            }
            if let Some(after) = &after {
                self.driven
                    .entry(after.clone())
                    .or_default()
                    .insert(key.name.clone());
            }
            affected.extend(before.into_iter().chain(after));
        }
        affected
    }
}

/// Replaces `current` with what the stores hold, and returns the policies of both that differ in their specs.
fn refresh<Spec: Clone + PartialEq, Status: Clone>(
    current: &mut Vec<Object<Spec, Status>>,
    stores: &[Store<Object<Spec, Status>>; 2],
) -> Vec<Object<Spec, Status>> {
    let old = std::mem::replace(
        current,
        stores
            .iter()
            .flat_map(|store| store.objects.values().cloned())
            .collect(),
    );
    let lacking = |these: &[Object<Spec, Status>], those: &[Object<Spec, Status>]| {
        let specs: BTreeMap<_, _> = those
            .iter()
            .map(|policy| (&policy.metadata.uid, &policy.spec))
            .collect();
        Vec::from_iter(
            these
                .iter()
                .filter(|policy| specs.get(&policy.metadata.uid) != Some(&&policy.spec))
                .cloned(),
        )
    };
    [lacking(&old, current), lacking(current, &old)].concat()
}
