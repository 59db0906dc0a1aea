//! Dividing a workload's replicas among members, by a strategy or by a custom scheduler.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    capacity::Shape,
    case::{Case, Decided, Flag},
    division,
    handover::{self, Goals},
    planner::{Slot, tie_break},
    request::{Candidate, Offered, Question, Ruling, Subject},
};
use crate::{
    api::{
        code::Reason,
        federated::Share,
        policy::Strategy,
        preference::{Weight, weight_of},
    },
    plan::{pause::Pause, short_digest::short_digest},
};

/// One workload's replicas, and the members among which they may be divided.
struct Division<'a> {
    case: &'a Case<'a>,
    total: i64,
    /// The members that may run replicas.
    eligible: Vec<&'a Candidate<'a>>,
    /// The last division; empty if there was none.
    current: Goals<'a>,
}

pub(super) fn decide(case: &Case, total: i64, ruling: &mut Ruling) -> Result<Decided, Flag> {
    let division = Division::new(case, total, ruling);
    ruling.wants_capacity = division.needs_capacity();
    let [plain, full] = division.bases();
    let unchanged = case
        .previous()
        .filter(|last| last.basis == plain || last.basis == full);
    let (basis, goals) = match unchanged {
        Some(last) => (last.basis.clone(), division.current.clone()),
        None => (full, division.divide(ruling)?),
    };
    division.explain(&goals, ruling);
    let unplaced = (total - goals.values().sum::<i64>()).max(0);
    let flag = (unplaced > 0).then(|| {
        let message =
            format!("{unplaced} of {total} replicas have no place; raise a maxReplicas or a weight, or add a member");
        Flag::new(Reason::ReplicasUnplaced, message)
    });
    Ok(Decided {
        clusters: case.advance(&goals, unplaced, total),
        basis,
        flag,
    })
}

/// The division that the members already run, for an object that has lost its status in a restore.
fn found_running<'a>(case: &Case<'a>, total: i64) -> Goals<'a> {
    let entries = &case.request.object.status.clusters;
    let is_restored = case.previous().is_none() && entries.iter().all(|entry| !entry.is_ok());
    let copies = case
        .selected
        .iter()
        .filter_map(|member| Some((member.name(), member.asked_replicas?)));
    let running: Goals = copies.collect();
    if is_restored && running.values().sum::<i64>() == total {
        running
    } else {
        Goals::new()
    }
}

impl<'a> Division<'a> {
    fn new(case: &'a Case<'a>, total: i64, ruling: &mut Ruling) -> Self {
        let was_divided = |shares: &&[Share]| shares.iter().all(|share| share.replicas.is_some());
        let last = case
            .previous()
            .map(|last| last.clusters.as_slice())
            .filter(was_divided);
        let current = last.map_or_else(|| found_running(case, total), handover::goals_of);
        let mut division = Self {
            case,
            total,
            eligible: Vec::new(),
            current,
        };
        for &member in &case.selected {
            if let Some(why) = case.eviction(member) {
                ruling.leave_out(member, why);
            } else if division.entry(member).is_none() && member.pinned.is_none() {
                ruling.leave_out(
                    member,
                    "distribution.clusters has neither its name nor \"*\"",
                );
            } else {
                division.eligible.push(member);
            }
        }
        division
    }

    fn entry(&self, member: &Candidate) -> Option<Weight> {
        let weights = &self.case.policy.distribution.clusters;
        if weights.is_empty() {
            Some(Weight::default())
        } else {
            weight_of(weights, member.name())
        }
    }

    /// The built-in strategy, unless a custom scheduler takes its place.
    fn strategy(&self) -> Option<Strategy> {
        let distribution = &self.case.policy.distribution;
        distribution
            .scheduler
            .is_none()
            .then_some(distribution.strategy)
    }

    fn needs_capacity(&self) -> bool {
        matches!(
            self.strategy(),
            Some(Strategy::DynamicWeight | Strategy::Aggregated)
        )
    }

    /// Digests of the inputs, without and with the members that cannot be written to. A member that goes quiet
    /// causes no new division, but one made without it is made again when it is back.
    fn bases(&self) -> [String; 2] {
        let members: Vec<_> = self
            .eligible
            .iter()
            .map(|member| (member.name(), member.pinned))
            .collect();
        let listed: Vec<_> = if self.case.listed {
            self.case
                .selected
                .iter()
                .map(|member| member.name())
                .collect()
        } else {
            Vec::new()
        };
        let plain = short_digest(&(
            &self.case.policy.distribution,
            self.case.max_clusters(),
            self.total,
            members,
            listed,
        ));
        let quiet: Vec<_> = self
            .eligible
            .iter()
            .filter(|member| !member.takes_more())
            .map(|member| member.name())
            .collect();
        let full = if quiet.is_empty() {
            plain.clone()
        } else {
            short_digest(&(&plain, quiet))
        };
        [plain, full]
    }

