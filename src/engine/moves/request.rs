//! What is asked of the clusters for a Move, and what comes back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    api::{
        config::ConfigSpec,
        data::DataRecord,
        error::Error,
        moves::{ClaimVersion, Failure, Move, MovePlan, MoveStatus, ObjectName, StagedClaim},
        type_config::FederatedType,
    },
    engine::event::Event,
    plan::key::Name,
};

/// One task, about the Move as it was last read.
pub struct Request {
    pub stored: Move,
    pub action: Action,
}

pub enum Action {
    /// Adds our finalizer, or with `false` removes it.
    Finalize(bool),
    /// Replaces the status, unless that has changed since it was read.
    Store(Box<MoveStatus>, Option<Event>),
    Take(Step, Box<Setting>),
}

/// What a step knows beside its Move.
pub struct Setting {
    pub config: ConfigSpec,
    pub system_namespace: String,
    pub types: Vec<FederatedType>,
    /// Each only while it is ready.
    pub source: Option<Name>,
    pub destination: Option<Name>,
}

impl Request {
    pub fn setting(&self) -> Option<&Setting> {
        match &self.action {
            Action::Take(_, setting) => Some(setting),
            Action::Finalize(_) | Action::Store(..) => None,
        }
    }
}

/// The work of a move, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Finds the source, and the objects that go.
    Resolve,
    /// Waits until what is in the destination already is ready there.
    Observe,
    /// Makes the plan, from a look at both members.
    Survey,
    /// Checks that the consent is for what is there now.
    Confirm,
    /// Makes the claims, and proves that the destination can hold the files and run the Pods.
    Prepare,
    Copy,
    /// Waits until nothing uses the source's claims.
    Stop,
    Verify,
    /// Makes what is staged the standby's copy.
    Commit,
    /// Makes the destination's claims the current ones.
    HandOver,
    /// Waits for a ready Pod in the destination.
    Arrive,
    /// Looks once whether one has been ready, before an abort.
    LastLook,
    /// Edits the placements, and waits until all is ready.
    Finish,
    /// Looks out for a ready Pod while the destination has yet to be stopped.
    Watch,
    /// Waits until the destination's Pods are gone, and makes the source's claims the current ones.
    HandBack,
    /// Removes the movers, and the files that nothing has run on.
    Undo,
}

pub enum Response {
    /// The Move as it is now, if it is still there.
    Written(Result<Option<Box<Move>>, Error>),
    /// So many bytes of this pass have been read.
    Progress(u64),
    /// A hand-over has stored these. Plans must not wait for the watch to tell.
    Records(Vec<DataRecord>),
    Ended(Result<Outcome, Trouble>),
}

/// What a step has done or found.
#[derive(Clone, Debug)]
pub enum Outcome {
    NothingToDo {
        /// Those that are in the destination already.
        workloads: Vec<ObjectName>,
    },
    Observed {
        /// Why they are not ready, if they are not.
        cause: Option<String>,
    },
    Resolved {
        from: String,
        workloads: Vec<ObjectName>,
        others: Vec<ObjectName>,
    },
    Surveyed {
        plan: Box<MovePlan>,
        users: BTreeMap<String, String>,
    },
    Confirmed {
        relocation: Value,
        holdings: Vec<Value>,
        source_stays: bool,
    },
    /// A pass has found nothing against it, and needs no consent.
    Planned {
        plan: Box<MovePlan>,
        relocation: Value,
        holdings: Vec<Value>,
        baseline: Vec<Value>,
        warnings: Vec<String>,
    },
    Prepared {
        filled: Vec<ClaimVersion>,
    },
    /// The destination is a standby.
    PreparedToStage {
        filled: Vec<ClaimVersion>,
        users: BTreeMap<String, String>,
    },
    Copied(Pass),
    Stopped,
    Verified {
        pass: Pass,
        generations: Vec<i64>,
    },
    /// The files of one moment lie beside the standby's copy.
    Staged {
        pass: Pass,
        claims: Vec<StagedClaim>,
        generations: Vec<i64>,
        warnings: Vec<String>,
    },
    Committed {
        copy_as_of: Timestamp,
        warnings: Vec<String>,
    },
    HandedOver,
    HasBeenReady,
    NotReady {
        has_started: bool,
        cause: String,
    },
    Finished {
        /// Why the workloads are not ready, if they are not.
        cause: Option<String>,
        warnings: Vec<String>,
    },
    HandedBack,
    Undone {
        warnings: Vec<String>,
    },
}

/// One pass over all volumes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    /// What was sent.
    pub bytes: u64,
    pub seconds: f64,
}

/// Why a step did not end well.
#[derive(Clone, Debug)]
pub enum Trouble {
    /// Such as a broken connection. The step is taken again.
    Passing(String),
    Lasting(Failure),
}
