mod passes;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{
    decision::{Attempts, Decision, decide},
    request::{Outcome, Pass, Step, Trouble},
    situation::{Presence, Rival, Situation},
    turns::Turns,
};
use crate::api::{
    ObjectKey,
    code::Reason,
    moves::{Consent, DataChoice, Failure, Move, MoveSpec, MoveStatus, ObjectName, Phase},
};

const HOUR: Duration = Duration::from_secs(3600);

/// A Move of one database from a to b, with both members ready.
struct Case {
    stored: Move,
    situation: Situation,
    attempts: Attempts,
    now: Timestamp,
}

fn database() -> ObjectName {
    ObjectName {
        kind: "statefulsets.apps".into(),
        namespace: "shop".into(),
        name: "db".into(),
    }
}

fn not_ready(has_started: bool) -> Outcome {
    Outcome::NotReady {
        has_started,
        cause: "0 of 1 ready".into(),
    }
}

fn undone() -> Outcome {
    Outcome::Undone {
        warnings: Vec::new(),
    }
}

/// What each step gives when all goes well.
fn success(step: Step) -> Outcome {
    match step {
        Step::Resolve => Outcome::Resolved {
            from: "a".into(),
            workloads: vec![database()],
            others: Vec::new(),
        },
        Step::Observe => Outcome::Observed { cause: None },
        Step::Survey => Outcome::Surveyed {
            plan: Box::default(),
            users: Default::default(),
        },
        Step::Confirm => Outcome::Confirmed {
            relocation: json!({}),
            holdings: Vec::new(),
            source_stays: false,
        },
        Step::Prepare => Outcome::Prepared { filled: Vec::new() },
        Step::Copy => Outcome::Copied(Pass::default()),
        Step::Stop => Outcome::Stopped,
        Step::Verify => Outcome::Verified {
            pass: Pass::default(),
            generations: vec![2],
        },
        Step::Commit => Outcome::Committed {
            copy_as_of: Timestamp::UNIX_EPOCH,
            warnings: Vec::new(),
        },
        Step::HandOver => Outcome::HandedOver,
        Step::Arrive | Step::Watch => Outcome::HasBeenReady,
        Step::LastLook => not_ready(true),
        Step::Finish => Outcome::Finished {
            cause: None,
            warnings: Vec::new(),
        },
        Step::HandBack => Outcome::HandedBack,
        Step::Undo => undone(),
    }
}

impl Case {
    fn new(data: DataChoice) -> Self {
        let spec = MoveSpec {
            objects: vec![database()],
            to: "b".into(),
            data,
            consent: Some(Consent::default()),
            ..MoveSpec::default()
        };
        Self {
            stored: Move::of("shop", spec),
            situation: Situation {
                source: Presence::Ready(1),
                destination: Presence::Ready(1),
                ..Situation::default()
            },
            attempts: Attempts::default(),
            now: Timestamp::UNIX_EPOCH,
        }
    }

    fn at(step: Step) -> Self {
        let mut case = Self::new(DataChoice::Carry);
        while case.due() != Some(step) {
            let due = case.due().unwrap();
            case.end(Ok(success(due)));
        }
        case
    }

    /// Stores statuses until one stands, as the machine does.
    fn settle(&mut self) -> Decision {
        for _ in 0..5 {
            let decision = decide(&self.stored, &self.situation, &self.attempts, self.now);
            if self.stored.status.as_ref() == Some(&decision.status) {
                return decision;
            }
            if decision.status.phase != self.stored.phase() {
                assert!(!decision.may_run, "a phase is stored before it is begun");
                self.attempts = Attempts::default();
            }
            self.stored.status = Some(decision.status);
        }
        panic!("it keeps changing: {:?}", self.stored.status);
    }

    /// The step that may run.
    fn due(&mut self) -> Option<Step> {
        let decision = self.settle();
        decision.due.filter(|_| decision.may_run)
    }

    fn end(&mut self, result: Result<Outcome, Trouble>) {
        self.attempts.ended = Some((self.due().unwrap(), result));
        if !self.settle().is_delayed {
            self.attempts = Attempts::default();
        }
    }

    /// The steps until the end, each taken by a leader that knows only the status.
    fn rest(&mut self) -> Vec<Step> {
        let mut steps = Vec::new();
        while let Some(step) = self.due() {
            steps.push(step);
            self.end(Ok(success(step)));
        }
        steps
    }

    fn status(&mut self) -> MoveStatus {
        self.settle().status
    }

    fn standing(&mut self) -> (Phase, Reason) {
        let status = self.status();
        let stalled = status.stalled().map(|stalled| stalled.reason.clone());
        (status.phase, stalled.unwrap_or_default())
    }
}

