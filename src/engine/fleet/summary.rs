//! When the work is done, and how it went.

use super::{state::Fleet, tracked::Tracked};
use crate::{
    api::{
        code::{Code, Reason},
        federated::ClusterEntry,
        names,
    },
    engine::{goal::Progress, key::Key, member::Members, visit::Operation},
    plan::{is_synced, rollout::Tombstone},
};

/// With no controller to come back to it, a failure is tried this often before it counts.
const ATTEMPTS: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub created: usize,
    pub updated: usize,
    pub deleted: usize,
}

impl Counts {
    pub fn add(&mut self, operation: Operation) {
        match operation {
            Operation::Create => self.created += 1,
            Operation::Adopt | Operation::Update | Operation::Unlabel => self.updated += 1,
            Operation::Delete => self.deleted += 1,
        }
    }
}

#[derive(Default)]
pub struct Summary {
    pub copies: Counts,
    pub propagated: usize,
    /// Paused, or with copies that stay or wait on purpose; a line each.
    pub held: Vec<String>,
    /// Objects and types; a line each.
    pub failed: Vec<String>,
}

impl Fleet {
    /// Whether all that is known has reached the host.
    pub fn is_stored(&self) -> bool {
        let writes = &self.writes;
        writes.queue.is_empty()
            && writes.backlog.is_empty()
            && writes.turns.taken() + writes.backlog_turns.taken() == 0
    }

    /// Whether waiting longer would change nothing.
    pub fn is_settled(&self, members: &Members) -> bool {
        self.is_stored()
            && !self.is_loading()
            && self.next_write(false).is_none()
            && !self.writes.policy_statuses.are_being_written()
            && self.units.are_settled(ATTEMPTS)
            && self
                .waves
                .checks
                .values()
                .all(|check| check.failures() >= ATTEMPTS)
            && members.values().all(|member| member.is_settled(ATTEMPTS))
            && self
                .objects
                .iter()
                .all(|(key, tracked)| is_settled(key, tracked, members))
    }

    pub fn summary(&self, members: &Members, copies: Counts) -> Summary {
        let mut summary = Summary {
            copies,
            ..Summary::default()
        };
        if !self.kinds.are_configured() || !self.policies.is_loaded() {
            summary
                .failed
                .push("the types and policies could not be loaded".to_owned());
        }
        for kind in self.kinds.iter().filter(|kind| !kind.is_loaded()) {
            let cause = kind
                .failure()
                .map_or("not loaded in time".to_owned(), |error| {
                    error.cause.to_string()
                });
            summary
                .failed
                .push(format!("{}: {cause}", kind.running.spec.federated));
        }
        for (key, tracked) in &self.objects {
            let object = &tracked.object;
            let is_propagated = self.running_type(key).is_some_and(|kind| {
                kind.spec.enabled
                    && is_synced(&kind.spec, &key.object(), &self.settings.system_namespace)
            });
            let is_released = object.metadata.is_terminating()
                && !object.metadata.has_finalizer(names::SYNC_FINALIZER);
            if !is_propagated || is_released || Tombstone::is_ghost(object) {
                continue;
            }
            let line = |message: &str| format!("{} {}: {message}", object.kind, key.object());
            let is_held = |reason: &Reason| {
                matches!(reason, Reason::Paused | Reason::CheckClusters)
                    && object
                        .status
                        .clusters
                        .iter()
                        .all(|entry| is_on_purpose(key, entry, members))
            };
            match (
                tracked.host_failure.as_deref(),
                object.propagation().filter(|_| !tracked.is_pending()),
            ) {
                (Some((_, cause)), _) => summary.failed.push(line(cause)),
                (None, None) => summary.failed.push(line("not settled in time")),
                (None, Some(condition)) if condition.holds() => summary.propagated += 1,
                (None, Some(condition)) if is_held(&condition.reason) => {
                    summary.held.push(line(&condition.message))
                }
                (None, Some(condition)) => summary.failed.push(line(&condition.message)),
            }
        }
        summary
    }
}

fn is_on_purpose(key: &Key, entry: &ClusterEntry, members: &Members) -> bool {
    let report = members
        .get(&*entry.name)
        .and_then(|member| member.report(key));
    entry.is_ok()
        || entry.has_code(Code::Paused)
        || entry.has_code(Code::KeptWhenDeselected)
        || report.is_some_and(
            |it| matches!(it.progress, Progress::Flagged(flag) if flag.is_on_purpose()),
        )
}

fn is_settled(key: &Key, tracked: &Tracked, members: &Members) -> bool {
    if let Some((backoff, _)) = tracked.host_failure.as_deref() {
        return backoff.attempts >= ATTEMPTS;
    }
    let is_going = |entry: &ClusterEntry| {
        let copy = members
            .get(&*entry.name)
            .and_then(|member| member.last_sighting(key));
        entry.has_code(Code::WaitingForRemoval) && copy.is_some_and(|it| it.is_terminating)
    };
    !tracked.is_pending() && !tracked.object.status.clusters.iter().any(is_going)
}
