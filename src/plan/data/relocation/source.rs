//! Which member a move leaves.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::presence::{homes_of, runs_in, waits_in};
use crate::{
    api::moves::{DataChoice, MoveSpec},
    plan::{Verdict, preview::Planned, scheduling::is_workload},
};

/// The objects that say where the move starts from: those with claims, or else those with Pods.
pub(super) fn leaders<'a>(
    chosen: &[&'a Planned<'a>],
    spec: &MoveSpec,
) -> Result<Vec<&'a Planned<'a>>> {
    let waits = |planned: &Planned| waits_in(planned, &spec.to);
    let has_claims = |planned: &Planned| planned.plan.mounts_claims;
    let mut leaders = chosen.to_vec();
    if chosen.iter().any(|planned| has_claims(planned)) {
        leaders.retain(|planned| has_claims(planned));
    } else {
        leaders.retain(|planned| is_workload(planned.kind, &planned.object) || waits(planned));
    }
    if spec.keep_placement {
        leaders.retain(|planned| waits(planned));
        return Ok(leaders);
    }
    ensure!(
        !leaders.is_empty(),
        "no workload is chosen; to move other objects, edit their spec.placement"
    );
    Ok(leaders)
}

/// `None` if all is in the destination already.
pub(super) fn source(leaders: &[&Planned], spec: &MoveSpec) -> Result<Option<String>> {
    let to = spec.to.as_str();
    let carries = matches!(spec.data, DataChoice::Carry | DataChoice::KeepStandby);
    let given_up = leaders.iter().flat_map(|leader| leader.plan.data_sources());
    let mut candidates: BTreeSet<_> = given_up.filter(|member| *member != to).collect();
    let has_its_own = |leader: &&&Planned| !carries && leader.plan.keeps_data_in(to);
    if candidates.is_empty() || !spec.from.is_empty() {
        let homes = leaders.iter().filter(|leader| !has_its_own(leader));
        candidates.extend(homes.flat_map(|leader| homes_of(leader)));
        candidates.remove(to);
    }
    // One that waits for nothing is asked to move too, and must not be left out in silence.
    if !spec.keep_placement {
        let settled = leaders
            .iter()
            .filter(|leader| leader.plan.data_sources().next().is_none());
        let homes = settled.map(|leader| homes_of(leader));
        candidates.extend(homes.filter(|homes| !homes.contains(to)).flatten());
    }
    if !spec.from.is_empty() {
        candidates.retain(|member| *member == spec.from);
    }
    if candidates.len() > 1 {
        let all = Vec::from_iter(candidates).join(", ");
        bail!("it could leave any of {all}; choose one with --from");
    }
    if let Some(only) = candidates.first() {
        return Ok(Some((*only).to_owned()));
    }
    let has_arrived =
        |leader: &Planned| runs_in(leader, to) || (carries && homes_of(leader).contains(to));
    match leaders.iter().find(|leader| !has_arrived(leader)) {
        None => Ok(None),
        // No member has current data, or the one that had it has left.
        Some(leader) if !carries && leader.plan.mounts_claims && spec.from.is_empty() => {
            Ok(Some(String::new()))
        }
        Some(leader) => {
            let from = Some(spec.from.as_str()).filter(|from| !from.is_empty());
            bail!(
                "{} does not run in {}; see `kubefedctl explain`",
                leader.title(),
                from.unwrap_or("any member")
            )
        }
    }
}

/// Whether the destination is a second member for the workloads, or the data in the source is not theirs at all, but
/// that of a workload which names a claim of the same name.
pub(super) fn only_adds(leaders: &[&Planned], from: &str, to: &str) -> bool {
    let is_in_both =
        |leader: &&Planned| leader.plan.is_placed_in(to) && leader.plan.keeps_data_in(from);
    let is_a_stranger = |leader: &&Planned| {
        let plan = &leader.plan;
        let is_left_out = matches!(plan.members.get(from), Some(Verdict::Excluded(_)));
        plan.is_placed_in(to) && is_left_out && plan.data_homes().any(|home| home == from)
    };
    leaders.iter().any(is_in_both) || leaders.iter().all(is_a_stranger)
}

/// The data is in the destination already. An earlier move may have left other workloads where it was.
pub(super) fn source_of_the_rest(
    chosen: &[&Planned],
    leaders: &[&Planned],
    spec: &MoveSpec,
) -> Result<Option<String>> {
    let to = &spec.to;
    let is_misplaced = |planned: &&&Planned| {
        let plan = &planned.plan;
        plan.selects(to)
            && !plan.is_placed_in(to)
            && plan.placed().any(|member| plan.waits_for_data(member))
    };
    if let Some(planned) = chosen.iter().find(is_misplaced) {
        let placed = Vec::from_iter(planned.plan.placed()).join(", ");
        bail!(
            "{} is with its data in {to} already, but its placement asks for {placed}; correct that where it is written, as with `kubefedctl apply --clusters {to}`",
            planned.title()
        );
    }
    let data = leaders.iter().flat_map(|leader| &leader.plan.data);
    let mut former = BTreeSet::from_iter(data.flat_map(|data| &data.status.left_behind));
    if !spec.from.is_empty() {
        former = [&spec.from].into();
    }
    let has_some = |member: &&String| {
        chosen.iter().any(|planned| {
            !planned.plan.mounts_claims
                && is_workload(planned.kind, &planned.object)
                && runs_in(planned, member)
                && !runs_in(planned, to)
        })
    };
    Ok(former.into_iter().find(has_some).cloned())
}