#[test]
fn only_carrying_copies_and_only_a_source_that_answers_is_stopped() {
    use Step::*;
    let carrying = [Copy, Stop, Verify, HandOver, Arrive, Finish];
    for (data, source, after_preparing) in [
        (DataChoice::Carry, Presence::Ready(1), &carrying[..]),
        (
            DataChoice::UseDestination,
            Presence::Ready(1),
            &[Stop, HandOver, Arrive, Finish],
        ),
        (
            DataChoice::UseDestination,
            Presence::Left,
            &[HandOver, Finish],
        ),
        (DataChoice::LeaveBehind, Presence::Down, &[HandOver, Finish]),
    ] {
        let mut case = Case::new(data);
        case.situation.source = source;
        let expected = [&[Resolve, Survey, Confirm, Prepare], after_preparing].concat();
        assert_eq!(case.rest(), expected, "{data:?} {source:?}");
        let status = case.status();
        assert!(status.figures.moved && status.conditions[0].holds());
    }
}

#[test]
fn nothing_happens_without_consent_and_it_is_not_awaited_for_ever() {
    let mut case = Case::new(DataChoice::Carry);
    case.stored.spec.consent = None;
    assert_eq!(case.rest(), [Step::Resolve, Step::Survey]);
    assert_eq!(case.standing(), (Phase::WaitingForConsent, Reason::None));
    assert_eq!(case.settle().look_again, Some(HOUR));
    case.now += HOUR;
    assert_eq!(case.rest(), [Step::Undo]);
    assert_eq!(case.standing(), (Phase::Failed, Reason::Refused));
}

#[test]
fn what_is_there_already_counts_only_once_it_is_ready() {
    for (cause, reason) in [
        (None, Reason::None),
        (Some("0 of 1 ready"), Reason::DestinationNotReady),
    ] {
        let mut case = Case::at(Step::Resolve);
        case.end(Ok(Outcome::NothingToDo {
            workloads: vec![database()],
        }));
        assert_eq!(case.due(), Some(Step::Observe));
        case.end(Ok(Outcome::Observed {
            cause: cause.map(str::to_owned),
        }));
        assert_eq!(case.standing(), (Phase::Moved, reason));
        assert_eq!(case.status().stalled().is_some(), cause.is_some());
    }
}

#[test]
fn an_abort_works_until_a_pod_has_been_ready() {
    use Step::*;
    for (step, rest, ends) in [
        (Resolve, &[][..], Phase::Failed),
        (Survey, &[Undo], Phase::Failed),
        (Copy, &[Undo], Phase::Failed),
        (Verify, &[Undo], Phase::Failed),
        (HandOver, &[LastLook, HandBack, Undo], Phase::Failed),
        (Arrive, &[LastLook, HandBack, Undo], Phase::Failed),
        (Finish, &[Finish], Phase::Moved),
    ] {
        let mut case = Case::at(step);
        case.stored.metadata.deletion_timestamp = Some(case.now);
        assert_eq!(case.rest(), rest, "{step:?}");
        let reason = if ends == Phase::Failed {
            Reason::Aborted
        } else {
            Reason::None
        };
        assert_eq!(case.standing(), (ends, reason), "{step:?}");
    }
}

#[test]
fn the_way_back_ends_where_a_pod_is_seen_to_have_been_ready() {
    let mut case = Case::at(Step::Arrive);
    case.stored.spec.abort = true;
    case.end(Ok(not_ready(true)));
    case.situation.awaited = Some("its copy in b still runs".into());
    assert_eq!(case.due(), Some(Step::Watch));
    case.attempts.ended = Some((Step::Watch, Ok(Outcome::HasBeenReady)));
    case.situation.awaited = None;
    assert_eq!(case.rest(), [Step::Finish]);
    assert_eq!(case.standing(), (Phase::Moved, Reason::None));
}

#[test]
fn it_goes_back_by_itself_only_if_no_container_has_started() {
    let stalled = (Phase::Starting, Reason::DestinationNotReady);
    for (has_started, source, expected) in [
        (false, Presence::Ready(1), (Phase::Returning, Reason::None)),
        (true, Presence::Ready(1), stalled.clone()),
        (false, Presence::Down, stalled.clone()),
    ] {
        let mut case = Case::at(Step::Arrive);
        case.situation.source = source;
        case.end(Ok(not_ready(has_started)));
        assert_eq!(case.standing(), expected, "{has_started} {source:?}");
    }

    let mut case = Case::at(Step::Arrive);
    case.end(Ok(not_ready(true)));
    case.end(Ok(not_ready(false)));
    assert_eq!(
        case.standing(),
        stalled,
        "a Pod that was replaced has still run"
    );
}

