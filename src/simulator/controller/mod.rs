//! The controller: its real engine and requests, with models of its watches, its probes and its election around them.

pub mod election;
mod probes;
mod process;
mod watch;

pub use self::process::{Job, Process};
