use super::*;
use crate::support::{eventually, shared};

#[test]
fn status_record_finalizer_and_event_are_kubefeds() {
    let (fed, namespace) = (shared(), shared().namespace("exact"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    let template = json!({"metadata": {"annotations": {"team": "web"}}});
    let object = maps.create(
        &with(
            federated("ConfigMap", "web", json!({"template": template})),
            placed_in(&["a"]),
        ),
        "True a",
    );
    assert_eq!(
        object["metadata"]["finalizers"],
        json!(["kubefed.io/sync-controller"])
    );
    assert_eq!(
        (
            &object["metadata"]["generation"],
            &object["status"]["clusters"]
        ),
        (&json!(1), &json!([{"name": "a"}]))
    );
    let copy = maps.inside("a").require("web");
    assert_eq!(
        copy["metadata"]["labels"],
        json!({"kubefed.io/managed": "true"})
    );
    assert_eq!(copy["metadata"]["annotations"], json!({"team": "web"}));

    maps.wait_recorded("web", "a");
    let record = fed
        .host()
        .api("PropagatedVersion", &namespace)
        .require("configmap-web");
    let owner = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "name": "web", "uid": object["metadata"]["uid"]});
    assert_eq!(record["metadata"]["ownerReferences"], json!([owner]));
    assert_eq!(
        record["status"]["templateVersion"],
        super::takeover::digest(&template)
    );
    assert_eq!(
        record["status"]["overridesVersion"],
        "2979b7538b527abe06492021841caf47"
    );

    let events = fed.host().api("v1/Event", &namespace);
    let event = eventually("an Event", || {
        events
            .list()
            .into_iter()
            .find(|event| event["involvedObject"]["name"] == "web")
    });
    assert_eq!(
        [&event["reason"], &event["source"]["component"]],
        ["CreateInCluster", "federatedconfigmap-controller"]
    );
    assert_eq!(
        event["message"],
        format!("Creating ConfigMap \"{namespace}/web\" in cluster \"a\"")
    );
}

#[test]
fn drift_is_repaired_and_what_programs_add_stays() {
    let (fed, namespace) = (shared(), shared().namespace("drift"));
    let apps = Objects {
        fed,
        kind: "Deployment",
        namespace: &namespace,
    };
    apps.create(&with(deployment("web"), placed_in(&["a"])), "True a");
    let by = |manager| {
        fed.cluster("a")
            .as_manager(manager)
            .api("Deployment", &namespace)
    };
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": fed.cluster("a").api("Namespace", "").field(&namespace, "/metadata/uid")}]);
    by("operator").merge(
        "web",
        json!({"metadata": {"labels": {"tier": "x"}, "ownerReferences": owner}, "spec": {"minReadySeconds": 3}}),
    );
    let restarted = json!({"kubectl.kubernetes.io/restartedAt": "2026-01-02T03:04:05Z"});
    by("kubectl-rollout").merge(
        "web",
        json!({"spec": {"template": annotations(restarted.clone())}}),
    );
    by("kubectl-edit")
        .merge("web", json!({"metadata": {"annotations": {"note": "y"}}, "spec": {"replicas": 9, "paused": true}}));
    apps.inside("a").wait_until("web", "repaired", |copy| {
        copy["spec"]["replicas"] == 2 && copy["spec"]["paused"].is_null()
    });
    by("kubectl-label").merge("web", json!({"metadata": {"labels": {"by": "hand"}}}));
    apps.inside("a").wait_until("web", "unlabelled", |copy| {
        copy["metadata"]["labels"]["by"].is_null()
    });

    apps.edit(
        "web",
        json!({"spec": {"template": {"spec": {"replicas": 3}}}}),
        "True a",
    );
    let copy = apps.inside("a").require("web");
    assert_eq!(
        [&copy["spec"]["replicas"], &copy["spec"]["minReadySeconds"]],
        [3, 3]
    );
    assert_eq!(
        [
            &copy["metadata"]["labels"]["tier"],
            &copy["metadata"]["annotations"]["note"]
        ],
        ["x", "y"]
    );
    assert_eq!(
        [
            &copy["metadata"]["ownerReferences"],
            &copy["spec"]["template"]["metadata"]["annotations"]
        ],
        [&owner, &restarted]
    );

    apps.inside("a").delete("web");
    apps.inside("a").wait_until("web", "made again", |again| {
        again["metadata"]["uid"] != copy["metadata"]["uid"]
    });
}

