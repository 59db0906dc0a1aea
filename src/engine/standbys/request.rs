//! What is asked of the host or of a fence for a StandbyPolicy, and what comes back.

use crate::{
    api::{
        Meta,
        error::Error,
        standby::{StandbyPolicy, StandbyStatus},
    },
    plan::standby::{Action, FenceAnswer},
};

pub struct Request {
    /// As it was last read.
    pub policy: Meta,
    pub work: Work,
}

pub enum Work {
    /// Replaces the status, unless the policy has changed since it was read.
    Store(Box<StandbyStatus>),
    Act(Box<Action>),
}

pub enum Response {
    Stored(Result<Box<StandbyPolicy>, Error>),
    /// The watch of Moves tells the rest.
    MoveWritten(Result<(), Error>),
    Fence(FenceAnswer),
}
