//! What a user is asked before a move changes anything.

use crate::api::{
    moves::{DataChoice, MovePlan, Origin},
    size::ByteSize,
};

pub(super) fn question(plan: &MovePlan, data: DataChoice) -> String {
    let MovePlan { from, to, .. } = plan;
    let mut claims = plan.claims.iter();
    let replaces_files = claims.any(|claim| claim.origin == Origin::LeftBehind && !claim.standby);
    let has_a_standby = plan.claims.iter().any(|claim| claim.standby);
    match (data, plan.bytes) {
        (DataChoice::LeaveBehind, _) => format!(
            "Start it in {to} without its data? It gets empty volumes, or whatever its claims there hold."
        ),
        (DataChoice::UseDestination, _) => format!(
            "Run it on the claims in {to}? Whatever was written only to another member's is left behind, and so is what the hooks of later releases did there. The next apply that changes something runs the upgrade hooks."
        ),
        (DataChoice::UseStandby, _) => format!("Fail over to {to}, and leave those writes behind?"),
        (DataChoice::GiveUpDestination, _) => format!(
            "Give up these claims in {to}? The next pass or move overwrites them, and what was written only there is then lost for good."
        ),
        _ if plan.workloads.is_empty() => format!("Move to {to}?"),
        _ if replaces_files => format!(
            "Replace the files that were left behind in {to}, for good, and stop it in {from}?"
        ),
        _ if has_a_standby => {
            format!("Bring the standby in {to} up to date, and stop it in {from}?")
        }
        (_, Some(bytes)) => format!("Copy {}, and stop it in {from}?", ByteSize(bytes)),
        (_, None) => format!("Copy its volumes, and stop it in {from}?"),
    }
}
