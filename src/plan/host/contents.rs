//! [`Host`]: all that plans are made from, and the changes that it takes.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    kinds::Kinds,
    objects::{Objects, Stored, fingerprint, revision},
    policies::{PolicyCaches, PolicyNews},
    policy_change::PolicyChange,
    touched::{Gone, Source, Touched},
};
use crate::{
    api::{
        Meta, ObjectKey,
        change::Change,
        config::{ConfigSpec, Scope},
        federated::{FederatedObject, FederatedStatus},
        member::Member,
        moves::Move,
        names,
        policy::SchedulerSpec,
        preference::Preference,
        type_config::FederatedType,
    },
    plan::{
        data::{records::DataRecords, under_way::Moves},
        ids::{MemberList, ObjectId},
        key::{Key, Name},
        outage::Absences,
        placement::is_synced,
        removal::FederatedNamespace,
        rollout::{Archive, Ledger, Rollouts},
        scheduling::Policies,
        world::World,
    },
};

/// What stays the same for the life of a [`Host`].
pub struct Terms {
    pub config: Arc<ConfigSpec>,
    pub system_namespace: String,
    /// Whether a lost member's replicas may move.
    pub failover: bool,
    /// Whether only some files are known, so that a FederatedNamespace that they lack may yet exist.
    pub is_partial: bool,
}

/// The host as it is known: to the controller through its watches, and to a preview through one read.
pub struct Host<'a> {
    terms: Terms,
    kinds: Kinds,
    members: MemberList,
    absences: Absences,
    policies: PolicyCaches,
    moves: Moves,
    data_records: DataRecords,
    objects: Objects<'a>,
    /// The pruned objects that stand in for copies that a rollback has brought back.
    revived: BTreeSet<Key>,
    revived_are_stale: bool,
    /// The namespaces whose FederatedNamespace was seen to go as an orphan.
    orphaned_namespaces: BTreeSet<Name>,
}

/// What is stored.
impl Host<'_> {
    pub fn config(&self) -> &ConfigSpec {
        &self.terms.config
    }

    pub fn system_namespace(&self) -> &str {
        &self.terms.system_namespace
    }

    pub fn kinds(&self) -> &Kinds {
        &self.kinds
    }

    pub fn members(&self) -> &MemberList {
        &self.members
    }

    pub fn policies(&self) -> &Policies {
        &self.policies.current
    }

    pub fn rollouts(&self) -> &Rollouts {
        &self.policies.rollouts
    }

    /// Those that are under way.
    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    /// All of them, as they are stored.
    pub fn stored_moves(&self) -> &BTreeMap<ObjectKey, Move> {
        &self.policies.moves.objects
    }

    pub fn data_records(&self) -> &DataRecords {
        &self.data_records
    }

    pub fn world(&self) -> World<'_> {
        World {
            scope: self.scope(),
            members: &self.members,
            policies: self.policies(),
            rollouts: self.rollouts(),
            moves: &self.moves,
            absences: &self.absences,
            failover: self.terms.failover,
        }
    }

    /// In a namespaced control plane, an object without a FederatedNamespace goes by its own placement.
    fn scope(&self) -> Scope {
        if self.terms.is_partial {
            Scope::Namespaced
        } else {
            self.terms.config.scope
        }
    }

    pub fn get(&self, id: ObjectId) -> Option<Stored<'_>> {
        self.objects.get(id)
    }

    pub fn find(&self, key: &Key) -> Option<Stored<'_>> {
        self.objects.find(key)
    }

    /// In the order of their keys.
    pub fn objects(&self) -> impl Iterator<Item = Stored<'_>> + Clone {
        self.objects.iter()
    }

    /// The objects of one type: all, or those in one namespace.
    pub fn keys(&self, kind: &Name, namespace: Option<&str>) -> Vec<Key> {
        self.objects.keys(kind, namespace)
    }

    pub fn contents_of(&self, namespace: &str) -> Vec<Key> {
        self.kinds
            .iter()
            .filter(|kind| kind.spec.target.namespaced)
            .flat_map(|kind| self.keys(&kind.name, Some(namespace)))
            .collect()
    }

    pub fn revived(&self) -> &BTreeSet<Key> {
        &self.revived
    }

    /// The FederatedNamespace that an object lives in.
    pub fn namespace_of(&self, stored: Stored) -> Option<Stored<'_>> {
        if !stored.kind.target.namespaced {
            return None;
        }
        self.find(&stored.key.federated_namespace())
    }

    /// How it stands with that, for the fate of the object's copies.
    pub fn state_of_namespace(&self, stored: Stored) -> FederatedNamespace {
        let namespace = self.namespace_of(stored);
        let metadata = namespace.map(|namespace| &namespace.object.metadata);
        let was_orphaned = self.orphaned_namespaces.contains(&stored.key.namespace);
        match FederatedNamespace::of(&stored.kind.target, self.scope(), metadata) {
            FederatedNamespace::Missing if was_orphaned => FederatedNamespace::Orphaned,
            state => state,
        }
    }

    /// Whether the object gets copies at all.
    pub fn propagates(&self, stored: Stored) -> bool {
        stored.kind.enabled && is_synced(stored.kind, &stored.key.object(), self.system_namespace())
    }

    /// The ReplicaSchedulingPreference that drives an object.
    pub fn preference_of(&self, object: &FederatedObject) -> Option<&Preference> {
        self.policies.preference_of(object)
    }

    pub fn scheduler(&self, name: &str) -> Option<&SchedulerSpec> {
        let key = ObjectKey::new(self.system_namespace(), name);
        Some(&self.policies.schedulers.objects.get(&key)?.spec)
    }

    /// Those of a namespace, or without one the cluster's, readable or not.
    pub fn propagation_policies_in(&self, namespace: &str) -> impl Iterator<Item = &Meta> {
        self.policies.propagation_policies_in(namespace)
    }

    pub fn has_policies(&self) -> bool {
        self.policies.are_loaded()
    }

    pub fn has_ledgers(&self) -> bool {
        self.policies.has_ledgers
    }

    /// Whether some federated objects have yet to be planned for the first time.
    pub fn is_loading(&self) -> bool {
        self.kinds.are_loading() || !self.has_policies()
    }

    /// Whether the objects of this type have loaded, and all that they are planned from.
    pub fn can_plan(&self, kind: &str) -> bool {
        let Some(kind) = self.kinds.get(kind) else {
            return false;
        };
        let needs_namespaces = kind.spec.target.namespaced && !self.terms.is_partial;
        kind.is_loaded()
            && self.has_policies()
            && (!needs_namespaces || self.kinds.have_namespaces())
    }
}

