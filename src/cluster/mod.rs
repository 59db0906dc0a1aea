//! Talking to one API server. Every call has a deadline, and every error names the cluster.

mod api;
mod client;
pub mod credentials;
pub mod discovery;
mod error;
pub mod kubeconfig;
mod transport;
mod watch;

pub use api::{Api, Ignored};
pub use client::Cluster;
pub use error::{Cause, Error};
pub use transport::tls_builder;
pub use watch::Change;
