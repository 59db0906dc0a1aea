//! When the work is done, and how it went.

use super::{Engine, kinds::Kind, lane::Load, tracked::Tracked, visit::Did};
use crate::{
    api::federated::{ClusterEntry, Code},
    plan,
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
    pub fn add(&mut self, did: Did) {
        match did {
            Did::Create => self.created += 1,
            Did::Adopt | Did::Update | Did::Unlabel => self.updated += 1,
            Did::Delete => self.deleted += 1,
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

impl Engine {
    /// Whether all that is known has reached the host.
    pub(super) fn is_stored(&self) -> bool {
        let is_visiting = self
            .lanes
            .values()
            .any(|lane| lane.queue.permits.taken() > 0 && !lane.stalled);
        !is_visiting && self.host.is_idle() && self.backlog.is_empty() && self.booking.taken() == 0
    }

    /// Whether waiting longer would change nothing.
    pub(super) fn is_settled(&self) -> bool {
        let Some(kinds) = &self.kinds else {
            return false;
        };

        self.is_stored()
            && self.policies.is_loaded()
            && self.bookkeeping_due().is_none()
            && self.policies.storing_counts.is_none()
            && !kinds.values().any(Kind::is_loading)
            && self.lanes.values().all(|lane| {
                let is_measuring = lane.capacity_task.is_some() && lane.capacity.is_none();
                lane.queue.is_idle() && !is_measuring && !lane.is_listing()
            })
            && self.objects.values().all(|tracked| is_settled(tracked))
    }

    pub(super) fn summary(&self) -> Summary {
        let mut summary = Summary {
            copies: self.written,
            ..Summary::default()
        };
        if self.kinds.is_none() || !self.policies.is_loaded() {
            summary
                .failed
                .push("the types and policies could not be loaded".to_owned());
        }
        for kind in self.kinds.iter().flat_map(|kinds| kinds.values()) {
            match &kind.objects {
                Load::Failed(error) => summary
                    .failed
                    .push(format!("{}: {}", kind.spec.federated, error.cause)),
                _ if !kind.is_loaded() => summary
                    .failed
                    .push(format!("{}: not loaded in time", kind.spec.federated)),
                _ => {}
            }
        }
        for (key, tracked) in &self.objects {
            let is_synced = self.kind(&key.kind).is_some_and(|kind| {
                kind.spec.enabled
                    && plan::is_synced(&kind.spec, &key.object(), &self.context.system_namespace)
            });
            let Some(object) = tracked.object.as_ref().filter(|_| is_synced) else {
                continue;
            };
            let line = |message: &str| format!("{} {}: {message}", object.kind, key.object());
            let is_on_purpose = |entry: &ClusterEntry| {
                entry.status.is_empty()
                    || entry.has_code(Code::Paused)
                    || entry.has_code(Code::KeptWhenDeselected)
                    || tracked.slot(&entry.name).is_some_and(|slot| slot.is_held)
            };
            let is_held = |reason: &str| {
                ["Paused", "CheckClusters"].contains(&reason)
                    && object.status.clusters.iter().all(is_on_purpose)
            };
            match (
                &tracked.host_failure,
                object.propagation().filter(|_| !tracked.is_pending),
            ) {
                _ if object.metadata.is_terminating()
                    && !object
                        .metadata
                        .has_finalizer(crate::api::names::SYNC_FINALIZER) => {}
                (Some(failure), _) => summary.failed.push(line(&failure.1)),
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

fn is_settled(tracked: &Tracked) -> bool {
    if let Some(failure) = &tracked.host_failure {
        return failure.0.attempts >= ATTEMPTS;
    }
    let is_leaving = tracked.object.as_ref().is_some_and(|object| {
        object.status.clusters.iter().any(|entry| {
            entry.has_code(Code::WaitingForRemoval)
                && tracked
                    .slot(&entry.name)
                    .and_then(|slot| slot.seen.as_ref())
                    .is_some_and(|seen| seen.terminating)
        })
    });
    !tracked.is_pending
        && !is_leaving
        && tracked
            .slots
            .iter()
            .filter_map(|slot| slot.failure.as_ref())
            .all(|failure| failure.backoff.attempts >= ATTEMPTS)
}
