//! What is kept of a copy: its identity, its versions, and as much of its status as is used.

use serde_json::value::RawValue;

use super::tracked::revision;
use crate::api::{Resource, derived_name::needs_deriving};
use crate::plan::wrapping::sources::inherits_its_labels;
use crate::{
    api::version::version_of,
    plan::{
        Marks,
        health::{Health, Judge, Vitals},
    },
};

pub struct Seen {
    /// Only if it is not the name of its federated object.
    pub name: Option<Box<str>>,
    pub uid: Box<str>,
    pub revision: u64,
    /// As a PropagatedVersion records it.
    pub version: Box<str>,
    pub marks: Marks,
    /// Whether these labels and annotations were found right on a live read, others' additions and all.
    pub vouched: bool,
    pub terminating: bool,
    /// Whether it may have the managed label only because what it was made from has it.
    pub may_inherit: bool,
    pub health: Health,
    /// Only if it is collected.
    pub status: Option<Box<RawValue>>,
}

/// Cuts the copies of one type down to what is kept.
pub struct Reader {
    pub target: Resource,
    pub judge: Judge,
    pub collects_status: bool,
}

impl Reader {
    pub fn seen(&self, copy: Vitals) -> Seen {
        let metadata = &copy.metadata;
        Seen {
            uid: metadata.uid.as_str().into(),
            revision: revision(metadata),
            name: needs_deriving(&metadata.name).then(|| metadata.name.as_str().into()),
            version: version_of(&self.target, metadata).into(),
            may_inherit: inherits_its_labels(&self.target, metadata),
            marks: Marks::of(metadata),
            vouched: false,
            terminating: metadata.is_terminating(),
            health: self.judge.health(&copy),
            status: copy.status.filter(|_| self.collects_status),
        }
    }
}