/// Changes of the configuration, the members and the rules.
impl Host<'_> {
    pub fn new(terms: Terms) -> Self {
        Self {
            terms,
            kinds: Kinds::default(),
            members: MemberList::default(),
            absences: Absences::default(),
            policies: PolicyCaches::default(),
            moves: Moves::none(),
            data_records: DataRecords::default(),
            objects: Objects::default(),
            revived: BTreeSet::new(),
            revived_are_stale: false,
            orphaned_namespaces: BTreeSet::new(),
        }
    }

    /// Also returns the types that are gone or have changed. Their objects are forgotten.
    pub fn switch_types(
        &mut self,
        types: BTreeMap<String, FederatedType>,
    ) -> (Vec<Name>, Vec<Touched>) {
        let stopped = self.kinds.switch_to(types);
        let mut touched = Vec::new();
        for kind in &stopped {
            for key in self.keys(kind, None) {
                self.revived.remove(&key);
                touched.extend(self.objects.remove(&key).map(|(id, _)| {
                    Touched::Gone(Gone {
                        id,
                        key,
                        was_deleted: false,
                    })
                }));
            }
        }
        touched.push(Touched::Types);
        (stopped, touched)
    }

    pub fn replace_members(&mut self, members: Vec<Arc<Member>>) -> Touched {
        self.members = MemberList::new(members);
        Touched::Members
    }

    pub fn update_member(&mut self, after: Arc<Member>) -> Option<Touched> {
        let before = self.members.replace(after.clone())?;
        Some(Touched::Member { before, after })
    }

    pub fn set_absences(&mut self, absences: Absences) -> Option<Touched> {
        let before = std::mem::replace(&mut self.absences, absences);
        (before != self.absences).then_some(Touched::Absences)
    }

    /// Takes all rules from one read, in place of their watches.
    pub fn replace_rules(
        &mut self,
        policies: Policies,
        rollouts: Rollouts,
        preferences: Vec<Preference>,
    ) -> Touched {
        self.policies = PolicyCaches::given(policies, rollouts, preferences);
        Touched::AllRules
    }

    pub fn observe_policies(&mut self, change: PolicyChange) -> Option<Touched> {
        let is_of_moves = matches!(change, PolicyChange::Moves(_));
        let news = self.policies.apply(change);
        let mut moved = Vec::new();
        if is_of_moves {
            let all = self.policies.moves.objects.values();
            let moves = Moves::under_way(all, self.system_namespace());
            moved = moves.changed_since(&self.moves);
            self.moves = moves;
        }
        Some(match news {
            PolicyNews::Nothing => return None,
            PolicyNews::Moves if moved.is_empty() => return None,
            PolicyNews::Moves => Touched::Moves(moved),
            PolicyNews::Selecting(policies) if policies.is_empty() => return None,
            PolicyNews::Selecting(policies) => Touched::Policies(policies),
            PolicyNews::All => Touched::AllRules,
            PolicyNews::Rollouts(news) => Touched::RolloutPolicies(news),
            PolicyNews::Schedulers => Touched::Schedulers,
            PolicyNews::Preferences(targets) => {
                let mut keys = Vec::new();
                for (federated_kind, object) in targets {
                    let kinds = self.kinds.iter();
                    let meant = kinds.filter(|kind| kind.spec.federated.kind == federated_kind);
                    keys.extend(
                        meant.map(|kind| Key::new(&kind.name, &object.namespace, &object.name)),
                    );
                }
                Touched::Preferences(keys)
            }
        })
    }

    pub fn data_records_mut(&mut self) -> &mut DataRecords {
        &mut self.data_records
    }

    /// Only the leader writes ledgers, so a later read brings no more than the key for restarts.
    pub fn observe_archive(&mut self, archive: Archive) -> Touched {
        self.policies.rollouts.restart_key = archive.restart_key;
        if !self.policies.has_ledgers {
            self.policies.has_ledgers = true;
            self.policies.rollouts.ledgers = archive.ledgers;
            self.revived_are_stale = true;
        }
        Touched::AllRules
    }

    /// Takes in a ledger that has been stored, or without one its deletion.
    pub fn store_ledger(&mut self, unit: &ObjectKey, ledger: Option<Arc<Ledger>>) -> Touched {
        let rollouts = &mut self.policies.rollouts;
        let latest = |ledger: &Arc<Ledger>| ledger.state.latest;
        let has_new_revision =
            rollouts.ledgers.get(unit).map(latest) != ledger.as_ref().map(latest);
        let takes_edits = ledger
            .as_ref()
            .is_some_and(|ledger| ledger.state.refused.is_none());
        if has_new_revision || !takes_edits {
            rollouts.edited.remove(unit);
        }
        match ledger {
            Some(ledger) => rollouts.ledgers.insert(unit.clone(), ledger),
            None => rollouts.ledgers.remove(unit),
        };
        self.revived_are_stale = true;
        Touched::Rollout(unit.clone())
    }

    /// Notes whether a unit has an edit that is about to become a revision.
    pub fn mark_edited(&mut self, unit: &ObjectKey, is_edited: bool) -> Option<Touched> {
        let edited = &mut self.policies.rollouts.edited;
        let is_news = if is_edited {
            edited.insert(unit.clone())
        } else {
            edited.remove(unit)
        };
        is_news.then(|| Touched::Rollout(unit.clone()))
    }
}

