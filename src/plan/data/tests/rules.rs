//! Who runs, waits and is stopped.

use super::model::*;
use crate::{
    api::{
        data::{ClaimNames, DataStatus},
        mark::Home,
        moves::DataChoice,
    },
    plan::data::{
        case::{Freeze, Recording},
        sight::Reading,
        wait::Wait,
    },
};

const NOWHERE: [&str; 0] = [];

#[test]
fn nothing_starts_before_its_record_is_stored() {
    let mut model = Model::empty();
    model.placement = vec!["a"];
    model.step();
    assert_eq!(model.wait("a"), Some(&Wait::Checking));
    assert_eq!(model.record.as_ref().unwrap().home, Home::One);
    assert_eq!(model.settle(), ["a"]);
    assert_eq!(model.mark("a").unwrap().generation, 1);
}

#[test]
fn a_replacement_waits_and_only_a_workload_with_data_in_each_member_gains_one() {
    let added = Wait::Added {
        homes: names(&["a"]),
    };
    type Row<'a> = (&'a [&'a [&'static str]], &'a [&'a str], Option<Wait>);
    let rows: [Row; 8] = [
        (&[&["a"], &["c"]], &["a"], Some(elsewhere("a", true))),
        (&[&["a"], &[], &["c"]], &["a"], Some(elsewhere("a", true))),
        (&[&["a"], &["c"], &["a"]], &["a"], None),
        (&[&["a"], &["a", "c"]], &["a"], Some(added)),
        (&[&["a", "b"], &["a", "b", "c"]], &["a", "b", "c"], None),
        (
            &[&["a", "b"], &["a", "c"]],
            &["a", "b"],
            Some(elsewhere("b", true)),
        ),
        (&[&["a", "b"], &["a"], &["a", "c"]], &["a", "c"], None),
        (
            &[&["a", "c"], &["a"], &["c"]],
            &["a"],
            Some(elsewhere("a", false)),
        ),
    ];
    for (placements, running, wait_in_c) in rows {
        let mut model = Model::empty();
        for placement in placements {
            model.place(placement);
        }
        assert_eq!(model.running(), running, "{placements:?}");
        assert_eq!(model.wait("c"), wait_in_c.as_ref(), "{placements:?}");
    }
}

#[test]
fn each_member_has_an_id_of_its_own() {
    let model = Model::placed(&["a", "b"]);
    assert_ne!(model.mark("a").unwrap().id, model.mark("b").unwrap().id);
    assert_eq!(model.mark("a").unwrap().home, Home::EachMember);
}

#[test]
fn the_marks_outlive_the_object_the_record_and_an_old_backup() {
    let backup = Model::placed(&["a"]);
    for record in [None, backup.record.clone(), Model::moved().record] {
        let mut model = Model::moved();
        model.prune();
        model.record = record;
        model.status = backup.status.clone();
        assert_eq!(model.place(&["a"]), ["b"]);
        assert_eq!(model.wait("a"), Some(&elsewhere("b", true)));
        assert_eq!(Vec::from_iter(&model.status.left_behind), ["a"]);
    }
}

#[test]
fn superseded_claims_are_known_as_such_while_the_current_ones_cannot_be_read() {
    let mut model = Model::moved();
    model.prune();
    model.record = Model::placed(&["a"]).record;
    model.member("b").reading = Some(Reading::Down);
    assert_eq!(model.place(&["a"]), NOWHERE);
    assert_eq!(
        model.wait("a"),
        Some(&Wait::NoneCurrent { best: "a".into() })
    );
    assert_eq!(model.overrule("", "a", DataChoice::UseDestination), ["a"]);
}

#[test]
fn an_unread_member_blocks_a_start_if_it_is_named_or_about_to_be_listed_and_stops_nothing() {
    for (member, reading, wait) in [
        ("a", Reading::Down, Some(Wait::Unread(names(&["a"])))),
        ("a", Reading::Refused, Some(Wait::Unread(names(&["a"])))),
        ("c", Reading::Down, None),
        ("c", Reading::Awaited, Some(Wait::Checking)),
        ("c", Reading::Overdue, Some(Wait::Unread(names(&["c"])))),
    ] {
        let mut model = Model::moved();
        assert_eq!(model.set_reading(member, Some(reading)), ["b"]);
        assert_eq!(model.wait("b"), None);
        model.prune();
        assert_eq!(model.place(&["b"]).is_empty(), wait.is_some());
        assert_eq!(model.wait("b"), wait.as_ref(), "{member} {reading:?}");
    }
}

