//! What a Move says to people: its conditions and its Events.

use jiff::Timestamp;

use super::situation::Situation;
use crate::{
    api::{
        code::Reason,
        condition::{Condition, READY, STALLED},
        moves::{DataChoice, Move, MoveStatus, Phase},
    },
    engine::event::Event,
};

/// Why the step that is due gets no further.
pub struct Delay {
    pub cause: String,
    /// Set once it needs a person.
    pub stalls_as: Option<Reason>,
}

pub fn conditions(
    stored: &Move,
    status: &MoveStatus,
    situation: &Situation,
    delay: Option<Delay>,
    now: Timestamp,
) -> Vec<Condition> {
    let from = &status.from;
    let to = &stored.spec.to;
    let doing = doing(stored, status);
    let (reason, message, is_stalled) = match (status.phase, &status.failure, delay) {
        (Phase::Moved, None, _) if stored.is_pass() => (Reason::Copied, doing, false),
        (Phase::Failed, Some(failure), _) if stored.is_pass() => {
            (failure.reason.clone(), failure.message.clone(), true)
        }
        (Phase::Moved, None, _) => (Reason::Moved, doing, false),
        (Phase::Moved, Some(failure), _) => {
            let cause = &failure.message;
            let message = format!("{doing}, but is not ready there: {cause}");
            (failure.reason.clone(), message, true)
        }
        (Phase::Failed, Some(failure), _) => {
            let mut message = failure.message.clone();
            let was_undone =
                stored.phase() == Phase::Aborting && failure.reason != Reason::ConsentOutdated;
            let runs = situation.source.is_ready()
                && situation.awaited.is_none()
                && situation.deleted.is_none();
            if was_undone && runs {
                message += &format!("\nThe move is undone. It runs in {from} as before.");
            } else if was_undone {
                message += &format!("\nIt is not known to run in {from}; see `kubefedctl status`.");
            }
            (failure.reason.clone(), message, true)
        }
        (_, _, Some(Delay { cause, stalls_as })) => {
            let is_stalled = stalls_as.is_some();
            let reason = match stalls_as {
                Some(reason) => reason,
                None if waits_for_its_source(stored, status, situation) => Reason::ClusterNotReady,
                None => Reason::Moving,
            };
            (reason, format!("{doing}, but {cause}"), is_stalled)
        }
        (Phase::Starting, Some(failure), None) if !stored.is_called_off() => {
            let cause = &failure.message;
            let way_out = if stored.fails_over() && status.memory.stopped_at.is_none() {
                "The failover goes on waiting for the revision that wrote the copy; `kubefedctl failover` with --abort lets later releases start there instead.".to_owned()
            } else {
                format!(
                    "The move goes on waiting; `kubefedctl move` with --abort goes back to {from}."
                )
            };
            let message = format!("it is not ready in {to}: {cause}\n{way_out}");
            (failure.reason.clone(), message, true)
        }
        (Phase::WaitingForConsent, None, None) if stored.spec.consent.is_none() => {
            (Reason::WaitingForConsent, doing, false)
        }
        _ => (Reason::Moving, doing, false),
    };
    let is_ready = matches!(reason, Reason::Moved | Reason::Copied);
    let mut all = vec![Condition::new(READY, is_ready, reason.clone(), &message)];
    if is_stalled {
        all.push(Condition::new(STALLED, true, reason, message));
    }
    let stamp = |condition: Condition| condition.since(&status.conditions, now);
    all.into_iter().map(stamp).collect()
}

/// A failover need not wait until such a move has given up. From `Committing` on, a move does without its source.
fn waits_for_its_source(stored: &Move, status: &MoveStatus, situation: &Situation) -> bool {
    let needs_it = matches!(
        status.phase,
        Phase::Preparing | Phase::Copying | Phase::Stopping | Phase::Verifying | Phase::Aborting
    );
    needs_it && stored.carries_data() && !stored.is_pass() && !situation.source.is_ready()
}

fn doing(stored: &Move, status: &MoveStatus) -> String {
    let from = &status.from;
    let to = &stored.spec.to;
    match status.phase {
        Phase::WaitingForConsent if stored.spec.consent.is_none() => {
            "it waits for spec.consent to be set to status.plan.consent".to_owned()
        }
        Phase::Checking if !status.memory.already_there.is_empty() => {
            format!("it is in {to} already, and waits until it is ready")
        }
        Phase::Checking | Phase::WaitingForConsent => "it is being checked".to_owned(),
        Phase::Preparing => format!("it prepares {to}"),
        Phase::Copying => format!("it copies the files while the workload runs in {from}"),
        Phase::Stopping => format!("it stops the workload in {from}"),
        Phase::Verifying => "it copies what changed, and verifies every file".to_owned(),
        Phase::Committing => format!("it commits the copy in {to}"),
        Phase::Starting => format!("it starts the workload in {to}"),
        Phase::Returning => format!("it goes back once the Pods in {to} are seen to be gone"),
        Phase::Aborting | Phase::Failed => format!("it leaves the workload in {from}"),
        Phase::Moved if stored.is_pass() => format!("the standby in {to} has a new copy"),
        Phase::Moved if stored.spec.data == DataChoice::GiveUpDestination => {
            format!("the old claims in {to} are given up")
        }
        Phase::Moved if status.figures.moved && stored.fails_over() => {
            format!("it has failed over to {to}")
        }
        Phase::Moved if status.figures.moved && status.failure.is_some() => {
            format!("it has moved to {to}")
        }
        Phase::Moved if status.figures.moved => format!("it has moved from {from} to {to}"),
        Phase::Moved => format!("it is in {to} already"),
    }
}

/// For a new phase, and for a new reason to stall. Passes are many, so one makes none unless it fails.
pub fn event(stored: &Move, new: &MoveStatus) -> Option<Event> {
    let ready = Condition::find(&new.conditions, READY)?;
    let has_failed =
        new.phase == Phase::Failed && !matches!(ready.reason, Reason::PassVoid | Reason::Aborted);
    if stored.is_pass() && !has_failed {
        return None;
    }
    let old = stored.status.as_ref();
    let old_stall = old.and_then(MoveStatus::stalled);
    let is_new_phase = old.is_some_and(|old| old.phase != new.phase);
    match new.stalled() {
        Some(stalled)
            if is_new_phase || old_stall.is_none_or(|old| old.reason != stalled.reason) =>
        {
            Some(Event::warning(stalled.reason.clone(), &stalled.message))
        }
        None if is_new_phase => Some(Event::normal(ready.reason.clone(), &ready.message)),
        _ => None,
    }
}
