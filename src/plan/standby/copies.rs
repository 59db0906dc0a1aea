//! What the standby holds of each workload.

use super::{
    route::Route,
    selection::app_of,
    situation::{Situation, Workload},
};
use crate::{
    api::{
        mark::Mark,
        moves::MoveStatus,
        standby::{StandbyPolicy, StandbyWorkload},
    },
    plan::short_digest::short_digest,
};

/// An entry for each workload, with the copy that `stored` knows of if that still counts.
pub fn known(
    stored: &[StandbyWorkload],
    route: &Route,
    situation: &Situation,
) -> Vec<StandbyWorkload> {
    let entry = |workload: &Workload| {
        let without_a_copy = StandbyWorkload {
            kind: workload.federated_kind.clone(),
            namespace: workload.name.namespace.clone(),
            name: workload.name.name.clone(),
            source: route.source.clone(),
            ..StandbyWorkload::default()
        };
        let mut entries = stored.iter();
        let kept = entries.find(|entry| is_of(entry, workload) && counts(entry, workload, route));
        kept.cloned().unwrap_or(without_a_copy)
    };
    situation.workloads.iter().map(entry).collect()
}

/// Takes in the copy that a pass has committed, if it has.
pub fn take_in(
    entries: &mut [StandbyWorkload],
    pass: &MoveStatus,
    route: &Route,
    situation: &Situation,
) {
    if pass.copy_as_of.is_none() {
        return;
    }
    for workload in &situation.workloads {
        if pass.objects().any(|taken| *taken == workload.name)
            && let Some(entry) = entries.iter_mut().find(|entry| is_of(entry, workload))
        {
            entry.copy_as_of = pass.copy_as_of;
            entry.bytes_sent = pass.figures.bytes;
            entry.copy_of = identity(workload, route);
            // A new leader may not have read them yet.
            if let Some(uids) = reserved_claims(workload, route) {
                entry.claim_uids = uids;
            }
        }
    }
}

/// For a pass that has found the copy damaged.
pub fn forget(entries: &mut [StandbyWorkload]) {
    for entry in entries {
        entry.copy_as_of = None;
        entry.copy_of.clear();
    }
}

/// Why nothing may be copied into the standby, if its claims hold writes that exist nowhere else.
pub fn unprotected(
    policy: &StandbyPolicy,
    entries: &[StandbyWorkload],
    route: &Route,
    situation: &Situation,
) -> Option<String> {
    let standby = &route.standby;
    let is_precious = |mark: &Mark| !mark.is_reserved() && !mark.replaceable;
    let has_no_copy = entries.iter().all(|entry| entry.copy_as_of.is_none());
    let has_writes_there = |workload: &&Workload| match workload.claims_in(standby) {
        Some(claims) => claims.iter().flat_map(|claim| &claim.mark).any(is_precious),
        None => has_no_copy && workload.failed_over_from.contains(standby),
    };
    let workload = situation.workloads.iter().find(has_writes_there)?;
    let arguments = match app_of(policy) {
        Some(app) => format!("--app {} -n {}", app.name, app.namespace),
        None => workload.arguments.clone(),
    };
    Some(format!(
        "the claims in {standby} hold writes that were left behind, so nothing is copied there; save what you need of them, and run `kubefedctl failover {arguments} --give-up-claims-in {standby}`"
    ))
}

fn is_of(entry: &StandbyWorkload, workload: &Workload) -> bool {
    entry.kind == workload.federated_kind
        && entry.namespace == workload.name.namespace
        && entry.name == workload.name.name
}

/// A copy is gone with any of its claims, and is of no use once the data has been handed over.
fn counts(entry: &StandbyWorkload, workload: &Workload, route: &Route) -> bool {
    let has_them_all = |there: Vec<String>| entry.claim_uids.iter().all(|uid| there.contains(uid));
    entry.copy_of == identity(workload, route)
        && reserved_claims(workload, route).is_none_or(has_them_all)
}

fn identity(workload: &Workload, route: &Route) -> String {
    short_digest(&(&workload.generations, route.members()))
}

/// Their UIDs; `None` while the standby's claims are not known.
fn reserved_claims(workload: &Workload, route: &Route) -> Option<Vec<String>> {
    let claims = workload.claims_in(&route.standby)?.iter();
    let reserved = claims.filter(|claim| claim.is_reserved());
    Some(reserved.map(|claim| claim.uid.clone()).collect())
}
