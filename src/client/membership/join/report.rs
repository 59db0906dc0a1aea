//! What came of a join.

use serde::Serialize;

use crate::client::membership::step::Step;

#[derive(Debug, Serialize)]
pub struct JoinReport {
    pub member: String,
    pub outcome: JoinOutcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum JoinOutcome {
    /// A dry run found these writes to be needed.
    Rehearsed(Vec<Step>),
    Joined,
    TokenRotated,
    Updated,
    Unchanged,
}
