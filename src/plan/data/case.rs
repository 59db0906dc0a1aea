//! What the decision about one workload's data is made from.

use std::collections::{BTreeMap, BTreeSet};

use super::sight::{Reading, Sight};
use crate::api::{
    data::{DataRecordSpec, DataStatus, Moved},
    mark::Mark,
};

/// What the placement asks of a member.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ask {
    #[default]
    Nothing,
    /// A copy whose share is 0, which starts nothing.
    NoReplicas,
    /// To run only until its replacements are ready.
    Leave,
    /// To run, with its share if the replicas are divided.
    Run(Option<i64>),
}

/// One member.
#[derive(Clone, Debug, Default)]
pub struct Side {
    pub sight: Sight,
    pub ask: Ask,
    /// Whether it or the workload is paused, so that nothing is written there.
    pub is_paused: bool,
}

impl Side {
    pub fn is_wanted(&self) -> bool {
        matches!(self.ask, Ask::Run(_))
    }
}

/// What becomes of a new record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Recording {
    /// Nothing starts before it is stored.
    #[default]
    Awaited,
    /// A preview takes it as stored.
    Assumed,
    /// The host has KubeFed's CRDs, so the marks must do alone.
    Impossible,
}

/// What keeps data from being begun, handed over or given up just now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freeze {
    Move,
    /// A move of version 0.12, which has stopped the source by itself.
    InterruptedMove,
    /// The records are being listed, or a preference has yet to say who leaves.
    Checking,
}

/// One workload, in all members.
#[derive(Default)]
pub struct Case<'a> {
    /// Tells the IDs that this workload begins from those of any other.
    pub seed: &'a str,
    pub record: Option<&'a DataRecordSpec>,
    /// The records of the workloads that share a claim with it.
    pub other_records: Vec<&'a DataRecordSpec>,
    /// What its status says, which counts only without a record.
    pub remembered: DataStatus,
    /// The last move of version 0.12.
    pub moved: Moved,
    /// By name.
    pub sides: BTreeMap<&'a str, Side>,
    pub asks_for_one_member: bool,
    /// Whether its placement asks for any member, even one that has left the federation.
    pub asks_for_members: bool,
    /// The members that its application has failed over from. Data that begins now belongs with the rest.
    pub app_failed_over_from: BTreeSet<String>,
    /// The members that it may leave without its data, since they are lost and its policy says so.
    pub failed_over: BTreeSet<String>,
    pub recording: Recording,
    pub freeze: Option<Freeze>,
}

impl Case<'_> {
    pub fn is_wanted(&self, member: &str) -> bool {
        self.sides.get(member).is_some_and(Side::is_wanted)
    }

    /// Whether some member's claims are about to become known.
    pub fn is_listing(&self) -> bool {
        let mut readings = self.sides.values().map(|side| side.sight.reading);
        readings.any(|reading| matches!(reading, Reading::Awaited | Reading::Overdue))
    }

    /// The member whose claims are a standby, of the data with this ID or of any.
    pub fn standby(&self, id: Option<&str>) -> Option<&str> {
        let is_meant = |mark: &Mark| mark.standby && id.is_none_or(|id| mark.id == id);
        let mut sides = self.sides.iter();
        let found = sides.find(|(_, side)| side.sight.marks().any(is_meant));
        found.map(|(member, _)| *member)
    }

    /// A member that has left the federation is not known to be empty.
    pub fn is_empty(&self, member: &str) -> bool {
        let side = self.sides.get(member);
        side.is_some_and(|side| side.sight.is_empty())
    }
}
