//! What a Kubernetes Event says, and the limit on their rate.

use std::time::Instant;

use crate::api::{
    Meta,
    code::{Code, Reason},
    condition::{Condition, PROPAGATION},
    federated::FederatedStatus,
};

const LONGEST_MESSAGE: usize = 1000;
const BURST: f64 = 100.0;
const PER_SECOND: f64 = 5.0;

/// One Event, before it is tied to an object and a time.
pub struct Event {
    pub is_warning: bool,
    pub reason: Reason,
    /// What it says, most important first.
    remarks: Vec<String>,
}

impl Event {
    pub fn normal(reason: Reason, message: &str) -> Self {
        Self {
            is_warning: false,
            reason,
            remarks: vec![message.to_owned()],
        }
    }

    pub fn warning(reason: Reason, message: &str) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }

    pub fn message(&self) -> String {
        self.remarks
            .join("; ")
            .chars()
            .take(LONGEST_MESSAGE)
            .collect()
    }

    /// Makes one Event of all that a pass did. A warning gives it its reason.
    pub fn join(mut self, pending: &mut Option<Box<Event>>) {
        let Some(pending) = pending else {
            return *pending = Some(Box::new(self));
        };
        if self.is_warning && !pending.is_warning {
            self.remarks.append(&mut pending.remarks);
            **pending = self;
        } else if pending.remarks.iter().map(String::len).sum::<usize>() < LONGEST_MESSAGE {
            self.remarks
                .retain(|remark| !pending.remarks.contains(remark));
            pending.remarks.append(&mut self.remarks);
        }
    }
}

/// The Event for what a new status says that the old one did not.
pub fn of_status_change(
    object: &Meta,
    old: &FederatedStatus,
    new: &FederatedStatus,
) -> Option<Event> {
    of_failed_placement(old, new)
        .or_else(|| of_flagged_decision(old, new))
        .or_else(|| of_changed_entry(object, old, new))
}

fn of_failed_placement(old: &FederatedStatus, new: &FederatedStatus) -> Option<Event> {
    let before = Condition::find(&old.conditions, PROPAGATION);
    let after = Condition::find(&new.conditions, PROPAGATION)?;
    let is_news = after.reason == Reason::ComputePlacementFailed
        && before.is_none_or(|before| before.message != after.message);
    is_news.then(|| Event::warning(after.reason.clone(), &after.message))
}

fn of_flagged_decision(old: &FederatedStatus, new: &FederatedStatus) -> Option<Event> {
    let before = old.scheduling.as_ref();
    let after = new.scheduling.as_ref()?;
    if after.reason.is_none() || before.is_some_and(|before| before.reason == after.reason) {
        return None;
    }
    let message = format!("{}: {}", after.policy, after.message);
    Some(Event::warning(after.reason.clone(), &message))
}

fn of_changed_entry(object: &Meta, old: &FederatedStatus, new: &FederatedStatus) -> Option<Event> {
    let mut changed = new.clusters.iter().filter(|entry| {
        let before = old.entry(&entry.name);
        before.is_none_or(|before| before.status != entry.status)
    });
    changed.find_map(|entry| {
        let message = || format!("cluster {:?}: {}", entry.name, entry.message);
        if entry.status == Code::WaitingForRemoval && object.is_terminating() {
            return Some(Event::normal(Reason::WaitForRemovalInCluster, &message()));
        }
        Some(Event::warning(warning_for(&entry.status)?, &message()))
    })
}

/// A hold is no cause for a warning, unless a deletion is coming that somebody may want to stop.
fn warning_for(code: &Code) -> Option<Reason> {
    Some(match code {
        Code::Ok
        | Code::Paused
        | Code::KeptWhenDeselected
        | Code::RetainingClaims
        | Code::Stopped
        | Code::WaitingForData
        | Code::WaitingForMove
        | Code::WaitingForRemoval
        | Code::WaitingForRollout
        | Code::WaitingForSettings
        | Code::WaitingForWave => return None,
        Code::DeletionDelayed => Reason::DeletionDelayed,
        Code::ClusterNotReady => Reason::ClusterNotReady,
        Code::CachedRetrievalFailed => Reason::CachedRetrievalFailed,
        Code::CreationFailed | Code::AlreadyExists | Code::RetrievalFailed => {
            Reason::CreateInClusterFailed
        }
        Code::DeletionFailed => Reason::DeleteInClusterFailed,
        Code::LabelRemovalFailed => Reason::RemoveManagedLabelFromInClusterFailed,
        Code::CreationTimedOut
        | Code::UpdateTimedOut
        | Code::DeletionTimedOut
        | Code::LabelRemovalTimedOut => Reason::OperationTimeoutError,
        Code::UpdateFailed
        | Code::StopFailed
        | Code::FieldConflict
        | Code::ManagedLabelFalse
        | Code::ComputeResourceFailed
        | Code::ApplyOverridesFailed
        | Code::Other(_) => Reason::UpdateInClusterFailed,
    })
}

/// A token bucket.
pub struct RateLimit {
    left: f64,
    at: Instant,
}

impl RateLimit {
    pub fn new(now: Instant) -> Self {
        Self {
            left: BURST,
            at: now,
        }
    }

    pub fn take(&mut self, now: Instant) -> bool {
        self.left = BURST.min(self.left + (now - self.at).as_secs_f64() * PER_SECOND);
        self.at = now;
        let is_granted = self.left >= 1.0;
        if is_granted {
            self.left -= 1.0;
        }
        is_granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_event_says_each_thing_once_and_a_warning_first() {
        let mut pending = None;
        for message in ["Updating a-b", "Updating a", "Updating a-b"] {
            Event::normal(Reason::UpdateInCluster, message).join(&mut pending);
        }
        Event::warning(Reason::KeptForContents, "c stays").join(&mut pending);
        let joined = pending.unwrap();
        assert_eq!(joined.reason, Reason::KeptForContents);
        assert_eq!(joined.message(), "c stays; Updating a-b; Updating a");
    }
}
