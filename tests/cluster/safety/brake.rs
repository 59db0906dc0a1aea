//! Wide deletions wait.

use serde_json::{Value, json};

use super::scene::*;
use crate::{
    controller::{config_map, federated, placed_in, with},
    support::{SYSTEM, eventually, eventually_eq},
};

const DELAYED_IN_C: &str = "CheckClusters a b c=DeletionDelayed";

/// With the Namespace, one more copy in each member than the threshold.
fn ten_config_maps(prefix: &str) -> Scene {
    let scene = Scene::new(prefix);
    (0..10).for_each(|index| scene.create(&config_map(&format!("map-{index}"), "1")));
    expect_all(&scene, "True a b c");
    scene
}

#[track_caller]
fn expect_all(scene: &Scene, standing: &str) {
    (0..10).for_each(|index| {
        drop(
            scene
                .objects("ConfigMap")
                .expect(&format!("map-{index}"), standing),
        )
    });
}

fn copies_in(scene: &Scene, member: &str) -> usize {
    let copies = scene.objects("ConfigMap").inside(member);
    copies.labelled("kubefed.io/managed=true").list().len()
}

#[test]
fn a_wide_deletion_is_announced_and_undoing_the_change_cancels_it() {
    let scene = ten_config_maps("undo");
    let ns = &scene.ns;
    let mut record = scene.records().require("c");
    record["metadata"] = json!({"name": "c", "namespace": SYSTEM, "labels": {ns: "prdo"}});
    scene
        .kubefedctl("diff -f -")
        .stdin(record.to_string())
        .fails()
        .says("deletionGuard");

    scene.relabel("c", "prdo");
    expect_all(&scene, DELAYED_IN_C);
    scene.objects("Namespace").expect(ns, DELAYED_IN_C);
    let status = scene.kubefedctl(&format!("status -n {ns}")).ok();
    assert!(
        status.stdout.starts_with("About to be deleted"),
        "{}",
        status.stdout
    );
    status
        .says("11 copies")
        .says("kubefedctl confirm")
        .says("is not placed there");
    assert!(
        scene
            .controller
            .metrics()
            .contains("kubefed_delayed_deletions{cluster=\"c\"} 11")
    );
    eventually("a warning", || {
        let events = scene.host().api("v1/Event", ns).list();
        events
            .iter()
            .any(|event| event["reason"] == "DeletionDelayed" && event["type"] == "Warning")
    });

    scene.relabel("c", "prod");
    expect_all(&scene, "True a b c");
    assert_eq!(copies_in(&scene, "c"), 10);
    scene.clear("ConfigMap");
}

#[test]
fn the_wait_outlasts_a_restart_and_confirm_ends_it_for_what_was_announced() {
    let mut scene = ten_config_maps("confirm");
    scene.relabel("c", "prdo");
    expect_all(&scene, DELAYED_IN_C);
    scene.objects("Namespace").expect(&scene.ns, DELAYED_IN_C);
    let since = |scene: &Scene| {
        scene
            .objects("ConfigMap")
            .on_host()
            .field("map-0", "/status/clusters/2/delayedSince")
    };
    let began = since(&scene);
    assert_ne!(began, Value::Null);
    scene.restart_controller();
    scene.settle();
    scene
        .kubefedctl("confirm --cluster b")
        .ok()
        .says("No deletion is waiting");
    scene
        .kubefedctl("confirm --cluster c --dry-run")
        .ok()
        .says("map-0");
    assert_eq!((copies_in(&scene, "c"), since(&scene)), (10, began));

    scene.kubefedctl("confirm --cluster c").ok();
    scene.objects("Namespace").inside("c").wait_gone(&scene.ns);
    scene.relabel("c", "prod");
    expect_all(&scene, "True a b c");
    scene.relabel("c", "prdo");
    expect_all(&scene, DELAYED_IN_C);
    scene.relabel("c", "prod");
    scene.clear("ConfigMap");
}

#[test]
fn last_copies_wait_and_go_after_the_delay_unless_confirmation_is_required() {
    let scene = Scene::new("last");
    let maps = scene.objects("ConfigMap");
    let nobody =
        json!({"spec": {"placement": {"clusterSelector": {"matchLabels": {"env": "prdo"}}}}});
    maps.create(&config_map("web", "1"), "True a b c");
    let delayed = "CheckClusters a=DeletionDelayed b=DeletionDelayed c=DeletionDelayed";
    maps.edit("web", nobody, delayed);

    scene.guard(json!({"delay": "1ms", "confirm": true}));
    maps.on_host().wait_until("web", "ask for consent", |it| {
        it.to_string().contains("only after")
    });
    assert_eq!(maps.holders("web"), "abc");
    scene.guard(json!({"delay": "3s", "confirm": false}));
    eventually_eq("the holders", "", || maps.holders("web"));
    scene.guard(json!({"delay": "1h"}));
}

#[test]
fn emptying_a_federated_namespace_waits() {
    let scene = ten_config_maps("emptied");
    let namespaces = scene.objects("Namespace");
    namespaces.edit(&scene.ns, placed_in(&["a", "b"]), DELAYED_IN_C);
    expect_all(&scene, DELAYED_IN_C);
    let restored = with(
        federated("Namespace", &scene.ns, json!({})),
        placed_in(&MEMBERS),
    );
    namespaces.edit(&scene.ns, restored, "True a b c");
    scene.clear("ConfigMap");
}
