//! All that the engine can be told.

use std::{collections::BTreeMap, sync::Arc};

use super::task::{Reply, TaskId};
use crate::{
    api::{
        Resource,
        change::Change,
        kinds,
        member::Member,
        policy::{OverridePolicy, PropagationPolicy, Scheduler},
        preference::Preference,
        rollout::RolloutPolicy,
        type_config::FederatedType,
    },
    plan::outage::Absences,
};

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

#[derive(Clone, Default)]
pub struct Roster {
    /// Each with the number of its connection while it is ready. Watches start again when that changes.
    pub members: Vec<(Arc<Member>, Option<u64>)>,
    pub absences: Absences,
}

pub enum PolicyChange {
    Propagation(Reach, Change<PropagationPolicy>),
    Overrides(Reach, Change<OverridePolicy>),
    Rollouts(Reach, Change<RolloutPolicy>),
    Schedulers(Change<Scheduler>),
    Preferences(Change<Preference>),
}

/// Each policy comes as two kinds.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Cluster,
    Namespace,
}

impl Reach {
    pub const BOTH: [Self; 2] = [Self::Cluster, Self::Namespace];

    pub fn of(namespace: &str) -> Self {
        if namespace.is_empty() {
            Self::Cluster
        } else {
            Self::Namespace
        }
    }

    pub fn propagation_kind(self) -> Resource {
        match self {
            Self::Cluster => kinds::CLUSTER_PROPAGATED_POLICY,
            Self::Namespace => kinds::PROPAGATED_POLICY,
        }
    }

    pub fn rollout_kind(self) -> Resource {
        match self {
            Self::Cluster => kinds::CLUSTER_ROLLOUT_POLICY,
            Self::Namespace => kinds::ROLLOUT_POLICY,
        }
    }

    pub fn override_kind(self) -> Resource {
        match self {
            Self::Cluster => kinds::CLUSTER_OVERRIDE_POLICY,
            Self::Namespace => kinds::OVERRIDE_POLICY,
        }
    }
}
