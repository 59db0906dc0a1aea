//! What a federated object asks of one member.

use crate::plan::{
    data::stop::StopReason,
    hold::Hold,
    proof::{Proof, WantedDigest},
    removal::departure::Departure,
    wanted::Refusal,
};

/// The controller makes a goal of it, and a preview a finding.
pub enum Want<'a> {
    /// A hold counts only without a proof: what the member was given before is not new.
    Copy(&'a WantedDigest, Proof<'a>, Option<Hold>),
    /// A copy is wanted, and none can be built.
    Unbuildable(&'a Refusal),
    /// Nothing is written and nothing is deleted.
    Held(Hold),
    /// Nothing is to run. The hold is what shows once nothing does.
    Stopped {
        reason: &'a StopReason,
        hold: Hold,
        is_selected: bool,
    },
    NoCopy(Departure<'a>),
    Orphan,
    /// The deletion guard is still counting, or the workload's claims are being checked.
    Undecided,
}
