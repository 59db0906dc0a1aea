//! What a Kubernetes Event says, and the limit on their rate.

use std::time::Instant;

use crate::api::{
    Meta,
    condition::{Condition, PROPAGATION},
    federated::{Decision, FederatedStatus},
};

pub const LONGEST_MESSAGE: usize = 1000;
const BURST: f64 = 100.0;
const PER_SECOND: f64 = 5.0;

pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &str, message: &str) -> Self {
        Self {
            is_warning: false,
            reason: reason.to_owned(),
            message: message.to_owned(),
        }
    }

    pub fn warning(reason: &str, message: &str) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }

    /// Makes one Event of all that a pass did. A warning gives it its reason.
    pub fn join(self, pending: &mut Option<Box<Event>>) {
        let Some(pending) = pending else {
            return *pending = Some(Box::new(self));
        };
        if self.is_warning && !pending.is_warning {
            **pending = Self {
                message: format!("{}; {}", self.message, pending.message),
                ..self
            };
        } else if pending.message.len() < LONGEST_MESSAGE
            && !pending.message.contains(&self.message)
        {
            pending.message = format!("{}; {}", pending.message, self.message);
        }
    }
}

/// The Event for what a new status says that the old one did not.
pub fn of_status_change(
    object: &Meta,
    old: &FederatedStatus,
    new: &FederatedStatus,
) -> Option<Event> {
    let [was, is] = [old, new].map(|status| Condition::find(&status.conditions, PROPAGATION));
    if let Some(is) = is.filter(|is| {
        is.reason == "ComputePlacementFailed" && was.is_none_or(|was| was.message != is.message)
    }) {
        return Some(Event::warning(&is.reason, &is.message));
    }
    let is_new = |decision: &&Decision| {
        old.scheduling
            .as_ref()
            .is_none_or(|old| old.reason != decision.reason)
    };
    if let Some(decision) = new
        .scheduling
        .as_ref()
        .filter(|decision| !decision.reason.is_empty())
        .filter(is_new)
    {
        return Some(Event::warning(
            &decision.reason,
            &format!("{}: {}", decision.policy, decision.message),
        ));
    }
    let mut changed = new.clusters.iter().filter(|entry| {
        old.entry(&entry.name)
            .is_none_or(|old| old.status != entry.status)
    });
    changed.find_map(|entry| {
        let message = format!("cluster {:?}: {}", entry.name, entry.message);
        let reason = match entry.status.as_str() {
            "WaitingForRemoval" if object.is_terminating() => {
                return Some(Event::normal("WaitForRemovalInCluster", &message));
            }
            "" | "WaitingForRemoval" | "Paused" | "KeptWhenDeselected" | "WaitingForWave"
            | "WaitingForRollout" | "WaitingForSettings" | "WaitingForData" => {
                return None;
            }
            "CreationFailed" | "AlreadyExists" | "RetrievalFailed" => "CreateInClusterFailed",
            "DeletionFailed" => "DeleteInClusterFailed",
            "LabelRemovalFailed" => "RemoveManagedLabelFromInClusterFailed",
            code @ ("DeletionDelayed" | "ClusterNotReady" | "CachedRetrievalFailed") => code,
            code if code.ends_with("TimedOut") => "OperationTimeoutError",
            _ => "UpdateInClusterFailed",
        };
        Some(Event::warning(reason, &message))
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
