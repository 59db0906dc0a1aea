//! A rollout policy's status. It repeats the ledger for people, and nothing is decided from it.

use super::{
    checks,
    ledger::{Ledger, State},
    notifications, rollback,
    situation::{MemberCondition, Situation},
    stages,
    step::EditWait,
    unproven::UNFINISHED_APPLY,
    windows,
};
use crate::api::{
    code::Reason,
    condition::{Condition, READY, STALLED},
    rollout::{MemberProgress, MemberState, Phase, RolloutSpec, RolloutStatus},
};

/// `None` without a policy. `failure` says why the ledger cannot be stored, if it cannot.
pub fn status(
    situation: &Situation,
    edit: Option<&EditWait>,
    failure: Option<&str>,
) -> Option<RolloutStatus> {
    let policy = situation.policy()?;
    let blank = Ledger::default();
    let state = &situation
        .ledger()
        .or(failure.is_some().then_some(&blank))?
        .state;
    let (phase, message) = match failure {
        Some(cause) => (
            Phase::Progressing,
            format!("nothing rolls, since its revisions cannot be stored: {cause}"),
        ),
        None => headline(state, &policy.spec, edit, situation),
    };

    let mut clusters = Vec::new();
    for (stage, members) in stages::assign(&policy.spec, situation.members) {
        for member in members
            .into_iter()
            .filter(|member| member.condition != MemberCondition::Absent)
        {
            let position = state.position(&member.metadata.name);
            let checks = checks::statuses(state, &stage, member.metadata);
            let has_latest = position.revision == state.latest && state.phase == Phase::Complete;
            let (state, message) = match (&member.condition, position.state) {
                (MemberCondition::Idle, state) => (state, "it has no share of the replicas"),
                (MemberCondition::Unavailable(why), state) => (state, why.as_str()),
                // It has caught up.
                (MemberCondition::Copies(health), MemberState::Skipped | MemberState::Waiting)
                    if has_latest && health.cause().is_none() =>
                {
                    if stage.checks.is_empty() {
                        (MemberState::Ready, "")
                    } else {
                        (
                            MemberState::Skipped,
                            "it has caught up, and was not checked",
                        )
                    }
                }
                (MemberCondition::Copies(health), state) => {
                    (state, health.cause().unwrap_or_default())
                }
                (_, state) => (state, ""),
            };
            clusters.push(MemberProgress {
                name: member.metadata.name.clone(),
                stage: stage.name.clone(),
                revision: position.revision,
                state,
                message: message.to_owned(),
                checks: checks.into_iter().cloned().collect(),
            });
        }
    }

    let matched = situation
        .parts
        .iter()
        .filter(|part| situation.is_selected(part))
        .count();
    let reason = match phase {
        Phase::Progressing => Reason::Progressing,
        Phase::WaitingForApproval => Reason::WaitingForApproval,
        Phase::WaitingForWindow => Reason::WaitingForWindow,
        Phase::Halted => Reason::Halted,
        Phase::RollingBack => Reason::RollingBack,
        Phase::RolledBack => Reason::RolledBack,
        Phase::Complete => Reason::Complete,
    };
    let ready = match (phase, matched) {
        (Phase::Complete, 0) => Condition::new(
            READY,
            false,
            Reason::NothingMatched,
            "it selects no federated object",
        ),
        _ => Condition::new(READY, phase == Phase::Complete, reason.clone(), &message),
    };
    let stalled = phase
        .has_stopped()
        .then(|| Condition::new(STALLED, true, reason, &message));
    let before = policy
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    Some(RolloutStatus {
        observed_generation: policy.metadata.generation,
        matched,
        phase,
        revision: state.latest,
        stable_revision: state.stable,
        stage: state.stage.clone(),
        message,
        conditions: [ready]
            .into_iter()
            .chain(stalled)
            .chain(notifications::condition(state))
            .map(|condition| condition.since(before, situation.now))
            .collect(),
        clusters,
        history: state.history.clone(),
        handled: state.handled.clone(),
    })
}

fn headline(
    state: &State,
    spec: &RolloutSpec,
    edit: Option<&EditWait>,
    situation: &Situation,
) -> (Phase, String) {
    let members = situation.members;
    let mut remarks = vec![Some(state.message.clone())];
    let mut phase = state.shown_phase();
    match phase {
        Phase::RollingBack => remarks.push(rollback::obstacle(state, members)),
        Phase::Complete => {
            let members = members.iter().map(|member| member.metadata);
            remarks.push(stages::lacks_a_canary(spec, members));
            let fault = windows::freeze(&spec.windows, situation.now).err();
            remarks.push(fault.as_deref().map(stages::holds_every_release));
        }
        _ => {}
    }
    match edit {
        None => {}
        Some(EditWait::TheRestOfItsApply) => {
            remarks.push(Some(UNFINISHED_APPLY.to_owned()));
            if phase == Phase::Complete {
                phase = Phase::Progressing;
            }
        }
        Some(_) => {
            let message = "an edit is about to become a revision";
            return (Phase::Progressing, message.to_owned());
        }
    }
    let remarks = remarks.into_iter().flatten();
    let said: Vec<_> = remarks.filter(|remark| !remark.is_empty()).collect();
    (phase, said.join("; "))
}
