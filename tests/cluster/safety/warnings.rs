//! Commands and status say what is about to happen.

use serde_json::{Value, json};

use super::scene::*;
use crate::controller::{config_map, placed_in, with};

#[track_caller]
fn wait_no_eligible_member(scene: &Scene, kind: &str, name: &str) {
    let objects = scene.objects(kind).on_host();
    objects.wait_until(name, "say so", |it| {
        it["status"]["conditions"][1]["reason"] == "NoEligibleMember"
    });
    let ns = &scene.ns;
    let wait = scene.kubefedctl(&format!("status -n {ns} --wait --timeout 1s"));
    wait.fails().says("no member");
    scene
        .kubefedctl(&format!("audit -n {ns}"))
        .fails()
        .says("no member");
}

#[test]
fn a_placement_that_gets_no_member_is_not_ready() {
    let scene = Scene::new("nobody");
    scene.create(&with(config_map("web", "1"), placed_in(&["typo"])));
    wait_no_eligible_member(&scene, "ConfigMap", "web");
    scene
        .objects("ConfigMap")
        .on_host()
        .merge("web", placed_in(&[]));
    scene
        .kubefedctl(&format!("status -n {} --wait", scene.ns))
        .ok();
}

#[test]
fn unjoin_names_a_workload_that_loses_its_last_copy() {
    let scene = Scene::new("last");
    let workloads = scene.objects("Deployment");
    workloads.create(&with(deployment("alone", 1), placed_in(&["c"])), "True c");
    workloads.create(&deployment("everywhere", 1), "True a b c");
    let unjoin = scene.kubefedctl("unjoin c").ok();
    unjoin.says(&format!("FederatedDeployment {}/alone", scene.ns));
    assert!(!unjoin.stderr.contains("everywhere"), "{}", unjoin.stderr);
    scene.objects("Deployment").on_host().delete("everywhere");
    wait_no_eligible_member(&scene, "Deployment", "alone");
    scene.rejoin("c");
    scene.clear("Deployment");
}

#[test]
#[cfg(target_os = "linux")]
fn unjoin_warns_and_asks_if_the_only_other_entry_has_no_copy() {
    let scene = Scene::new("only");
    let ns = &scene.ns;
    let invalid = json!({"path": "/spec/replicas", "value": -1});
    let overrides = json!([{"clusterName": "b", "clusterOverrides": [invalid]}]);
    let web = with(deployment("web", 1), placed_in(&["b", "c"]));
    let web = with(web, json!({"spec": {"overrides": overrides}}));
    let deployments = scene.objects("Deployment");
    deployments.create(&web, "CheckClusters b=CreationFailed c");

    let db = workload("StatefulSet", "db", 1, mounting_claim("data"));
    let sets = scene.objects("StatefulSet");
    sets.create(&with(db, placed_in(&["c"])), "True c");
    sets.on_host().merge("db", placed_in(&["b"]));
    sets.on_host().wait_until("db", "wait for its data", |db| {
        db["status"]["clusters"][0]["status"] == "WaitingForData"
    });

    let declined = scene.kubefedctl("unjoin c").typing("n").fails();
    declined
        .says("has the last copy of")
        .says(&format!("FederatedDeployment {ns}/web"))
        .says(&format!("FederatedStatefulSet {ns}/db"))
        .says("Unjoin \"c\" all the same?")
        .says("cancelled");
    scene
        .kubefedctl("join c --dry-run")
        .ok()
        .says("already a member");
    scene.clear("Deployment");
    scene.clear("StatefulSet");
}

#[test]
fn a_second_unjoin_says_what_still_runs() {
    let scene = Scene::new("again");
    scene
        .objects("Deployment")
        .create(&deployment("web", 1), "True a b c");
    scene.kubefedctl("unjoin c").ok();
    let again = scene.kubefedctl("unjoin c --delete-copies --yes").ok();
    again
        .says(&format!("Deployment {}/web", scene.ns))
        .says("kubefedctl join c --paused");
    assert!(
        !again.stderr.contains("nothing of it is left"),
        "{}",
        again.stderr
    );
    scene.rejoin("c");
}

#[test]
fn join_warns_of_copies_that_its_labels_deselect() {
    let scene = Scene::new("join");
    scene
        .objects("ConfigMap")
        .create(&config_map("web", "1"), "True a b c");
    scene.kubefedctl("unjoin c").ok();
    let labels = scene.labels_for_rejoining();
    let quiet = scene
        .kubefedctl(&format!("join c --dry-run --labels {labels}"))
        .ok();
    let slip = labels.replace(&format!("{}=prod", scene.ns), &format!("{}=prdo", scene.ns));
    let warned = scene
        .kubefedctl(&format!("join c --dry-run --labels {slip}"))
        .ok();
    let count = |stderr: &str| -> usize {
        let before = stderr
            .split_once(" managed cop")
            .map_or("0", |(before, _)| before);
        before.rsplit(' ').next().unwrap().parse().unwrap()
    };
    assert_eq!(
        count(&warned.says("--paused").stderr),
        count(&quiet.stderr) + 2
    );
    scene.rejoin("c");
}

