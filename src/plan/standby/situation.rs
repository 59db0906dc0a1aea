//! What is known that bears on one StandbyPolicy.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    api::{
        ObjectKey,
        moves::{Move, ObjectName},
    },
    plan::{Pause, data::sight::SeenClaim, providers::Outcome},
};

#[derive(Clone, Default)]
pub struct Situation<'a> {
    pub system_namespace: &'a str,
    /// All that the policy selects.
    pub objects: Vec<ObjectName>,
    /// Those of them that have claims, and have had their first start.
    pub workloads: Vec<Workload>,
    /// The members that could be its source or its standby, as far as they are joined.
    pub members: BTreeMap<String, Presence>,
    /// The Moves that were made for it.
    pub pass: Option<&'a Move>,
    pub failover: Option<&'a Move>,
    /// A move or a failover of one of the workloads that is under way, whoever made it.
    pub under_way: Option<&'a Move>,
    pub fence: Option<&'a FenceAnswer>,
    /// Why the host has refused the last write of one of its Moves.
    pub refusal: Option<&'a str>,
}

/// One workload with claims.
#[derive(Clone, Default)]
pub struct Workload {
    pub name: ObjectName,
    pub federated_kind: String,
    /// How a command names it, such as `statefulset db -n shop`.
    pub arguments: String,
    /// The members whose claims hold its current data.
    pub homes: BTreeSet<String>,
    /// The members that it has left.
    pub left_behind: BTreeSet<String>,
    /// The members that it has left by a failover, since its data last moved.
    pub failed_over_from: BTreeSet<String>,
    /// By the ID of its data.
    pub generations: BTreeMap<String, u64>,
    pub pause: Option<Pause>,
    /// Another policy, which counts for it.
    pub taken_by: Option<ObjectKey>,
    /// For each of the situation's members.
    pub sides: BTreeMap<String, Side>,
}

/// One workload in one member.
#[derive(Clone, Default)]
pub struct Side {
    pub has_the_namespace: bool,
    /// `None` while they are not known.
    pub claims: Option<Vec<Arc<SeenClaim>>>,
}

/// How a member is doing.
#[derive(Clone, Default)]
pub struct Presence {
    pub is_ready: bool,
    pub pause: Option<Pause>,
    /// Since when its outage counts against it.
    pub lost_since: Option<Timestamp>,
    /// Since when it has given no answer at all.
    pub silent_since: Option<Timestamp>,
}

/// What the fence has said. That counts for one Move.
#[derive(Clone)]
pub struct FenceAnswer {
    pub move_uid: String,
    pub outcome: Outcome,
}

impl Workload {
    pub fn title(&self) -> String {
        format!("{} {}", self.federated_kind, self.name.key())
    }

    pub fn claims_in(&self, member: &str) -> Option<&[Arc<SeenClaim>]> {
        self.sides.get(member)?.claims.as_deref()
    }
}

impl Situation<'_> {
    pub fn is_ready(&self, member: &str) -> bool {
        let presence = self.members.get(member);
        presence.is_some_and(|presence| presence.is_ready)
    }

    /// In words, the pause of a workload or of one of these members.
    pub fn pause(&self, members: [&str; 2]) -> Option<String> {
        let of_workload =
            |workload: &Workload| Some(workload.pause.as_ref()?.said_of(&workload.title()));
        let of_member = |name: &str| {
            let pause = self.members.get(name)?.pause.as_ref()?;
            Some(pause.said_of(&format!("the member {name}")))
        };
        let paused_workload = self.workloads.iter().find_map(of_workload);
        paused_workload.or_else(|| members.into_iter().find_map(of_member))
    }
}
