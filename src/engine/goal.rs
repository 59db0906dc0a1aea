//! What passes between the fleet and a member: a goal for each copy, and a report on it.

use std::time::Duration;

use super::{key::Key, queue::Urgency, sighting::Sighting, visit::Action};
use crate::{
    api::federated::{ClusterEntry, Code, FederatedObject},
    plan::{
        Proof, Refusal, WantedDigest, Why, copy::Hold, health::State, removal::departure::Departure,
    },
};

pub enum Goal<'a> {
    /// Nothing is to be done yet, or any more.
    None,
    /// There is no federated object. A copy loses its label, after this time if the object was not seen to go.
    Ownerless(Duration),
    Owned(Owner<'a>, Want<'a>),
}

#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub object: &'a FederatedObject,
    pub urgency: Urgency,
    /// Whether its PropagatedVersion has an entry for the member.
    pub is_recorded: bool,
}

pub enum Want<'a> {
    /// A hold counts only without a proof: what the member was given before is not new.
    Copy(&'a WantedDigest, Proof<'a>, Option<Hold>),
    /// A copy is wanted, and none can be built.
    Unbuildable(&'a Refusal),
    /// With what the member says meanwhile.
    AwaitData(String),
    NoCopy(Departure<'a>),
    Orphan,
    AsItIs(Why),
    /// The copy is to go, but the deletion guard is still counting.
    Undecided,
}

/// How far a member is with its goal.
#[derive(Clone, Default, PartialEq)]
pub enum Progress {
    /// It has no copy, and should have none.
    #[default]
    Nothing,
    Done,
    /// There is no result yet, and the status waits for it.
    Pending,
    Flagged(Box<Flag>),
}

#[derive(Clone, PartialEq)]
pub struct Flag {
    pub code: Code,
    pub message: String,
    /// Whether an unwanted copy stays by the rules of `plan::removal`, so that nothing is wrong.
    pub is_on_purpose: bool,
}

impl Progress {
    pub fn flagged(code: Code, message: impl Into<String>) -> Self {
        Self::Flagged(Box::new(Flag {
            code,
            message: message.into(),
            is_on_purpose: false,
        }))
    }
}

/// All that a member says of one copy, for the object's status.
pub struct CopyReport<'a> {
    pub progress: &'a Progress,
    /// Absent if there is no copy, or the member's copies are not known.
    pub sighting: Option<&'a Sighting>,
    pub state: Option<State>,
    /// The digest of the wanted copy, once that Job has finished here.
    pub finished: &'a str,
    /// Why that Job failed, if it was seen to.
    pub failure: Option<&'a str>,
}

impl CopyReport<'_> {
    /// The state of a copy that is as wanted. A Job that has finished may be gone.
    pub fn verdict(&self, stored: Option<&ClusterEntry>) -> State {
        let failure = self
            .job_failure(stored)
            .map(|cause| State::Failed(cause.to_owned()));
        failure.or_else(|| self.state.clone()).unwrap_or_default()
    }

    /// Why a finished Job failed. The stored entry remembers it, since the member may remove the Job.
    pub fn job_failure<'a>(&'a self, stored: Option<&'a ClusterEntry>) -> Option<&'a str> {
        let stored =
            stored.filter(|entry| entry.finished == self.finished && !entry.failure.is_empty());
        match &self.state {
            _ if self.finished.is_empty() => None,
            Some(State::Failed(cause)) => Some(cause),
            Some(State::Ready) => None,
            _ => self.failure.or(stored.map(|entry| entry.failure.as_str())),
        }
    }
}

/// A member has room for this visit, and says what only it knows.
pub struct DueVisit {
    pub key: Key,
    pub action: Action,
    /// The copy's, if it is known not to be that of its federated object.
    pub name: Option<String>,
    pub may_exist: bool,
    pub is_last_write: bool,
}
