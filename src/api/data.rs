//! Where a workload's data is, and what `move` tells the controller about it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Meta, names};

/// `status.data` of a workload that is annotated [`names::MOVE_DATA`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DataStatus {
    /// The members whose claims hold its current data.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub members: BTreeSet<String>,
    /// The members in which it does not start until that data has come.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub waiting: BTreeSet<String>,
    /// The members that it has left, whose claims may hold older data.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub left_behind: BTreeSet<String>,
    /// The ID of the last [`Moved`] that was acted on, so that none counts twice.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_move: String,
}

/// The annotation [`names::MOVED`]: the workload may now start in the member that waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Moved {
    pub id: String,
    pub from: String,
    pub to: String,
    pub without_data: bool,
}

impl Moved {
    pub fn on(object: &Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(names::MOVED)?).ok()
    }
}