#[test]
fn a_person_can_overrule_an_unread_member() {
    let mut model = Model::moved();
    model.member("a").reading = Some(Reading::Down);
    model.prune();
    assert_eq!(model.place(&["b"]), NOWHERE);
    assert_eq!(model.overrule("", "b", DataChoice::UseDestination), ["b"]);
}

#[test]
fn a_member_that_has_left_blocks_only_with_the_current_data() {
    let mut model = Model::moved();
    model.members.remove("a");
    model.prune();
    assert_eq!(model.place(&["b"]), ["b"]);
    model.members.remove("b");
    assert_eq!(model.place(&["c"]), NOWHERE);
    assert_eq!(model.wait("c"), Some(&elsewhere("b", false)));
    assert_eq!(model.overrule("b", "c", DataChoice::LeaveBehind), ["c"]);
}

#[test]
fn only_a_failover_leaves_a_lost_member_and_that_is_stopped_when_it_is_back() {
    let mut model = Model::placed(&["a"]);
    model.set_reading("a", Some(Reading::Down));
    assert_eq!(model.place(&["b"]), NOWHERE);
    model.failed_over.insert("a".into());
    assert_eq!(model.settle(), ["b"]);

    // As a policy with `rebalance` would have it.
    model.failed_over.clear();
    model.placement = vec!["a"];
    assert_eq!(model.set_reading("a", None), ["b"]);
    assert_eq!(model.members["a"].copy, CopyState::Stopped);
    let old = model.mark("a").unwrap();
    assert!(old.superseded && !old.replaceable, "{old:?}");
}

#[test]
fn no_failover_interrupts_a_move_or_lands_on_half_of_the_data() {
    for (freeze, is_half_filled) in [(Some(Freeze::Move), false), (None, true)] {
        let mut model = Model::placed(&["a"]);
        if is_half_filled {
            model.carry("a", "b", 0).unwrap();
        }
        model.freeze = freeze;
        model.member("a").reading = Some(Reading::Down);
        model.failed_over.insert("a".into());
        assert_eq!(model.place(&["b"]), NOWHERE);
    }
}

#[test]
fn a_member_that_comes_back_empty_waits_while_another_has_older_claims() {
    let mut model = Model::moved();
    model.member("b").claim = None;
    model.member("b").copy = CopyState::Unknown;
    assert_eq!(model.settle(), NOWHERE);
    assert_eq!(
        model.wait("b"),
        Some(&Wait::NoneCurrent { best: "a".into() })
    );
}

#[test]
fn it_begins_anew_only_once_all_its_claims_are_gone() {
    let mut model = Model::moved();
    model.prune();
    model.member("b").claim = None;
    assert_eq!(model.place(&["b"]), NOWHERE);
    assert_eq!(
        model.wait("b"),
        Some(&Wait::NoneCurrent { best: "a".into() })
    );
    model.member("a").claim = None;
    assert_eq!(model.place(&["b", "c"]), ["b", "c"]);
}

#[test]
fn a_restored_record_of_claims_that_are_gone_starts_nothing_while_a_member_is_unread() {
    let mut model = Model::moved();
    model.member("a").claim = None;
    model.record = Model::placed(&["a"]).record;
    model.member("b").reading = Some(Reading::Down);
    assert_eq!(model.place(&["a"]), NOWHERE);
    assert_eq!(model.wait("a"), Some(&Wait::Unread(names(&["b"]))));
    assert_eq!(model.set_reading("b", None), ["b"]);
}

#[test]
fn a_member_that_joins_again_under_another_name_keeps_its_data() {
    let mut model = Model::placed(&["a"]);
    let cluster = model.members.remove("a").unwrap();
    model.members.insert("d", cluster);
    assert_eq!(model.place(&["d"]), ["d"]);
    assert!(!model.mark("d").unwrap().superseded);
}

