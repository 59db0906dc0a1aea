//! A plan's part about data.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    sight::MarkWrite,
    wait::{DataWait, Wait},
};
use crate::api::{
    data::{ClaimNames, DataRecordSpec, DataStatus},
    mark::Home,
};

/// Where a workload's data is, who waits for it, and what is to be written about it.
#[derive(Debug, Default)]
pub struct Whereabouts {
    pub claims: ClaimNames,
    pub status: DataStatus,
    /// By member.
    pub waits: BTreeMap<String, Wait>,
    /// The members that the placement gives up and that stay for their data, each with the replicas that it keeps.
    pub pins: BTreeMap<String, Option<i64>>,
    /// The members that the placement wants and that have current data.
    pub staying: BTreeSet<String>,
    /// The members that began without the data that others have.
    pub without_data: BTreeSet<String>,
    /// Whether something is about to be listed, so that the plan may yet be another.
    pub is_listing: bool,
    /// What its record is to become. One without locations is deleted.
    pub record: Option<Box<DataRecordSpec>>,
    /// By member.
    pub marks: BTreeMap<String, Vec<MarkWrite>>,
    /// What the plan has taken [`Sight::has_copy`](super::sight::Sight) to be, where that is not `Some(false)`.
    pub copies: BTreeMap<String, Option<bool>>,
    /// By member: the digest of the hook that has run on its claims.
    pub hook_runs: BTreeMap<String, String>,
    /// How a command names the workload, such as `statefulset db -n shop`.
    pub arguments: String,
    /// By member that is down: in words, the command that goes on without it.
    pub ways_on: BTreeMap<String, String>,
}

impl Whereabouts {
    pub fn home(&self) -> Home {
        self.status.home.unwrap_or_default()
    }

    pub fn wait(&self, member: &str) -> Option<DataWait> {
        Some(DataWait {
            wait: self.waits.get(member)?.clone(),
            workload: self.arguments.clone(),
            member: member.to_owned(),
            is_one_of_several: self.status.waiting.len() > 1,
        })
    }

    pub fn had_copy(&self, member: &str) -> Option<bool> {
        self.copies.get(member).copied().unwrap_or(Some(false))
    }
}
