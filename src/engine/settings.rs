//! What stays the same for the life of an engine.

use std::{sync::Arc, time::Duration};

use crate::api::config::ConfigSpec;

/// The KubeFedConfig, and how the controller was started.
pub struct Settings {
    pub config: Arc<ConfigSpec>,
    pub system_namespace: String,
    pub mode: Mode,
}

impl Settings {
    /// How long something that has vanished from the host may take to come back, as in a restore.
    pub fn grace_for_the_missing(&self) -> Duration {
        self.config.controller_duration.cache_sync_timeout.0
    }
}

/// For how long the controller runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Continuous,
    /// One pass, which cannot wait for a member or an object to come back.
    Once,
}
