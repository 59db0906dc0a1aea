//! Passes for a standby, and moves into one.

use super::*;
use crate::engine::moves::conditions::event;

fn staged() -> Outcome {
    Outcome::Staged {
        pass: Pass::default(),
        claims: Vec::new(),
        generations: Vec::new(),
        warnings: Vec::new(),
    }
}

impl Case {
    /// Takes the steps of a Move that stages, until `last` is due.
    fn stage_until(&mut self, last: Option<Step>, stops: bool) -> Vec<Step> {
        let mut steps = Vec::new();
        while let Some(step) = self.due().filter(|step| Some(*step) != last) {
            let outcome = match step {
                Step::Survey if self.stored.is_pass() => Outcome::Planned {
                    plan: Box::default(),
                    relocation: json!({}),
                    holdings: Vec::new(),
                    baseline: Vec::new(),
                    warnings: Vec::new(),
                },
                Step::Prepare => Outcome::PreparedToStage {
                    filled: Vec::new(),
                    users: Default::default(),
                },
                Step::Copy if !stops => staged(),
                Step::Verify => staged(),
                step => success(step),
            };
            steps.push(step);
            self.end(Ok(outcome));
        }
        steps
    }

    fn pass_at(step: Step) -> Self {
        let mut case = Self::new(DataChoice::KeepStandby);
        case.stored.spec.consent = None;
        case.stored.metadata.name = "pass".into();
        case.stored.metadata.uid = "pass".into();
        case.stage_until(Some(step), true);
        case
    }
}

#[test]
fn a_pass_asks_nobody_and_ends_with_its_commit() {
    use Step::*;
    for (stops, steps) in [
        (false, &[Resolve, Survey, Prepare, Copy, Commit][..]),
        (
            true,
            &[Resolve, Survey, Prepare, Copy, Stop, Verify, Commit],
        ),
    ] {
        let mut case = Case::pass_at(Resolve);
        assert_eq!(case.stage_until(None, stops), steps);
        let status = case.status();
        assert_eq!(status.phase, Phase::Moved);
        assert_eq!(status.copy_as_of, Some(Timestamp::UNIX_EPOCH));
        assert!(status.conditions[0].holds());
    }
}

#[test]
fn a_move_into_a_standby_commits_before_it_hands_over() {
    use Step::*;
    let mut case = Case::at(Prepare);
    let steps = [
        Prepare, Copy, Stop, Verify, Commit, HandOver, Arrive, Finish,
    ];
    assert_eq!(case.stage_until(None, true), steps);
}

#[test]
fn a_pass_gives_way_to_a_failover_without_waiting_for_the_lost_source() {
    for (step, rest, waits, end) in [
        (Step::Survey, &[][..], false, Phase::Failed),
        (Step::Copy, &[Step::Undo], true, Phase::Failed),
        (Step::Verify, &[Step::Undo], true, Phase::Failed),
        (Step::Commit, &[Step::Commit], true, Phase::Moved),
    ] {
        let mut pass = Case::pass_at(step);
        let mut failover = Case::at(Step::Survey);
        failover.stored.spec.data = DataChoice::UseStandby;
        let both = [pass.stored.clone(), failover.stored.clone()];
        for case in [&mut pass, &mut failover] {
            case.situation.source = Presence::Down;
            case.situation.rival = Rival::of(&case.stored, both.iter());
        }
        assert_eq!(failover.due().is_none(), waits, "{step:?}");
        assert_eq!(pass.rest(), rest, "{step:?}");
        assert_eq!(pass.status().phase, end, "{step:?}");

        failover.situation.rival = Rival::of(&failover.stored, [&pass.stored].into_iter());
        assert_eq!(failover.due(), Some(Step::Survey), "{step:?}");
    }
}

#[test]
fn a_pause_ends_a_pass() {
    let mut case = Case::pass_at(Step::Copy);
    case.situation.pause = Some("the member b is paused".into());
    assert_eq!(case.rest(), [Step::Undo]);
    assert_eq!(case.standing(), (Phase::Failed, Reason::Paused));
}

#[test]
fn only_a_pass_that_fails_makes_an_event() {
    let mut committing = Case::pass_at(Step::Commit);
    let before = Case::pass_at(Step::Verify).stored;
    assert!(event(&before, &committing.status()).is_none());
    for (reason, is_told) in [(Reason::PassVoid, false), (Reason::NeverAtRest, true)] {
        let mut case = Case::pass_at(Step::Copy);
        case.end(Err(Trouble::Lasting(Failure::new(reason, "why"))));
        let aborting = case.stored.clone();
        case.rest();
        assert_eq!(event(&aborting, &case.status()).is_some(), is_told);
    }
}

#[test]
fn only_a_few_passes_run_at_once_and_they_take_no_moves_turn() {
    let mut turns = Turns::new("system");
    for (namespace, data, step, may_begin) in [
        ("shop", DataChoice::KeepStandby, Step::Resolve, true),
        ("shop", DataChoice::KeepStandby, Step::Resolve, true),
        ("shop", DataChoice::KeepStandby, Step::Resolve, false),
        ("blog", DataChoice::KeepStandby, Step::Resolve, true),
        ("blog", DataChoice::KeepStandby, Step::Resolve, true),
        ("wiki", DataChoice::KeepStandby, Step::Resolve, false),
        ("shop", DataChoice::KeepStandby, Step::Copy, true),
        ("shop", DataChoice::Carry, Step::Resolve, true),
        ("shop", DataChoice::Carry, Step::Copy, true),
    ] {
        let mut stored = Case::new(data).stored;
        stored.metadata.namespace = namespace.into();
        assert_eq!(turns.take(&stored, step), may_begin, "{namespace} {step:?}");
    }
}
