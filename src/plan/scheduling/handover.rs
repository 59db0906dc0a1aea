//! Making before breaking: a member grows at once, but shrinks only as its replacements become ready.

use std::collections::BTreeMap;

use super::request::Candidate;
use crate::api::federated::Share;

/// The replicas that each member should end up with. A member that is absent ends up with no copy.
pub(super) type Goals<'a> = BTreeMap<&'a str, i64>;

/// What a share will be once any move is over.
pub fn goal(share: &Share) -> i64 {
    if share.leaving {
        0
    } else {
        count(share.target.or(share.replicas))
    }
}

/// A stored number, which anyone may have written, as a replica count.
pub(super) fn count(stored: Option<i64>) -> i64 {
    stored.unwrap_or(0).clamp(0, i32::MAX.into())
}

pub(super) fn settled(name: &str, replicas: i64) -> Share {
    Share {
        name: name.to_owned(),
        replicas: Some(replicas),
        ..Share::default()
    }
}

pub(super) fn goals_of(shares: &[Share]) -> Goals<'_> {
    shares
        .iter()
        .filter(|share| !share.leaving)
        .map(|share| (share.name.as_str(), goal(share)))
        .collect()
}

/// One member's way from what it runs to its goal.
struct Step<'a> {
    member: &'a Candidate<'a>,
    goal: Option<i64>,
    /// What it was asked for beyond its goal, and how much of that it keeps for now.
    surplus: i64,
    held: i64,
    /// Replacements that it has yet to make ready.
    awaited: i64,
}

/// The shares to ask for now, by name. `unplaced` replicas have no goal, so they stay in members that were to be emptied.
pub(super) fn advance(
    goals: &Goals,
    unplaced: i64,
    previous: &[Share],
    candidates: &[Candidate],
) -> Vec<Share> {
    let previous: BTreeMap<_, _> = previous
        .iter()
        .map(|share| (share.name.as_str(), share))
        .collect();
    let mut moving = 0;
    let mut steps = Vec::new();
    for member in candidates {
        let before = previous.get(member.name()).copied();
        let asked = before.map_or(0, |share| count(share.replicas));
        let old_goal = before.map_or(0, goal);
        let goal = goals.get(member.name()).copied();
        let wanted = goal.unwrap_or(0);
        moving += (asked - old_goal).max(0) + (wanted - old_goal).max(0);
        let receives = wanted > old_goal || before.is_some_and(|share| share.arriving);
        let can_hold = member.pinned.is_none() || goal.is_none();
        // In a member that only shrinks, replicas that serve nobody are not worth waiting for.
        let worth_holding = match member.ready_replicas {
            Some(ready) if wanted > 0 => ready.min(asked),
            _ => asked,
        };
        steps.push(Step {
            member,
            goal,
            surplus: if can_hold {
                (worth_holding - wanted).max(0)
            } else {
                0
            },
            held: 0,
            awaited: if receives {
                (wanted - member.serving()).max(0)
            } else {
                0
            },
        });
    }
    // Replicas that serve are the last to go.
    steps.sort_by_key(|step| (step.member.outage.is_some(), step.member.name()));
    let awaited = steps.iter().map(|step| step.awaited).sum::<i64>();
    let emptied = steps
        .iter_mut()
        .filter(|step| step.goal.unwrap_or(0) == 0 && step.member.in_namespace);
    hold(emptied, unplaced);
    hold(steps.iter_mut(), moving.min(awaited));

    let in_progress = steps.iter().any(|step| step.held > 0);
    steps.retain(|step| step.goal.is_some() || step.held > 0);
    steps.sort_by_key(|step| step.member.name());
    let share = |step: &Step| Share {
        target: (step.held > 0).then_some(step.goal.unwrap_or(0)),
        leaving: step.goal.is_none(),
        arriving: in_progress && step.awaited > 0,
        ..settled(step.member.name(), step.goal.unwrap_or(0) + step.held)
    };
    steps.iter().map(share).collect()
}

fn hold<'a, 'b: 'a>(steps: impl Iterator<Item = &'a mut Step<'b>>, mut replicas: i64) {
    for step in steps {
        let more = replicas.min(step.surplus - step.held).max(0);
        step.held += more;
        replicas -= more;
    }
}

/// A line for each member that waits for others.
pub(super) fn explain(shares: &[Share]) -> impl Iterator<Item = String> {
    shares
        .iter()
        .filter(|share| share.leaving || share.target.is_some())
        .map(|share| {
            let kept = share
                .replicas
                .map_or("its copy".to_owned(), |replicas| replicas.to_string());
            let then = if share.leaving {
                "its copy goes".to_owned()
            } else {
                format!("runs {}", goal(share))
            };
            format!(
                "{} keeps {kept} until the replacements are ready, and then {then}",
                share.name
            )
        })
}
