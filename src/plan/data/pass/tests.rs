use serde_json::{Value, json};

use super::*;
use crate::{
    api::{ObjectKey, code::Reason, data::Location, decode, kinds, mark::Mark},
    plan::data::{
        hand_over::Holding,
        standby_copy::{CopiedClaim, StandbyCopy},
        stop::stopping,
    },
};

/// A pass from a, whose claim has generation 4, to a standby that has a copy of it.
fn flow_with(change: &Value) -> Result<(), Reason> {
    let mut case = json!({
        "source": {"id": "x", "generation": 4, "uid": "old"},
        "standby": {"id": "x", "generation": 0, "superseded": true, "replaceable": true},
        "copied": {"id": "x", "generation": 4, "sourceUid": "old"},
        "location": {"id": "x", "generation": 4, "member": "a"},
    });
    json_patch::merge(&mut case, change);
    let standby: Option<Mark> = decode(&case["standby"]).unwrap();
    let copied: Option<CopiedClaim> = decode(&case["copied"]).unwrap();
    let location: Location = decode(&case["location"]).unwrap();
    let flow = Flow {
        claim: &ObjectKey::new("shop", "data-db-0"),
        from: "a",
        to: "b",
        source: &decode(&case["source"]).unwrap(),
        standby: standby.as_ref(),
        copied: copied.as_ref(),
        locations: &[location],
    };
    flow.check().map_err(|objection| objection.reason)
}

#[test]
fn data_flows_from_its_current_claims_also_after_a_move() {
    for change in [
        json!({}),
        json!({"standby": null, "copied": null}),
        json!({"standby": {"generation": 3}, "copied": null}),
        json!({"copied": {"generation": 3, "sourceUid": "in c"}}),
        json!({"location": {"withoutData": true}}),
        json!({"location": {"withoutData": true}, "standby": {"generation": 3}, "copied": null}),
    ] {
        assert_eq!(flow_with(&change), Ok(()), "{change}");
    }
}

#[test]
fn nothing_flows_from_a_former_source_or_from_one_that_began_anew() {
    for change in [
        json!({"source": {"superseded": true}}),
        json!({"location": {"generation": 5, "member": "c"}}),
        json!({"standby": {"generation": 5}, "copied": null}),
        json!({"standby": {"generation": 4, "superseded": false}}),
        json!({"copied": {"generation": 5}}),
        json!({"source": {"uid": "new"}}),
        json!({"source": {"id": "y", "generation": 1}}),
        json!({"location": {"withoutData": true}, "copied": {"generation": 3}}),
        json!({"location": {"withoutData": true}, "standby": {"generation": 2}, "copied": null}),
    ] {
        assert_eq!(
            flow_with(&change),
            Err(Reason::SourceNotCurrent),
            "{change}"
        );
    }
}

#[test]
fn claims_with_writes_that_were_left_behind_are_not_overwritten() {
    let change = json!({"standby": {"generation": 3, "replaceable": false}, "copied": null});
    assert_eq!(flow_with(&change), Err(Reason::Unprotected));
}

#[test]
fn the_claims_of_one_pod_are_of_one_moment() {
    let held = |kind: &str, claims: Value| -> Holding {
        decode(json!({"workload": {"kind": kind}, "claims": claims, "home": "One"})).unwrap()
    };
    let set = |claims| held("statefulsets.apps", claims);
    let backup = held("cronjobs.batch", json!({"named": ["data-0", "dump"]}));
    let web = held("deployments.apps", json!({"named": ["data-0", "dump"]}));
    let single = set(json!({"prefixes": ["data-"]}));
    for (workloads, expected) in [
        (vec![single.clone()], "data-0 | data-1"),
        (
            vec![set(json!({"prefixes": ["data-", "wal-"]}))],
            "data-0 wal-0 | data-1 wal-1",
        ),
        (
            vec![set(json!({"prefixes": ["data-"], "named": ["shared"]}))],
            "data-0 data-1 shared",
        ),
        (vec![single.clone(), backup.clone()], "data-0 | dump"),
        (vec![backup], "data-0 dump"),
        (vec![single, web], "data-1 | data-0 dump"),
    ] {
        let mut claims = Vec::from_iter(expected.split([' ', '|']).filter(|word| !word.is_empty()));
        claims.sort_unstable();
        let sets = of_one_moment(&claims, &workloads);
        let sets = Vec::from_iter(sets.iter().map(|set| set.join(" ")));
        assert_eq!(sets.join(" | "), expected);
    }
}

#[test]
fn an_update_voids_a_pass_and_a_scale_or_its_own_stop_does_not() {
    let kind = &kinds::STATEFUL_SET;
    let before = json!({
        "metadata": {"uid": "1", "generation": 3},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [{"image": "db:1"}]}}},
    });
    let stop = stopping(kind, &before).unwrap();
    let template = |change: Value| json!({"spec": {"template": change}});
    let upgrade = template(json!({"spec": {"containers": [{"image": "db:2"}]}}));
    let restart = template(json!({"metadata": {"annotations": {"restarted": "now"}}}));
    let next = json!({"metadata": {"generation": 4}});
    let scale = json!({"spec": {"replicas": 2}});
    let replace = json!({"metadata": {"uid": "2"}});
    for (changes, has_stopped, continues) in [
        (vec![], false, true),
        (vec![&next, &scale], false, true),
        (vec![&next, &stop], true, true),
        (vec![&next], false, false),
        (vec![&replace], false, false),
        (vec![&next, &scale, &restart], false, false),
        (vec![&next, &stop, &upgrade], true, false),
    ] {
        let mut after = before.clone();
        for change in changes {
            json_patch::merge(&mut after, change);
        }
        let of = |live| Fingerprint::of(kind, Some(live), true);
        let found = of(&after).continues(&of(&before), kind, has_stopped);
        assert_eq!(found, continues, "{after}");
    }
}

#[test]
fn the_other_workloads_keep_their_part_of_a_copy() {
    let held = |name: &str, claims: Value| -> Holding {
        decode(json!({"workload": {"name": name}, "claims": claims, "home": "One"})).unwrap()
    };
    let claim = |name: &str| CopiedClaim {
        name: name.to_owned(),
        uid: name.to_owned(),
        ..CopiedClaim::default()
    };
    let db = held("db", json!({"prefixes": ["data-"]}));
    let copy = StandbyCopy {
        workloads: vec![
            db.clone(),
            held("web", json!({"named": ["uploads"]})),
            held("backup", json!({"named": ["data-0", "dump"]})),
        ],
        claims: ["data-0", "data-1", "uploads", "dump"].map(claim).into(),
        ..StandbyCopy::default()
    };
    for (claims, workloads, expected) in [
        (vec!["uploads"], vec![], Some("data-0 data-1 dump")),
        (vec!["data-0"], vec![], Some("uploads")),
        (vec!["new"], vec![db], Some("data-0 uploads dump")),
        (vec!["data-0", "uploads"], vec![], None),
    ] {
        let rest = copy.without(&claims, &workloads);
        let rest = rest.map(|rest| rest.claim_uids().join(" "));
        assert_eq!(rest.as_deref(), expected, "{claims:?}");
    }
}
