//! What a pass over a preference asks of the clusters, and what they answer.

use serde_json::Value;

use crate::{
    api::{Meta, ObjectKey, Resource, error::Error, preference::PreferenceStatus},
    plan::{key::Name, scheduling::Usage},
};

pub enum Request {
    CountPods(Box<PodCount>),
    Write(Box<PreferenceWrite>),
}

pub enum Response {
    /// Absent if the member could not tell.
    Counted(Option<Usage>),
    Written(Result<(), PassError>),
}

/// A look at the Pods of one copy that lacks replicas.
pub struct PodCount {
    pub member: Name,
    pub kind: Resource,
    pub workload: ObjectKey,
}

/// What differs from what is stored. The status is written only once the target has its division.
pub struct PreferenceWrite {
    pub preference: Meta,
    pub division: Option<Division>,
    pub status: Option<PreferenceStatus>,
}

/// A new spec for a preference's target.
pub struct Division {
    /// The federated kind.
    pub kind: Resource,
    pub target: TargetVersion,
    pub spec: Value,
    /// What the new spec replaces, for the annotation that keeps it.
    pub replaced: String,
    /// For the log.
    pub summary: String,
}

/// The spec that a division was made from, and the only one that it may replace.
#[derive(Clone)]
pub struct TargetVersion {
    pub key: ObjectKey,
    uid: String,
    generation: i64,
}

/// Why a pass stored less than it should.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PassError {
    #[error("its target was edited meanwhile")]
    TargetEdited,
    #[error(transparent)]
    Request(#[from] Error),
}

impl Request {
    pub fn member(&self) -> Option<&Name> {
        match self {
            Self::CountPods(count) => Some(&count.member),
            Self::Write(_) => None,
        }
    }
}

impl TargetVersion {
    pub fn of(target: &Meta) -> Self {
        Self {
            key: target.key(),
            uid: target.uid.clone(),
            generation: target.generation,
        }
    }

    pub fn is(&self, target: &Meta) -> bool {
        self.uid == target.uid && self.generation == target.generation
    }
}

impl PassError {
    /// Whether the cache was only behind the host.
    pub fn is_conflict(&self) -> bool {
        match self {
            Self::TargetEdited => true,
            Self::Request(error) => error.is_conflict(),
        }
    }
}
