//! The long-running loops.

mod context;
mod dns;
pub mod scheduling;
