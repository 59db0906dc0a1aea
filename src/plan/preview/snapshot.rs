//! What the host holds at one moment.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    api::{
        ObjectKey,
        config::{ConfigSpec, Gate, Scope},
        error::Error,
        federated::FederatedObject,
        member::Member,
        preference::Preference,
        type_config::FederatedType,
        version::VersionStatus,
    },
    plan::{
        World,
        autoscaling::Following,
        is_propagated,
        outage::Absences,
        rollout::Rollouts,
        scheduling::{Policies, driving},
    },
};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub system_namespace: String,
    pub taken: Timestamp,
    /// The one namespace that was read, if not all. Cluster-scoped objects are then left out.
    pub namespace: Option<String>,
    /// Whether it was made from files alone, so that a FederatedNamespace that it lacks may yet exist.
    pub partial: bool,
    /// Whether the user may not read the control plane, so that it has no members, and types only as far as the host's
    /// API tells.
    pub is_hidden: bool,
    pub config: ConfigSpec,
    /// By name.
    pub members: Vec<Arc<Member>>,
    /// Every type that has a FederatedTypeConfig, enabled or not, by name.
    pub collections: Vec<Collection>,
    pub preferences: Vec<Preference>,
    pub policies: Policies,
    pub rollouts: Rollouts,
    /// Only a running controller knows of any.
    pub absences: Absences,
    /// The PropagatedVersions of both scopes.
    pub versions: HashMap<ObjectKey, VersionStatus>,
}

/// The federated objects of one type.
#[derive(Clone)]
pub struct Collection {
    pub kind: FederatedType,
    pub objects: BTreeMap<ObjectKey, FederatedObject>,
    /// Why the host did not list them, if it did not.
    pub unlisted: Option<Error>,
}

impl Collection {
    pub fn empty(kind: FederatedType) -> Self {
        Self {
            kind,
            objects: BTreeMap::new(),
            unlisted: None,
        }
    }
}

impl Snapshot {
    pub(in crate::plan) fn world(&self) -> World<'_> {
        World {
            // In this scope, an object without a FederatedNamespace goes by its own placement.
            scope: if self.partial {
                Scope::Namespaced
            } else {
                self.config.scope
            },
            members: &self.members,
            policies: &self.policies,
            rollouts: &self.rollouts,
            absences: &self.absences,
            failover: true,
        }
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members
            .iter()
            .find(|member| member.metadata.name == name)
            .map(Arc::as_ref)
    }

    /// The FederatedNamespaces, if that type is configured.
    pub fn namespaces(&self) -> Option<&Collection> {
        self.collections
            .iter()
            .find(|collection| collection.kind.is_namespaces())
    }

    /// Adds the pruned objects that a rollback has brought back to some member.
    pub fn add_ghosts(&mut self) {
        for ledger in self.rollouts.ledgers.values() {
            for (object, tombstone) in ledger.revived().filter(|(object, _)| ledger.claims(object))
            {
                let (kind, key) = object.parts();
                let is_in_reach = self
                    .namespace
                    .as_ref()
                    .is_none_or(|it| *it == key.namespace);
                if let Some(Collection { kind, objects, .. }) = self
                    .collections
                    .iter_mut()
                    .find(|it| is_in_reach && it.kind.name() == kind)
                {
                    objects
                        .entry(key)
                        .or_insert_with(|| tombstone.ghost(kind, object));
                }
            }
        }
    }

    /// The autoscalers that follow a workload, each with its namespace.
    pub(super) fn autoscalers(&self) -> Vec<(&str, Following)> {
        let collections = self
            .collections
            .iter()
            .filter(|it| self.propagates(&it.kind));
        let objects =
            collections.flat_map(|it| it.objects.values().map(|object| (&it.kind.target, object)));
        objects
            .filter(|(_, object)| !object.metadata.is_terminating())
            .filter_map(|(target, object)| {
                Some((
                    object.metadata.namespace.as_str(),
                    Following::of(target, object)?,
                ))
            })
            .collect()
    }

    pub fn is_federated(&self, namespace: &str) -> bool {
        self.namespaces().is_some_and(|all| {
            all.objects
                .contains_key(&ObjectKey::new(namespace, namespace))
        })
    }

    /// Whether the controller propagates this type.
    pub fn propagates(&self, kind: &FederatedType) -> bool {
        let has_namespaces = self.partial || self.namespaces().is_some();
        is_propagated(kind, self.config.scope, has_namespaces)
    }

    /// The ReplicaSchedulingPreference that drives an object.
    pub(super) fn preference_for(&self, object: &FederatedObject) -> Option<&Preference> {
        driving(&self.preferences, object)
            .filter(|_| self.config.enabled(Gate::SchedulerPreferences))
    }

    pub(super) fn namespace_of(&self, object: &FederatedObject) -> Option<&FederatedObject> {
        let name = &object.metadata.namespace;
        self.namespaces()?.objects.get(&ObjectKey::new(name, name))
    }

    pub(super) fn record(&self, kind: &FederatedType, key: &ObjectKey) -> Option<&VersionStatus> {
        self.versions.get(&ObjectKey::new(
            &key.namespace,
            &kind.version_name(&key.name),
        ))
    }
}
