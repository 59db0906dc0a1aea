//! What to do about one Move now: which status to store, which step to take, and how long to wait.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    conditions::{Delay, conditions},
    phases::Course,
    request::{Outcome, Step, Trouble},
    situation::{Presence, Rival, Situation},
};
use crate::api::{
    code::Reason,
    duration::GoDuration,
    moves::{Failure, Move, MoveStatus, Phase},
};

/// A Move that nobody answers gives way to others.
const FOR_CONSENT: Duration = Duration::from_secs(3600);
/// For a member, where somebody waits for an answer.
const BRIEFLY: Duration = Duration::from_secs(20);
/// For a member, while the workload is stopped.
const DURING_DOWNTIME: Duration = Duration::from_secs(60);
/// A step that has run for hours is not given up at its first trouble.
const FEWEST_ATTEMPTS: u32 = 5;
const MOST_ATTEMPTS: u32 = 25;

/// How the work on a Move has gone since its status last called for another step. None of it is stored.
#[derive(Default)]
pub struct Attempts {
    /// The last step that ended, and how.
    pub ended: Option<(Step, Result<Outcome, Trouble>)>,
    pub failures: u32,
    pub is_running: bool,
    pub bytes_read: Option<u64>,
    /// For how long every decision has had a delay.
    pub delayed: Duration,
}

pub struct Decision {
    pub status: MoveStatus,
    /// What the stored status calls for.
    pub due: Option<Step>,
    /// Whether that may run.
    pub may_run: bool,
    /// Whether [`Attempts::delayed`] goes on growing.
    pub is_delayed: bool,
    /// Time alone changes nothing before this has passed.
    pub look_again: Option<Duration>,
}

/// What becomes of the step that is due.
enum Turn {
    /// The status has changed, and must be stored first.
    Advanced,
    Run,
    Paused(String),
    Delayed {
        cause: String,
        limit: Duration,
        may_run: bool,
    },
}

pub fn decide(
    stored: &Move,
    situation: &Situation,
    attempts: &Attempts,
    now: Timestamp,
) -> Decision {
    let mut course = Course {
        stored,
        situation,
        status: stored.status.clone().unwrap_or_default(),
        now,
    };
    course.status.observed_generation = stored.metadata.generation;
    course.status.since.get_or_insert(now);
    if let Some(bytes) = attempts.bytes_read {
        course.status.progress.bytes_read = bytes;
    }
    let due = course.step();
    let mut look_again = None;
    let turn = match due {
        _ if course.interrupt() => Turn::Advanced,
        Some(step) => turn(&mut course, step, attempts),
        None => {
            look_again = wait_for_consent(&mut course);
            Turn::Advanced
        }
    };

    let may_run = matches!(turn, Turn::Run | Turn::Delayed { may_run: true, .. });
    let is_delayed = matches!(turn, Turn::Delayed { .. });
    let delay = match turn {
        Turn::Advanced | Turn::Run => None,
        Turn::Paused(pause) => Some(Delay {
            cause: format!("{pause}; run `kubefedctl resume`"),
            stalls_as: Some(Reason::Paused),
        }),
        Turn::Delayed { cause, limit, .. } => {
            look_again = limit.checked_sub(attempts.delayed);
            look_again.take_if(|left| left.is_zero());
            let is_overdue = look_again.is_none() && !due.is_some_and(may_be_given_up);
            Some(Delay {
                cause,
                stalls_as: is_overdue.then_some(Reason::WaitingForMembers),
            })
        }
    };
    let mut status = course.status;
    status.conditions = conditions(stored, &status, situation, delay, now);
    Decision {
        status,
        due,
        may_run,
        is_delayed,
        look_again,
    }
}

/// Returns the time that is left.
fn wait_for_consent(course: &mut Course) -> Option<Duration> {
    if course.status.phase != Phase::WaitingForConsent {
        return None;
    }
    let waited = course.now.duration_since(course.status.since?);
    let waited = Duration::try_from(waited).unwrap_or_default();
    if waited < FOR_CONSENT {
        return Some(FOR_CONSENT - waited);
    }
    let message = format!("nobody set spec.consent within {}", GoDuration(FOR_CONSENT));
    course.give_up(Failure::new(Reason::Refused, message));
    None
}

