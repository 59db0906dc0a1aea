//! Every decision, as pure functions: no client, clock, environment or terminal.

pub mod dns;
pub mod legacy;
pub mod scheduling;
pub mod wrapping;
