//! Taking workloads to another member together with their data.

mod abort;
mod carry;
mod command_line;
mod context;
mod destination;
mod execute;
mod lock;
mod movers;
mod objects;
mod question;
mod record;
mod report;
mod request;
mod source;
mod start;
mod streams;
mod survey;
mod volumes;

pub use crate::api::size::ByteSize;
pub use execute::{execute, move_objects};
pub use objects::Objects;
pub use report::{Figures, MovePlan, MoveReport};
pub use request::{CarryOptions, Mode, MoveOptions, Request};
pub use volumes::Origin;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let options = MoveOptions::default();
    is_send(move_objects(session, &options, &mut |_| Ok(())));
};
