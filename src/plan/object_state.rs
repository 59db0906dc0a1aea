//! How a federated object is doing as a whole, read back from the status that a controller wrote.

use crate::api::{
    code::Reason,
    condition::{Condition, READY},
    federated::FederatedObject,
};

/// One answer from all of an object's conditions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObjectState {
    pub is_ready: bool,
    /// Whether waiting is of no use.
    pub has_failed: bool,
    /// One that is ready has a reason only if it still deserves a look.
    pub reason: Reason,
    pub message: String,
    /// The members that are down, if they are all that it waits for.
    pub members_down: Vec<String>,
    /// The members that do not hold what they should, if the status is about its latest change.
    pub flagged: Vec<String>,
}

impl ObjectState {
    pub fn of(object: &FederatedObject, is_propagated: bool) -> Self {
        let mut state = if is_propagated {
            Self::by_conditions(object)
        } else {
            Self::not_ready(Reason::TypeDisabled, "propagation of its type is disabled")
        };
        let flagged = object.status.clusters.iter().filter(|entry| !entry.is_ok());
        // KubeFed's controller writes no message.
        if !state.is_ready && state.message.is_empty() {
            let codes: Vec<_> = flagged
                .clone()
                .map(|entry| format!("{}: {}", entry.name, entry.status))
                .collect();
            state.message = codes.join("; ");
        }
        if object.metadata.is_terminating() {
            let message = if state.is_ready {
                "it is being deleted"
            } else {
                &state.message
            };
            // It goes once the member that a failover has left is back, or is unjoined.
            let entries = &object.status.clusters;
            let is_gone_elsewhere =
                !entries.is_empty() && entries.iter().all(|entry| entry.failed_over);
            return Self {
                is_ready: is_gone_elsewhere && is_propagated,
                ..Self::not_ready(Reason::Terminating, message)
            };
        }
        if !is_propagated {
            return state;
        }
        if let Some(decision) = &object.status.scheduling
            && state.is_ready
            && !decision.reason.is_none()
        {
            state.reason = decision.reason.clone();
            state.message = decision.message.clone();
        }
        if let Some(stall) = object.stall() {
            state.has_failed = true;
            state.message = stall.message.clone();
        }
        state.members_down = object
            .awaited_members()
            .into_iter()
            .flatten()
            .map(str::to_owned)
            .collect();
        if object.propagation().is_some() {
            state.flagged = flagged.map(|entry| entry.name.clone()).collect();
        }
        state
    }

    pub fn not_ready(reason: Reason, message: &str) -> Self {
        Self {
            reason,
            message: message.to_owned(),
            ..Self::default()
        }
    }

    fn by_conditions(object: &FederatedObject) -> Self {
        // KubeFed's controller writes no Ready condition.
        let Some(main) = object.readiness().or(object.propagation()) else {
            return Self::not_ready(
                Reason::Pending,
                "its latest change is waiting for the controller",
            );
        };
        let Some(propagation) = object.propagation().filter(|condition| !condition.holds()) else {
            return main.into();
        };
        match main.reason {
            // A copy that is kept, or cannot be reached, still deserves a look.
            _ if main.holds() => Self {
                is_ready: true,
                ..propagation.into()
            },
            Reason::NotPropagated => Self::not_ready(propagation.reason.clone(), &main.message),
            Reason::NoEligibleMember => propagation.into(),
            _ if main.kind == READY => main.into(),
            _ => propagation.into(),
        }
    }
}

impl From<&Condition> for ObjectState {
    fn from(condition: &Condition) -> Self {
        Self {
            is_ready: condition.holds(),
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            ..Self::default()
        }
    }
}
