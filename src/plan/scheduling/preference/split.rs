//! Running the planner for a preference, around the members that are frozen or drained.

use std::collections::BTreeMap;

use super::{
    members::{Part, Participant},
    situation::Situation,
};
use crate::{
    api::{
        federated::Share,
        preference::{Weight, weight_of},
    },
    plan::{
        pause::Pause,
        scheduling::{
            handover::{self, Goals, settled},
            planner::{self, Planned, Slot},
        },
    },
};

/// A preference's total, divided.
pub(super) struct Split<'a> {
    /// By name, with members that get no replicas.
    pub shares: Vec<Share>,
    /// The members that went through the planner.
    pub planned: Vec<(Slot<'a>, Planned)>,
    pub unplaced: i64,
}

pub(super) fn divide<'a>(
    situation: &Situation,
    key: &str,
    participants: &[Participant<'a>],
) -> Split<'a> {
    let spec = &situation.preference.spec;
    let total = spec.total_replicas;
    let run = |slots: Vec<Slot<'a>>, total| -> Vec<_> {
        let plans = planner::plan(&slots, total, spec.rebalance, key);
        slots.into_iter().zip(plans).collect()
    };
    let frozen = frozen_shares(situation, participants);
    let mut slots = slots(situation, participants);
    let mut planned = run(slots.clone(), total);
    let mut goals = counts(&planned);
    // Planning without a member rounds differently, so it is left out only if its share would change.
    if frozen
        .iter()
        .any(|(name, share)| goals.get(name).unwrap_or(&0) != share)
    {
        slots.retain(|slot| !frozen.contains_key(slot.name));
        planned = run(slots, (total - frozen.values().sum::<i64>()).max(0));
        goals = counts(&planned);
    }
    goals.extend(frozen);
    let goal = |participant: &Participant| goals.get(participant.name()).copied().unwrap_or(0);

    let shares = hand_over(situation, participants, goal);
    let unplaced = (total - participants.iter().map(goal).sum::<i64>()).max(0);
    Split {
        shares,
        planned,
        unplaced,
    }
}

/// A member keeps its ready replicas until their replacements are ready. Unless the preference was edited, it keeps
/// the others until their replacements have been asked for, so that the sum never dips.
fn hand_over(
    situation: &Situation,
    participants: &[Participant],
    goal: impl Fn(&Participant) -> i64,
) -> Vec<Share> {
    let ready: i64 = participants
        .iter()
        .map(|participant| participant.usage.ready.min(goal(participant)))
        .sum();
    let mut unready = situation.preference.spec.total_replicas - ready;
    let open = participants.iter().filter(|participant| {
        participant.part == Part::Open && situation.is_settled() && situation.delays.is_some()
    });
    let mut unasked: i64 = open
        .map(|participant| (goal(participant) - participant.usage.asked).max(0))
        .sum();
    let mut shares = Vec::new();
    for participant in participants {
        let leaving = matches!(participant.part, Part::Leaving(_));
        let held = match participant.part {
            Part::Leaving(share) => take(&mut unready, share),
            Part::Open => {
                let serving = take(
                    &mut unready,
                    participant.share.min(participant.usage.ready) - goal(participant),
                );
                serving.max(take(&mut unasked, participant.share - goal(participant)))
            }
            Part::Frozen(_) => 0,
        };
        if held > 0 || !leaving {
            shares.push(Share {
                target: (held > 0).then(|| goal(participant)),
                leaving,
                ..settled(participant.name(), goal(participant) + held)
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

fn counts<'a>(planned: &[(Slot<'a>, Planned)]) -> Goals<'a> {
    let planned = planned.iter();
    planned
        .map(|(slot, plan)| (slot.name, plan.replicas + plan.overflow))
        .collect()
}

fn recorded<'a>(situation: &Situation<'a>) -> &'a [Share] {
    situation
        .preference
        .status
        .as_ref()
        .map_or(&[], |status| &status.clusters)
}

/// A frozen member keeps its share. Unless it is paused, and so runs all of that, it loses its part of a lower total.
fn frozen_shares<'a>(situation: &Situation, participants: &[Participant<'a>]) -> Goals<'a> {
    let total = situation.preference.spec.total_replicas;
    let last_total = if situation.is_settled() {
        0
    } else {
        recorded(situation).iter().map(handover::goal).sum()
    };
    let frozen = |participant: &Participant<'a>| match participant.part {
        Part::Frozen(share)
            if last_total > total && Pause::of_member(&participant.member.metadata).is_none() =>
        {
            Some((
                participant.name(),
                share.min(last_total) * total / last_total,
            ))
        }
        Part::Frozen(share) => Some((participant.name(), share.min(total))),
        _ => None,
    };
    participants.iter().filter_map(frozen).collect()
}

fn slots<'a>(situation: &Situation, participants: &[Participant<'a>]) -> Vec<Slot<'a>> {
    let weights = &situation.preference.spec.clusters;
    let staying = participants
        .iter()
        .filter(|participant| !matches!(participant.part, Part::Leaving(_)));
    let last = handover::goals_of(recorded(situation));
    // Pods that start or restart are no reason to move replicas: readiness counts only after an edit or for a new member.
    let steady = situation.is_settled()
        && staying
            .clone()
            .all(|participant| last.contains_key(participant.name()));
    let slot = |participant: &Participant<'a>| {
        let even = Weight {
            weight: Some(1),
            ..Weight::default()
        };
        let entry = if weights.is_empty() {
            even
        } else {
            weight_of(weights, participant.name())?
        };
        let current = match (participant.part, last.get(participant.name())) {
            (Part::Frozen(share), _) => share,
            (_, Some(share)) if steady => *share,
            _ => participant.usage.ready,
        };
        Some(Slot {
            current,
            capacity: participant.usage.capacity(),
            ..Slot::new(participant.name(), entry, 0)
        })
    };
    staying.filter_map(slot).collect()
}

impl Split<'_> {
    pub fn explain(&self, total: i64) -> Vec<String> {
        let mut lines = vec![format!("{total} replicas: minimums first, then by weight")];
        let planned: BTreeMap<_, _> = self
            .planned
            .iter()
            .map(|(slot, plan)| (slot.name, (slot, plan)))
            .collect();
        for share in self.shares.iter().filter(|share| !share.leaving) {
            let name = share.name.as_str();
            let count = handover::goal(share);
            let Some((slot, plan)) = planned.get(name) else {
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
                .filter(|(replicas, _)| *replicas != 0)
                .map(|(replicas, why)| format!("{replicas} {why}"))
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
