//! When each preference is next due.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use crate::api::ObjectKey;

#[derive(Default)]
pub struct Timetable {
    by_key: BTreeMap<ObjectKey, Instant>,
    by_time: BTreeSet<(Instant, ObjectKey)>,
}

impl Timetable {
    /// The earliest time wins.
    pub fn add(&mut self, key: ObjectKey, time: Instant) {
        if self.by_key.get(&key).is_some_and(|known| *known <= time) {
            return;
        }
        self.remove(&key);
        self.by_key.insert(key.clone(), time);
        self.by_time.insert((time, key));
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        if let Some((key, time)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(time, key));
        }
    }

    /// The earliest first.
    pub fn iter(&self) -> impl Iterator<Item = &(Instant, ObjectKey)> {
        self.by_time.iter()
    }
}
