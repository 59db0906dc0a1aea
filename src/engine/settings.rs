//! What stays the same for the life of an engine.

use std::sync::Arc;

use crate::api::config::ConfigSpec;

pub struct Settings {
    pub config: Arc<ConfigSpec>,
    pub system_namespace: String,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Continuous,
    /// One pass, which cannot wait for a member or an object to come back.
    Once,
}
