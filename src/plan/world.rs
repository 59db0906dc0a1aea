//! What all objects are planned against.

use super::{
    data::under_way::Moves, ids::MemberList, outage::Absences, rollout::Rollouts,
    scheduling::Policies,
};
use crate::api::config::Scope;

/// The members and the rules.
#[derive(Clone, Copy)]
pub struct World<'a> {
    pub scope: Scope,
    pub members: &'a MemberList,
    pub policies: &'a Policies,
    pub rollouts: &'a Rollouts,
    pub moves: &'a Moves,
    pub absences: &'a Absences,
    /// Whether a lost member's replicas may move.
    pub failover: bool,
}
