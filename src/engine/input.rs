//! All that the engine can be told.

use std::{collections::BTreeMap, sync::Arc};

use super::task::{Reply, TaskId};
use crate::{
    api::{member::Member, type_config::FederatedType},
    plan::{host::PolicyChange, outage::Absences},
};

/// One piece of news.
pub enum Input {
    /// The types to follow, by name. One that is not `enabled` is followed only for the placement of other objects.
    Types(BTreeMap<String, FederatedType>),
    Members(Roster),
    Policies(Box<PolicyChange>),
    Reply(TaskId, Box<Reply>),
    /// Time has passed.
    Tick,
    /// Start no more visits, and store what is known.
    Stop,
}

/// The members, as the probes know them.
#[derive(Clone, Default)]
pub struct Roster {
    /// Each with the number of its connection while it is ready. Watches start again when that changes.
    pub members: Vec<(Arc<Member>, Option<u64>)>,
    pub absences: Absences,
}