#[test]
fn a_claim_of_the_same_name_in_another_workloads_home_is_neither_used_nor_given_up() {
    let mut neighbour = Model::placed(&["b"]);
    let mut model = Model::placed(&["a"]);
    model.other_record = neighbour.record.clone();
    model.member("b").claim = neighbour.member("b").claim.clone();
    assert_eq!(model.place(&["b"]), ["a"]);

    model.placement = vec!["c"];
    assert_eq!(model.overrule("a", "c", DataChoice::LeaveBehind), ["c"]);
    assert_eq!(model.mark("b"), neighbour.mark("b"));
}

#[test]
fn a_new_claim_beside_current_ones_is_marked() {
    let mut model = Model::moved();
    model.member("b").claim = None;
    assert_eq!(model.settle(), ["b"]);
    assert_eq!(model.mark("b").unwrap().generation, 2);
}

#[test]
fn a_workload_that_shares_a_claim_goes_by_the_others_record() {
    let database = Model::moved();
    let mut job = Model::empty();
    job.other_record = database.record;
    job.member("b").reading = Some(Reading::Down);
    assert_eq!(job.place(&["a"]), NOWHERE);
    assert_eq!(job.wait("a"), Some(&elsewhere("b", false)));
    assert_eq!(job.record, None);
}

#[test]
fn a_name_is_a_sets_claim_only_with_an_ordinal() {
    let set = ClaimNames {
        prefixes: ["data-db-".to_owned()].into(),
        ..ClaimNames::default()
    };
    for (name, is_its) in [
        ("data-db-0", true),
        ("data-db-12", true),
        ("data-db-", false),
        ("data-db-1-0", false),
        ("data-db-old", false),
    ] {
        let naming = ClaimNames {
            named: [name.to_owned()].into(),
            ..ClaimNames::default()
        };
        assert_eq!(set.has(name), is_its, "{name}");
        assert_eq!(naming.overlaps(&set), is_its, "{name}");
    }
}

/// It runs in b on unmarked claims, and a has older ones.
fn before_marks() -> Model {
    let mut model = Model::empty();
    model.make_claim("a");
    model.make_claim("b");
    model.member("b").copy = CopyState::Running;
    model
}

#[test]
fn an_upgrade_marks_what_an_earlier_move_left_behind() {
    let mut model = before_marks();
    let uid = model.members["a"].claim.as_ref().unwrap().uid.clone();
    model.moved.copied_claims.insert("a".into(), [uid].into());
    model.status = DataStatus {
        members: ["b".to_owned()].into(),
        left_behind: ["a".to_owned()].into(),
        ..DataStatus::default()
    };
    assert_eq!(model.place(&["b"]), ["b"]);
    let [old, new] = ["a", "b"].map(|member| model.mark(member).unwrap());
    assert!(old.superseded && old.replaceable && !new.superseded);
    assert!(old.id == new.id && old.generation < new.generation);
}

#[test]
fn where_it_runs_counts_before_a_restored_status() {
    let mut model = before_marks();
    model.status.members.insert("a".into());
    assert_eq!(model.place(&["a"]), ["b"]);
    assert_eq!(model.wait("a"), Some(&elsewhere("b", true)));
}

#[test]
fn the_marks_do_alone_on_a_host_that_cannot_store_records() {
    let mut model = Model::empty();
    model.recording = Recording::Impossible;
    assert_eq!(model.place(&["a", "b"]), ["a", "b"]);
    assert_eq!(model.place(&["a", "c"]), ["a", "b"]);
    assert_eq!(model.place(&["a"]), ["a"]);
    assert_eq!(model.place(&["a", "c"]), ["a", "c"]);

    let mut model = Model::empty();
    model.recording = Recording::Impossible;
    model.place(&["a"]);
    model.prune();
    assert_eq!(model.place(&["b"]), ["a"]);
}

#[test]
fn an_old_record_starts_nothing_empty_while_the_data_may_be_in_an_unread_member() {
    for (placement, running) in [(&["a"][..], &[][..]), (&["a", "c"][..], &["c"][..])] {
        let mut model = Model::placed(placement);
        let backup = model.record.clone();
        model.carry("a", "b", ALL_STEPS).unwrap();
        model.prune();
        model.record = backup;
        model.member("a").claim = None;
        model.member("b").reading = Some(Reading::Down);
        assert_eq!(model.place(placement), running);
        assert_eq!(model.wait("a"), Some(&Wait::Unread(names(&["b"]))));
    }
}
