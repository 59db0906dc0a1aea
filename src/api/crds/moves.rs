//! The CRD of a Move.

use serde_json::json;

use super::{CustomResourceDefinition, definition::Definition};
use crate::api::{
    condition::READY,
    kinds,
    moves::{MoveSpec, MoveStatus},
    schema::{self, of},
};

/// What was checked and agreed to is what is done.
const FIXED_FIELDS: [&str; 10] = [
    "app",
    "objects",
    "from",
    "to",
    "keepPlacement",
    "data",
    "standby",
    "storageClasses",
    "mover",
    "timeoutSeconds",
];

pub fn definition() -> CustomResourceDefinition {
    let mut spec = of::<MoveSpec>();
    let mut require = |rule: &str, message: &str| schema::rule(rule, message)(&mut spec);
    require(
        "(has(self.app) && self.app != '') || (has(self.objects) && size(self.objects) > 0)",
        "name an app or some objects",
    );
    require(
        "self.to != '' && (!has(self.from) || self.from != self.to)",
        "to must name a member, and another than from",
    );
    for field in FIXED_FIELDS {
        require(
            &format!(
                "has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"
            ),
            &format!("{field} cannot be changed; delete this Move, and make another"),
        );
    }
    require(
        "!has(oldSelf.consent) || has(self.consent) && self.consent == oldSelf.consent",
        "consent cannot be changed once it is given; set abort instead",
    );
    require(
        "!has(oldSelf.abort) || !oldSelf.abort || has(self.abort) && self.abort",
        "abort cannot be taken back",
    );
    Definition::new(
        &kinds::MOVE,
        "Takes workloads to another member together with their data. Deleting it aborts it.",
    )
    .spec("What moves, and where to.", spec)
    .awaited_status("How far it is.", of::<MoveStatus>(), json!({}))
    .column("from", "string", ".status.from")
    .column("to", "string", ".spec.to")
    .column("phase", "string", ".status.phase")
    .condition_column("reason", READY, "reason")
    .age_column()
    .build()
}
