//! Deleting on purpose neither hangs nor waits for the brake, which here would last an hour.

use serde_json::json;

use super::scene::*;
use crate::{
    controller::{Objects, config_map, placed_in},
    support::{Federation, eventually_eq},
};

fn full_namespace(prefix: &str) -> Scene {
    let scene = Scene::new(prefix);
    (0..4).for_each(|index| scene.create(&config_map(&format!("map-{index}"), "1")));
    let web = workload("Deployment", "web", 1, mounting("map-0"));
    scene.objects("Deployment").create(&web, "True a b c");
    scene.serve(&MEMBERS, "Deployment", "web", 1);
    scene
}

fn wait_namespace_gone(scene: &Scene) {
    let namespaces = scene.objects("Namespace");
    eventually_eq("the holders", "", || namespaces.holders(&scene.ns));
}

#[test]
fn a_shortened_list_an_empty_placement_and_a_deletion_wait_for_nothing() {
    let scene = full_namespace("purpose");
    let workloads = scene.objects("Deployment");
    scene.set_ready("a", "Deployment", "web", 0);
    workloads.edit("web", placed_in(&["a", "b"]), "True a b");
    scene.objects("ConfigMap").on_host().delete("map-0");
    scene.objects("ConfigMap").on_host().wait_gone("map-0");
    assert_eq!(scene.objects("ConfigMap").holders("map-0"), "");
    let nowhere = json!({"spec": {"placement": {"clusters": null, "clusterSelector": null}}});
    workloads.edit("web", nowhere, "True");
    assert_eq!(workloads.holders("web"), "");
}

#[test]
fn deleting_a_federated_namespace_deletes_the_namespaces() {
    let scene = full_namespace("gone");
    scene.objects("Namespace").on_host().delete(&scene.ns);
    wait_namespace_gone(&scene);
}

#[test]
fn deleting_a_host_namespace_deletes_the_namespaces_with_their_claims() {
    let scene = full_namespace("gone");
    scene.objects(CLAIM).create(&claim("data"), "True a b c");
    scene.host().api("Namespace", "").delete(&scene.ns);
    wait_namespace_gone(&scene);
    scene.host().api("Namespace", "").wait_gone(&scene.ns);
}

#[test]
fn deleting_a_namespace_ends_where_the_host_is_a_member() {
    let fed = &Federation::new(&["a"]);
    fed.kubefedctl("join host --wait").ok();
    let namespace = &fed.namespace("own");
    Objects {
        fed,
        kind: "ConfigMap",
        namespace,
    }
    .create(&config_map("web", "1"), "True a host");
    Objects {
        fed,
        kind: "Namespace",
        namespace,
    }
    .expect(namespace, "True a host");
    fed.host().api("Namespace", "").delete(namespace);
    for cluster in ["host", "a"] {
        fed.cluster(cluster)
            .api("Namespace", "")
            .wait_gone(namespace);
    }
}
