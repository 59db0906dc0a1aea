//! Taking workloads to another member together with their data.

mod abort;
mod carry;
mod context;
mod destination;
mod execute;
mod lock;
mod objects;
mod question;
mod record;
mod report;
mod request;
mod source;
mod start;
mod survey;

pub use execute::{execute, move_objects};
pub use objects::Objects;
pub use report::{Figures, MovePlan, MoveReport};
pub use request::{CarryOptions, Mode, MoveOptions, Request};

pub use crate::{api::size::ByteSize, copies::movers::Origin};

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let options = MoveOptions::default();
    is_send(move_objects(session, &options, &mut |_| Ok(())));
};
