//! The steps of a hand-over, whole, cut short and repeated.

use super::model::*;
use crate::{
    api::{mark::Home, moves::DataChoice},
    plan::data::{hand_over::Refused, sight::Reading, wait::Wait},
};

#[test]
fn wherever_it_is_cut_short_at_most_one_side_runs_and_repeating_it_ends_it() {
    let after_each_step: [&[&str]; 4] = [&["a"], &[], &["b"], &["b"]];
    for (steps, running) in after_each_step.into_iter().enumerate() {
        let mut model = Model::placed(&["a"]);
        let hand_over = model.carry("a", "b", steps).unwrap();
        assert_eq!(model.place(&["b"]), running, "after {steps} steps");
        for _ in 0..2 {
            model.take_steps(&hand_over, ALL_STEPS).unwrap();
            assert_eq!(model.settle(), ["b"], "after {steps} steps");
            assert_eq!(model.mark("b").unwrap().generation, 2);
        }
    }
}

#[test]
fn a_return_starts_the_source_from_any_step() {
    for steps in 0..=ALL_STEPS {
        let mut model = Model::placed(&["a"]);
        model.carry("a", "b", steps).unwrap();
        assert_eq!(model.overrule("b", "a", DataChoice::UseDestination), ["a"]);
        let destination = model.mark("b").unwrap();
        assert!(destination.superseded);
        assert_eq!(destination.is_reserved(), steps < ALL_STEPS);
    }
}

#[test]
fn a_hand_over_that_was_lost_after_its_first_step_names_the_way_back() {
    let mut model = Model::placed(&["a"]);
    model.carry("a", "b", 1).unwrap();
    assert!(model.settle().is_empty());
    assert_eq!(
        model.wait("a"),
        Some(&Wait::NoneCurrent { best: "a".into() })
    );
    assert_eq!(model.overrule("", "a", DataChoice::UseDestination), ["a"]);
}

#[test]
fn a_restored_record_makes_no_half_filled_claim_current() {
    let mut model = Model::placed(&["a"]);
    model.carry("a", "b", ALL_STEPS).unwrap();
    let backup = model.record.clone();
    model.place(&["b"]);
    model.carry("b", "c", ALL_STEPS).unwrap();
    model.place(&["c"]);
    model.carry("c", "b", 0).unwrap();
    model.record = backup;
    model.member("c").reading = Some(Reading::Down);
    assert!(model.place(&["b"]).is_empty());
}

#[test]
fn only_claims_whose_data_was_carried_may_be_overwritten() {
    assert!(Model::moved().mark("a").unwrap().replaceable);
    let mut model = Model::placed(&["a"]);
    model.placement = vec!["b"];
    assert_eq!(model.overrule("a", "b", DataChoice::LeaveBehind), ["b"]);
    assert!(!model.mark("a").unwrap().replaceable);
}

#[test]
fn a_second_member_gets_data_of_its_own() {
    let mut model = Model::moved();
    assert_eq!(model.place(&["a", "b"]), ["b"]);
    let mut hand_over = model.hand_over("b", "a", DataChoice::LeaveBehind);
    hand_over.keeps_source = true;
    model.take_steps(&hand_over, ALL_STEPS).unwrap();
    assert_eq!(model.settle(), ["a", "b"]);
    assert_ne!(model.mark("a").unwrap().id, model.mark("b").unwrap().id);
    assert_eq!(model.mark("b").unwrap().home, Home::EachMember);
}

#[test]
fn what_would_lose_data_is_refused() {
    let mut model = Model::placed(&["a", "b"]);
    assert!(matches!(model.carry("a", "b", 0), Err(Refused::Current(_))));

    let mut model = Model::moved();
    let outcome = model.carry("a", "c", ALL_STEPS);
    assert!(matches!(outcome, Err(Refused::NotCurrent { .. })));

    for data in [DataChoice::LeaveBehind, DataChoice::UseDestination] {
        let hand_over = model.hand_over("b", "c", data);
        let outcome = model.take_steps(&hand_over, ALL_STEPS);
        assert!(matches!(outcome, Err(Refused::HalfFilled { .. })));
    }
}
