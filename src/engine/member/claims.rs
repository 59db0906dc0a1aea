//! The watch of a member's claims. It runs only once some workload has any.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use crate::{
    api::{ObjectKey, change::Change, data::ClaimNames},
    engine::{
        agenda::{Agenda, Running},
        task::{Task, TaskId},
        time::PATIENCE,
    },
    plan::{
        data::sight::{Reading, SeenClaim},
        key::Name,
    },
};

pub struct ClaimWatch {
    task: Running,
    since: Instant,
    /// Never [`Reading::Overdue`], which time alone brings about.
    reading: Reading,
    claims: BTreeMap<ObjectKey, Arc<SeenClaim>>,
}

/// What a report of the watch means for plans.
pub enum ClaimNews {
    /// The claims have become known, or unknown.
    All,
    /// This one has come, changed or gone.
    One(ObjectKey),
}

impl ClaimWatch {
    pub fn start(member: &Name, agenda: &mut Agenda) -> Self {
        Self {
            task: agenda.start(Task::WatchClaims(member.clone())),
            since: agenda.now.instant,
            reading: Reading::Awaited,
            claims: BTreeMap::new(),
        }
    }

    pub fn has_answered(&self) -> bool {
        self.reading != Reading::Awaited
    }

    pub fn reading(&self, now: Instant) -> Reading {
        match self.reading {
            Reading::Awaited if now >= self.since + PATIENCE => Reading::Overdue,
            reading => reading,
        }
    }

    /// One workload's.
    pub fn find(&self, namespace: &str, names: &ClaimNames) -> Vec<Arc<SeenClaim>> {
        let mut found = BTreeMap::new();
        for name in &names.named {
            found.extend(self.claims.get_key_value(&ObjectKey::new(namespace, name)));
        }
        for prefix in &names.prefixes {
            let from_there = self.claims.range(ObjectKey::new(namespace, prefix)..);
            let with_prefix = from_there
                .take_while(|(key, _)| key.namespace == namespace && key.name.starts_with(prefix));
            found.extend(with_prefix.filter(|(key, _)| names.has(&key.name)));
        }
        found.into_values().cloned().collect()
    }

    pub fn watched(&mut self, task: TaskId, change: Change<SeenClaim>) -> Option<ClaimNews> {
        if !self.task.is(task) {
            return None;
        }
        match change {
            Change::Listed { objects, .. } => {
                let keyed = objects
                    .into_iter()
                    .map(|claim| (claim.key.clone(), Arc::new(claim)));
                self.claims = keyed.collect();
                self.reading = Reading::Current;
                Some(ClaimNews::All)
            }
            Change::Applied(claim) => {
                let key = claim.key.clone();
                self.claims.insert(key.clone(), Arc::new(claim));
                Some(ClaimNews::One(key))
            }
            Change::Deleted(claim) => {
                self.claims.remove(&claim.key);
                Some(ClaimNews::One(claim.key))
            }
            Change::Failed(error) => {
                self.reading = match self.reading {
                    Reading::Current => Reading::Outdated,
                    Reading::Awaited => Reading::Refused,
                    _ => return None,
                };
                tracing::warn!("cannot list claims: {error}");
                Some(ClaimNews::All)
            }
        }
    }
}
