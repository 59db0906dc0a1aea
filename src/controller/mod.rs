//! The long-running loops.

mod context;
mod dns;
mod scheduling;
