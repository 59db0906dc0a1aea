//! The only code that calls a Provider: for the checks and notifications of rollouts, and for fences.
//!
//! A Provider is read when it is used, so a fleet without one pays nothing, and an edit counts at once.

mod calls;
mod endpoint;
mod prometheus;
#[cfg(test)]
mod tests;
mod webhook;

pub use calls::{Providers, Stored};
