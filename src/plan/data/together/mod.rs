//! What a Move, and the data of its application, do to one object's plan.
//!
//! Both only add members to those that are placed, and then hold some of them back. Neither lets a workload run where
//! its claims do not.

#[cfg(test)]
mod tests;

use super::{
    company::{Company, MemberWait, PlacementWait},
    stop::StopReason,
    under_way::{Frozen, MovePart, OnTheCopy},
    whereabouts::Whereabouts,
};
use crate::{
    api::{
        ObjectKey,
        federated::FederatedObject,
        hook::{Hook, Nature},
        kinds,
        moves::{DataChoice, Phase},
        names,
        type_config::FederatedType,
    },
    plan::{
        hold::Hold,
        rollout::Content,
        scheduling::is_workload,
        subject::Subject,
        verdict::{Plan, Verdict},
        why::Why,
        world::World,
    },
};

/// Selects the members that the object's company and its Move ask for. It comes before rollouts and claims have their say.
pub fn select(world: &World, subject: &Subject, company: Option<&Company>, plan: &mut Plan) {
    // A rollout goes on writing a deleted object to the members whose revision names it.
    if subject.object.metadata.is_terminating() && !plan.is_held_by_a_rollout() {
        plan.company = company
            .filter(|company| company.failover.is_some())
            .cloned()
            .map(Box::new);
        return;
    }
    if let Some(company) = company {
        keep_company(subject, company, plan);
    }
    plan.moving = part_in_move(world, subject).map(Box::new);
    select_both_sides(subject, plan);
}

/// Stops what its Move has stopped. It comes last.
pub fn stop(subject: &Subject, plan: &mut Plan) {
    let Some(part) = plan.moving.as_ref().filter(|part| part.of.has_data) else {
        return;
    };
    let moving = part.of.clone();
    if moving.is_pass() {
        if matches!(moving.phase, Phase::Stopping | Phase::Verifying) {
            let source = plan.stops.entry(moving.from.clone());
            source.or_insert(StopReason::Copying);
        }
        return;
    }
    // The source's copy stays until the end, as the way back.
    select_both_sides(subject, plan);
    if moving.phase.stops_source() && !moving.source_stays {
        let to = moving.to.clone();
        let source = plan.stops.entry(moving.from.clone());
        source.or_insert(StopReason::Moving { to });
    }
    if matches!(moving.phase, Phase::Returning | Phase::Aborting) {
        let destination = plan.stops.entry(moving.to.clone());
        destination.or_insert(StopReason::Returning);
    }
}

/// Whether it is a task that `apply` runs as a hook.
pub fn is_hook(kind: &FederatedType, object: &FederatedObject) -> bool {
    let metadata = &object.metadata;
    match Hook::of(metadata) {
        Ok(Some(hook)) => hook.nature == Nature::Task,
        // As version 0.12 stored it.
        _ => {
            kind.target.is(&kinds::JOB)
                && metadata.labels.contains_key(names::APP)
                && metadata.flag(names::REPLACE)
        }
    }
}

/// All that shapes the object's copies today, the cluster's override policies included.
pub fn own_content(world: &World, subject: &Subject) -> Content {
    let whole_cluster = ObjectKey::default();
    Content::of(subject.object, subject.spec, world.policies, &whole_cluster)
}

fn keep_company(subject: &Subject, company: &Company, plan: &mut Plan) {
    for member in &company.kept_in {
        add(subject, plan, member, Why::WithData, None);
    }
    let mut company = company.clone();
    // A new workload with claims is given no other choice for its first start. From then on its own data keeps it.
    let has_a_home = company.kept_in.iter().any(|member| plan.selects(member));
    if plan.mounts_claims && company.beside.is_some() && has_a_home {
        let others = std::mem::take(&mut company.waiting);
        plan.members = plan.members.map(|member, verdict| {
            if others.contains(member) {
                Verdict::Excluded(Why::DataIsElsewhere)
            } else {
                verdict.clone()
            }
        });
    }
    // A tier that a move has left would go on serving without its data.
    if !plan.mounts_claims && has_a_home && is_workload(subject.kind, subject.object) {
        let left = company.waiting.iter().cloned();
        plan.stops
            .extend(left.map(|member| (member, StopReason::DataIsElsewhere)));
    }
    plan.ruling.awaits_members |= company.is_undecided;
    plan.company = Some(Box::new(company));
}

fn part_in_move(world: &World, subject: &Subject) -> Option<MovePart> {
    let Subject { kind, object, .. } = *subject;
    let moving = world.moves.of_object(kind, object)?;
    let in_source = object.status.entry(&moving.from);
    let has_finished =
        kind.target.is(&kinds::JOB) && in_source.is_some_and(|entry| !entry.finished.is_empty());
    // Without the data, what has run is of no use in the destination.
    let has_run = match moving.data {
        DataChoice::LeaveBehind => false,
        DataChoice::UseStandby => moving.on_the_copy == OnTheCopy::HasRun,
        _ => has_finished || is_hook(kind, object),
    };
    let is_edited = |frozen: &Frozen| frozen.own_digest != own_content(world, subject).digest();
    Some(MovePart {
        has_run,
        needs_the_data: moving.has_data
            || moving.is_later()
            || (is_workload(kind, object) && !has_run),
        is_edited: moving.frozen.as_ref().is_some_and(is_edited),
        of: moving.clone(),
    })
}

