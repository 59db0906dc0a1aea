//! Whether the fleet has done what a Move's phase asks of it.

use super::writer::Reports;
use crate::{
    api::{
        code::Code,
        moves::{DataChoice, Move, Phase},
    },
    engine::goal::Progress,
    plan::{data::under_way::MovePart, host::Stored, key::Key, planner},
};

const NOT_PLANNED: &str = "the controller has yet to plan it";

/// What is still to be done, in words.
pub(super) fn awaited_by(one: &Move, reports: Reports) -> Option<String> {
    if !one.holds_its_objects() {
        return None;
    }
    if reports.host.is_loading() {
        return Some("the controller is still loading".to_owned());
    }
    one.status.as_ref()?.objects().find_map(|name| {
        let key = Key::new(&name.kind.as_str().into(), &name.namespace, &name.name);
        let stored = reports.host.find(&key)?;
        // Another Move may have taken a tier meanwhile.
        if one.is_pass() && !one.status.as_ref()?.workloads.contains(name) {
            return None;
        }
        let cause = awaited_of(one, stored, reports)?;
        Some(format!("{} {}: {cause}", stored.object.kind, name.key()))
    })
}

fn awaited_of(one: &Move, stored: Stored, reports: Reports) -> Option<String> {
    let planner = reports.planner;
    let phase = planner.phase(stored.id);
    if phase == planner::Phase::Idle || stored.object.metadata.is_terminating() {
        return None;
    }
    let plan = planner.plan(stored.id);
    let is_current = |part: &&MovePart| {
        part.of.name == one.metadata.key()
            && part.of.phase == one.phase()
            && phase == planner::Phase::Propagating
            && !planner.is_stale(stored)
    };
    let part = plan.and_then(|plan| plan.moving.as_deref());
    let (Some(plan), Some(part)) = (plan, part.filter(is_current)) else {
        return Some(NOT_PLANNED.to_owned());
    };
    let moving = &part.of;
    if let Some(staging) = &plan.staging
        && let Some(ledger) = reports.host.rollouts().ledgers.get(&staging.unit)
        && moving.phase != Phase::Aborting
        && !moving.from.is_empty()
        && !moving.is_pass()
        && !ledger
            .state
            .has_carried(&staging.object, &moving.from, &moving.to)
    {
        return Some(format!("{} has yet to note its revision", staging.title()));
    }
    let in_source = stored.object.status.entry(&moving.from);
    if moving.is_leaving_source() && in_source.is_some_and(|entry| entry.is_ok()) {
        return Some("its status has yet to be written".to_owned());
    }
    // A source that is left behind may be gone for good.
    let source = reports.members.get(moving.from.as_str());
    let needs_source = (moving.data == DataChoice::Carry || moving.is_pass()) && moving.has_data;
    let heeds_source =
        needs_source || source.is_some_and(|member| member.has_listed(&stored.key.kind));
    let side = |member: &str, is_enough: fn(&Code) -> bool| {
        if member == moving.from && !heeds_source {
            return None;
        }
        let cause = unfinished(reports, stored, member, is_enough)?;
        Some(format!("{member}: {cause}"))
    };
    let source = |is_enough| side(&moving.from, is_enough);
    let destination = |is_enough| side(&moving.to, is_enough);
    match moving.phase {
        // The source must have what the destination is to get.
        Phase::Preparing if needs_source => source(|code| *code != Code::WaitingForMove),
        Phase::Preparing if !part.needs_the_data => destination(has_arrived),
        // The step has waited already. A source that takes no writes must not keep a failover from going on.
        Phase::Stopping if moving.data == DataChoice::UseStandby => None,
        Phase::Stopping | Phase::Verifying if moving.has_data && !moving.source_stays => {
            source(is_stopped)
        }
        Phase::Starting if moving.is_later() => None,
        Phase::Starting if part.has_run => destination(has_arrived),
        Phase::Starting => destination(|code| !is_stopped(code)),
        Phase::Returning if moving.has_data => destination(is_stopped),
        Phase::Aborting if moving.has_data => source(|_| true),
        _ => None,
    }
}

fn has_arrived(code: &Code) -> bool {
    matches!(
        code,
        Code::Ok | Code::FieldConflict | Code::WaitingForMove | Code::WaitingForRollout
    )
}

/// A copy that must not run shows one of these only once it has been stopped, or if there is none.
fn is_stopped(code: &Code) -> bool {
    matches!(code, Code::Stopped | Code::WaitingForData)
}

/// Why the member is not done with its goal, unless it is.
fn unfinished(
    reports: Reports,
    stored: Stored,
    member: &str,
    is_enough: fn(&Code) -> bool,
) -> Option<String> {
    let Some(member) = reports.members.get(member) else {
        return Some("it is not a member".to_owned());
    };
    if member.is_being_visited(stored.key) {
        return Some("it is being written".to_owned());
    }
    match member.report(stored.key)?.progress {
        Progress::Nothing => None,
        Progress::Pending => Some("it is being written".to_owned()),
        Progress::Done if is_enough(&Code::Ok) => None,
        Progress::Done => Some("it has yet to be stopped".to_owned()),
        Progress::Flagged(flag) => (!is_enough(&flag.code())).then(|| flag.message()),
    }
}
