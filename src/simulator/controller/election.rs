//! The leader lock in the host. Commands read it, and `restore` takes it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    api::{names, now},
    simulator::{
        scene::{self, SYSTEM},
        server::{Id, Server, annotation},
    },
};

/// Less than a real leader may go on writing after its last renewal.
pub const RENEW_EVERY: Duration = Duration::from_secs(5);
const CONTROLLER: &str = "controller";

fn lock() -> Id {
    Id::new("configmaps", SYSTEM, names::LEADER_LOCK)
}

/// Whether the host has a control plane whose lock no command holds.
pub fn may_lead(host: &Server) -> bool {
    let record = host
        .get(&lock())
        .and_then(|lock| annotation(lock, names::LEADER_RECORD));
    let is_free = record.is_none_or(|text| {
        let record: Value = serde_json::from_str(text).unwrap();
        let holder = record["holderIdentity"].as_str().unwrap_or_default();
        ["", CONTROLLER].contains(&holder)
    });
    is_free && host.get(&scene::settings()).is_some()
}

pub fn renew(host: &mut Server) {
    let record =
        json!({"holderIdentity": CONTROLLER, "leaseDurationSeconds": 15, "renewTime": now()});
    let annotations = json!({names::LEADER_RECORD: record.to_string()});
    host.apply(&lock(), &json!({"metadata": {"annotations": annotations}}));
}
