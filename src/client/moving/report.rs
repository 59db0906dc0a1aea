//! What came of a move.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::moves::Figures;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MoveReport {
    AlreadyThere {
        to: String,
    },
    /// No destination was named, and nothing waits for its data.
    NothingWaits,
    /// A dry run found nothing against it.
    Rehearsed,
    /// It is ready in the destination.
    Moved {
        from: String,
        to: String,
        with_data: bool,
        figures: Figures,
    },
    /// It is ready on the claims that this member had.
    UsesDataIn {
        member: String,
        figures: Figures,
    },
    /// It is ready on the standby's copy.
    FailedOver {
        from: String,
        to: String,
        copy_as_of: Timestamp,
        /// The workloads with claims that had no copy, and have stayed where they were.
        left_out: Vec<String>,
    },
    /// The old claims in this member may be overwritten.
    GivenUp {
        member: String,
    },
    /// In a dry run, it would be.
    Aborted {
        from: String,
        to: String,
    },
}
