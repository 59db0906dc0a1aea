//! The caches of policies, schedulers and preferences.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Engine, Message, Post,
    tracked::{Key, Tracked},
};
use crate::{
    api::{
        Meta, Object, ObjectKey, Resource,
        config::Gate,
        federated::FederatedObject,
        kinds,
        policy::{OverridePolicy, PolicyStatus, PropagationPolicy, ResourceSelector, Scheduler},
        preference::Preference,
    },
    cluster::Change,
    controller::{
        context::{Context, Task},
        store::Store,
    },
    plan::scheduling::{Policies, driving, selects},
};

const STATUS_RETRY: Duration = Duration::from_secs(2);
const QUESTIONS_AT_ONCE: usize = 8;
const LOOK_FOR_TYPE: Duration = Duration::from_secs(3);

/// The index is 1 for the namespaced kind, 0 for the cluster-scoped one.
pub enum News {
    Propagation(usize, Change<PropagationPolicy>),
    Overrides(usize, Change<OverridePolicy>),
    Schedulers(Change<Scheduler>),
    Preferences(Change<Preference>),
}

pub const PROPAGATION_KINDS: [Resource; 2] =
    [kinds::CLUSTER_PROPAGATED_POLICY, kinds::PROPAGATED_POLICY];
pub const OVERRIDE_KINDS: [Resource; 2] = [kinds::CLUSTER_OVERRIDE_POLICY, kinds::OVERRIDE_POLICY];

pub struct PolicyCache {
    pub propagation: [Store<PropagationPolicy>; 2],
    overrides: [Store<OverridePolicy>; 2],
    pub schedulers: Store<Scheduler>,
    preferences: Store<Preference>,
    /// The kinds and keys of the objects that preferences aim at, each with those preferences.
    driven: BTreeMap<(String, ObjectKey), BTreeSet<String>>,
    current: Policies,
    pub questions: Arc<Semaphore>,
    /// When the counts in the policies' status stopped being current.
    pub counts_stale_since: Option<Instant>,
    pub storing_counts: Option<Task>,
    _watches: Vec<Task>,
}

