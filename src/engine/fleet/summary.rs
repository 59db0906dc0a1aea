//! When the objects' work is done, and how it went.

use super::writer::{HostWriter, Reports};
use crate::{
    api::{
        code::{Code, Reason},
        condition::Condition,
        federated::ClusterEntry,
        names,
    },
    engine::{goal::Progress, member::Members, visit::Operation},
    plan::host::Stored,
};

/// With no controller to come back to it, a failure is tried this often before it counts.
pub const ATTEMPTS: u32 = 4;

/// How many copies were written.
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
            Operation::Adopt | Operation::Update | Operation::Stop | Operation::Unlabel => {
                self.updated += 1
            }
            Operation::Delete => self.deleted += 1,
        }
    }
}

/// What `controller --once` reports.
#[derive(Default)]
pub struct Summary {
    pub copies: Counts,
    pub propagated: usize,
    /// Paused, or with copies that stay or wait on purpose; a line each.
    pub held: Vec<String>,
    /// Objects and types; a line each.
    pub failed: Vec<String>,
}

impl Summary {
    pub(super) fn of(reports: Reports, writer: &HostWriter, copies: Counts) -> Self {
        let host = reports.host;
        let mut summary = Self {
            copies,
            ..Self::default()
        };
        if !host.kinds().are_configured() || !host.has_policies() {
            summary
                .failed
                .push("the types and policies could not be loaded".to_owned());
        }
        for kind in host.kinds().iter().filter(|kind| !kind.is_loaded()) {
            let cause = match kind.failure() {
                Some(error) => error.cause.to_string(),
                None => "not loaded in time".to_owned(),
            };
            summary
                .failed
                .push(format!("{}: {cause}", kind.spec.federated));
        }
        for stored in host.objects() {
            let metadata = &stored.object.metadata;
            let is_released =
                metadata.is_terminating() && !metadata.has_finalizer(names::SYNC_FINALIZER);
            if host.propagates(stored) && !is_released && !host.revived().contains(stored.key) {
                summary.add(reports, writer, stored);
            }
        }
        summary
    }

    fn add(&mut self, reports: Reports, writer: &HostWriter, stored: Stored) {
        let line =
            |message: &str| format!("{} {}: {message}", stored.object.kind, stored.key.object());
        if let Some((cause, _)) = writer.failure(stored.id) {
            return self.failed.push(line(cause));
        }
        match stored.object.propagation() {
            Some(condition) if !writer.is_pending(reports.planner, stored) => {
                if condition.holds() {
                    self.propagated += 1;
                } else if is_held(stored, condition, reports.members) {
                    self.held.push(line(&condition.message));
                } else {
                    self.failed.push(line(&condition.message));
                }
            }
            _ => self.failed.push(line("not settled in time")),
        }
    }
}

/// Whether all that keeps an object from being propagated is on purpose.
fn is_held(stored: Stored, propagation: &Condition, members: &Members) -> bool {
    let is_on_purpose = |entry: &ClusterEntry| {
        let member = members.get(&*entry.name);
        let progress = member
            .and_then(|member| member.report(stored.key))
            .map(|report| report.progress);
        matches!(
            entry.status,
            Code::Ok | Code::Paused | Code::KeptWhenDeselected
        ) || matches!(progress, Some(Progress::Flagged(flag)) if flag.is_on_purpose())
    };
    matches!(propagation.reason, Reason::Paused | Reason::CheckClusters)
        && stored.object.status.clusters.iter().all(is_on_purpose)
}

/// Whether waiting longer would change nothing about an object.
pub fn is_settled(reports: Reports, writer: &HostWriter, stored: Stored) -> bool {
    if let Some((_, attempts)) = writer.failure(stored.id) {
        return attempts >= ATTEMPTS;
    }
    let is_going = |entry: &ClusterEntry| {
        let member = reports.members.get(&*entry.name);
        let copy = member.and_then(|member| member.last_seen(stored.key));
        entry.has_code(Code::WaitingForRemoval) && copy.is_some_and(|copy| copy.is_terminating)
    };
    !writer.is_pending(reports.planner, stored)
        && !stored.object.status.clusters.iter().any(is_going)
}
