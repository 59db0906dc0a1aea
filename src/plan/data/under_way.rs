//! The Moves that are under way, as far as plans depend on them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    api::{
        Labels, ObjectKey, decode,
        federated::FederatedObject,
        kinds,
        moves::{DataChoice, Move, ObjectName, Phase},
        policy::OverrideRule,
        type_config::FederatedType,
    },
    plan::{key::Key, rollout::Content},
};

/// What a workload is built from in both members until its move is over, however it is edited meanwhile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frozen {
    pub object: ObjectName,
    /// What the source had.
    pub content: Content,
    /// The digest of the object's own content at the time, by which an edit is told.
    pub own_digest: String,
    /// The digest of the rules of ClusterOverridePolicies, if `content` lacks them because a tenant may read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_rules: Option<String>,
    /// The count of the source's copy, if that is not enforced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    /// By member: the annotations by which ConfigMaps and Secrets restart its Pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stamps: BTreeMap<String, Labels>,
    /// By member: the labels that choose its variant and fill in its variables, if it has any of those.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Labels>,
}

impl Content {
    /// Takes out the rules of the cluster's override policies, which come first.
    pub fn take_cluster_rules(&mut self) -> Vec<(String, Vec<OverrideRule>)> {
        let prefix = format!("{}/", kinds::CLUSTER_OVERRIDE_POLICY.kind);
        let taken = self
            .policies
            .extract_if(.., |(title, _)| title.starts_with(&prefix));
        taken.collect()
    }
}

/// One object's part in a Move. The progress of copying is left out, so that it outdates no plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Moving {
    /// Of the Move.
    pub name: ObjectKey,
    pub from: String,
    /// Empty for a pass, which places nothing there.
    pub to: String,
    pub phase: Phase,
    pub data: DataChoice,
    /// Whether it only gives the workloads a second member.
    pub source_stays: bool,
    /// New storage classes, by the old ones.
    pub classes: BTreeMap<String, String>,
    /// Whether it is one of the workloads whose claims move.
    pub has_data: bool,
    /// Absent for an object that runs no Pods.
    pub frozen: Option<Frozen>,
    pub on_the_copy: OnTheCopy,
}

/// What an object is to the standby's copy that a failover starts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum OnTheCopy {
    #[default]
    Ordinary,
    /// It is a Job or a hook that had ended before the copy was made.
    HasRun,
    /// It came with a later release, and follows once the failover is over.
    Later,
}

impl Moving {
    pub fn is_pass(&self) -> bool {
        self.data == DataChoice::KeepStandby
    }

    pub fn is_later(&self) -> bool {
        self.on_the_copy == OnTheCopy::Later
    }

    /// Whether the source's copy of an object without claims is only the way back. Its status then says so, or a tool
    /// that puts the old placement back at once would find it at home there.
    pub fn is_leaving_source(&self) -> bool {
        self.phase.starts_destination() && !self.has_data && !self.source_stays
    }
}

/// That, with what follows from the object as it is.
#[derive(Debug)]
pub struct MovePart {
    pub of: Arc<Moving>,
    /// Whether it is a Job that the destination is not to run again.
    pub has_run: bool,
    /// Whether it starts in the destination only once the data is there.
    pub needs_the_data: bool,
    /// Whether it has been edited since its content was frozen.
    pub is_edited: bool,
}

/// By the objects that they take.
#[derive(Default)]
pub struct Moves(BTreeMap<Key, Arc<Moving>>);

/// The part of a stored relocation that plans read.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Remembered {
    source_stays: bool,
    frozen: Vec<Frozen>,
    have_run: Vec<ObjectName>,
    later: Vec<ObjectName>,
}

impl Remembered {
    fn on_the_copy(&self, object: &ObjectName) -> OnTheCopy {
        if self.later.contains(object) {
            OnTheCopy::Later
        } else if self.have_run.contains(object) {
            OnTheCopy::HasRun
        } else {
            OnTheCopy::Ordinary
        }
    }
}

impl Moves {
    pub const fn none() -> Self {
        Self(BTreeMap::new())
    }

    pub fn under_way<'a>(all: impl Iterator<Item = &'a Move>, system_namespace: &str) -> Self {
        let mut moves = Self::default();
        let mut holding = Vec::from_iter(all.filter(|one| one.holds_its_objects()));
        // The first to take an object has it, and a pass gives way.
        holding.sort_by_key(|one| one.is_pass());
        for one in holding {
            moves.add(one, system_namespace);
        }
        moves
    }

    fn add(&mut self, one: &Move, system_namespace: &str) {
        let Some(status) = &one.status else {
            return;
        };
        let relocation = status.memory.relocation.as_ref();
        let remembered: Remembered = relocation
            .and_then(|relocation| decode(relocation).ok())
            .unwrap_or_default();
        let to = if one.is_pass() { "" } else { &one.spec.to };
        let home = &one.metadata.namespace;
        let is_in_reach =
            |object: &&ObjectName| home == system_namespace || object.namespace == *home;
        for object in status.objects().filter(is_in_reach) {
            let mut frozen = remembered.frozen.iter();
            let moving = Moving {
                name: one.metadata.key(),
                from: status.from.clone(),
                to: to.to_owned(),
                phase: status.phase,
                data: one.spec.data,
                source_stays: remembered.source_stays,
                classes: one.spec.storage_classes.clone(),
                has_data: status.workloads.contains(object),
                frozen: frozen.find(|frozen| frozen.object == *object).cloned(),
                on_the_copy: remembered.on_the_copy(object),
            };
            let key = Key::new(
                &object.kind.as_str().into(),
                &object.namespace,
                &object.name,
            );
            self.0.entry(key).or_insert(Arc::new(moving));
        }
    }

    pub fn of(&self, key: &Key) -> Option<&Arc<Moving>> {
        self.0.get(key)
    }

    pub fn of_object(
        &self,
        kind: &FederatedType,
        object: &FederatedObject,
    ) -> Option<&Arc<Moving>> {
        if self.0.is_empty() {
            return None;
        }
        let metadata = &object.metadata;
        self.of(&Key::new(
            &kind.name().into(),
            &metadata.namespace,
            &metadata.name,
        ))
    }

    /// The objects whose parts are others than `before`.
    pub fn changed_since(&self, before: &Self) -> Vec<Key> {
        let all = self.0.keys().chain(before.0.keys());
        all.filter(|key| self.of(key) != before.of(key))
            .cloned()
            .collect()
    }
}