#[test]
fn a_preference_that_names_nobody_leaves_the_last_split() {
    let scene = Scene::new("nobody");
    scene.create(&unplaced(deployment("web", 1)));
    scene.create(&preference("web", 3, json!({"*": {"weight": 1}})));
    scene.becomes("web", "a=1 b=1 c=1");
    let preferences = scene.host().api("ReplicaSchedulingPreference", &scene.ns);
    preferences.merge(
        "web",
        json!({"spec": {"clusters": {"*": null, "typo": {"weight": 1}}}}),
    );
    preferences.wait_condition("web", "Scheduled", "False");
    scene.settle();
    assert_eq!(scene.spread("web"), "a=1 b=1 c=1");
}

#[test]
fn a_slip_in_a_files_placement_is_refused_if_it_would_delete_a_copy() {
    let scene = Scene::new("file");
    let maps = scene.objects("ConfigMap");
    maps.create(&config_map("web", "1"), "True a b c");
    let apply = |name: &str, placement: &Value| {
        let mut object = config_map(name, "1");
        object["spec"]["placement"] = placement.clone();
        scene
            .kubefedctl(&format!("federate -f - --apply -n {}", scene.ns))
            .stdin(object.to_string())
    };
    for (placement, cause) in [
        (
            json!({"clusterSelector": {"matchLabels": {"env": "prdo"}}}),
            "matches no member",
        ),
        (
            json!({"clusters": [{"name": "a"}, {"name": "typo"}]}),
            "\"typo\" is not a member",
        ),
        (
            json!({"cluster": [{"name": "a"}]}),
            "neither clusters nor clusterSelector",
        ),
        (
            json!({"clusters": null}),
            "neither clusters nor clusterSelector",
        ),
    ] {
        apply("web", &placement)
            .fails()
            .says(cause)
            .says("would be deleted");
    }
    assert_eq!(maps.holders("web"), "abc");
    apply("new", &json!({"clusters": [{"name": "later"}]}))
        .ok()
        .says("not a member");
    apply("web", &json!({"clusters": [{"name": "a"}]})).ok();
    apply("web", &json!({})).ok();
    maps.expect("web", "True");
}

#[test]
fn a_workload_that_starts_without_its_data_is_pointed_out() {
    let scene = Scene::new("data");
    let ns = &scene.ns;
    let db = with(
        workload("StatefulSet", "db", 1, mounting_claim("data")),
        placed_in(&["a", "b"]),
    );
    scene.objects("StatefulSet").create(&db, "True a b");
    scene.serve(&["a", "b"], "StatefulSet", "db", 1);
    let widened = with(db, placed_in(&["a", "b", "c"]));
    for flags in ["", "--host-only"] {
        let diff = scene
            .kubefedctl(&format!("diff -f - -n {ns} {flags}"))
            .stdin(widened.to_string());
        diff.fails().says("without the data");
    }
    let sets = scene.objects("StatefulSet");
    sets.edit("db", widened, "True a b c");
    for what in ["", "statefulset db"] {
        scene
            .kubefedctl(&format!("status {what} -n {ns}"))
            .ok()
            .says("without the data");
    }
    scene.clear("StatefulSet");
}

#[test]
fn each_member_issues_its_own_token_for_a_federated_token_secret() {
    let scene = Scene::new("token");
    let ns = &scene.ns;
    scene.host().apply(
        ns,
        "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
 metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}",
    );
    let issued = |secret: &Value| secret["data"]["token"].is_string();
    let hosts = scene
        .host()
        .api("Secret", ns)
        .wait_until("robot", "be issued", issued);
    scene
        .kubefedctl(&format!("federate serviceaccount robot -n {ns}"))
        .ok();
    scene
        .objects("ServiceAccount")
        .expect("robot", "True a b c");
    scene
        .kubefedctl(&format!("federate secret robot -n {ns}"))
        .ok();

    let secrets = scene.objects("Secret");
    let annotations = json!({"kubernetes.io/service-account.name": "robot"});
    assert_eq!(
        secrets.on_host().field("robot", "/spec/template"),
        json!({"type": hosts["type"], "metadata": {"annotations": annotations}})
    );
    let own = secrets.inside("a").wait_until("robot", "be issued", issued);
    assert_ne!(own["data"]["token"], hosts["data"]["token"]);
    let label = json!({"spec": {"template": {"metadata": {"labels": {"team": "shop"}}}}});
    secrets.edit("robot", label, "True a b c");
    assert_eq!(secrets.inside("a").require("robot")["data"], own["data"]);
}

#[test]
fn pause_returns_once_the_leader_has_acknowledged_it() {
    let mut scene = Scene::new("pause");
    let ns = scene.ns.clone();
    scene
        .objects("ConfigMap")
        .create(&config_map("web", "1"), "True a b c");
    let targets = [format!("configmap web -n {ns}"), "--cluster c".to_owned()];
    for target in &targets {
        scene.kubefedctl(&format!("pause {target}")).ok();
        scene.controller.hang();
        scene.kubefedctl(&format!("resume {target}")).ok();
        scene
            .kubefedctl(&format!("pause {target} --timeout 1s"))
            .fails()
            .says("stays stored");
        scene.controller.resume();
        scene
            .kubefedctl(&format!("pause {target}"))
            .ok()
            .says("unchanged");
        scene.kubefedctl(&format!("resume {target}")).ok();
    }
    scene.controller.stop();
    scene
        .kubefedctl(&format!("pause {}", targets[0]))
        .ok()
        .says("No controller is leading");
    scene.restart_controller();
}