impl PolicyCache {
    pub fn start(context: &Context, post: &Post) -> Self {
        let (confinement, system) = (
            context.confinement(),
            Some(context.system_namespace.as_str()),
        );
        let mut watches = vec![
            watch(
                context,
                post,
                kinds::SCHEDULER,
                system,
                true,
                News::Schedulers,
            ),
            watch(
                context,
                post,
                kinds::PREFERENCE,
                confinement,
                context.config.enabled(Gate::SchedulerPreferences),
                News::Preferences,
            ),
        ];
        for (index, (propagation, overrides)) in PROPAGATION_KINDS
            .into_iter()
            .zip(OVERRIDE_KINDS)
            .enumerate()
        {
            let counts = propagation.namespaced || confinement.is_none();
            watches.push(watch(
                context,
                post,
                propagation,
                confinement,
                counts,
                move |change| News::Propagation(index, change),
            ));
            watches.push(watch(
                context,
                post,
                overrides,
                confinement,
                counts,
                move |change| News::Overrides(index, change),
            ));
        }
        Self {
            propagation: Default::default(),
            overrides: Default::default(),
            schedulers: Store::default(),
            preferences: Store::default(),
            driven: BTreeMap::new(),
            current: Policies::default(),
            questions: Arc::new(Semaphore::new(QUESTIONS_AT_ONCE)),
            counts_stale_since: None,
            storing_counts: None,
            _watches: watches,
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.propagation.iter().all(|store| store.loaded)
            && self.overrides.iter().all(|store| store.loaded)
            && self.schedulers.loaded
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

    pub fn recount(&mut self) {
        if !self.current.propagation.is_empty() || !self.current.overrides.is_empty() {
            self.counts_stale_since.get_or_insert_with(Instant::now);
        }
    }

    pub fn status_stored(&mut self, all: bool) {
        self.storing_counts = None;
        if !all {
            self.counts_stale_since = Some(Instant::now() + STATUS_RETRY);
        }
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

/// Follows a kind. It is empty if it does not count, and until the host serves it: KubeFed's CRDs have no policies.
fn watch<T: DeserializeOwned + Send + 'static>(
    context: &Context,
    post: &Post,
    kind: Resource,
    namespace: Option<&str>,
    counts: bool,
    wrap: impl Fn(Change<T>) -> News + Send + Sync + 'static,
) -> Task {
    let (host, post, api) = (
        context.host.clone(),
        post.clone(),
        context.host.api(&kind, namespace),
    );
    Task::spawn(async move {
        let report = |change| drop(post.send(Message::Policies(Box::new(wrap(change)))));
        let report_none = || {
            report(Change::Listed {
                objects: Vec::new(),
                unreadable: Vec::new(),
            })
        };
        if !counts {
            return report_none();
        }
        loop {
            match host.serves(&kind).await {
                Ok(true) => break,
                Ok(false) => report_none(),
                Err(error) => tracing::warn!("cannot tell whether {kind} is served: {error}"),
            }
            tokio::time::sleep(LOOK_FOR_TYPE).await;
        }
        let mut failing = false;
        api.watch(|change| {
            if let (Change::Failed(error), false) = (&change, failing) {
                tracing::warn!("cannot follow {kind}: {error}");
            }
            failing = matches!(change, Change::Failed(_));
            report(change);
        })
        .await;
    })
}

/// Replaces `current` with what the stores hold, and returns the policies of both that differ in their specs.
fn refresh<Spec: Clone + PartialEq>(
    current: &mut Vec<Object<Spec, PolicyStatus>>,
    stores: &[Store<Object<Spec, PolicyStatus>>; 2],
) -> Vec<Object<Spec, PolicyStatus>> {
    let old = std::mem::replace(
        current,
        stores
            .iter()
            .flat_map(|store| store.objects.values().cloned())
            .collect(),
    );
    let lacking = |these: &[Object<Spec, PolicyStatus>], those: &[Object<Spec, PolicyStatus>]| {
        let specs: HashMap<_, _> = those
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

impl Engine {
    pub(super) fn observe_policies(&mut self, news: News) {
        let was_loaded = self.policies.is_loaded();
        let cache = &mut self.policies;
        match news {
            News::Propagation(index, change) => {
                cache.propagation[index].apply(change);
                let changed = refresh(&mut cache.current.propagation, &cache.propagation);
                self.replan_selected(
                    changed
                        .iter()
                        .map(|policy| (&policy.metadata, &*policy.spec.resource_selectors))
                        .collect(),
                );
            }
            News::Overrides(index, change) => {
                cache.overrides[index].apply(change);
                let changed = refresh(&mut cache.current.overrides, &cache.overrides);
                self.replan_selected(
                    changed
                        .iter()
                        .map(|policy| (&policy.metadata, &*policy.spec.resource_selectors))
                        .collect(),
                );
            }
            News::Schedulers(change) => {
                if cache.schedulers.apply(change) {
                    let asks = |tracked: &Tracked| {
                        tracked.plan().is_some_and(|plan| plan.ruling.ask.is_some())
                    };
                    self.objects
                        .values_mut()
                        .filter(|tracked| asks(tracked))
                        .for_each(|tracked| tracked.consultation = None);
                    self.replan_where(asks);
                }
            }
            News::Preferences(change) => {
                for (federated_kind, object) in cache.follow_preferences(change) {
                    let kinds = self
                        .kinds
                        .iter()
                        .flatten()
                        .filter(|(_, kind)| kind.spec.federated.kind == federated_kind);
                    let keys: Vec<_> = kinds
                        .map(|(name, _)| Key::new(name, &object.namespace, &object.name))
                        .collect();
                    keys.into_iter().for_each(|key| self.replan(key));
                }
            }
        }
        if !was_loaded && self.policies.is_loaded() {
            self.dirty.extend(self.objects.keys().cloned());
        }
    }

    fn replan_selected(&mut self, policies: Vec<(&Meta, &[ResourceSelector])>) {
        if !policies.is_empty() {
            self.policies.recount();
            self.replan_where(|tracked| {
                tracked.object.as_ref().is_some_and(|object| {
                    policies
                        .iter()
                        .any(|(policy, selectors)| selects(policy, selectors, object))
                })
            });
        }
    }
}
