//! Workloads with data: they start in a new member only once `move` has carried it there.
//!
//! [`guard`] is the controller's part. The other files decide what `move` does.

pub mod claims;
pub mod edit;
pub mod lists;
pub mod mover_pod;
pub mod mover_user;
pub mod object_name;
pub mod relocation;
pub mod retention;
pub mod stop;
#[cfg(test)]
mod tests;
pub mod under_way;

use std::collections::BTreeSet;

use super::{Plan, Standing, Verdict, Why, hold::Hold};
use crate::api::{
    code::Code,
    data::{DataStatus, Moved},
    federated::FederatedObject,
    names,
};

/// Works out who waits for whom. A member whose data is awaited keeps its copy as it is, so that `move` can stop it.
pub(super) fn guard(object: &FederatedObject, plan: &mut Plan) {
    let metadata = &object.metadata;
    if !plan.mounts_claims || !metadata.flag(names::MOVE_DATA) || metadata.is_terminating() {
        return;
    }
    let before = object
        .status
        .data
        .as_deref()
        .cloned()
        .unwrap_or_else(|| first_status(object));
    let staying = plan
        .selected()
        .filter(|member| !plan.is_handing_over(member));
    let staying: BTreeSet<_> = staying.map(str::to_owned).collect();
    let mut data = DataStatus {
        waiting: BTreeSet::new(),
        ..before.clone()
    };

    let moved = Moved::on(metadata);
    if let Some(moved) = &moved
        && moved.id != before.last_move
    {
        data.last_move.clone_from(&moved.id);
        data.members
            .retain(|member| staying.contains(member) && *member != moved.from);
        if !moved.without_data {
            data.members.insert(moved.to.clone());
        }
    }
    // Half of the data is worse than none, so nothing but `move` ends the wait while that is at work.
    if metadata.annotation(names::MOVING).is_none() {
        data.members
            .retain(|member| staying.contains(member) || !plan.ruling.failed_over.contains(member));
    }

    let leaving = &data.members - &staying;
    if !leaving.is_empty() {
        data.waiting = &staying - &data.members;
    }
    if data.waiting.is_empty() && !staying.is_empty() {
        data.members.retain(|member| staying.contains(member));
    }
    data.left_behind.extend(before.members);
    data.left_behind
        .retain(|member| !data.members.contains(member) && plan.members.contains_key(member));

    if !data.waiting.is_empty() {
        plan.members = plan.members.map(|member, verdict| {
            if leaving.contains(member) {
                Verdict::Kept(Why::HoldsData)
            } else {
                verdict.clone()
            }
        });
    }
    // A policy would keep the stopped source until its replacement is ready, and so start it again.
    if let Some(Moved {
        from: source,
        without_data: false,
        ..
    }) = moved
        && !data.members.contains(&source)
        && plan.is_handing_over(&source)
    {
        plan.members = plan.members.map(|member, verdict| {
            if member == source {
                Verdict::Excluded(Why::NotChosenByPolicy)
            } else {
                verdict.clone()
            }
        });
    }
    plan.data = Some(Box::new(data));
}

/// For a workload that has just been annotated, or whose CRD is KubeFed's and so drops `status.data`.
fn first_status(object: &FederatedObject) -> DataStatus {
    let entries = &object.status.clusters;
    let some_wait = entries
        .iter()
        .any(|entry| entry.has_code(Code::WaitingForData));
    let holders = entries.iter().filter(|entry| {
        !entry.has_code(Code::WaitingForData) && (some_wait || !entry.is_deselected())
    });
    DataStatus {
        members: holders.map(|entry| entry.name.clone()).collect(),
        ..DataStatus::default()
    }
}

/// What to store: a member holds data from the moment that its copy is in place.
pub(super) fn status(plan: &Plan, standings: &[Standing]) -> Option<Box<DataStatus>> {
    let mut data = plan.data.clone()?;
    for entry in standings.iter().map(|standing| &standing.entry) {
        if entry.is_ok() && plan.selects(&entry.name) && !plan.is_handing_over(&entry.name) {
            data.left_behind.remove(&entry.name);
            data.members.insert(entry.name.clone());
        }
    }
    Some(data)
}

impl Plan {
    pub fn waits_for_data(&self, member: &str) -> bool {
        self.data
            .as_ref()
            .is_some_and(|data| data.waiting.contains(member))
    }

    /// The members whose data others wait for.
    pub fn data_sources(&self) -> impl Iterator<Item = &str> {
        let awaited = self.data.iter().filter(|data| !data.waiting.is_empty());
        awaited
            .flat_map(|data| &data.members)
            .map(String::as_str)
            .filter(|member| !self.selects(member))
    }

    /// That the member waits for its data, if it does.
    pub fn data_hold(&self, object: &FederatedObject, member: &str) -> Option<Hold> {
        self.waits_for_data(member).then(|| Hold::Data {
            sources: self.data_sources().map(str::to_owned).collect(),
            is_moving: object.metadata.annotation(names::MOVING).is_some(),
        })
    }

    /// Whether the workload's data has come to this member, or will before it starts.
    pub(super) fn brings_data_to(&self, object: &FederatedObject, member: &str) -> bool {
        let has_come = || {
            Moved::on(&object.metadata)
                .is_some_and(|moved| !moved.without_data && moved.to == member)
        };
        self.waits_for_data(member)
            || self
                .data
                .as_ref()
                .is_some_and(|data| data.members.contains(member) && has_come())
    }
}
