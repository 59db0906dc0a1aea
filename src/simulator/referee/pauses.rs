//! Nothing is written to what is paused.

use std::collections::BTreeSet;

use super::write::Write;
use crate::{
    api::names,
    simulator::{
        scene,
        server::{Id, Server, annotation, flag},
    },
};

/// The members and federated objects for which `pause` has returned, and that have been paused ever since.
#[derive(Default)]
pub struct Pauses(BTreeSet<Id>);

impl Pauses {
    pub fn add(&mut self, id: Id) {
        self.0.insert(id);
    }

    pub fn forget_resumed(&mut self, host: &Server) {
        let is_paused = |object| flag(object, names::PAUSED);
        self.0.retain(|id| host.get(id).is_some_and(is_paused));
    }

    pub fn check_write(&self, write: &Write) {
        let record = scene::record(write.cluster);
        let is_acknowledged = write.host().get(&record).is_some_and(|member| {
            let paused_at = annotation(member, names::PAUSED_AT);
            paused_at.is_some() && paused_at == annotation(member, names::PAUSE_ACKNOWLEDGED)
        });
        assert!(
            !is_acknowledged,
            "{write}: the member's pause was acknowledged"
        );
        for id in [record, scene::owner_of(write.id())] {
            assert!(!self.0.contains(&id), "{write}: {id} is paused");
        }
    }
}