fn turn(course: &mut Course, step: Step, attempts: &Attempts) -> Turn {
    let ended = match &attempts.ended {
        // Whichever step saw it, it must not be forgotten.
        Some((_, ready @ Ok(Outcome::HasBeenReady))) if looks_for_a_pod(step) => Some(ready),
        Some((taken, result)) if *taken == step => Some(result),
        _ => None,
    };
    let pause = course.situation.pause.as_ref();
    let heeds_a_pause =
        course.status.phase.is_under_way() && step != Step::Finish && !course.stored.is_pass();
    let pause = pause.filter(|_| heeds_a_pause);
    match (ended, pause) {
        (Some(Ok(outcome)), _) if !awaits_the_planner(course, outcome) => {
            course.take_in(outcome.clone());
            return Turn::Advanced;
        }
        (Some(Err(Trouble::Lasting(failure))), _) => {
            course.give_up(failure.clone());
            return Turn::Advanced;
        }
        (_, Some(pause)) => return Turn::Paused(pause.clone()),
        (Some(Ok(outcome)), None) => return wait_for_the_planner(course, outcome, attempts),
        (Some(Err(Trouble::Passing(_))) | None, None) => {}
    }

    let limit = limit(course);
    if let Some(Rival::GivesWay(pass)) = &course.situation.rival {
        return Turn::Delayed {
            cause: format!("the pass {pass} has yet to end"),
            limit,
            may_run: false,
        };
    }
    let is_late = attempts.delayed >= limit;
    let (cause, is_spent, may_run) = match (missing_member(course, step), ended) {
        // What cannot be tidied up is safe to leave.
        (Some(_), _) if step == Step::Undo && is_late => {
            return Turn::Delayed {
                cause: "it tidies up without a member that is down".to_owned(),
                limit,
                may_run: true,
            };
        }
        (Some((member, Presence::Left)), _) => (format!("{member} is not a member"), true, false),
        (Some((member, _)), _) => (format!("{member} is not ready"), is_late, false),
        (None, Some(Err(Trouble::Passing(cause)))) => {
            let enough = if is_late {
                FEWEST_ATTEMPTS
            } else {
                MOST_ATTEMPTS
            };
            let is_spent = !attempts.is_running && attempts.failures >= enough;
            (cause.clone(), is_spent, true)
        }
        (None, _) => return Turn::Run,
    };
    if is_spent && may_be_given_up(step) {
        course.give_up(Failure::new(Reason::MoveFailed, cause));
        return Turn::Advanced;
    }
    Turn::Delayed {
        cause,
        limit,
        may_run,
    }
}

/// A phase is left only once the planner has done its part of it.
fn awaits_the_planner(course: &Course, outcome: &Outcome) -> bool {
    let waits = match outcome {
        Outcome::Prepared { .. } | Outcome::PreparedToStage { .. } | Outcome::Stopped => true,
        Outcome::Finished { cause, .. } => cause.is_none(),
        Outcome::Undone { .. } => {
            course.status.phase == Phase::Aborting && course.situation.source.is_ready()
        }
        _ => false,
    };
    waits && course.situation.awaited.is_some()
}

fn wait_for_the_planner(course: &mut Course, outcome: &Outcome, attempts: &Attempts) -> Turn {
    let cause = course.situation.awaited.clone().unwrap_or_default();
    let limit = course.stored.spec.patience();
    if attempts.delayed < limit {
        return Turn::Delayed {
            cause,
            limit,
            may_run: false,
        };
    }
    if let Outcome::Undone { .. } = outcome {
        course.take_in(outcome.clone());
        course.status.warnings.push(cause);
    } else {
        course.give_up(Failure::new(Reason::MoveFailed, cause));
    }
    Turn::Advanced
}

fn looks_for_a_pod(step: Step) -> bool {
    matches!(
        step,
        Step::HandOver | Step::Arrive | Step::LastLook | Step::Watch | Step::HandBack
    )
}

/// While the destination may run, silence decides nothing.
fn may_be_given_up(step: Step) -> bool {
    !looks_for_a_pod(step) && step != Step::Finish
}

/// How long a member may be away, or a step may keep failing.
fn limit(course: &Course) -> Duration {
    let patience = course.stored.spec.patience();
    match course.status.phase {
        _ if course.stored.is_pass() => patience.min(BRIEFLY),
        Phase::Preparing | Phase::Copying => patience,
        phase if phase.stops_source() => patience.min(DURING_DOWNTIME),
        _ => patience.min(BRIEFLY),
    }
}

/// A member that the step needs, and that is not ready.
fn missing_member<'a>(course: &'a Course, step: Step) -> Option<(&'a str, Presence)> {
    let carries = course.stored.carries_data();
    let (needs_source, needs_destination) = match step {
        Step::Resolve | Step::Finish => (false, false),
        Step::Survey | Step::Confirm | Step::Prepare | Step::Copy => (carries, true),
        Step::Stop if course.stored.fails_over() => (false, true),
        Step::Stop | Step::Verify | Step::HandBack => (true, true),
        Step::Observe
        | Step::Commit
        | Step::HandOver
        | Step::Arrive
        | Step::LastLook
        | Step::Watch => (false, true),
        Step::Undo => {
            let waits =
                carries && course.status.phase == Phase::Aborting && !course.stored.is_pass();
            (
                waits && course.situation.source == Presence::Down,
                waits && course.situation.destination == Presence::Down,
            )
        }
    };
    let Situation {
        source,
        destination,
        ..
    } = *course.situation;
    if needs_destination && !destination.is_ready() {
        Some((&course.stored.spec.to, destination))
    } else if needs_source && !source.is_ready() {
        Some((&course.status.from, source))
    } else {
        None
    }
}
