//! Running the planner for a preference, around the members that are frozen or drained.

use super::{
    Situation,
    members::{Part, Role},
};
use crate::{
    api::{
        federated::Share,
        preference::{Weight, weight_of},
    },
    plan::scheduling::{
        handover::{self, settled},
        planner::{self, Planned, Slot},
    },
};

pub(super) struct Split<'a> {
    /// By name, with members that get no replicas.
    pub shares: Vec<Share>,
    /// The members that went through the planner.
    pub planned: Vec<(Slot<'a>, Planned)>,
    pub unplaced: i64,
}

pub(super) fn divide<'a>(situation: &Situation, key: &str, roles: &[Role<'a>]) -> Split<'a> {
    let spec = &situation.preference.spec;
    let total = spec.total_replicas;
    let run = |slots: Vec<Slot<'a>>, total| -> Vec<_> {
        let plans = planner::plan(&slots, total, spec.rebalance, key);
        slots.into_iter().zip(plans).collect()
    };
    let frozen = frozen_shares(situation, roles);
    let mut slots = slots(situation, roles);
    let mut planned = run(slots.clone(), total);
    // Planning without a member rounds differently, so it is left out only if its share would change.
    if frozen
        .iter()
        .any(|(name, share)| planned_for(&planned, name) != *share)
    {
        slots.retain(|slot| frozen.iter().all(|(name, _)| *name != slot.name));
        planned = run(
            slots,
            (total - frozen.iter().map(|(_, share)| share).sum::<i64>()).max(0),
        );
    }
    let goal = |role: &Role| match frozen.iter().find(|(name, _)| *name == role.name()) {
        Some((_, share)) => *share,
        None => planned_for(&planned, role.name()),
    };

    let shares = hand_over(situation, roles, goal);
    let unplaced = (total - roles.iter().map(goal).sum::<i64>()).max(0);
    Split {
        shares,
        planned,
        unplaced,
    }
}

/// A member keeps its ready replicas until their replacements are ready. Unless the preference was edited, it keeps
/// the others until their replacements have been asked for, so that the sum never dips.
fn hand_over(situation: &Situation, roles: &[Role], goal: impl Fn(&Role) -> i64) -> Vec<Share> {
    let ready: i64 = roles
        .iter()
        .map(|role| role.usage.ready.min(goal(role)))
        .sum();
    let mut unready = situation.preference.spec.total_replicas - ready;
    let open = roles.iter().filter(|role| {
        role.part == Part::Open && situation.is_settled() && situation.delays.is_some()
    });
    let mut unasked: i64 = open
        .map(|role| (goal(role) - role.usage.asked).max(0))
        .sum();
    let mut shares = Vec::new();
    for role in roles {
        let leaving = matches!(role.part, Part::Leaving(_));
        let held = match role.part {
            Part::Leaving(share) => take(&mut unready, share),
            Part::Open => {
                let serving = take(&mut unready, role.share.min(role.usage.ready) - goal(role));
                serving.max(take(&mut unasked, role.share - goal(role)))
            }
            Part::Frozen(_) => 0,
        };
        if held > 0 || !leaving {
            shares.push(Share {
                target: (held > 0).then(|| goal(role)),
                leaving,
                ..settled(role.name(), goal(role) + held)
            });
        }
    }
    shares
}

/// Takes as much of `wanted` as is left.
fn take(left: &mut i64, wanted: i64) -> i64 {
    let taken = wanted.min(*left).max(0);
    *left -= taken;
    taken
}

fn planned_for(planned: &[(Slot, Planned)], member: &str) -> i64 {
    planned
        .iter()
        .find(|(slot, _)| slot.name == member)
        .map_or(0, |(_, plan)| plan.replicas + plan.overflow)
}

fn recorded<'a>(situation: &Situation<'a>) -> &'a [Share] {
    situation
        .preference
        .status
        .as_ref()
        .map_or(&[], |status| &status.clusters)
}

/// A frozen member keeps its share. Unless it is paused, and so runs all of that, it loses its part of a lower total.
fn frozen_shares<'a>(situation: &Situation, roles: &[Role<'a>]) -> Vec<(&'a str, i64)> {
    let total = situation.preference.spec.total_replicas;
    let last_total = if situation.is_settled() {
        0
    } else {
        recorded(situation).iter().map(handover::goal).sum()
    };
    let frozen = |role: &Role<'a>| match role.part {
        Part::Frozen(share) if last_total > total && role.member.metadata.paused().is_none() => {
            Some((role.name(), share.min(last_total) * total / last_total))
        }
        Part::Frozen(share) => Some((role.name(), share.min(total))),
        _ => None,
    };
    roles.iter().filter_map(frozen).collect()
}

fn slots<'a>(situation: &Situation, roles: &[Role<'a>]) -> Vec<Slot<'a>> {
    let weights = &situation.preference.spec.clusters;
    let staying = roles
        .iter()
        .filter(|role| !matches!(role.part, Part::Leaving(_)));
    let last = handover::goals_of(recorded(situation));
    // Pods that start or restart are no reason to move replicas: readiness counts only after an edit or for a new member.
    let steady =
        situation.is_settled() && staying.clone().all(|role| last.contains_key(role.name()));
    let slot = |role: &Role<'a>| {
        let even = Weight {
            weight: Some(1),
            ..Weight::default()
        };
        let entry = if weights.is_empty() {
            even
        } else {
            weight_of(weights, role.name())?
        };
        let current = match role.part {
            Part::Frozen(share) => share,
            _ => last
                .get(role.name())
                .copied()
                .filter(|_| steady)
                .unwrap_or(role.usage.ready),
        };
        Some(Slot {
            current,
            capacity: role.usage.capacity(),
            ..Slot::new(role.name(), entry, 0)
        })
    };
    staying.filter_map(slot).collect()
}

impl Split<'_> {
    /// Leaves a copy without replicas in each of these members that would have had none.
    pub fn keep_copies<'a>(&mut self, members: impl Iterator<Item = &'a str>) {
        for member in members {
            if let Err(place) = self
                .shares
                .binary_search_by_key(&member, |share| &share.name)
            {
                self.shares.insert(place, settled(member, 0));
            }
        }
    }

    pub fn explain(&self, total: i64) -> Vec<String> {
        let mut lines = vec![format!("{total} replicas: minimums first, then by weight")];
        for share in self.shares.iter().filter(|share| !share.leaving) {
            let (name, count) = (&share.name, handover::goal(share));
            let Some((slot, plan)) = self.planned.iter().find(|(slot, _)| slot.name == name) else {
                let why = if count > 0 {
                    "kept while it is paused or out of reach"
                } else {
                    "it takes no part"
                };
                lines.push(format!("{name}: {count} ({why})"));
                continue;
            };
            let parts = [
                (plan.minimum, "as its minimum"),
                (plan.kept, "kept from before"),
                (plan.replicas - plan.minimum - plan.kept, "by weight"),
                (plan.overflow, "waiting for room"),
            ];
            let parts: Vec<_> = parts
                .iter()
                .filter(|(n, _)| *n != 0)
                .map(|(n, why)| format!("{n} {why}"))
                .collect();
            let sum = if parts.is_empty() {
                String::new()
            } else {
                format!(" = {}", parts.join(" + "))
            };
            lines.push(format!("{name}: {count}{sum} ({})", slot.terms()));
        }
        lines.extend(handover::explain(&self.shares));
        lines
    }
}
