//! Whether all that a federated object asks for runs.

use super::{
    doing::Doing,
    health::State,
    pause::Pause,
    removal::replacements::WITHOUT_DATA,
    rollout::Unproven,
    standing::{Standing, describe, summarise},
    verdict::{Plan, Verdict},
    why::Why,
};
use crate::api::{
    code::{Code, Reason},
    condition::{Condition, MEMBERS_DOWN, READY, ROLLOUT_HELD, STALLED},
    federated::FederatedObject,
};

/// What one member means for the whole.
#[derive(PartialEq)]
enum Part {
    /// It holds the wanted copy, which is in this state.
    Copy(State),
    /// Nothing that is wanted depends on it.
    Bystander,
    /// It is down, and should run a whole copy.
    Down,
    /// It does not hold what it should.
    Astray,
}

fn part(plan: &Plan, standing: &Standing) -> Part {
    let entry = &standing.entry;
    let is_unheard =
        standing.is_down && (entry.status.is_unheard() || entry.has_code(Code::WaitingForRemoval));
    let is_left = is_unheard || entry.has_code(Code::WaitingForData);
    match plan.members.get(&entry.name) {
        // Releases go on without it. A copy there that cannot be stopped still counts.
        _ if is_left && plan.successor_of(&entry.name).is_some() => Part::Bystander,
        // This is how a restored object looks before its policy is back.
        Some(Verdict::Kept(Why::NoPlacement))
            if plan.selected().next().is_none() && !entry.is_ok() =>
        {
            Part::Astray
        }
        Some(Verdict::Kept(_)) => Part::Bystander,
        _ if entry.is_ok() => Part::Copy(Doing::of(entry, standing.state.clone()).into()),
        Some(
            Verdict::Excluded(_)
            | Verdict::Selected {
                replicas: Some(0), ..
            },
        ) if is_unheard => Part::Bystander,
        Some(Verdict::Selected { replicas: None, .. }) if is_unheard && !plan.has_preference => {
            Part::Down
        }
        _ => Part::Astray,
    }
}

/// `Ready`, and then `Stalled`, `MembersDown` or `RolloutHeld` if one holds.
pub fn conditions(
    object: &FederatedObject,
    plan: &Plan,
    standings: &[Standing],
    propagation: &Condition,
) -> Vec<Condition> {
    if let Some(hold) = plan.held_edit() {
        let reason = Reason::NotPropagated;
        return vec![Condition::new(READY, false, reason, hold.to_string())];
    }
    let staging = plan.staging.as_ref();
    // A member that a release has skipped, and that is still down, counts as any that is down.
    let matters = |unproven: &&Unproven| {
        let is_back = |standing: &Standing| {
            unproven.latecomers.contains(&standing.entry.name)
                && (!standing.is_down || standing.entry.is_ok())
        };
        unproven.latecomers.is_empty() || standings.iter().any(is_back)
    };
    let unproven = staging.and_then(|staging| staging.unproven.as_ref());
    let Some(unproven) = unproven.filter(matters) else {
        return of_copies(object, plan, standings, propagation);
    };
    let condition =
        |kind, holds| Condition::new(kind, holds, unproven.reason.clone(), &unproven.message);
    let mut conditions = vec![condition(READY, false)];
    // Whether a copy's failure ends the wait is the rollout's to say, since a member may still run the release before.
    if unproven.has_stopped {
        conditions.push(condition(STALLED, true));
    }
    if let Some(reason) = unproven.held_for.clone() {
        conditions.push(Condition::new(
            ROLLOUT_HELD,
            true,
            reason,
            &unproven.message,
        ));
    }
    conditions
}

fn of_copies(
    object: &FederatedObject,
    plan: &Plan,
    standings: &[Standing],
    propagation: &Condition,
) -> Vec<Condition> {
    let is_terminating = object.metadata.is_terminating();
    let not_ready = |reason, message| Condition::new(READY, false, reason, message);
    if plan.gets_no_member() && !is_terminating {
        let obstacle = plan.obstacle().unwrap_or_default();
        return vec![not_ready(Reason::NoEligibleMember, obstacle.to_owned())];
    }
    let parts: Vec<_> = standings
        .iter()
        .map(|standing| (&standing.entry, part(plan, standing)))
        .collect();
    let troubles = |is_wanted: fn(&State) -> bool| {
        summarise(parts.iter().filter_map(|(entry, part)| match part {
            Part::Copy(state) if is_wanted(state) => {
                let trouble = format!("{}: {}", entry.name, state.cause()?);
                Some(if entry.without_data {
                    format!("{trouble}, and {WITHOUT_DATA}")
                } else {
                    trouble
                })
            }
            _ => None,
        }))
    };
    let has = |wanted: Part| parts.iter().any(|(_, part)| *part == wanted);
    let unready = troubles(|_| true);
    let failed = troubles(State::has_failed);
    let is_stopped =
        is_terminating || plan.problem.is_some() || Pause::of_object(&object.metadata).is_some();
    let is_astray = has(Part::Astray) || (is_stopped && !propagation.holds());

    let ready = if is_astray {
        not_ready(Reason::NotPropagated, propagation.message.clone())
    } else if has(Part::Down) {
        let causes = [&unready, &propagation.message].into_iter();
        not_ready(
            Reason::NotPropagated,
            summarise(causes.filter(|cause| !cause.is_empty()).cloned()),
        )
    } else if unready.is_empty() {
        Condition::new(READY, true, Reason::None, "")
    } else {
        not_ready(Reason::CopiesNotHealthy, unready.clone())
    };
    let detail = if !failed.is_empty() {
        Some(Condition::new(STALLED, true, Reason::CopiesFailed, failed))
    } else if has(Part::Down) && has(Part::Copy(State::Ready)) && !is_astray && unready.is_empty() {
        let down = parts.iter().filter(|(_, part)| *part == Part::Down);
        let message = summarise(down.map(|(entry, _)| describe(entry)));
        Some(Condition::new(
            MEMBERS_DOWN,
            true,
            Reason::OtherCopiesAreReady,
            message,
        ))
    } else {
        None
    };
    [ready].into_iter().chain(detail).collect()
}
