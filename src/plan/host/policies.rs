//! The policies, schedulers, preferences and Moves, as their watches report them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    policy_change::{PolicyChange, Reach},
    touched::RolloutNews,
};
use crate::{
    api::{
        Meta, Object, ObjectKey,
        cache::Cache,
        change::Change,
        federated::{FederatedObject, Share},
        moves::Move,
        policy::{OverridePolicy, PropagationPolicy, ResourceSelector, Scheduler},
        preference::Preference,
        rollout::RolloutPolicy,
    },
    plan::{
        rollout::Rollouts,
        scheduling::{Policies, driving},
    },
};

/// The federated kind and the key of the object that a preference aims at.
type Target = (String, ObjectKey);

/// A cache for each kind, and the same policies in the form that plans read.
#[derive(Default)]
pub(super) struct PolicyCaches {
    /// All three by [`Reach`].
    propagation: [Cache<PropagationPolicy>; 2],
    overrides: [Cache<OverridePolicy>; 2],
    rollout_policies: [Cache<RolloutPolicy>; 2],
    pub schedulers: Cache<Scheduler>,
    preferences: Cache<Preference>,
    preferences_by_target: BTreeMap<Target, BTreeSet<ObjectKey>>,
    pub moves: Cache<Move>,
    pub current: Policies,
    pub rollouts: Rollouts,
    /// Whether the ledgers of the rollouts have been read.
    pub has_ledgers: bool,
    /// Whether all was read at once, so that no watch is awaited.
    is_given: bool,
}

/// What one change did to the caches.
pub(super) enum PolicyNews {
    Nothing,
    All,
    Selecting(Vec<(Meta, Vec<ResourceSelector>)>),
    Rollouts(RolloutNews),
    Schedulers,
    Preferences(BTreeSet<Target>),
    Moves,
}

impl PolicyCaches {
    pub fn given(current: Policies, rollouts: Rollouts, preferences: Vec<Preference>) -> Self {
        let mut caches = Self {
            current,
            rollouts,
            is_given: true,
            ..Self::default()
        };
        caches.follow_preferences(Change::Listed {
            objects: preferences,
            unreadable: Vec::new(),
        });
        caches
    }

    pub fn are_loaded(&self) -> bool {
        self.is_given
            || (self.propagation.iter().all(|cache| cache.loaded)
                && self.overrides.iter().all(|cache| cache.loaded)
                && self.rollout_policies.iter().all(|cache| cache.loaded)
                && self.schedulers.loaded
                && self.preferences.loaded
                && self.moves.loaded
                && self.has_ledgers)
    }

    pub fn preference_of(&self, object: &FederatedObject) -> Option<&Preference> {
        if self.preferences_by_target.is_empty() {
            return None;
        }
        let target = (object.kind.clone(), object.metadata.key());
        let aiming = self.preferences_by_target.get(&target)?.iter();
        driving(
            aiming.filter_map(|key| self.preferences.objects.get(key)),
            object,
        )
    }

    pub fn propagation_policies_in(&self, namespace: &str) -> impl Iterator<Item = &Meta> {
        let cache = &self.propagation[Reach::of(namespace) as usize];
        cache
            .objects
            .iter()
            .filter(|(key, _)| !cache.unreadable.contains_key(key))
            .map(|(_, policy)| &policy.metadata)
            .chain(cache.unreadable.values())
            .filter(move |policy| policy.namespace == namespace)
    }

    pub fn apply(&mut self, change: PolicyChange) -> PolicyNews {
        let were_loaded = self.are_loaded();
        let news = match change {
            PolicyChange::Propagation(reach, change) => {
                self.propagation[reach as usize].apply(change);
                let changed = refresh(&mut self.current.propagation, &self.propagation);
                let selecting =
                    |policy: PropagationPolicy| (policy.metadata, policy.spec.resource_selectors);
                PolicyNews::Selecting(changed.into_iter().map(selecting).collect())
            }
            PolicyChange::Overrides(reach, change) => {
                self.overrides[reach as usize].apply(change);
                let changed = refresh(&mut self.current.overrides, &self.overrides);
                let selecting =
                    |policy: OverridePolicy| (policy.metadata, policy.spec.resource_selectors);
                PolicyNews::Selecting(changed.into_iter().map(selecting).collect())
            }
            PolicyChange::Rollouts(reach, change) => {
                let named = keys_in(&change);
                let were_deleted = matches!(change, Change::Deleted(_));
                self.rollout_policies[reach as usize].apply(change);
                PolicyNews::Rollouts(RolloutNews {
                    named,
                    were_deleted,
                    changed: refresh(&mut self.rollouts.policies, &self.rollout_policies),
                })
            }
            PolicyChange::Schedulers(change) => {
                if self.schedulers.apply(change).is_news() {
                    PolicyNews::Schedulers
                } else {
                    PolicyNews::Nothing
                }
            }
            PolicyChange::Preferences(change) => {
                PolicyNews::Preferences(self.follow_preferences(change))
            }
            PolicyChange::Moves(change) => {
                self.moves.apply(change);
                PolicyNews::Moves
            }
            PolicyChange::Standbys(_) => return PolicyNews::Nothing,
        };
        // A preview was told which policies are unreadable, and has no cache of them.
        if self.is_given {
            return news;
        }
        let unreadable = self.unreadable();
        if unreadable != self.current.unreadable || self.are_loaded() != were_loaded {
            self.current.unreadable = unreadable;
            return PolicyNews::All;
        }
        news
    }

