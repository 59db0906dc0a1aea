//! Stand-ins for pruned objects whose copies a rollback has brought back. Nothing of them is written to the host.

use std::collections::BTreeMap;

use super::{observe::Gone, records::Records, state::Fleet, tracked::Tracked};
use crate::{
    engine::{
        agenda::{Agenda, Item},
        key::Key,
    },
    plan::rollout::Tombstone,
};

impl Fleet {
    /// Adds those that the ledgers ask for, and returns those that are no longer asked for.
    pub fn follow_ghosts(&mut self, agenda: &mut Agenda) -> Vec<Gone> {
        if !std::mem::take(&mut self.units.ghosts_are_stale) {
            return Vec::new();
        }
        let revived = self
            .policies
            .rollouts
            .ledgers
            .values()
            .flat_map(|it| it.revived());
        let wanted = revived.filter_map(|(object, tombstone)| {
            let (kind, key) = object.parts();
            // Only a list can tell that there is no real one.
            let kind = &self.kinds.get(kind).filter(|it| it.is_loaded())?.running;
            Some((
                Key::new(&kind.name, &key.namespace, &key.name),
                tombstone.ghost(&kind.spec, object),
            ))
        });
        let wanted: BTreeMap<_, _> = wanted.collect();
        let ghosts = self
            .objects
            .iter()
            .filter(|(_, it)| Tombstone::is_ghost(&it.object));
        let unwanted: Vec<_> = ghosts
            .map(|(key, _)| key.clone())
            .filter(|key| !wanted.contains_key(key))
            .collect();
        for (key, ghost) in wanted {
            if !self.objects.contains_key(&key) {
                self.objects.insert(
                    key.clone(),
                    Box::new(Tracked::new(ghost, Records::default())),
                );
                agenda.add(Item::Object(key));
            }
        }
        unwanted
            .into_iter()
            .filter_map(|key| self.forget(key, false, agenda))
            .collect()
    }
}
