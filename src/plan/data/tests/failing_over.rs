//! A standby, the hand-over to it, and what follows.

use super::model::*;
use crate::{
    api::{mark::Mark, moves::DataChoice},
    plan::data::{sight::Reading, wait::Wait},
};

/// It runs in a, and b has a standby.
fn protected() -> Model {
    let mut model = Model::placed(&["a"]);
    let id = model.mark("a").unwrap().id.clone();
    model.make_claim("b");
    let claim = model.member("b").claim.as_mut().unwrap();
    claim.mark = Some(Mark {
        id,
        uid: claim.uid.clone(),
        copies: ["a".to_owned()].into(),
        superseded: true,
        replaceable: true,
        standby: true,
        ..Mark::default()
    });
    assert_eq!(model.settle(), ["a"]);
    model
}

fn failed_over() -> Model {
    let mut model = protected();
    model.set_reading("a", Some(Reading::Down));
    assert_eq!(model.overrule("a", "b", DataChoice::UseStandby), ["b"]);
    model
}

fn has_failed_over(may_run: bool) -> Wait {
    let home = "b".to_owned();
    Wait::FailedOver {
        home,
        may_run,
        has_old_writes: !may_run,
    }
}

#[test]
fn the_old_copy_stops_when_its_member_answers_and_its_claims_may_not_be_overwritten() {
    let mut model = failed_over();
    assert_eq!(model.wait("a"), Some(&has_failed_over(true)));
    assert!(!model.mark("b").unwrap().standby);

    assert_eq!(model.set_reading("a", None), ["b"]);
    assert_eq!(model.wait("a"), Some(&has_failed_over(false)));
    let old = model.mark("a").unwrap();
    assert!(old.superseded && !old.replaceable);
    // Any other member is asked for by a person, and is waited for.
    assert_eq!(model.place(&["c"]), ["b"]);
    assert_eq!(model.wait("c"), Some(&elsewhere("b", true)));
}

#[test]
fn nothing_starts_on_a_standby_by_itself() {
    let standby = Wait::Standby("b".into());
    let mut model = protected();
    model.set_reading("a", Some(Reading::Down));
    model.failed_over = ["a".to_owned()].into();
    assert!(model.place(&["b"]).is_empty());
    assert_eq!(model.wait("b"), Some(&standby));

    let mut model = protected();
    *model.member("a") = Member::default();
    assert!(
        model.settle().is_empty(),
        "it came back empty, and began anew"
    );
    assert_eq!(model.wait("a"), Some(&standby));
    assert_eq!(model.overrule("a", "b", DataChoice::UseStandby), ["b"]);
}

#[test]
fn a_source_that_has_lost_its_claim_waits_though_it_still_has_a_copy() {
    let mut model = protected();
    model.member("a").claim = None;
    model.member("a").copy = CopyState::Stopped;
    assert!(model.settle().is_empty());
    assert_eq!(model.wait("a"), Some(&Wait::Standby("b".into())));
}

#[test]
fn it_goes_on_running_when_the_lost_member_is_unjoined() {
    let mut model = failed_over();
    model.members.remove("a");
    assert_eq!(model.settle(), ["b"]);
    assert!(model.place(&[]).is_empty());
}

#[test]
fn the_marks_tell_a_host_with_an_old_record_or_none() {
    for record in [None, protected().record] {
        let mut model = failed_over();
        model.record = record;
        model.status = Default::default();
        assert_eq!(model.set_reading("a", None), ["b"]);
        assert_eq!(model.wait("a"), Some(&has_failed_over(false)));
    }
}

#[test]
fn it_outranks_a_source_that_the_records_know_too_little_of() {
    for keeps_record in [true, false] {
        let mut model = protected();
        let source = model.member("a").claim.as_mut().unwrap();
        source.mark.as_mut().unwrap().generation = 7;
        model.member("a").reading = Some(Reading::Down);
        model.record = model.record.take().filter(|_| keeps_record);
        let mut hand_over = model.hand_over("a", "b", DataChoice::UseStandby);
        hand_over.outranks = 7;
        model.take_steps(&hand_over, ALL_STEPS).unwrap();
        assert_eq!(model.set_reading("a", None), ["b"]);
        assert!(model.mark("a").unwrap().superseded);
    }
}

#[test]
fn a_move_ends_it_unless_that_goes_back() {
    let mut model = failed_over();
    model.set_reading("a", None);
    model.carry("b", "a", ALL_STEPS).unwrap();
    assert_eq!(model.settle(), ["a"]);
    assert!(model.status.failed_over_from.is_empty());

    assert_eq!(model.overrule("a", "b", DataChoice::UseDestination), ["b"]);
    assert!(matches!(model.wait("a"), Some(Wait::FailedOver { .. })));
}