#[test]
fn a_failover_without_its_source_ends_only_once_the_copys_revision_has_been_ready() {
    let stalled = || {
        let mut case = Case::new(DataChoice::UseStandby);
        case.situation.source = Presence::Down;
        while case.due() != Some(Step::Arrive) {
            let due = case.due().unwrap();
            case.end(Ok(success(due)));
        }
        // It was never seen to stop, so it is no way back.
        case.situation.source = Presence::Ready(2);
        case.end(Ok(not_ready(false)));
        assert_eq!(
            case.standing(),
            (Phase::Starting, Reason::DestinationNotReady)
        );
        case
    };
    let mut case = stalled();
    assert_eq!(case.rest(), [Step::Arrive, Step::Finish]);
    assert_eq!(case.standing(), (Phase::Moved, Reason::None));

    let mut case = stalled();
    case.stored.spec.abort = true;
    assert_eq!(case.rest(), [Step::Finish]);

    let mut case = stalled();
    let failure = Failure::new(Reason::MoveFailed, "no");
    case.end(Err(Trouble::Lasting(failure)));
    assert_eq!(case.standing(), (Phase::Moved, Reason::DestinationNotReady));
}

#[test]
fn a_destination_that_is_silent_ends_a_move_only_while_it_cannot_run() {
    for (step, expected) in [
        (Step::Survey, (Phase::Checking, Reason::None)),
        (Step::Copy, (Phase::Aborting, Reason::None)),
        (Step::Verify, (Phase::Aborting, Reason::None)),
        (Step::HandOver, (Phase::Starting, Reason::WaitingForMembers)),
        (Step::Arrive, (Phase::Starting, Reason::WaitingForMembers)),
    ] {
        let mut case = Case::at(step);
        let phase = case.stored.phase();
        case.situation.destination = Presence::Down;
        assert_eq!((case.due(), case.status().phase), (None, phase), "{step:?}");
        case.attempts.delayed = HOUR;
        assert_eq!(case.standing(), expected, "{step:?}");
        assert_eq!(case.status().failure.is_some(), phase != Phase::Starting);
    }

    let mut case = Case::at(Step::Arrive);
    case.end(Ok(not_ready(false)));
    case.situation.destination = Presence::Down;
    case.attempts.delayed = HOUR;
    assert_eq!(
        case.standing(),
        (Phase::Returning, Reason::WaitingForMembers)
    );
    case.situation.destination = Presence::Left;
    let message = case.status().failure.unwrap().message;
    assert!(message.contains("--use-data-in a"), "{message}");
}

#[test]
fn a_passing_trouble_is_tried_again_and_a_lasting_one_is_not() {
    let mut case = Case::at(Step::Copy);
    case.end(Err(Trouble::Passing("the stream broke".into())));
    case.attempts.delayed = HOUR;
    case.attempts.failures = 4;
    assert_eq!(case.due(), Some(Step::Copy));
    case.attempts.failures = 5;
    assert_eq!(case.rest(), [Step::Undo]);
    assert_eq!(case.standing(), (Phase::Failed, Reason::MoveFailed));

    for (step, rest, reason) in [
        (Step::Survey, &[Step::Undo][..], Reason::Refused),
        (Step::Verify, &[Step::Undo], Reason::MoveFailed),
        (
            Step::HandOver,
            &[Step::HandBack, Step::Undo],
            Reason::MoveFailed,
        ),
    ] {
        let mut case = Case::at(step);
        case.end(Err(Trouble::Lasting(Failure::new(
            Reason::MoveFailed,
            "no",
        ))));
        assert_eq!(case.rest(), rest, "{step:?}");
        assert_eq!(case.standing(), (Phase::Failed, reason));
    }
}

#[test]
fn a_phase_is_not_left_before_the_planner_has_done_its_part() {
    let mut case = Case::at(Step::Stop);
    case.situation.awaited = Some("a write to a is under way".into());
    case.end(Ok(Outcome::Stopped));
    assert_eq!((case.due(), case.status().phase), (None, Phase::Stopping));
    case.situation.awaited = None;
    assert_eq!(case.due(), Some(Step::Verify));
}

#[test]
fn a_pause_holds_it_for_any_time_and_a_deleted_workload_ends_it() {
    let mut case = Case::at(Step::Copy);
    case.situation.pause = Some("the member b is paused".into());
    case.attempts.delayed = HOUR;
    assert_eq!(case.due(), None);
    assert_eq!(case.standing(), (Phase::Copying, Reason::Paused));
    case.situation.pause = None;
    assert_eq!(case.due(), Some(Step::Copy));

    case.situation.deleted = Some(database());
    assert_eq!(case.rest(), [Step::Undo]);
    let mut case = Case::at(Step::Arrive);
    case.situation.deleted = Some(database());
    assert_eq!(case.due(), Some(Step::Finish));
}

