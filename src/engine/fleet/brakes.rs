//! The deletion guard's memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    engine::key::{Key, Name},
    plan::removal::brake::Brake,
};

#[derive(Default)]
pub struct Brakes {
    /// For each copy that is to go.
    all: BTreeMap<Key, BTreeMap<Name, Brake>>,
    uncounted: BTreeSet<(Key, Name)>,
    /// Copies that belong to the same change as the uncounted ones, but wait in any case.
    already_waiting: usize,
    has_changed: bool,
}

impl Brakes {
    /// `None` for a copy that is not to go.
    pub fn of(&self, key: &Key, member: &str) -> Option<Brake> {
        self.all.get(key)?.get(member).copied()
    }

    /// Says whether that changed it.
    pub fn set(&mut self, key: &Key, member: &Name, brake: Option<Brake>) -> bool {
        let before = self.of(key, member);
        if before == brake {
            return false;
        }
        let of_object = self.all.entry(key.clone()).or_default();
        match brake {
            Some(brake) => of_object.insert(member.clone(), brake),
            None => of_object.remove(member),
        };
        if of_object.is_empty() {
            self.all.remove(key);
        }
        if before == Some(Brake::Uncounted) {
            self.uncounted.remove(&(key.clone(), member.clone()));
        } else if brake == Some(Brake::Uncounted) {
            self.uncounted.insert((key.clone(), member.clone()));
        }
        self.has_changed = true;
        true
    }

    pub fn forget(&mut self, is_gone: impl Fn(&Key, &Name) -> bool) {
        let all = self
            .all
            .iter()
            .flat_map(|(key, brakes)| brakes.keys().map(move |member| (key, member)));
        let gone: Vec<_> = all
            .filter(|(key, member)| is_gone(key, member))
            .map(|(key, member)| (key.clone(), member.clone()))
            .collect();
        for (key, member) in gone {
            self.set(&key, &member, None);
        }
    }

    pub fn uncounted(&self) -> Vec<(Key, Name)> {
        self.uncounted.iter().cloned().collect()
    }

    /// How many copies the change that is being counted would delete.
    pub fn count(&self) -> usize {
        self.uncounted.len() + self.already_waiting
    }

    pub fn count_one_that_waits(&mut self) {
        self.already_waiting += 1;
    }

    pub fn close_the_count(&mut self) {
        self.already_waiting = 0;
    }

    /// The member of each delayed deletion, if any brake has changed since this was last asked.
    pub fn news(&mut self) -> Option<Vec<Name>> {
        let delayed = self
            .all
            .values()
            .flatten()
            .filter(|(_, brake)| matches!(brake, Brake::On(_)));
        std::mem::take(&mut self.has_changed)
            .then(|| delayed.map(|(member, _)| member.clone()).collect())
    }
}
