//! A whole copy in each chosen member: the `Duplicated` strategy, and every kind without replicas.

use std::cmp::Reverse;

use super::{
    case::{Case, Decided, Flag},
    handover::{self, Goals},
    planner::tie_break,
    request::{Candidate, Ruling},
    workload,
};
use crate::{
    api::{federated::Share, preference::weight_of},
    plan::short_digest::short_digest,
};

pub(super) fn decide(
    case: &Case,
    total: Option<i64>,
    ruling: &mut Ruling,
) -> Result<Decided, Flag> {
    let mut chosen = case.selected.clone();
    let follows = case.request.follows;
    if !follows.is_empty() {
        let keeps_its_own =
            |member: &Candidate| case.max_clusters().is_none() && case.selects(member);
        let candidates = case
            .request
            .candidates
            .iter()
            .filter(|member| member.in_namespace);
        chosen = candidates
            .filter(|member| follows.contains(member.name()) || keeps_its_own(member))
            .collect();
        for member in &case.selected {
            ruling.leave_out(member, "no workload that it selects is there");
        }
    } else if let Some(limit) = case.max_clusters() {
        chosen.sort_by_cached_key(|member| rank(case, member));
        for member in chosen.drain(limit.min(chosen.len())..) {
            ruling.leave_out(
                member,
                case.eviction(member)
                    .unwrap_or_else(|| format!("maxClusters is {limit}")),
            );
        }
    }
    if chosen.is_empty() && !case.listed {
        return Err(case.nowhere(ruling));
    }
    ruling
        .explanation
        .push("Duplicated: each chosen member gets the whole object".to_owned());

    let count = |member: &Candidate| handover::count(member.stated_count().or(total));
    let goals: Goals = chosen
        .iter()
        .map(|member| (member.name(), count(member)))
        .collect();
    let clusters = match total {
        Some(total) if workload::is_scalable(case.request.target) && !case.listed => case
            .advance(&goals, 0, total)
            .into_iter()
            .map(|share| without_count(case, share))
            .collect(),
        _ => goals
            .keys()
            .map(|name| Share {
                name: (*name).to_owned(),
                ..Share::default()
            })
            .collect(),
    };
    Ok(Decided {
        clusters,
        basis: short_digest(&goals.keys().collect::<Vec<_>>()),
        flag: None,
    })
}

/// Lower is better. A copy stays where it is, unless `rebalance` lets a heavier member take it.
fn rank<'a>(case: &Case, member: &Candidate<'a>) -> impl Ord + use<'a> {
    // A decision for members that have all left says nothing of the others, such as the one that a failover chose.
    let is_joined = |share: &Share| {
        let mut candidates = case.request.candidates.iter();
        candidates.any(|candidate| candidate.name() == share.name)
    };
    let last = case.previous();
    let holds =
        match last.filter(|last| last.clusters.is_empty() || last.clusters.iter().any(is_joined)) {
            Some(last) => last
                .share(member.name())
                .is_some_and(|share| !share.leaving),
            None => member.asked_replicas.is_some(),
        };
    let distribution = &case.policy.distribution;
    let weight = weight_of(&distribution.clusters, member.name())
        .map_or(0, |entry| entry.weight.unwrap_or(1));
    let evicted = case.eviction(member).is_some();
    let usable = holds || member.takes_more();
    let stays = holds && (evicted || !(distribution.rebalance && member.is_writable()));
    let tie = (tie_break(member.name(), &case.key), member.name());
    (evicted || !usable, !stays, Reverse(weight), !holds, tie)
}

/// Only a member that leaves with a share of an earlier division still has a count of its own.
fn without_count(case: &Case, share: Share) -> Share {
    let replicas = match case.previous() {
        Some(last) if share.leaving => last.share(&share.name).and_then(|last| last.replicas),
        _ => None,
    };
    Share {
        replicas,
        target: None,
        ..share
    }
}