    fn divide(&self, ruling: &mut Ruling) -> Result<Goals<'a>, Flag> {
        let (mut goals, open) = self.set_aside(ruling);
        if self.eligible.iter().all(|member| !member.is_writable()) {
            return Err(self.case.nowhere(ruling));
        }
        let mut slots = self.slots(&open)?;
        if let Some(limit) = self.case.max_clusters() {
            slots.truncate(limit.saturating_sub(goals.len()));
        }
        if slots.is_empty() && goals.is_empty() {
            open.iter()
                .for_each(|member| ruling.leave_out(member, "maxClusters is 0"));
            return Err(self.case.nowhere(ruling));
        }
        let rest = (self.total - goals.values().sum::<i64>()).max(0);
        let named = |counts: Vec<i64>| slots.iter().map(|slot| slot.name).zip(counts);
        match (&self.case.policy.distribution.scheduler, self.strategy()) {
            _ if slots.is_empty() => {}
            (Some(scheduler), _) => goals.extend(self.consult(scheduler, &slots, rest, ruling)?),
            (_, Some(Strategy::Aggregated)) => {
                // A workload scaled to nothing keeps its first member.
                let packed = named(division::packed(&slots, rest)).enumerate();
                goals.extend(
                    packed
                        .filter(|(at, (_, count))| *count > 0 || (*at == 0 && self.total == 0))
                        .map(|(_, goal)| goal),
                );
            }
            _ => goals.extend(named(division::by_weight(&slots, rest, &self.case.key))),
        }
        for name in self.keeping_a_copy() {
            goals.entry(name).or_insert(0);
        }
        Ok(goals)
    }

    /// Splits the members into those whose count is given, and those among which the rest is divided.
    fn set_aside(&self, ruling: &mut Ruling) -> (Goals<'a>, Vec<&'a Candidate<'a>>) {
        let mut given = Goals::new();
        let mut open = Vec::new();
        let last_total = self.current.values().sum::<i64>().max(self.total).max(1);
        for &member in &self.eligible {
            match (member.pinned, self.current.get(member.name())) {
                (Some(pinned), _) => _ = given.insert(member.name(), handover::count(Some(pinned))),
                _ if member.takes_more() => open.push(member),
                // Nothing is written to a paused member, so it goes on running its whole share.
                (None, Some(share)) if Pause::of_member(&member.member.metadata).is_some() => {
                    given.insert(member.name(), self.total.min(*share));
                }
                // Cordoned or out of reach is not empty: it keeps its share, less its part of a scale-down.
                (None, Some(share)) => {
                    _ = given.insert(member.name(), share * self.total / last_total)
                }
                (None, None) => {}
            }
            if !member.takes_more() {
                let why = match (member.outage, member.is_writable()) {
                    (Some(_), _) => "not ready",
                    (None, false) => "paused",
                    (None, true) => "cordoned",
                };
                ruling.leave_out(member, why);
            }
        }
        (given, open)
    }

    /// The members that have a copy even without replicas, since the object names them.
    fn keeping_a_copy(&self) -> Vec<&'a str> {
        let case = self.case;
        let keeps = |member: &&Candidate| case.listed && case.selects(member);
        let candidates = case.request.candidates.iter();
        candidates.filter(keeps).map(Candidate::name).collect()
    }

    /// The members' slots, best first.
    fn slots(&self, open: &[&'a Candidate<'a>]) -> Result<Vec<Slot<'a>>, Flag> {
        let rebalance = self.case.policy.distribution.rebalance;
        let shape = self
            .needs_capacity()
            .then(|| Shape::of(self.case.request.target, self.case.request.spec));
        let mut slots = Vec::new();
        for member in open {
            let name = member.name();
            let capacity = match (&shape, member.capacity) {
                (None, _) => i64::MAX,
                (Some(shape), Some(capacity)) => capacity.fits(shape) + member.serving(),
                (Some(_), None) => {
                    return Err(Flag::new(
                        Reason::WaitingForCapacity,
                        format!("the free room in {name} is not known yet"),
                    ));
                }
            };
            let entry = self.entry(member).unwrap_or_default();
            let current = match self.current.get(name) {
                Some(share) if !rebalance => *share,
                _ => 0,
            };
            slots.push(Slot {
                current,
                capacity,
                ..Slot::new(name, entry, 1)
            });
        }
        // With no room anywhere, the policy's own weights are all there is to go by.
        if self.strategy() == Some(Strategy::DynamicWeight)
            && slots.iter().any(|slot| slot.capacity > 0)
        {
            slots
                .iter_mut()
                .for_each(|slot| slot.weight = slot.capacity);
        }
        let holdings = self.case.asked(self.total);
        let holdings = handover::goals_of(&holdings);
        let by_name = self.strategy() == Some(Strategy::Aggregated);
        slots.sort_by_cached_key(|slot| {
            let held = holdings.get(slot.name).copied();
            let first = held.filter(|held| !rebalance && *held > 0);
            let tie = if by_name {
                0
            } else {
                tie_break(slot.name, &self.case.key)
            };
            (
                Reverse(first),
                Reverse(slot.weight),
                Reverse(held),
                tie,
                slot.name,
            )
        });
        Ok(slots)
    }

    fn consult(
        &self,
        scheduler: &str,
        slots: &[Slot<'a>],
        rest: i64,
        ruling: &mut Ruling,
    ) -> Result<Goals<'a>, Flag> {
        let request = self.case.request;
        let question = self.question(scheduler, slots, rest);
        let reply = request
            .answer
            .filter(|answer| answer.question == question)
            .map(|answer| &answer.reply);
        let flag =
            match reply.map(|reply| accept(reply.as_ref().map_err(String::clone)?, slots, rest)) {
                Some(Ok(goals)) => return Ok(goals),
                Some(Err(cause)) => Flag::new(
                    Reason::SchedulerFailed,
                    format!("scheduler {scheduler:?}: {cause}"),
                ),
                None => match request
                    .previous
                    .filter(|last| last.reason == Reason::SchedulerFailed)
                {
                    Some(last) => Flag::new(Reason::SchedulerFailed, &last.message),
                    None => Flag::new(
                        Reason::WaitingForScheduler,
                        format!("scheduler {scheduler:?} has not answered yet"),
                    ),
                },
            };
        ruling.ask = Some(question);
        Err(flag)
    }

    fn question(&self, scheduler: &str, slots: &[Slot], replicas: i64) -> Question {
        let request = self.case.request;
        let object = request.object;
        let metadata = &object.metadata;
        let open: BTreeSet<_> = slots.iter().map(|slot| slot.name).collect();
        let offered = self
            .eligible
            .iter()
            .filter(|member| open.contains(member.name()));
        let offer = |member: &&Candidate| Offered {
            name: member.name().to_owned(),
            labels: member.member.metadata.labels.clone(),
        };
        Question {
            scheduler: scheduler.to_owned(),
            object: Subject {
                api_version: object.api_version.clone(),
                kind: object.kind.clone(),
                namespace: metadata.namespace.clone(),
                name: metadata.name.clone(),
                labels: metadata.labels.clone(),
            },
            replicas,
            requests: Shape::of(request.target, request.spec).requests(),
            candidates: offered.map(offer).collect(),
            current: self
                .current
                .iter()
                .map(|(name, replicas)| handover::settled(name, *replicas))
                .collect(),
        }
    }

    fn explain(&self, goals: &Goals, ruling: &mut Ruling) {
        let distribution = &self.case.policy.distribution;
        let method = match (&distribution.scheduler, distribution.strategy) {
            (Some(scheduler), _) => format!("as scheduler {scheduler:?} answered"),
            (_, Strategy::Aggregated) => {
                "Aggregated: minimums first, then into as few members as have room".to_owned()
            }
            (_, Strategy::DynamicWeight) => {
                "DynamicWeight: minimums first, then by free room".to_owned()
            }
            _ => "WeightedDistribution: minimums first, then by weight".to_owned(),
        };
        ruling
            .explanation
            .push(format!("{} replicas, {method}", self.total));
        for member in &self.eligible {
            let Some(count) = goals.get(member.name()) else {
                let why = match self
                    .case
                    .max_clusters()
                    .filter(|limit| goals.len() >= *limit)
                {
                    Some(limit) => format!("maxClusters is {limit}"),
                    None => "it was given no replicas".to_owned(),
                };
                ruling
                    .left_out
                    .entry(member.name().to_owned())
                    .or_insert(why);
                continue;
            };
            let terms = match (member.pinned, self.entry(member)) {
                (Some(_), _) => " (set by an override)".to_owned(),
                _ if !member.is_writable() => " (kept while it is paused or not ready)".to_owned(),
                _ if !member.takes_more() => " (kept while it is cordoned)".to_owned(),
                (_, Some(entry)) if self.strategy().is_some() => {
                    format!(" ({})", Slot::new("", entry, 1).terms())
                }
                _ => String::new(),
            };
            ruling
                .explanation
                .push(format!("{}: {count}{terms}", member.name()));
        }
        if !distribution.rebalance && self.strategy().is_some() {
            ruling.explanation.push(
                "rebalance is off, so replicas stay where an earlier division put them".to_owned(),
            );
        }
    }
}

/// Checks a scheduler's answer. One that names no member would delete every copy, so all then stay, at zero.
fn accept<'a>(shares: &[Share], slots: &[Slot<'a>], total: i64) -> Result<Goals<'a>, String> {
    let candidates: BTreeSet<_> = slots.iter().map(|slot| slot.name).collect();
    let mut goals = Goals::new();
    for Share { name, replicas, .. } in shares {
        let member = candidates.get(name.as_str());
        let member = *member
            .ok_or_else(|| format!("its answer names {name:.64}, which is not a candidate"))?;
        let count = replicas.filter(|count| (0..=total).contains(count));
        let count =
            count.ok_or_else(|| format!("its answer gives {name} no count from 0 to {total}"))?;
        if goals.insert(member, count).is_some() {
            return Err(format!("its answer names {name} twice"));
        }
    }
    match goals.values().sum::<i64>() {
        sum if sum != total => Err(format!("its answer adds up to {sum}, not {total}")),
        _ if goals.is_empty() => Ok(slots.iter().map(|slot| (slot.name, 0)).collect()),
        _ => Ok(goals),
    }
}