fn select_both_sides(subject: &Subject, plan: &mut Plan) {
    let Some(part) = plan.moving.as_ref().filter(|part| !part.of.is_pass()) else {
        return;
    };
    let moving = part.of.clone();
    let goes_back = matches!(moving.phase, Phase::Returning | Phase::Aborting);
    let leaves_destination = goes_back && part.needs_the_data && !moving.has_data;
    let replicas = [&moving.from, &moving.to].into_iter().find_map(|member| {
        match plan.members.get(member)? {
            Verdict::Selected { replicas, .. } => *replicas,
            Verdict::Excluded(_) | Verdict::Kept(_) => None,
        }
    });
    if !moving.source_stays {
        add(subject, plan, &moving.from, Why::Moving, replicas);
    }
    if !leaves_destination {
        add(subject, plan, &moving.to, Why::Moving, replicas);
    }
}

/// Nothing is put outside the members of its namespace.
fn add(subject: &Subject, plan: &mut Plan, member: &str, why: Why, replicas: Option<i64>) {
    let has_namespace = subject
        .namespace
        .is_none_or(|namespace| namespace.selects(member));
    let is_open = plan
        .members
        .get(member)
        .is_some_and(|verdict| !verdict.is_selected() && verdict.why() != Why::NotInRevision);
    if !has_namespace || !is_open || plan.lacks(member) || plan.problem.is_some() {
        return;
    }
    plan.members = plan.members.map(|name, verdict| {
        if name == member {
            Verdict::Selected { why, replicas }
        } else {
            verdict.clone()
        }
    });
}

impl Plan {
    /// Whether its placement asks for the member, and not only its data or a Move.
    pub fn is_placed_in(&self, member: &str) -> bool {
        match self.members.get(member) {
            Some(Verdict::Selected { why, .. }) => {
                !why.overrules_placement() && !self.is_handing_over(member)
            }
            Some(Verdict::Excluded(why)) => why.is_of_content() || *why == Why::DataIsElsewhere,
            Some(Verdict::Kept(why)) => why.is_of_content(),
            None => false,
        }
    }

    pub fn placed(&self) -> impl Iterator<Item = &str> {
        let members = self.members.keys().map(String::as_str);
        members.filter(|member| self.is_placed_in(member))
    }

    /// The member that a failover has put in this one's place.
    pub fn failover_from(&self, member: &str) -> Option<&str> {
        let has_failed_over = |data: &Whereabouts| data.status.failed_over_from.contains(member);
        if self.data.as_deref().is_some_and(has_failed_over) {
            return self.data_homes().next();
        }
        let failover = self.company.as_ref()?.failover.as_ref()?;
        failover
            .from
            .contains(member)
            .then_some(failover.home.as_str())
    }

    /// The same, if the object has gone there.
    pub fn successor_of(&self, member: &str) -> Option<&str> {
        let home = self.failover_from(member)?;
        let is_there = self.selects(home) || self.is_placed_in(home) || self.lacks(home);
        is_there.then_some(home)
    }

    /// What a selected member waits for, other than claims of its own.
    pub fn placement_wait(&self, member: &str) -> Option<PlacementWait> {
        if (self.moving.is_none() && self.company.is_none()) || !self.selects(member) {
            return None;
        }
        if let Some(part) = self.move_in(member).filter(|part| !part.of.is_pass()) {
            let waits = if part.of.to == member {
                part.of.is_later() || (part.needs_the_data && !part.of.phase.starts_destination())
            } else {
                part.of.is_leaving_source()
            };
            return waits.then(|| PlacementWait::Move(part.of.name.clone()));
        }
        let company = self.company.as_ref()?;
        company.waiting.get(member).and(company.wait.clone())
    }

    pub fn placement_hold(&self, member: &str) -> Option<Hold> {
        let wait = self.placement_wait(member)?;
        let member = member.to_owned();
        Some(Hold::Placement(Box::new(MemberWait { member, wait })))
    }

    /// Whether a Move decides where it is. A pass only stops it for a moment.
    pub fn is_moving(&self) -> bool {
        self.moving.as_ref().is_some_and(|part| !part.of.is_pass())
    }

    /// Its part in a Move that the member is a side of.
    pub fn move_in(&self, member: &str) -> Option<&MovePart> {
        let part = self.moving.as_deref()?;
        (part.of.from == member || part.of.to == member).then_some(part)
    }

    /// What the member's copy is built from while its Move is under way.
    pub fn frozen_in(&self, member: &str) -> Option<&Frozen> {
        self.move_in(member)?.of.frozen.as_ref()
    }

    /// That an edit waits for a Move, if one does.
    pub fn held_edit(&self) -> Option<Hold> {
        let part = self.moving.as_ref().filter(|part| part.is_edited)?;
        Some(Hold::Move(part.of.name.clone()))
    }

    /// The members that are selected for the sake of data, and in which the workload may run already.
    pub fn overruled(&self) -> impl Iterator<Item = &str> {
        let is_destination = |member: &str| self.moving.iter().any(|part| part.of.to == member);
        self.members.iter().filter_map(move |(member, verdict)| {
            let is_overruled = verdict.why().overrules_placement() && !is_destination(member);
            is_overruled.then_some(member.as_str())
        })
    }
}
