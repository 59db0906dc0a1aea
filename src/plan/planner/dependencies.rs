//! Which workloads take which objects along, and where.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::{key::Key, wanted::Dependency};

/// The same in both directions.
#[derive(Default)]
pub struct Dependencies {
    /// For each object that is taken along: its workloads, and their members in the order of their names.
    needs: BTreeMap<Key, BTreeMap<Key, Vec<String>>>,
    /// For each workload, what it takes along.
    taken: BTreeMap<Key, Vec<Key>>,
}

impl Dependencies {
    /// Replaces what a workload takes along, and returns the objects for which that changes something.
    pub fn set(&mut self, workload: &Key, dependencies: Vec<Dependency>) -> Vec<Key> {
        let before = self.taken.remove(workload).unwrap_or_default();
        let mut wanted: BTreeMap<_, _> = before.into_iter().map(|key| (key, Vec::new())).collect();
        for dependency in dependencies {
            let key = workload.beside(&dependency.target, &dependency.name);
            wanted.entry(key).or_default().push(dependency.member);
        }
        let mut changed = Vec::new();
        for (key, members) in wanted {
            let workloads = self.needs.entry(key.clone()).or_default();
            if workloads.remove(workload).unwrap_or_default() != members {
                changed.push(key.clone());
            }
            if !members.is_empty() {
                workloads.insert(workload.clone(), members);
                self.taken.entry(workload.clone()).or_default().push(key);
            } else if workloads.is_empty() {
                self.needs.remove(&key);
            }
        }
        changed
    }

    pub fn takes_any(&self, workload: &Key) -> bool {
        self.taken.contains_key(workload)
    }

    pub fn members_needing(&self, key: &Key) -> BTreeSet<String> {
        let workloads = self.needs.get(key).into_iter().flat_map(BTreeMap::values);
        let members: BTreeSet<_> = workloads.flatten().collect();
        members.into_iter().cloned().collect()
    }

    /// The types of the workloads that need an object in a member.
    pub fn types_needing(&self, key: &Key, member: &str) -> BTreeSet<String> {
        let workloads = self.needs.get(key).into_iter().flatten();
        workloads
            .filter(|(_, members)| {
                members
                    .binary_search_by(|name| name.as_str().cmp(member))
                    .is_ok()
            })
            .map(|(workload, _)| workload.kind.to_string())
            .collect()
    }
}