    /// Those that have never been read. One that has stays in force as it was.
    fn unreadable(&self) -> Vec<(String, Meta)> {
        let mut all = Vec::new();
        for reach in Reach::BOTH {
            let propagation = self.propagation[reach as usize].never_read();
            all.extend(propagation.map(|policy| (reach.propagation_kind(), policy)));
            let rollouts = self.rollout_policies[reach as usize].never_read();
            all.extend(rollouts.map(|policy| (reach.rollout_kind(), policy)));
            let overrides = self.overrides[reach as usize].never_read();
            all.extend(overrides.map(|policy| (reach.override_kind(), policy)));
        }
        all.into_iter()
            .map(|(resource, policy)| (resource.kind.into(), policy.clone()))
            .collect()
    }

    /// Says which objects gained or lost a preference, or have one whose division has changed.
    fn follow_preferences(&mut self, change: Change<Preference>) -> BTreeSet<Target> {
        let mut keys = keys_in(&change);
        if matches!(change, Change::Listed { .. }) {
            keys.extend(self.preferences.objects.keys().cloned());
        }
        let before: Vec<_> = keys
            .iter()
            .map(|key| (self.target_of(key), self.division_of(key)))
            .collect();
        self.preferences.apply(change);

        let mut touched = BTreeSet::new();
        for (key, (before, division)) in keys.into_iter().zip(before) {
            let after = self.target_of(&key);
            if before == after {
                if division != self.division_of(&key) {
                    touched.extend(after);
                }
                continue;
            }
            if let Some(before) = &before
                && let Some(aiming) = self.preferences_by_target.get_mut(before)
            {
                aiming.remove(&key);
                if aiming.is_empty() {
                    self.preferences_by_target.remove(before);
                }
            }
            if let Some(after) = &after {
                let aiming = self.preferences_by_target.entry(after.clone());
                aiming.or_default().insert(key);
            }
            touched.extend(before.into_iter().chain(after));
        }
        touched
    }

    fn division_of(&self, key: &ObjectKey) -> Option<Vec<Share>> {
        Some(
            self.preferences
                .objects
                .get(key)?
                .status
                .as_ref()?
                .clusters
                .clone(),
        )
    }

    fn target_of(&self, key: &ObjectKey) -> Option<Target> {
        let preference = self.preferences.objects.get(key)?;
        let object = ObjectKey::new(&key.namespace, preference.target_name());
        Some((preference.spec.target_kind.clone(), object))
    }
}

fn keys_in<Spec, Status>(change: &Change<Object<Spec, Status>>) -> Vec<ObjectKey> {
    let objects = match change {
        Change::Applied(object) | Change::Deleted(object) => std::slice::from_ref(object),
        Change::Listed { objects, .. } => objects,
        Change::Failed(_) => &[],
    };
    objects.iter().map(|object| object.metadata.key()).collect()
}

/// Replaces `current` with what the caches hold, and returns the policies of both that differ in their specs.
fn refresh<Spec: Clone + PartialEq, Status: Clone>(
    current: &mut Vec<Object<Spec, Status>>,
    caches: &[Cache<Object<Spec, Status>>; 2],
) -> Vec<Object<Spec, Status>> {
    let cached = caches.iter().flat_map(|cache| cache.objects.values());
    let old = std::mem::replace(current, cached.cloned().collect());
    let lacking = |these: &[Object<Spec, Status>], those: &[Object<Spec, Status>]| -> Vec<_> {
        let specs: BTreeMap<_, _> = those
            .iter()
            .map(|policy| (&policy.metadata.uid, &policy.spec))
            .collect();
        these
            .iter()
            .filter(|policy| specs.get(&policy.metadata.uid) != Some(&&policy.spec))
            .cloned()
            .collect()
    };
    [lacking(&old, current), lacking(current, &old)].concat()
}
