//! Where a workload's data is, and what `move` tells the controller about it.

use std::collections::{BTreeMap, BTreeSet};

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
    /// By member: the UIDs of the claims whose data a move has carried away. Only those may be overwritten.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub copied_claims: BTreeMap<String, BTreeSet<String>>,
}

impl Moved {
    pub fn on(object: &Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(names::MOVED)?).ok()
    }

    /// Whether a move has carried this claim's data out of the member.
    pub fn has_copied(&self, member: &str, claim_uid: &str) -> bool {
        self.copied_claims
            .get(member)
            .is_some_and(|claims| claims.contains(claim_uid))
    }
}
