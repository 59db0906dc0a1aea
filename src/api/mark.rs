//! The mark on a claim, which says whether it holds the current data.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Meta, names};

/// It lies in the member, so it outlives the federated object, the host and any backup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Mark {
    /// The same in every copy of the data.
    pub id: String,
    /// The highest wins. A claim that is being filled has 0.
    pub generation: u64,
    /// The claim's own.
    pub uid: String,
    /// The other members that have copies.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub copies: BTreeSet<String>,
    /// Set before another copy gets a higher generation, so that this one is known to be old even if that is lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub superseded: bool,
    /// Whether a move may overwrite it, since it holds nothing that was not carried elsewhere.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaceable: bool,
    /// Whether it is reserved for a standby's copy, which no abort empties.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standby: bool,
    /// The members that a failover has taken the data from, since it was last moved.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub failed_over_from: BTreeSet<String>,
    pub home: Home,
}

/// How many members a workload has data in. It is decided at its first start.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Home {
    #[default]
    One,
    EachMember,
}

impl Mark {
    /// A mark with another UID is void: it came with a copy of the claim's manifest.
    pub fn on(claim: &Meta) -> Option<Self> {
        let mark: Self = serde_json::from_str(claim.annotation(names::DATA)?).ok()?;
        (mark.uid == claim.uid).then_some(mark)
    }

    /// Whether a move has begun to fill the claim, and has not finished.
    pub fn is_reserved(&self) -> bool {
        self.generation == 0
    }
}
