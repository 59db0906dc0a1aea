//! What every loop of a leading controller is given.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use crate::{
    api::{config::ConfigSpec, member::Member},
    cluster::Cluster,
    plan::outage::Absences,
};

/// A loop runs until its future is dropped, which happens when the lock is lost or the settings change.
#[derive(Clone)]
pub struct Context {
    pub host: Cluster,
    pub system_namespace: String,
    pub config: Arc<ConfigSpec>,
    /// Already loaded when a loop starts.
    pub members: watch::Receiver<Arc<Roster>>,
}

impl Context {
    /// The namespace that every watch is confined to, if any.
    pub fn confinement(&self) -> Option<&str> {
        self.config.confinement(&self.system_namespace)
    }
}

/// A new roster is published only for a change that matters, not for every probe.
#[derive(Clone, Default)]
pub struct Roster {
    /// By name.
    pub members: BTreeMap<String, Joined>,
    pub absences: Absences,
}

/// One member, as the loops see it.
#[derive(Clone)]
pub struct Joined {
    /// With the status that the health check last published.
    pub member: Arc<Member>,
    /// Present while the member is ready and has a client.
    pub connection: Option<Connection>,
}

/// A ready member's client.
#[derive(Clone)]
pub struct Connection {
    pub cluster: Cluster,
    /// Changes whenever the client is rebuilt or the member returns: watches must then start again.
    pub id: u64,
}
