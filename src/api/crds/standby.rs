//! The CRD of a StandbyPolicy.

use serde_json::json;

use super::{CustomResourceDefinition, definition::Definition};
use crate::api::{
    condition::READY,
    kinds,
    schema::of,
    standby::{StandbySpec, StandbyStatus},
};

pub fn definition() -> CustomResourceDefinition {
    Definition::new(
        &kinds::STANDBY_POLICY,
        "Keeps a copy of workloads' data in another member, for a failover. Deleting it keeps the copy.",
    )
    .spec("What is copied, where to, and how often.", of::<StandbySpec>())
    .awaited_status("What the standby holds.", of::<StandbyStatus>(), json!({}))
    .column("source", "string", ".status.source")
    .column("standby", "string", ".status.standby")
    .column("copy-age", "date", ".status.workloads[0].copyAsOf")
    .condition_column("reason", READY, "reason")
    .age_column()
    .build()
}
