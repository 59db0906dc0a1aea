//! Ready replicas leave a member only as their replacements become ready.

use serde_json::json;

use super::scene::*;
use crate::controller::{message, placed_in, with};

#[test]
fn an_edited_list_keeps_the_old_members_until_the_new_one_is_ready() {
    let mut scene = Scene::new("list");
    let web = with(deployment("web", 2), placed_in(&["a", "b"]));
    scene.objects("Deployment").create(&web, "True a b");
    scene.serve(&["a", "b"], "Deployment", "web", 2);

    let waiting = "CheckClusters a=WaitingForRemoval b=WaitingForRemoval c";
    let held = scene
        .objects("Deployment")
        .edit("web", placed_in(&["c"]), waiting);
    assert!(message(&held).contains("ready in c"), "{held}");
    scene.restart_controller();
    scene.set_ready("c", "Deployment", "web", 1);
    let workloads = scene.objects("Deployment");
    workloads
        .on_host()
        .wait_until("web", "count 5", |it| it["status"]["readyReplicas"] == 5);
    assert_eq!(scene.spread("web"), "a=2 b=2 c=2");
    scene
        .kubefedctl(&format!("diff -n {}", scene.ns))
        .fails()
        .says("ready in c");

    scene.set_ready("c", "Deployment", "web", 2);
    workloads.expect("web", "True c");
}

#[test]
fn an_edited_preference_moves_replicas_as_they_become_ready() {
    let scene = Scene::new("preference");
    scene.create(&unplaced(deployment("web", 1)));
    scene.create(&preference("web", 4, json!({"a": {"weight": 1}})));
    scene.becomes("web", "a=4 b=0 c=0");
    scene.serve(&["a"], "Deployment", "web", 4);

    let preferences = scene.host().api("ReplicaSchedulingPreference", &scene.ns);
    preferences.merge(
        "web",
        json!({"spec": {"clusters": {"a": null, "b": {"weight": 1}}}}),
    );
    scene.becomes("web", "a=4 b=4 c=0");
    scene.set_ready("b", "Deployment", "web", 3);
    scene.becomes("web", "a=1 b=4 c=0");
    scene.set_ready("b", "Deployment", "web", 4);
    scene.becomes("web", "a=0 b=4 c=0");
}

#[test]
fn a_paused_member_keeps_its_share_of_a_lower_total() {
    let scene = Scene::new("share");
    scene.create(&policy(&["Deployment"], divided()));
    scene.create(&unplaced(deployment("web", 3)));
    scene.becomes("web", "a=1 b=1 c=1");
    scene.kubefedctl("pause --cluster c").ok();
    let workloads = scene.objects("Deployment");
    workloads.expect("web", "CheckClusters a b c=Paused");
    let two = json!({"spec": {"template": {"spec": {"replicas": 2}}}});
    let scaled = workloads.edit("web", two, "CheckClusters a b c=Paused");
    assert_eq!(scaled["status"]["replicas"], 2, "{scaled}");
    scene.kubefedctl("resume --cluster c").ok();
}