#[test]
fn a_fight_is_named_in_status() {
    let (fed, namespace) = (shared(), shared().namespace("fight"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    maps.create(
        &with(config_map("web", "ours"), placed_in(&["a"])),
        "True a",
    );
    for _ in 0..4 {
        fed.cluster("a")
            .as_manager("rival")
            .api("ConfigMap", &namespace)
            .merge("web", json!({"data": {"key": "theirs"}}));
        maps.inside("a")
            .wait_until("web", "put back", |copy| copy["data"]["key"] == "ours");
    }
    assert_eq!(
        message(&maps.expect("web", "CheckClusters a=FieldConflict")),
        "\"rival\" keeps changing /data/key"
    );
    maps.edit(
        "web",
        annotations(json!({"kubefed.io/ignore-fields": "/data/key"})),
        "True a",
    );
    maps.inside("a")
        .merge("web", json!({"data": {"key": "theirs"}}));
    maps.wait_recorded("web", "a");
    assert_eq!(maps.inside("a").field("web", "/data/key"), "theirs");
}

#[test]
fn adoption_takes_over_just_the_wanted_fields_and_never_an_opted_out_object() {
    let (fed, namespace) = (shared(), shared().namespace("adopt"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    let existing = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"key": "1", "own": "2"}});
    let opted_out = with(
        existing.clone(),
        json!({"metadata": {"labels": {"kubefed.io/managed": "false"}}}),
    );
    let [_, b, c] =
        [("a", &existing), ("b", &opted_out), ("c", &existing)].map(|(member, object)| {
            fed.cluster(member)
                .as_manager("helm")
                .create(&namespace, object)
        });

    maps.create(
        &with(config_map("web", "1"), placed_in(&["a", "b"])),
        "CheckClusters a b=ManagedLabelFalse",
    );
    maps.edit(
        "web",
        json!({"spec": {"template": {"data": {"key": null, "new": "3"}}}}),
        "CheckClusters a b=ManagedLabelFalse",
    );
    assert_eq!(
        maps.inside("a").field("web", "/data"),
        json!({"own": "2", "new": "3"})
    );
    maps.on_host().delete("web");
    maps.on_host().wait_gone("web");
    assert_eq!(
        ["a", "b", "c"].map(|member| maps.inside(member).get("web")),
        [None, Some(b), Some(c)]
    );
}

#[test]
fn an_update_keeps_what_the_member_allocated_or_was_handed() {
    let (fed, namespace) = (shared(), shared().namespace("retain"));
    let [services, apps, secrets] = ["Service", "Deployment", "Secret"].map(|kind| Objects {
        fed,
        kind,
        namespace: &namespace,
    });
    let relabel = json!({"spec": {"template": {"metadata": {"labels": {"rev": "2"}}}}});

    let template = json!({"spec": {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": [{"port": 80}]}});
    services.create(
        &with(
            federated("Service", "web", json!({"template": template})),
            placed_in(&["a"]),
        ),
        "True a",
    );
    let allocated = services.inside("a").field("web", "/spec");
    services.edit("web", relabel.clone(), "True a");
    assert_eq!(services.inside("a").field("web", "/spec"), allocated);
    services.edit(
        "web",
        json!({"spec": {"template": {"spec": {"type": "ClusterIP", "externalTrafficPolicy": null}}}}),
        "True a",
    );
    assert_eq!(
        services.inside("a").field("web", "/spec/clusterIP"),
        allocated["clusterIP"]
    );

    apps.create(
        &with(
            with(deployment("web"), placed_in(&["a"])),
            json!({"spec": {"retainReplicas": true}}),
        ),
        "True a",
    );
    fed.cluster("a")
        .as_manager("kubectl")
        .api("Deployment", &namespace)
        .merge("web", json!({"spec": {"replicas": 7}}));
    apps.edit(
        "web",
        with(
            relabel,
            json!({"spec": {"template": {"spec": {"strategy": {"type": "Recreate"}}}}}),
        ),
        "True a",
    );
    assert_eq!(apps.inside("a").field("web", "/spec/replicas"), 7);
    apps.edit("web", json!({"spec": {"retainReplicas": false}}), "True a");
    assert_eq!(apps.inside("a").field("web", "/spec/replicas"), 2);

    let template = json!({"stringData": {"old": "1", "kept": "2"}});
    secrets.create(
        &with(
            federated("Secret", "web", json!({"template": template})),
            placed_in(&["a"]),
        ),
        "True a",
    );
    secrets.edit(
        "web",
        json!({"spec": {"template": {"stringData": {"old": null}}}}),
        "True a",
    );
    assert_eq!(
        secrets.inside("a").field("web", "/data"),
        json!({"kept": "Mg=="})
    );
}

#[test]
fn an_immutable_change_is_an_error_unless_replacing_is_allowed() {
    let (fed, namespace) = (shared(), shared().namespace("immutable"));
    let jobs = Objects {
        fed,
        kind: "Job",
        namespace: &namespace,
    };
    let image = |image| json!({"spec": {"template": {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}}}});
    jobs.create(&with(job("once"), placed_in(&["a", "b"])), "True a b");
    jobs.edit(
        "once",
        json!({"spec": {"template": {"spec": {"backoffLimit": 2}}}}),
        "True a b",
    );
    let uid = jobs.inside("a").field("once", "/metadata/uid");

    let refused = jobs.edit(
        "once",
        image("busybox:2"),
        "CheckClusters a=UpdateFailed b=UpdateFailed",
    );
    assert!(
        ["field is immutable", "kubefed.io/replace"]
            .iter()
            .all(|words| message(&refused).contains(words)),
        "{refused}"
    );
    let invalid = jobs.edit(
        "once",
        with(
            image(""),
            annotations(json!({"kubefed.io/replace": "true"})),
        ),
        "CheckClusters a=UpdateFailed b=UpdateFailed",
    );
    assert!(message(&invalid).contains("Required value"), "{invalid}");
    assert_eq!(jobs.inside("a").field("once", "/metadata/uid"), uid);

    jobs.edit("once", image("busybox:2"), "True a b");
    assert_eq!(
        jobs.inside("a")
            .field("once", "/spec/template/spec/containers/0/image"),
        "busybox:2"
    );
}