/// Changes of the federated objects.
impl<'a> Host<'a> {
    pub fn observe_objects(
        &mut self,
        kind: &Name,
        change: Change<Cow<'a, FederatedObject>>,
    ) -> Vec<Touched> {
        let key_of = |metadata: &Meta| Key::new(kind, &metadata.namespace, &metadata.name);
        let mut touched = Vec::new();
        match change {
            Change::Listed {
                objects,
                unreadable,
            } => {
                let mut missing = BTreeSet::from_iter(self.keys(kind, None));
                missing.retain(|key| !self.revived.contains(key));
                for metadata in &unreadable {
                    missing.remove(&key_of(metadata));
                }
                for object in objects {
                    let key = key_of(&object.metadata);
                    missing.remove(&key);
                    self.store(key, object, Source::List, &mut touched);
                }
                for key in missing {
                    touched.extend(self.forget(key, false));
                }
                self.revived_are_stale = true;
                touched.extend(self.kinds.listed(kind).then_some(Touched::Listing));
            }
            Change::Applied(object) => {
                let key = key_of(&object.metadata);
                self.store(key, object, Source::Event, &mut touched);
            }
            Change::Deleted(object) => touched.extend(self.forget(key_of(&object.metadata), true)),
            Change::Failed(error) => {
                touched.extend(self.kinds.failed(kind, error).then_some(Touched::Listing));
            }
        }
        touched
    }

