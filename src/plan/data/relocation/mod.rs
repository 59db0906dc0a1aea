//! Which objects a move takes, and how their placements read once it is over.

mod ending;
mod failover;
mod frozen;
mod outlook;
mod presence;
mod revision;
mod source;
mod taking;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::{presence::is_a_tier_in, revision::KeptRevision};
pub use super::lookup::{beside_in, copy_in};
use super::{object_name::ObjectName, under_way::Frozen};
use crate::api::moves::DataChoice;

/// A move, as far as the host's objects are concerned. It is stored in the Move's status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Relocation {
    /// Empty if no member is known to have the data.
    pub from: String,
    pub to: String,
    pub data: DataChoice,
    /// Whether it only gives the workloads a second member, which starts empty.
    pub source_stays: bool,
    /// Those that have claims.
    pub workloads: Vec<ObjectName>,
    pub others: Vec<ObjectName>,
    /// Those of the others that must get ready too.
    pub tiers: Vec<ObjectName>,
    pub frozen: Vec<Frozen>,
    replacements: Vec<Replacement>,
    /// Of a failover: the Jobs and hooks that had ended before the copy was made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    have_run: Vec<ObjectName>,
    /// Of a failover: those of the others that the copy's revision lacks. They start once it is over.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub later: Vec<ObjectName>,
    /// Of a failover: those of the others that only an annotation keeps with the data afterwards.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub followers: Vec<ObjectName>,
    /// Of a failover: the titles of the workloads with claims that have no copy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

/// An object whose placement is to name the destination.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Replacement {
    object: ObjectName,
    /// The members that it is then to name no more.
    leaves: BTreeSet<String>,
    /// Those that it named when the move began.
    #[serde(default)]
    before: Vec<String>,
}

impl Relocation {
    pub fn objects(&self) -> impl Iterator<Item = &ObjectName> {
        self.workloads.iter().chain(&self.others)
    }
}
