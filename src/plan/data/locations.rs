//! Where some data is: what the records and the marks say, put together. The highest generation wins.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{
    data::{DataRecordSpec, Location},
    mark::{Home, Mark},
};

/// What it is known from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    Record,
    Mark,
    /// The workload ran there before anything was marked.
    Running,
    /// It is to begin there, once the record says so.
    Proposal,
}

/// One ID's location.
#[derive(Clone, Debug)]
pub struct Entry {
    pub location: Location,
    pub basis: Basis,
    /// Whether it belongs in this workload's record, and not only in that of one which shares a claim.
    pub is_own: bool,
}

/// All that is known of one workload's data.
#[derive(Default)]
pub struct Locations {
    by_id: BTreeMap<String, Entry>,
    /// Absent before the first start.
    pub home: Option<Home>,
}

impl Locations {
    /// `others` are the records of the workloads that share a claim.
    pub fn recorded(own: Option<&DataRecordSpec>, others: &[&DataRecordSpec]) -> Self {
        let mut all = Self::default();
        let others = others.iter().map(|record| (*record, false));
        for (record, is_own) in own.map(|record| (record, true)).into_iter().chain(others) {
            all.home = all.home.max(Some(record.home));
            for location in &record.locations {
                all.add_recorded(location, is_own);
            }
        }
        all
    }

    fn add_recorded(&mut self, location: &Location, is_own: bool) {
        let Some(entry) = self.by_id.get_mut(&location.id) else {
            return self.add(location.clone(), Basis::Record, is_own);
        };
        let is_behind = entry.is_own && entry.location.generation < location.generation;
        entry.location.absorb(location);
        // The data was handed over, and this workload has yet to follow.
        entry.location.starting |= is_behind;
    }

    pub fn add(&mut self, location: Location, basis: Basis, is_own: bool) {
        let entry = Entry {
            location,
            basis,
            is_own,
        };
        self.by_id.insert(entry.location.id.clone(), entry);
    }

    /// Of two marks with one generation, a record decides, or else the one that is added first.
    pub fn add_marks<'a>(&mut self, marks: impl Iterator<Item = (&'a str, &'a Mark)>) {
        let mut marks: Vec<_> = marks.filter(|(_, mark)| !mark.is_reserved()).collect();
        marks.sort_by_key(|(_, mark)| mark.superseded);
        for (member, mark) in marks {
            self.home = self.home.max(Some(mark.home));
            let mut location = Location {
                id: mark.id.clone(),
                generation: mark.generation,
                member: member.to_owned(),
                copies: mark.copies.clone(),
                failed_over_from: mark.failed_over_from.clone(),
                ..Location::default()
            };
            location.copies.remove(member);
            let Some(entry) = self.by_id.get_mut(&mark.id) else {
                self.add(location, Basis::Mark, true);
                continue;
            };
            if mark.generation > entry.location.generation {
                entry.basis = Basis::Mark;
                location.replicas = entry.location.replicas;
            }
            entry.location.absorb(&location);
        }
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.by_id.get(id)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// In the order of their IDs.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.by_id.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.by_id.values_mut()
    }

    pub fn retain(&mut self, mut stays: impl FnMut(&Entry) -> bool) {
        self.by_id.retain(|_, entry| stays(entry));
    }

    /// The entries that each member holds.
    pub fn by_member(&self) -> BTreeMap<&str, Vec<&Entry>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for entry in self.iter() {
            let held = all.entry(entry.location.member.as_str()).or_default();
            held.push(entry);
        }
        all
    }

    /// The members that may have older copies.
    pub fn with_copies(&self) -> BTreeSet<&str> {
        let copies = self.iter().flat_map(|entry| &entry.location.copies);
        copies.map(String::as_str).collect()
    }

    /// Whether a move that the records have missed could have brought data there. None goes where a workload runs.
    pub fn could_have_gone_to(&self, member: &str) -> bool {
        let runs_there = |entry: &Entry| entry.location.member == member && !entry.location.idle;
        self.home == Some(Home::One) || !self.iter().any(runs_there)
    }

    /// Higher than that of any ID, so that whoever gets it outranks every mark that it replaces.
    pub fn next_generation(&self) -> u64 {
        let generations = self.iter().map(|entry| entry.location.generation);
        generations.max().unwrap_or(0).saturating_add(1)
    }

    /// What the workload's record should hold.
    pub fn own(&self) -> Vec<Location> {
        let own = self.iter().filter(|entry| entry.is_own);
        own.map(|entry| entry.location.clone()).collect()
    }
}
