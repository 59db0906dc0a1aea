//! What the referee of data is told about the world, besides what the members hold.

use std::{collections::BTreeSet, time::Instant};

use serde_json::Value;

use crate::simulator::{
    scene::{FORMER_HOST, HOST},
    server::Clusters,
};

/// How things stand with the controller.
pub struct Sight {
    pub now: Instant,
    /// The members that a controller has given up on.
    pub lost: BTreeSet<&'static str>,
    /// Those in which nothing keeps the leader from acting: no fault, no pause, and no other host.
    pub in_hand: BTreeSet<&'static str>,
}

/// Those of a host that was replaced too, since its controller may live on.
pub fn moves(clusters: &Clusters) -> impl Iterator<Item = &Value> {
    let hosts = [HOST, FORMER_HOST].into_iter();
    let hosts = hosts.filter_map(|name| clusters.get(name));
    hosts.flat_map(|host| host.list("moves").map(|(_, stored)| stored))
}

/// Whether a Move only brings a standby's copy up to date.
pub fn is_a_pass(stored: &Value) -> bool {
    stored["spec"]["data"] == "KeepStandby"
}

pub fn is_a_failover(stored: &Value) -> bool {
    stored["spec"]["data"] == "UseStandby"
}

pub fn has_ended(stored: &Value) -> bool {
    matches!(stored["status"]["phase"].as_str(), Some("Moved" | "Failed"))
}

/// Whether a Move is taking workloads to another member.
pub fn is_under_way(stored: &Value) -> bool {
    is_at_work(stored) && !is_a_pass(stored)
}

/// Whether a Move has its consent, and has not ended.
pub fn is_at_work(stored: &Value) -> bool {
    let phase = stored["status"]["phase"].as_str().unwrap_or("Checking");
    !["Checking", "WaitingForConsent", "Moved", "Failed"].contains(&phase)
}
