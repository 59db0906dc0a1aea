//! Asking the controller to take workloads to another member together with their data, and following it.

mod execute;
mod failover;
mod follow;
mod leader;
mod moves;
mod objects;
mod question;
mod report;
mod request;
mod subject;
mod unfinished;

pub use execute::{check_that_it_can_begin, execute, move_objects};
pub use failover::{FailoverMode, FailoverOptions, fail_over};
pub use objects::Objects;
pub use report::MoveReport;
pub use request::{CarryOptions, Mode, MoveOptions, Request};
pub use subject::Subject;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let options = MoveOptions::default();
    is_send(move_objects(session, &options, &mut |_| Ok(())));
    let options = FailoverOptions::default();
    is_send(fail_over(session, &options, &mut |_| Ok(())));
};
