//! What is kept of a copy: its identity, its versions, and as much of its status as is used.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::key::{Key, Name};
use crate::{
    api::{
        config::{ConfigSpec, Gate},
        derived_name::needs_deriving,
        packed::Uid,
        pool::Pool,
        type_config::FederatedType,
        version::Version,
    },
    plan::{
        MetadataDigest,
        health::{Health, Judge, LiveCopy},
        host::revision,
        scheduling::Usage,
        wrapping::sources::inherits_its_labels,
    },
};

/// Most copies are doing the same as many others.
static HEALTH: Pool<Health> = Pool::empty();

/// A copy as its member last showed it.
pub struct Sighting {
    pub uid: Uid,
    pub revision: u64,
    pub version: Version,
    pub metadata_digest: MetadataDigest,
    pub is_terminating: bool,
    /// Whether it may have the managed label only because what it was made from has it.
    pub may_inherit: bool,
    pub health: Arc<Health>,
    extras: Option<Box<Extras>>,
}

/// What few copies need.
struct Extras {
    name: Option<Box<str>>,
    status: Option<Box<RawValue>>,
}

impl Sighting {
    /// Only if it is not the name of its federated object.
    pub fn name(&self) -> Option<&str> {
        self.extras.as_ref()?.name.as_deref()
    }

    /// Only if it is collected.
    pub fn status(&self) -> Option<&RawValue> {
        self.extras.as_ref()?.status.as_deref()
    }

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
        let health = HEALTH.share(self.judge.health(&copy));
        let metadata = &copy.metadata;
        let target = &self.spec.target;
        let name = needs_deriving(&metadata.name).then(|| metadata.name.as_str().into());
        let status = match self.collection {
            StatusCollection::Off => None,
            StatusCollection::IntoTheOwner | StatusCollection::IntoAnObject => copy.status,
        };
        let has_extras = name.is_some() || status.is_some();
        Box::new(Sighting {
            uid: Uid::new(&metadata.uid),
            revision: revision(metadata),
            version: Version::of(target, metadata),
            metadata_digest: MetadataDigest::of(metadata),
            is_terminating: metadata.is_terminating(),
            may_inherit: inherits_its_labels(target, metadata),
            health,
            extras: has_extras.then(|| Box::new(Extras { name, status })),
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
