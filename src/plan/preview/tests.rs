use std::sync::Arc;

use serde_json::{Value, json};

use super::{Collection, Goal, Planned, Snapshot, Usages};
use crate::{
    api::{
        Meta, Resource, decode, federated::FederatedObject, kinds, names,
        type_config::FederatedType,
    },
    plan::{
        hold::{Hold, WaveWait},
        named_by,
    },
};

fn wrapping(target: &Resource) -> FederatedType {
    FederatedType::wrapping(
        target,
        names::DEFAULT_FEDERATED_GROUP,
        names::DEFAULT_FEDERATED_VERSION,
    )
}

/// Members `a` (env=prod) and `b`, with no FederatedNamespace to limit anything.
fn host() -> Snapshot {
    let member = |name: &str, labels: Value| {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let member = json!({"metadata": {"name": name, "labels": labels}, "status": status});
        Arc::new(decode(&member).unwrap())
    };
    let targets = [kinds::CONFIG_MAP, kinds::DEPLOYMENT, kinds::JOB];
    Snapshot {
        partial: true,
        members: vec![member("a", json!({"env": "prod"})), member("b", json!({}))],
        collections: targets
            .iter()
            .map(wrapping)
            .map(Collection::empty)
            .collect(),
        ..Snapshot::default()
    }
}

/// Stores an object in `shop` that goes to `a`, unless the changes say otherwise.
fn put(snapshot: &mut Snapshot, target: &Resource, name: &str, changes: Value) {
    let mut collections = snapshot.collections.iter_mut();
    let collection = collections
        .find(|collection| collection.kind.target.is(target))
        .unwrap();
    let mut object = json!({
        "kind": collection.kind.federated.kind,
        "metadata": {"namespace": "shop", "name": name, "generation": 1},
        "spec": {"template": {}, "placement": {"clusterSelector": {"matchLabels": {"env": "prod"}}}},
    });
    json_patch::merge(&mut object, &changes);
    let object: FederatedObject = serde_json::from_str(&object.to_string()).unwrap();
    collection.objects.insert(object.metadata.key(), object);
}

/// The status of a first generation that is ready, with this one entry.
fn status(entry: Value) -> Value {
    let conditions = ["Propagation", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
    json!({"observedGeneration": 1, "conditions": conditions, "clusters": [entry]})
}

fn ask<T>(snapshot: &Snapshot, name: &str, question: impl FnOnce(&Planned) -> T) -> T {
    let plans = snapshot.plans(&Usages::default());
    question(
        plans
            .iter()
            .find(|planned| planned.key().name == name)
            .unwrap(),
    )
}

#[test]
fn a_preview_can_be_held_across_an_await() {
    fn is_shareable<T: Send + Sync>(plans: &[T]) -> usize {
        plans.len()
    }
    assert_eq!(is_shareable(&host().plans(&Usages::default())), 0);
}

#[test]
fn finished_jobs_add_nothing_to_the_count_of_the_deletion_guard() {
    for (finished, is_delayed) in [("1", false), ("", true)] {
        let mut snapshot = host();
        snapshot.config.deletion_guard.threshold = 10;
        for number in 0..8 {
            let in_b = json!({"status": status(json!({"name": "b"}))});
            put(
                &mut snapshot,
                &kinds::DEPLOYMENT,
                &format!("web-{number}"),
                in_b,
            );
        }
        for number in 0..3 {
            let in_b = json!({"status": status(json!({"name": "b", "finished": finished}))});
            put(&mut snapshot, &kinds::JOB, &format!("job-{number}"), in_b);
        }
        let goal = ask(&snapshot, "web-0", |planned| {
            planned.goal(&snapshot.members[1])
        });
        let Goal::Remove(_, removal) = goal else {
            panic!("the copy in b is not wanted");
        };
        assert_eq!(removal.delay.is_some(), is_delayed, "{finished:?}");
    }
}

#[test]
fn an_edit_waits_for_a_lower_wave_that_is_edited_with_it() {
    let in_wave = |wave: &str, generation: i64| {
        let metadata = json!({"generation": generation, "labels": {names::APP: "shop"}, "annotations": {names::WAVE: wave}});
        json!({"metadata": metadata, "status": status(json!({"name": "a"}))})
    };
    let for_the_job = Hold::Wave(WaveWait::Unready {
        kind: "jobs.batch".into(),
        wave: 0,
    });
    for (job, web, hold) in [(2, 2, Some(for_the_job)), (1, 2, None), (2, 1, None)] {
        let mut snapshot = host();
        put(&mut snapshot, &kinds::JOB, "migrate", in_wave("0", job));
        put(&mut snapshot, &kinds::DEPLOYMENT, "web", in_wave("1", web));
        let said = ask(&snapshot, "web", |planned| {
            planned.hold(&snapshot.members[0])
        });
        assert_eq!(said, hold, "generations {job} and {web}");
    }
}

#[test]
fn an_unreadable_policy_harms_only_what_it_could_reach() {
    let mut snapshot = host();
    put(&mut snapshot, &kinds::CONFIG_MAP, "near", json!({}));
    put(
        &mut snapshot,
        &kinds::CONFIG_MAP,
        "far",
        json!({"metadata": {"namespace": "blog"}}),
    );
    let policy = ("OverridePolicy".to_owned(), Meta::named("shop", "odd"));
    snapshot.policies.unreadable.push(policy);
    let goal = |name| {
        ask(&snapshot, name, |planned| {
            planned.goal(&snapshot.members[0])
        })
    };
    assert!(matches!(goal("far"), Goal::Copy(_)));
    assert!(matches!(goal("near"), Goal::Fail(cause) if cause.contains("OverridePolicy/odd")));
}

#[test]
fn what_only_an_override_names_is_a_dependency() {
    let mut snapshot = host();
    let volumes = json!([{"name": "extra", "configMap": {"name": "extra"}}]);
    let patch = json!({"op": "add", "path": "/spec/template/spec/volumes", "value": volumes});
    let spec = json!({
        "template": {"spec": {"template": {"spec": {"containers": []}}}},
        "placement": {"clusterSelector": null},
        "overrides": [{"clusterName": "b", "clusterOverrides": [patch]}],
    });
    put(
        &mut snapshot,
        &kinds::DEPLOYMENT,
        "web",
        json!({"spec": spec}),
    );
    put(
        &mut snapshot,
        &kinds::CONFIG_MAP,
        "extra",
        json!({"spec": {"placement": null}}),
    );
    let policy = json!({
        "resourceSelectors": [{"kind": "FederatedDeployment"}],
        "placement": {"clusterSelector": {}},
        "propagateDependencies": true,
    });
    let policy = json!({"metadata": {"namespace": "shop", "name": "all"}, "spec": policy});
    snapshot.policies.propagation.push(decode(&policy).unwrap());

    for member in &snapshot.members {
        let name = &member.metadata.name;
        let is_taken_along = ask(&snapshot, "extra", |planned| planned.plan.selects(name));
        let named = ask(&snapshot, "web", |planned| {
            let spec = planned.object.read_spec().unwrap();
            named_by(
                planned.kind,
                &planned.object,
                &spec,
                member,
                &snapshot.policies,
            )
        });
        assert_eq!(is_taken_along, name == "b");
        assert_eq!(
            named.contains(&(kinds::CONFIG_MAP, "extra".into())),
            name == "b"
        );
    }
}