    /// No object is planned before its PropagatedVersion is known, or every copy would be written again.
    pub fn records_listed<'k>(&mut self, kinds: impl Iterator<Item = &'k str>) -> Touched {
        for kind in kinds {
            self.kinds.records_listed(kind);
        }
        self.revived_are_stale = true;
        Touched::Listing
    }

    /// Takes in the reply to our write of a status, or without one of the finalizers, that replaced `based_on`.
    /// What was sent counts as stored even if KubeFed's CRD pruned some of it, or it would be written for ever.
    pub fn confirm_write(
        &mut self,
        id: ObjectId,
        based_on: &str,
        stored: Meta,
        status: Option<FederatedStatus>,
    ) -> Option<Touched> {
        let object = self.objects.object_mut(id)?.to_mut();
        let metadata = &mut object.metadata;
        if metadata.resource_version == based_on || revision(metadata) == revision(&stored) {
            metadata.resource_version = stored.resource_version;
            metadata.finalizers = stored.finalizers;
            match status {
                Some(status) => object.status = status,
                // The reply to the write that ends an object shows it as it was before.
                None if metadata.is_terminating() => {
                    metadata
                        .finalizers
                        .retain(|name| name != names::SYNC_FINALIZER);
                }
                None => {}
            }
        }
        Some(Touched::Status(id))
    }

    /// Adds the pruned objects that the ledgers ask for, and forgets those that they no longer do.
    pub fn revive(&mut self) -> Vec<Touched> {
        if !std::mem::take(&mut self.revived_are_stale) {
            return Vec::new();
        }
        let mut wanted = BTreeMap::new();
        // Only a list can tell that there is no real one.
        for kind in self.kinds.iter().filter(|kind| kind.is_loaded()) {
            for object in revived_objects(self.rollouts(), &kind.spec) {
                let key = Key::new(
                    &kind.name,
                    &object.metadata.namespace,
                    &object.metadata.name,
                );
                wanted.insert(key, object);
            }
        }
        let mut touched = Vec::new();
        for key in self.revived.clone() {
            if !wanted.contains_key(&key) {
                touched.extend(self.forget(key, false));
            }
        }
        for (key, object) in wanted {
            if self.find(&key).is_none() {
                self.revived.insert(key.clone());
                self.store(key, Cow::Owned(object), Source::List, &mut touched);
            }
        }
        touched
    }

    fn store(
        &mut self,
        key: Key,
        object: Cow<'a, FederatedObject>,
        source: Source,
        touched: &mut Vec<Touched>,
    ) {
        let new = &object.metadata;
        if self
            .find(&key)
            .is_some_and(|old| old.object.metadata.uid != new.uid)
        {
            touched.extend(self.forget(key.clone(), false));
        }
        if key.governs_its_namespace() && !self.revived.contains(&key) {
            self.orphaned_namespaces.remove(&key.name);
        }
        let Some(Stored {
            id, object: old, ..
        }) = self.find(&key)
        else {
            if let Some(kind) = self.kinds.get(&key.kind) {
                let id = self.objects.add(key, kind.spec.clone(), object);
                touched.push(Touched::Edited(id, source));
            }
            return;
        };
        let old = &old.metadata;
        let is_overtaken = source == Source::Event && revision(new) < revision(old);
        if old.resource_version == new.resource_version || is_overtaken {
            return;
        }
        touched.push(if fingerprint(old) == fingerprint(new) {
            Touched::Status(id)
        } else {
            Touched::Edited(id, source)
        });
        if let Some(old) = self.objects.object_mut(id) {
            *old = object;
        }
    }

    fn forget(&mut self, key: Key, was_deleted: bool) -> Option<Touched> {
        let (id, object) = self.objects.remove(&key)?;
        // One that only limits its contents has no finalizer to keep it in sight meanwhile.
        if key.governs_its_namespace() && object.metadata.flag(names::ORPHAN) {
            self.orphaned_namespaces.insert(key.name.clone());
        }
        self.revived.remove(&key);
        self.revived_are_stale = true;
        // A pruned object goes ahead of its copies only when an apply is bringing it back.
        let was_deleted = was_deleted && !object.metadata.flag(names::PRUNED);
        Some(Touched::Gone(Gone {
            id,
            key,
            was_deleted,
        }))
    }
}

/// A stand-in for each pruned object of this type whose copies a rollback has brought back. None is ever written to
/// the host, and a real object of the same name goes before it.
pub fn revived_objects(rollouts: &Rollouts, kind: &FederatedType) -> Vec<FederatedObject> {
    let name = kind.name();
    let revived = rollouts
        .ledgers
        .values()
        .flat_map(|ledger| ledger.revived());
    revived
        .filter(|(object, _)| object.parts().0 == name)
        .map(|(object, tombstone)| tombstone.stand_in(kind, object))
        .collect()
}
