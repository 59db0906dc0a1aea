use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Cause, Content, Evidence, Fate, Owner, Removal, User,
    fate::Delay,
    guard::{GuardState, UnwantedCopy},
    replacements::{Running, awaited},
};
use crate::{
    api::{
        Meta,
        code::Code,
        config::{DeletionGuard, Scope},
        federated::FederatedObject,
        kinds, names,
    },
    plan::{HeldData, Hold, Why, placement::tests::Case},
};

const DESELECTED: Cause = Cause::Deselected(Why::DoesNotMatch);

fn metadata(value: Value) -> Meta {
    serde_json::from_value(value).unwrap()
}

fn word(fate: &Fate) -> &'static str {
    match fate {
        Fate::Delete => "delete",
        Fate::Release(_) => "release",
        Fate::Held(Hold::DeletionGuard { .. }) => "delay",
        Fate::Held(hold) if hold.is_lasting() => "keep",
        Fate::Held(_) => "wait",
    }
}

#[test]
fn a_namespace_is_judged_by_its_contents() {
    let managed = json!({"labels": {names::MANAGED: "true"}});
    let child = json!({"labels": {names::MANAGED: "true"}, "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": "1", "controller": true}]});
    let annotated = |key: &str, value: &str| Some(json!({"annotations": {key: value}}));
    let claim = &kinds::PERSISTENT_VOLUME_CLAIM;
    let map = &kinds::CONFIG_MAP;
    for (kind, copy, owner, when_deselected, when_deleted) in [
        (map, json!({}), None, "delete", "delete"),
        (map, child, None, "delete", "delete"),
        (
            map,
            json!({"annotations": {names::ORPHANED: "true"}}),
            None,
            "keep",
            "release",
        ),
        (map, managed.clone(), Some(json!({})), "wait", "delete"),
        (
            map,
            managed.clone(),
            annotated(names::PAUSED, "true"),
            "keep",
            "release",
        ),
        (
            map,
            managed.clone(),
            annotated(names::ORPHAN, "true"),
            "keep",
            "release",
        ),
        (
            map,
            managed.clone(),
            annotated(names::KEEP_WHEN_DESELECTED, "true"),
            "keep",
            "delete",
        ),
        (claim, json!({}), None, "keep", "delete"),
        (claim, managed.clone(), Some(json!({})), "keep", "release"),
        (
            claim,
            managed.clone(),
            annotated(names::KEEP_WHEN_DESELECTED, "false"),
            "wait",
            "release",
        ),
        (
            claim,
            managed,
            Some(json!({"deletionTimestamp": Timestamp::UNIX_EPOCH})),
            "wait",
            "delete",
        ),
    ] {
        let case = format!("{kind} {copy} {owner:?}");
        let owner = owner.map(|owner| FederatedObject {
            metadata: metadata(owner),
            ..FederatedObject::default()
        });
        let owner = owner.map(|owner| Owner::of(kind, &owner, "a"));
        let contents = Content::of(&kinds::NAMESPACE, kind, &metadata(copy), owner)
            .into_iter()
            .collect();
        let evidence = Evidence {
            contents,
            ..Evidence::default()
        };
        let fate =
            |cause| word(&Removal::new(&kinds::NAMESPACE, &Meta::default(), cause).fate(&evidence));
        assert_eq!(
            [fate(DESELECTED), fate(Cause::Deleted)],
            [when_deselected, when_deleted],
            "{case}"
        );
    }
}

#[test]
fn what_will_start_no_container_again_uses_nothing() {
    let pod = json!({"volumes": [{"configMap": {"name": "settings"}}]});
    let of_deployment = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "1", "controller": true}]);
    let replica_set = |replicas| json!({"metadata": {"ownerReferences": of_deployment}, "spec": {"replicas": replicas, "template": {"spec": pod}}});
    let job = |status| json!({"metadata": {}, "spec": {"template": {"spec": pod}}, "status": {"conditions": [{"type": "Complete", "status": status}]}});
    for (kind, object, uses_it) in [
        (kinds::POD, json!({"metadata": {}, "spec": pod}), true),
        (
            kinds::POD,
            json!({"metadata": {"deletionTimestamp": Timestamp::UNIX_EPOCH}, "spec": pod}),
            true,
        ),
        (
            kinds::POD,
            json!({"metadata": {}, "spec": pod, "status": {"phase": "Succeeded"}}),
            false,
        ),
        (kinds::REPLICA_SET, replica_set(1), true),
        (kinds::REPLICA_SET, replica_set(0), false),
        (kinds::JOB, job("False"), true),
        (kinds::JOB, job("True"), false),
    ] {
        let copy = json!({"metadata": {"name": "settings"}});
        let user = User::of(&kind, &object).filter(|user| user.uses(&kinds::CONFIG_MAP, &copy));
        assert_eq!(user.is_some(), uses_it, "{kind} {object}");
    }
}

