//! What is kept of a copy: its identity, its versions, and as much of its status as is used.

use serde_json::value::RawValue;

use super::tracked::revision;
use crate::{
    api::{Resource, version::version_of},
    plan::{
        Marks,
        health::{Health, Vitals},
    },
};

pub struct Seen {
    pub uid: Box<str>,
    pub revision: u64,
    /// As a PropagatedVersion records it.
    pub version: Box<str>,
    pub marks: Marks,
    /// Whether these labels and annotations were found right on a live read, others' additions and all.
    pub vouched: bool,
    pub terminating: bool,
    pub health: Health,
    /// Only if it is collected.
    pub status: Option<Box<RawValue>>,
}

impl Seen {
    pub fn new(copy: Vitals, kind: &Resource, collects_status: bool) -> Self {
        let metadata = &copy.metadata;
        Self {
            uid: metadata.uid.as_str().into(),
            revision: revision(metadata),
            version: version_of(metadata).into(),
            marks: Marks::of(metadata),
            vouched: false,
            terminating: metadata.is_terminating(),
            health: copy.health(kind),
            status: copy.status.filter(|_| collects_status),
        }
    }
}
