//! What is kept of a copy: its identity, its versions, and as much of its status as is used.

use serde_json::value::RawValue;

use super::key::{Key, Name};
use crate::{
    api::{
        config::{ConfigSpec, Gate},
        derived_name::needs_deriving,
        type_config::FederatedType,
        version::version_of,
    },
    plan::{
        MetadataDigest,
        health::{Health, Judge, LiveCopy},
        host::revision,
        scheduling::Usage,
        wrapping::sources::inherits_its_labels,
    },
};

pub struct Sighting {
    /// Only if it is not the name of its federated object.
    pub name: Option<Box<str>>,
    pub uid: Box<str>,
    pub revision: u64,
    /// As a PropagatedVersion records it.
    pub version: Box<str>,
    pub metadata_digest: MetadataDigest,
    pub is_terminating: bool,
    /// Whether it may have the managed label only because what it was made from has it.
    pub may_inherit: bool,
    pub health: Health,
    /// Only if it is collected.
    pub status: Option<Box<RawValue>>,
}

impl Sighting {
    /// What its status says of its replicas.
    pub fn usage(&self) -> Usage {
        let replicas = self.health.replicas.unwrap_or_default();
        Usage {
            asked: replicas.wanted,
            ready: replicas.ready,
            unschedulable: 0,
        }
    }
}

/// Where the copies' whole status goes.
#[derive(Clone, Copy, PartialEq)]
pub enum StatusCollection {
    Off,
    IntoTheOwner,
    /// Into an object of the type's `statusType`.
    IntoAnObject,
}

/// A type that the controller follows.
pub struct RunningType {
    pub name: Name,
    pub spec: FederatedType,
    pub collection: StatusCollection,
    judge: Judge,
}

impl RunningType {
    pub fn new(name: Name, spec: FederatedType, config: &ConfigSpec) -> Self {
        let collection = if spec.has_status_objects(config) {
            StatusCollection::IntoAnObject
        } else if spec.collects_status && config.enabled(Gate::RawResourceStatusCollection) {
            StatusCollection::IntoTheOwner
        } else {
            StatusCollection::Off
        };
        Self {
            name,
            judge: Judge::new(&spec),
            spec,
            collection,
        }
    }

    /// Cuts a copy down to what is kept.
    pub fn sighting(&self, copy: LiveCopy) -> Box<Sighting> {
        let (metadata, target) = (&copy.metadata, &self.spec.target);
        Box::new(Sighting {
            name: needs_deriving(&metadata.name).then(|| metadata.name.as_str().into()),
            uid: metadata.uid.as_str().into(),
            revision: revision(metadata),
            version: version_of(target, metadata).into(),
            metadata_digest: MetadataDigest::of(metadata),
            is_terminating: metadata.is_terminating(),
            may_inherit: inherits_its_labels(target, metadata),
            health: self.judge.health(&copy),
            status: copy
                .status
                .filter(|_| self.collection != StatusCollection::Off),
        })
    }

    /// The same, with the key of the federated object that it belongs to.
    pub fn keyed_sighting(&self, copy: LiveCopy) -> (Key, Box<Sighting>) {
        let owner = self.spec.owner_of(&copy.metadata);
        (
            Key::new(&self.name, &owner.namespace, &owner.name),
            self.sighting(copy),
        )
    }
}
