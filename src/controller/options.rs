//! What a controller process is started with.

use tokio_util::sync::CancellationToken;

use crate::{api::config::ConfigSpec, cluster::Cluster};

/// The host, and how to run against it.
pub struct Options {
    pub host: Cluster,
    /// A second client, so that the lock shares no connection with the work.
    pub host_for_the_lock: Cluster,
    pub system_namespace: String,
    /// Settings to use in place of the stored KubeFedConfig.
    pub config: Option<ConfigSpec>,
    /// Ends the work in good order: what is known is stored, and the lock is released.
    pub shutdown: CancellationToken,
}
