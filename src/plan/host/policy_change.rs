//! News of the policies, schedulers, preferences and Moves.

use crate::api::{
    Resource,
    change::Change,
    kinds,
    moves::Move,
    policy::{OverridePolicy, PropagationPolicy, Scheduler},
    preference::Preference,
    rollout::RolloutPolicy,
    standby::StandbyPolicy,
};

/// What the watch of one of their kinds reports.
#[expect(clippy::large_enum_variant, reason = "it travels in a box")]
pub enum PolicyChange {
    Propagation(Reach, Change<PropagationPolicy>),
    Overrides(Reach, Change<OverridePolicy>),
    Rollouts(Reach, Change<RolloutPolicy>),
    Schedulers(Change<Scheduler>),
    Preferences(Change<Preference>),
    Moves(Change<Move>),
    /// No plan depends on them.
    Standbys(Change<StandbyPolicy>),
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
