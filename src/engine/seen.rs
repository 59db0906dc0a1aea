//! What is kept of a copy: its identity, its versions, and as much of its status as is used.

use std::sync::Arc;

use serde_json::value::RawValue;

use crate::{
    api::{Resource, derived_name::needs_deriving, packed::Uid, pool::Pool, version::Version},
    plan::{
        MetadataDigest,
        health::{Health, LiveCopy},
        host::revision,
        scheduling::Usage,
        wrapping::sources::inherits_its_labels,
    },
};

/// Most copies are doing the same as many others.
static HEALTH: Pool<Health> = Pool::empty();

/// A copy as its member last showed it.
pub struct SeenCopy {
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

impl SeenCopy {
    /// The copy's status is kept if it still has one.
    pub fn new(target: &Resource, copy: LiveCopy, health: Health) -> Self {
        let metadata = &copy.metadata;
        let name = needs_deriving(&metadata.name).then(|| metadata.name.as_str().into());
        let status = copy.status;
        let has_extras = name.is_some() || status.is_some();
        Self {
            uid: Uid::new(&metadata.uid),
            revision: revision(metadata),
            version: Version::of(target, metadata),
            metadata_digest: MetadataDigest::of(metadata),
            is_terminating: metadata.is_terminating(),
            may_inherit: inherits_its_labels(target, metadata),
            health: HEALTH.share(health),
            extras: has_extras.then(|| Box::new(Extras { name, status })),
        }
    }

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