/// The deletion guard's state for the copy in `b`, which the placement leaves out, when one change dooms `count` copies.
fn brake_in_b(placement: Value, status: Value, count: usize) -> GuardState {
    let body =
        json!({"metadata": {"generation": 2}, "spec": {"placement": placement}, "status": status});
    let case = Case::new(&kinds::CONFIG_MAP, body);
    let unwanted = UnwantedCopy {
        guard: &DeletionGuard::default(),
        is_namespace: false,
        object: &case.object,
        plan: &case.plan(Scope::Namespaced, None),
        member: &case.members[1],
        was_written: false,
        now: Timestamp::from_second(100).unwrap(),
    };
    match unwanted.state(None) {
        GuardState::Uncounted => unwanted.after_count(count),
        state => state,
    }
}

#[test]
fn only_what_nobody_may_have_meant_is_braked() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let edge = json!({"clusterSelector": {"matchLabels": {"tier": "edge"}}});
    let nobody = json!({"clusterSelector": {"matchLabels": {"tier": "egde"}}});
    let status =
        |generation| json!({"observedGeneration": generation, "clusters": [{"name": "b"}]});
    let edited = status(1);
    let unedited = status(2);
    let digest = Case::new(&kinds::CONFIG_MAP, json!({"spec": {"placement": edge}}))
        .plan(Scope::Namespaced, None)
        .placement_digest;
    let template_edited =
        json!({"observedGeneration": 1, "placementDigest": digest, "clusters": [{"name": "b"}]});
    let delayed = |second| json!({"observedGeneration": 2, "clusters": [{"name": "b", "delayedSince": at(second)}]});
    for (placement, status, count, state) in [
        (&edge, unedited.clone(), 10, GuardState::Off),
        (&edge, unedited, 11, GuardState::On(at(100))),
        (&edge, edited.clone(), 11, GuardState::Off),
        (&edge, template_edited, 11, GuardState::On(at(100))),
        (&nobody, edited.clone(), 1, GuardState::On(at(100))),
        (
            &json!({"clusters": [{"name": "typo"}]}),
            edited.clone(),
            1,
            GuardState::On(at(100)),
        ),
        (
            &json!({"clusters": [{"name": "a"}]}),
            edited.clone(),
            11,
            GuardState::Off,
        ),
        (
            &json!({"clusters": []}),
            edited.clone(),
            11,
            GuardState::Off,
        ),
        (&json!({}), edited, 11, GuardState::Off),
        // As restored before its policy.
        (&json!({}), json!({}), 1, GuardState::On(at(100))),
        (&edge, delayed(41), 1, GuardState::On(at(41))),
        (&edge, delayed(40), 1, GuardState::Released(at(40))),
    ] {
        assert_eq!(
            brake_in_b(placement.clone(), status.clone(), count),
            state,
            "{placement} {status} {count}"
        );
    }
}

