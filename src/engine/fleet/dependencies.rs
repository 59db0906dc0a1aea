//! Which workloads take which objects along, and where.

use std::collections::{BTreeMap, BTreeSet};

use crate::{engine::key::Key, plan::Dependency};

#[derive(Default)]
pub struct Dependencies {
    /// For each object that is taken along: its workloads, and their members.
    needs: BTreeMap<Key, BTreeMap<Key, Vec<String>>>,
    /// For each workload, what it takes along.
    taken: BTreeMap<Key, Vec<Key>>,
}

impl Dependencies {
    /// Replaces what a workload takes along, and returns the objects for which that changes something.
    pub fn set(&mut self, workload: &Key, dependencies: Vec<Dependency>) -> Vec<Key> {
        let before = self.taken.remove(workload).unwrap_or_default();
        let mut wanted: BTreeMap<_, _> = before.into_iter().map(|key| (key, Vec::new())).collect();
        for Dependency {
            target,
            name,
            member,
        } in dependencies
        {
            let key = Key::new(&target.to_string().into(), &workload.namespace, &name);
            wanted.entry(key).or_default().push(member);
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
        workloads.flatten().cloned().collect()
    }

    /// The types of the workloads that need an object in a member.
    pub fn types_needing(&self, key: &Key, member: &str) -> impl Iterator<Item = String> {
        let workloads = self.needs.get(key).into_iter().flatten();
        let here = workloads.filter(move |(_, members)| members.iter().any(|name| name == member));
        here.map(|(workload, _)| workload.kind.to_string())
    }
}
