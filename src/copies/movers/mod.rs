//! The movers: Pods beside the volumes of a workload, which carry its files from one member to another.
//!
//! [`Movers`] starts and removes the Pods, and gives them their work. All that happens to files goes through [`Files`].

mod command_line;
mod files;
mod hold;
mod pods;
mod state;
mod streams;
mod users;
mod volumes;
mod work;

pub use files::{Files, Reads, Refusal, Round};
#[cfg(test)]
pub use files::{Mount, OnRead, Question};
#[cfg(test)]
pub use hold::Held;
pub use pods::{Movers, Setup};
pub use streams::Streams;
pub use volumes::{Group, Summaries, Volume, users_of, volumes};
pub use work::CopiedAhead;
