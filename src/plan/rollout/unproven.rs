//! What an object's status says while its content, or its deletion, has not passed every stage.

use std::collections::BTreeSet;

use super::{
    ledger::{Ledger, State},
    staging::{Staging, Unproven, is_being_applied, is_leaving},
};
use crate::api::{
    code::Reason,
    condition::{Condition, READY},
    federated::FederatedObject,
    rollout::{MemberState, Phase},
};

pub const UNFINISHED_APPLY: &str =
    "an apply has yet to write the rest of its objects; if it was stopped, run it again";

pub fn unproven(
    staging: &Staging,
    ledger: &Ledger,
    is_unit_edited: bool,
    object: &FederatedObject,
) -> Option<Unproven> {
    let state = &ledger.state;
    let digest_in = |number| ledger.digest_in(number, &staging.object);
    let is_in = |number| digest_in(number) == Some(&staging.digest);
    let is_deleted = object.metadata.is_terminating();
    let has_passed = if is_deleted {
        staging.members.is_empty()
    } else {
        is_leaving(&object.metadata) || (is_in(state.stable) && staging.members.is_empty())
    };
    if has_passed {
        return None;
    }

    let policy = staging.title();
    let is_recorded = if is_deleted {
        digest_in(state.latest).is_none()
    } else {
        is_in(state.latest)
    };
    let is_refused = state.refused.is_some() && !is_unit_edited;
    let is_pending = match &staging.selected_by {
        Some(unit) if *unit == staging.unit => !is_refused && (is_unit_edited || !is_recorded),
        // Another policy is about to take it in.
        Some(_) => true,
        None => !is_recorded,
    };
    let State { latest, stable, .. } = state;
    let why = &state.message;
    let mut positions = state.members.iter();
    let failed = positions
        .find(|(_, position)| position.state == MemberState::Failed)
        .map(|(member, _)| member.as_str());
    let (reason, message) = match state.phase {
        _ if is_pending && is_being_applied(&object.metadata) => (
            Reason::RolloutPending,
            format!("{policy} holds it, since {UNFINISHED_APPLY}"),
        ),
        _ if is_pending => (
            Reason::RolloutPending,
            format!("{policy} has yet to record the latest edit"),
        ),
        _ if staging.selected_by.is_none() => (
            Reason::PolicyGone,
            format!(
                "{policy} is gone or no longer selects it, so the members keep their revisions; edit the object, or let a policy select it"
            ),
        ),
        Phase::Halted => (Reason::RolloutHalted, format!("{policy} has halted: {why}")),
        Phase::RollingBack if failed.is_some() => (
            Reason::RollingBack,
            format!(
                "{policy} has stopped: {why}; revision {stable} is not ready again in {}, see `kubefedctl rollout status`",
                failed.unwrap_or_default()
            ),
        ),
        Phase::RollingBack => (
            Reason::RollingBack,
            format!("{policy} is going back to revision {stable}: {why}"),
        ),
        Phase::RolledBack => (
            Reason::RolledBack,
            format!("{policy} has gone back to revision {stable}: {why}"),
        ),
        Phase::Progressing
        | Phase::WaitingForApproval
        | Phase::WaitingForWindow
        | Phase::Complete => (
            Reason::RolloutInProgress,
            format!("{policy}, revision {latest}: {why}"),
        ),
    };
    let has_stopped = match reason {
        Reason::RolloutPending | Reason::RolloutInProgress => false,
        // Whoever waits should learn how that ends.
        Reason::RollingBack => failed.is_some(),
        _ => true,
    };
    let held_for = match state.shown_phase() {
        _ if reason != Reason::RolloutInProgress || state.is_failing() => None,
        Phase::WaitingForApproval => Some(Reason::WaitingForApproval),
        Phase::WaitingForWindow => Some(Reason::WaitingForWindow),
        _ => None,
    };
    let mut latecomers = state.latecomers();
    let is_through = state.phase == Phase::Complete
        && reason == Reason::RolloutInProgress
        && (staging.members.keys()).all(|member| latecomers.contains(member));
    latecomers.retain(|member| is_through && staging.members.contains_key(member));
    Some(Unproven {
        latecomers,
        held_for,
        has_stopped,
        reason,
        message,
    })
}

/// For an object whose unit has no ledger. If its status says that it was being held, the ledger was lost. That status is
/// then the only proof, and must last until the next ledger is stored.
pub fn unproven_before(staging: &Staging, object: &FederatedObject) -> Option<Unproven> {
    let was_held = matches!(
        Condition::find(&object.status.conditions, READY)?.reason,
        Reason::RolloutInProgress
            | Reason::RolloutHalted
            | Reason::RollingBack
            | Reason::RolledBack
            | Reason::PolicyGone
    );
    was_held.then(|| Unproven {
        reason: Reason::RolloutHalted,
        message: format!("{} has lost its stored revisions", staging.title()),
        has_stopped: true,
        held_for: None,
        latecomers: BTreeSet::new(),
    })
}
