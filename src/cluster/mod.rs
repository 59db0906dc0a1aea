//! Talking to one API server. Every call has a deadline, and every error names the cluster.

mod api;
mod client;
pub mod credentials;
pub mod discovery;
pub mod exec;
pub mod kubeconfig;
pub mod logs;
mod outage;
mod task;
mod tokens;
mod transport;
mod watch;

pub use api::{Api, Ignored};
pub use client::Cluster;
pub use outage::Outage;
pub use task::Task;

#[cfg(test)]
pub use transport::Transport;
pub use transport::{proxy_url, tls_builder};

pub use crate::api::{
    change::Change,
    error::{Cause, Error},
};