#[test]
fn one_runs_for_each_workload_unless_a_person_overrules_one_that_is_stalled() {
    let named = |name: &str, mut case: Case| {
        case.settle();
        case.stored.metadata.name = name.into();
        case.stored.metadata.uid = name.into();
        case.stored
    };
    let choosing = |step| {
        let mut case = Case::at(step);
        case.stored.spec.data = DataChoice::UseDestination;
        case
    };
    let stalled = || {
        let mut case = Case::at(Step::Arrive);
        case.end(Ok(not_ready(true)));
        case
    };
    let failing_over = |step| {
        let mut case = Case::at(step);
        case.stored.spec.data = DataChoice::UseStandby;
        case
    };
    let without_source = |step| {
        let mut case = Case::at(step);
        case.situation.source = Presence::Down;
        case
    };
    let unanswered = || {
        let mut case = Case::at(Step::Confirm);
        case.stored.spec.consent = None;
        case
    };
    let key = |name| ObjectKey::new("shop", name);
    let came_first = |name| Some(Rival::CameFirst(key(name)));
    for (older, newer, of_older, of_newer) in [
        (
            Case::at(Step::Survey),
            Case::at(Step::Survey),
            None,
            came_first("1"),
        ),
        (
            Case::at(Step::Survey),
            Case::at(Step::Copy),
            came_first("2"),
            None,
        ),
        (
            Case::at(Step::Arrive),
            choosing(Step::Survey),
            None,
            came_first("1"),
        ),
        (stalled(), Case::at(Step::Survey), None, came_first("1")),
        (stalled(), choosing(Step::Survey), None, None),
        (unanswered(), Case::at(Step::Survey), None, came_first("1")),
        (unanswered(), failing_over(Step::Survey), None, None),
        (
            unanswered(),
            failing_over(Step::Prepare),
            came_first("2"),
            None,
        ),
        (
            Case::at(Step::Confirm),
            failing_over(Step::Survey),
            None,
            came_first("1"),
        ),
        (
            Case::at(Step::Copy),
            failing_over(Step::Survey),
            None,
            came_first("1"),
        ),
        (
            without_source(Step::Copy),
            choosing(Step::Survey),
            None,
            came_first("1"),
        ),
        (
            without_source(Step::Copy),
            failing_over(Step::Survey),
            None,
            None,
        ),
        (
            without_source(Step::Verify),
            failing_over(Step::Survey),
            None,
            None,
        ),
        (
            without_source(Step::HandOver),
            failing_over(Step::Survey),
            None,
            came_first("1"),
        ),
        (
            stalled(),
            choosing(Step::Prepare),
            Some(Rival::Overrules(key("2"))),
            None,
        ),
    ] {
        let both = [named("1", older), named("2", newer)];
        let rivals = both.each_ref().map(|own| Rival::of(own, both.iter()));
        assert_eq!(rivals, [of_older, of_newer]);
    }

    let mut case = Case::at(Step::Survey);
    case.situation.rival = came_first("1");
    assert_eq!(case.rest(), [], "it leaves the other's movers alone");
    assert_eq!(case.standing(), (Phase::Failed, Reason::Refused));
}

#[test]
fn no_namespace_takes_every_turn_and_no_copy_holds_up_the_way_out_of_an_outage() {
    let mut turns = Turns::new("system");
    for (namespace, data, step, may_begin) in [
        ("shop", DataChoice::Carry, Step::Copy, true),
        ("shop", DataChoice::Carry, Step::Copy, false),
        ("blog", DataChoice::Carry, Step::Copy, true),
        ("wiki", DataChoice::Carry, Step::Copy, false),
        ("shop", DataChoice::Carry, Step::Verify, true),
        ("system", DataChoice::Carry, Step::Survey, true),
        ("system", DataChoice::Carry, Step::Survey, true),
        ("system", DataChoice::Carry, Step::Prepare, true),
        ("system", DataChoice::Carry, Step::Prepare, true),
        ("shop", DataChoice::Carry, Step::Resolve, false),
        ("shop", DataChoice::UseDestination, Step::Resolve, true),
    ] {
        let mut stored = Case::new(data).stored;
        stored.metadata.namespace = namespace.into();
        assert_eq!(turns.take(&stored, step), may_begin, "{namespace} {step:?}");
    }
}
