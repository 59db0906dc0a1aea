//! What a move tells: its plan before it asks, and what came of it.

use serde::Serialize;

use crate::copies::movers::Origin;

/// What is about to move. Objects are named by their titles, such as `FederatedStatefulSet shop/db`.
#[derive(Clone, Debug, Serialize)]
pub struct MovePlan {
    pub from: String,
    pub to: String,
    /// Those that have claims.
    pub workloads: Vec<String>,
    /// The other objects whose placement changes, each with the members that it ends up in.
    pub others: Vec<(String, Vec<String>)>,
    pub claims: Vec<ClaimPlan>,
}

/// One claim that is to be carried.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimPlan {
    /// `namespace/name`.
    pub name: String,
    pub class: Option<String>,
    /// Absent for the destination's default.
    pub new_class: Option<String>,
    pub origin: Origin,
    /// Whether nothing can be copied while the workload runs.
    pub must_stop_first: bool,
}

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
    Moved {
        from: String,
        to: String,
        with_data: bool,
        figures: Figures,
    },
    /// In a dry run, it would be.
    Aborted {
        from: String,
        to: String,
    },
}

/// They are those of this run, but for the downtime.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub moved: bool,
    pub bytes: u64,
    pub first_pass_seconds: f64,
    pub last_pass_seconds: f64,
    /// From the stop of the source until the destination was ready.
    pub downtime_seconds: f64,
    /// The part of that in which the new Pods started.
    pub start_up_seconds: f64,
}
