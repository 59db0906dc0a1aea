//! When a pass is made, and what becomes of it.

use jiff::Timestamp;

use super::{
    action::{Action, Next, after, basis_of, new_move, pass_name, retry_time, spec_of},
    route::Route,
    situation::Situation,
};
use crate::{
    api::{
        kinds,
        moves::{DataChoice, Move},
        standby::{Attempt, StandbyPolicy, StandbyStatus},
    },
    plan::short_digest::short_digest,
};

/// The pass that a policy calls for as things are. It goes with its policy.
pub fn wanted(policy: &StandbyPolicy, route: &Route, situation: &Situation) -> Move {
    let spec = spec_of(DataChoice::KeepStandby, policy, route, situation);
    let workloads = situation.workloads.iter();
    let data = Vec::from_iter(workloads.map(|workload| (&workload.name, &workload.generations)));
    let metadata = &policy.metadata;
    let basis = short_digest(&(&metadata.uid, &spec, data));
    let mut pass = new_move(metadata, &pass_name(metadata), &basis, spec);
    pass.metadata.owner_references = vec![metadata.as_owner(&kinds::STANDBY_POLICY)];
    pass
}

/// Why no pass can begin now.
pub fn obstacle(route: &Route, situation: &Situation) -> Option<String> {
    let Route { source, standby } = route;
    if let Some(other) = situation.under_way {
        return Some(format!("the Move {} is under way", other.metadata.key()));
    }
    let mut members = route.members().into_iter();
    if let Some(down) = members.find(|member| !situation.is_ready(member)) {
        return Some(format!("{down} is not ready"));
    }
    for workload in &situation.workloads {
        if !workload.homes.contains(source) {
            let title = workload.title();
            return Some(format!("{source} no longer has the data of {title}"));
        }
        if workload.claims_in(standby).is_none() {
            return Some(format!("the claims in {standby} have not been read"));
        }
    }
    situation.pause(route.members())
}

/// `wanted` is absent while there is to be no pass at all. `status` has the result of one that has ended.
pub fn next(
    policy: &StandbyPolicy,
    status: &StandbyStatus,
    wanted: Option<Move>,
    may_begin: bool,
    stored: Option<&Move>,
    now: Timestamp,
) -> Next {
    if let Some(stored) = stored {
        let is_wanted = wanted.is_some_and(|wanted| basis_of(&wanted) == basis_of(stored));
        if is_wanted && !stored.phase().has_ended() {
            return Next::default();
        }
        return Next::deleting(stored);
    }
    let (true, Some(wanted)) = (may_begin, wanted) else {
        return Next::default();
    };
    let last = status.last_pass.as_ref();
    let last = last.filter(|last| last.basis == basis_of(&wanted));
    match last.map(|last| due_time(policy, status, last)) {
        Some(due) if due > now => Next::at(due),
        _ => Next::now(Action::Create(Box::new(wanted))),
    }
}

fn due_time(policy: &StandbyPolicy, status: &StandbyStatus, last: &Attempt) -> Timestamp {
    let interval = policy.spec.interval.0;
    let regular = after(last.started_at, interval);
    let mut workloads = status.workloads.iter();
    let has_lost_its_copy = workloads.all(|workload| workload.copy_as_of.is_none());
    let is_urgent = match last.failure {
        None => has_lost_its_copy,
        // Its user accepts one interruption in each interval.
        Some(_) => !last.has_interrupted,
    };
    if is_urgent {
        retry_time(last, interval)
    } else {
        regular
    }
}
