//! Where the plan of a workload with claims learns about them.

use super::{records::DataRecords, sight::Sight};
use crate::api::{data::ClaimNames, member::Member, preference::Preference};

/// The host's records, and a way to look at the members.
#[derive(Clone, Copy)]
pub struct DataSource<'a> {
    pub records: &'a DataRecords,
    pub sight: &'a dyn Fn(&Member, &ClaimNames) -> Sight,
    /// The one that drives the workload.
    pub preference: Option<&'a Preference>,
    /// Whether a Move of the workload is under way.
    pub is_moving: bool,
    pub is_preview: bool,
}