#[test]
fn a_serving_copy_waits_only_for_members_that_were_added() {
    let copy = |ready| Running::Copy { asked: 2, ready };
    for (entries, in_a, in_b, waits) in [
        (json!([{"name": "b"}]), Running::Nothing, copy(2), true),
        (
            json!([{"name": "a", "arriving": true}, {"name": "b"}]),
            copy(1),
            copy(2),
            true,
        ),
        (
            json!([{"name": "a", "arriving": true}, {"name": "b"}]),
            copy(2),
            copy(2),
            false,
        ),
        (
            json!([{"name": "a"}, {"name": "b"}]),
            copy(0),
            copy(2),
            false,
        ),
        (json!([{"name": "b"}]), Running::Nothing, copy(0), false),
        // No status knows of the replicas in b.
        (json!([{"name": "a"}]), copy(1), copy(2), true),
    ] {
        let body = json!({"spec": {"placement": {"clusters": [{"name": "a"}]}}, "status": {"clusters": entries}});
        let case = Case::new(&kinds::DEPLOYMENT, body);
        let running = |member: &str| if member == "a" { in_a } else { in_b };
        let awaited = awaited(&case.object, &case.plan(Scope::Namespaced, None), running);
        assert_eq!(awaited == ["a"], waits, "{entries} {in_a:?} {in_b:?}");
    }
}

#[test]
fn of_several_holds_the_first_counts() {
    let pod = json!({"metadata": {"name": "web"}, "spec": {}});
    let mut evidence = Evidence {
        data: HeldData::Claims,
        users: User::of(&kinds::POD, &pod).into_iter().collect(),
        ..Evidence::default()
    };
    let mut removal = Removal {
        delay: Some(Delay { until: None }),
        replacements: vec!["b".into()],
        unknown_users: Some("jobs.batch".into()),
        ..Removal::new(&kinds::DEPLOYMENT, &Meta::default(), DESELECTED)
    };
    let mut seen = Vec::new();
    while let Fate::Held(hold) = removal.fate(&evidence) {
        match hold {
            Hold::DeletionGuard { .. } => removal.delay = None,
            Hold::Replacements(_) => removal.replacements.clear(),
            Hold::UnknownUsers(_) => removal.unknown_users = None,
            Hold::Claims => evidence.data = HeldData::None,
            Hold::Used { .. } => evidence.users.clear(),
            _ => panic!("nothing here calls for {hold:?}"),
        }
        seen.push((hold.code(), hold.is_on_purpose(), hold.command()));
    }
    assert_eq!(
        seen,
        [
            (Code::DeletionDelayed, true, Some("kubefedctl confirm")),
            (Code::WaitingForRemoval, true, None),
            (Code::WaitingForRemoval, false, None),
            (Code::KeptWhenDeselected, true, None),
            (Code::WaitingForRemoval, true, None),
        ]
    );
}

#[test]
fn only_a_users_own_deletion_takes_claims_along() {
    let owning = Evidence {
        owns_claims: true,
        ..Evidence::default()
    };
    let pruned = json!({names::PRUNED: "true"});
    let with_data = json!({names::PRUNED: "true", names::KEEP_CLAIMS: "false"});
    let opted_out = json!({names::KEEP_WHEN_DESELECTED: "false"});
    for (cause, annotations, of_a_set, of_another) in [
        (DESELECTED, json!({}), "retain", "keep"),
        (DESELECTED, opted_out, "retain", "keep"),
        (
            Cause::Deselected(Why::NotInRevision),
            json!({}),
            "retain",
            "keep",
        ),
        (Cause::Unjoined, json!({}), "keep", "keep"),
        (Cause::Deleted, pruned, "retain", "release"),
        (
            Cause::Deleted,
            json!({names::KEEP_CLAIMS: "true"}),
            "retain",
            "release",
        ),
        (Cause::Deleted, with_data, "delete", "delete"),
        (Cause::Deleted, json!({}), "delete", "delete"),
    ] {
        let owner = metadata(json!({"annotations": annotations}));
        let outcomes = [kinds::STATEFUL_SET, kinds::JOB].map(|kind| {
            let removal = Removal::new(&kind, &owner, cause);
            match removal.fate(&owning) {
                Fate::Delete if removal.retains_claims() => "retain",
                fate => word(&fate),
            }
        });
        assert_eq!(outcomes, [of_a_set, of_another], "{cause:?} {annotations}");
    }
    let at_home = Evidence {
        is_irreplaceable: true,
        ..Evidence::default()
    };
    let claim = Removal::new(
        &kinds::PERSISTENT_VOLUME_CLAIM,
        &Meta::default(),
        DESELECTED,
    );
    assert_eq!(claim.fate(&at_home), Fate::Held(Hold::Volume));
}
