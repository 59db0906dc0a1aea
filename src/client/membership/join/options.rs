//! What a join is asked to do.

use std::time::Duration;

use crate::{
    api::{Labels, duration::GoDuration},
    client::membership::naming::ClusterName,
};

/// For each step that a member's own controllers take, unless the session has a timeout.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct JoinOptions {
    pub cluster: ClusterName,
    /// Of the member's Secret in the host, in place of a generated one.
    pub secret_name: Option<String>,
    pub existing: Existing,
    /// Added to those that the member has.
    pub labels: Labels,
    /// The address that the controller is to use, if it differs from the context's.
    pub api_endpoint: Option<String>,
    /// A proxy that only the controller uses. Absent leaves it as it is, and empty removes it.
    pub controller_proxy: Option<String>,
    /// Absent leaves it as it is, and zero asks for a token that lasts.
    pub token_lifetime: Option<GoDuration>,
    pub rotate_token: bool,
    pub paused: bool,
    /// Why it is paused.
    pub reason: Option<String>,
}

/// What a join does about an object that is there already.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Existing {
    /// Reuses it only if this host made it for this member.
    #[default]
    ReuseOwn,
    Reuse,
    Refuse,
}
