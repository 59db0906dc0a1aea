//! The `kubefedctl` program: the command line and the control plane of a Kubernetes federation.
//!
//! Its interface is the command line, so the library exports only the program's entry point.

mod api;
mod client;
mod cluster;
mod commands;
mod controller;
mod copies;
mod engine;
mod manifest;
mod mover;
mod plan;
/// Exported for this package's own tests; not part of the interface.
#[cfg(unix)]
#[doc(hidden)]
pub mod sandbox;
#[cfg(test)]
mod simulator;
/// The same, for its benchmark.
#[doc(hidden)]
pub mod synthetic;
mod system;

pub use commands::run;
