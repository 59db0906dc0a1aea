//! `federate`: turns ordinary objects, from the host or from files, into federated ones.

pub mod from_files;
pub mod from_host;
mod options;
mod store;

pub use options::Options;
pub use store::{Step, Stored};
