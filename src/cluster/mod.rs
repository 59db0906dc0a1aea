//! Talking to one API server. Every call has a deadline, and every error names the cluster.

mod api;
mod client;
mod conflicts;
pub mod credentials;
pub mod discovery;
pub mod exec;
pub mod installed;
pub mod kubeconfig;
mod leader_lock;
pub mod lease;
mod login;
pub mod logs;
mod outage;
mod task;
mod tokens;
mod transport;
pub mod waiting;
mod watch;
mod watched;

pub use api::{Api, Ignored};
pub use client::Cluster;
pub use conflicts::{Conflicts, MayConflict, retry_on_conflict};
pub use leader_lock::LeaderLock;
pub use outage::Outage;
pub use task::Task;
pub use watched::Watched;

pub use transport::{
    ReplyBody, Transport, certificates, fixed as fixed_transport, proxy_url, tls_builder,
};

pub use crate::api::{
    change::Change,
    error::{Cause, Error},
};
