//! A federated object's status, from its plan and from how each member stands.

use jiff::Timestamp;

use super::{
    health::Replicas,
    pause::Pause,
    readiness,
    removal::replacements::WITHOUT_DATA,
    standing::{Standing, describe, summarise},
    verdict::Plan,
    why::Why,
};
use crate::api::{
    code::Reason,
    condition::{Condition, MEMBERS_DOWN, PROPAGATION, READY, ROLLOUT_HELD, STALLED},
    federated::{Entries, FederatedObject, FederatedStatus},
    names, requests,
};

/// The status to store. It equals the stored one, times included, if nothing has changed.
pub fn status(
    object: &FederatedObject,
    plan: &Plan,
    mut standings: Vec<Standing>,
    now: Timestamp,
) -> FederatedStatus {
    let old = &object.status;
    name_ways_on(plan, &mut standings);
    if object.metadata.flag(names::PRUNED) {
        for Standing { entry, .. } in &mut standings {
            entry.failed_over = entry.down && plan.failover_from(&entry.name).is_some();
        }
    }
    let propagation = propagation(object, plan, &standings);
    let readiness = readiness::conditions(object, plan, &standings, &propagation);
    let counts: Vec<_> = standings
        .iter()
        .filter_map(|standing| standing.replicas)
        .collect();
    let sum = |count: fn(&Replicas) -> i64| counts.iter().map(count).reduce(i64::saturating_add);
    let data = match &plan.data {
        Some(data) => Some(Box::new(data.status.clone())),
        None if plan.problem.is_some() => old.data.clone(),
        None => None,
    };
    let clusters: Entries = standings
        .into_iter()
        .map(|standing| standing.entry)
        .collect();
    let same_clusters = old.clusters == clusters;
    let stamp = |condition: Condition| {
        let mut condition = condition.since(&old.conditions, now);
        // This is how `pause` learns that the leader has seen it.
        if condition.reason == Reason::Paused
            && let Some(at) = object.metadata.time(names::PAUSED_AT)
        {
            condition.last_transition_time = Some(at);
        }
        let unchanged = Condition::find(&old.conditions, &condition.kind).filter(|old| {
            same_clusters && old.status == condition.status && old.reason == condition.reason
        });
        condition.last_update_time = unchanged.and_then(|old| old.last_update_time).or(Some(now));
        condition
    };
    let others = old.conditions.iter().filter(|condition| {
        ![PROPAGATION, READY, STALLED, MEMBERS_DOWN, ROLLOUT_HELD]
            .contains(&condition.kind.as_str())
    });
    FederatedStatus {
        observed_generation: object.metadata.generation,
        conditions: [propagation]
            .into_iter()
            .chain(readiness)
            .map(stamp)
            .chain(others.cloned())
            .collect(),
        clusters,
        replicas: sum(|counts| counts.wanted),
        ready_replicas: sum(|counts| counts.ready),
        updated_replicas: sum(|counts| counts.updated),
        available_replicas: sum(|counts| counts.available),
        scheduling: plan.ruling.decision.clone(),
        data,
        installs: old.installs.clone(),
        selector: plan.scale_selector.to_string(),
        placement_digest: plan.placement_digest.clone(),
        rollout: (plan.staging.as_ref()).map_or_else(String::new, |staging| staging.title()),
        handled: requests::among(&object.metadata, &requests::OF_OBJECTS),
        unknown: old.unknown.clone(),
    }
}

/// A workload waits for a member that is down with its data, until somebody says otherwise.
fn name_ways_on(plan: &Plan, standings: &mut [Standing]) {
    for Standing { entry, .. } in standings {
        let way_on = plan
            .data
            .as_ref()
            .and_then(|data| data.ways_on.get(&entry.name));
        if !entry.status.is_unheard() {
            continue;
        }
        if let Some(way_on) = way_on {
            entry.message += &format!(", and holds its data; {way_on}");
        } else if let Some(home) = plan.successor_of(&entry.name) {
            entry.message += &format!(", and a failover has put {home} in its place");
        }
    }
}

fn propagation(object: &FederatedObject, plan: &Plan, standings: &[Standing]) -> Condition {
    let flagged = || {
        standings
            .iter()
            .map(|standing| &standing.entry)
            .filter(|entry| !entry.is_ok())
    };
    if let Some(pause) = Pause::of_object(&object.metadata) {
        Condition::new(PROPAGATION, false, Reason::Paused, pause.to_string())
    } else if let Some(problem) = &plan.problem
        && !object.metadata.is_terminating()
    {
        Condition::new(PROPAGATION, false, problem.reason.clone(), &problem.message)
    } else if flagged().next().is_some() {
        let starting = standings
            .iter()
            .map(|standing| &standing.entry)
            .filter(|entry| entry.without_data);
        let starting = starting.map(|entry| format!("{}: {WITHOUT_DATA}", entry.name));
        Condition::new(
            PROPAGATION,
            false,
            Reason::CheckClusters,
            summarise(starting.chain(flagged().map(describe))),
        )
    } else {
        let outside = plan
            .members
            .iter()
            .filter(|(_, verdict)| verdict.why() == Why::OutsideNamespace);
        let outside =
            outside.map(|(member, _)| format!("{member} is left out: {}", Why::OutsideNamespace));
        let flagged = plan
            .ruling
            .decision
            .iter()
            .filter(|decision| !decision.reason.is_none());
        let flagged = flagged.map(|decision| format!("{}: {}", decision.policy, decision.message));
        let remarks = plan.remark_on_retaining().into_iter();
        let remarks = remarks.chain(plan.remark_on_variant_counts());
        Condition::new(
            PROPAGATION,
            true,
            Reason::None,
            summarise(flagged.chain(remarks).chain(outside)),
        )
    }
}
