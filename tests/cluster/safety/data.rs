//! Claims, and the Namespaces and CRDs that would take data along.

use serde_json::{Value, json};

use super::scene::*;
use crate::{
    controller::{annotations, config_map, federated, message, placed_in, with},
    support::eventually,
};

fn unfederated_claim(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": name}, "spec": claim_spec()})
}

#[track_caller]
fn wait_unlabelled(scene: &Scene, member: &str, kind: &str, name: &str) {
    let copies = scene.objects(kind).inside(member);
    copies.wait_until(name, "be unlabelled", |copy| {
        copy.pointer(MANAGED).is_none()
    });
    assert!(scene.holds(member, kind, name), "{kind} {name} in {member}");
}

#[test]
fn a_mistyped_label_leaves_a_namespace_that_holds_claims_or_a_paused_copy() {
    let scene = Scene::new("label");
    let (ns, namespaces) = (&scene.ns, scene.objects("Namespace"));
    scene.cluster("a").create(ns, &unfederated_claim("theirs"));
    scene
        .objects(CLAIM)
        .create(&with(claim("ours"), placed_in(&["a", "b"])), "True a b");
    scene
        .objects("ConfigMap")
        .create(&config_map("hotfix", "1"), "True a b c");
    scene
        .kubefedctl(&format!("pause configmap hotfix -n {ns}"))
        .ok();

    for member in ["b", "c"] {
        scene.relabel(member, "prdo");
    }
    let expected = "CheckClusters a b=KeptWhenDeselected c=KeptWhenDeselected";
    assert!(message(&namespaces.expect(ns, expected)).contains("PersistentVolumeClaim ours"));
    let diff = scene.kubefedctl(&format!("diff namespace {ns}")).ok();
    diff.says(&format!("c: Namespace {ns} is kept"))
        .says("ConfigMap hotfix");
    scene
        .kubefedctl(&format!("explain namespace {ns}"))
        .ok()
        .says("PersistentVolumeClaim ours");

    for member in ["b", "c"] {
        scene.relabel(member, "prod");
    }
    scene.clear(CLAIM);
    scene.kubefedctl(&format!("resume -n {ns}")).ok();
    scene.relabel("a", "prdo");
    let kept = namespaces.expect(ns, "CheckClusters a=KeptWhenDeselected b c");
    assert!(
        message(&kept).contains("PersistentVolumeClaim theirs"),
        "{kept}"
    );
    assert!(scene.holds("a", CLAIM, "theirs"));
    assert!(scene.holds("c", "ConfigMap", "hotfix"));
}

#[test]
fn a_deselected_claim_stays_unless_it_opts_out() {
    let scene = Scene::new("claim");
    let claims = scene.objects(CLAIM);
    claims.create(&claim("data"), "True a b c");
    claims.edit(
        "data",
        placed_in(&["a", "b"]),
        "CheckClusters a b c=KeptWhenDeselected",
    );
    let opt_out = annotations(json!({"kubefed.io/keep-when-deselected": "false"}));
    claims.edit("data", opt_out, "True a b");
    assert_eq!(claims.holders("data"), "ab");
}

#[test]
fn a_deleted_federated_namespace_leaves_the_namespace_around_a_live_claim() {
    let scene = Scene::new("alive");
    let (ns, namespaces) = (&scene.ns, scene.objects("Namespace"));
    scene
        .objects(CLAIM)
        .create(&with(claim("data"), placed_in(&["a"])), "True a");
    namespaces.on_host().delete(ns);
    wait_unlabelled(&scene, "a", "Namespace", ns);
    namespaces.inside("b").wait_gone(ns);
    assert!(scene.holds("a", CLAIM, "data"));
    eventually("a warning", || {
        let events = scene.host().api("v1/Event", ns).list();
        events
            .iter()
            .any(|event| event["reason"] == "KeptForContents" && event["type"] == "Warning")
    });
}

#[test]
fn a_deleted_host_namespace_leaves_the_namespace_around_an_orphan() {
    let scene = Scene::new("orphan");
    let orphan = annotations(json!({"kubefed.io/orphan": "true"}));
    let maps = scene.objects("ConfigMap");
    maps.create(
        &with(with(config_map("left", "1"), orphan), placed_in(&["a"])),
        "True a",
    );
    maps.on_host().delete("left");
    maps.on_host().wait_gone("left");
    scene.host().api("Namespace", "").delete(&scene.ns);
    wait_unlabelled(&scene, "a", "Namespace", &scene.ns);
    assert!(scene.holds("a", "ConfigMap", "left"));
}

#[test]
fn orphaning_a_federated_namespace_orphans_its_contents() {
    let scene = Scene::new("orphans");
    let ns = &scene.ns;
    scene
        .objects("ConfigMap")
        .create(&config_map("web", "1"), "True a b c");
    let orphan = format!("orphaning-deletion enable federatednamespace {ns} -n {ns}");
    scene.kubefedctl(&orphan).ok();
    scene.objects("Namespace").on_host().delete(ns);
    for member in MEMBERS {
        wait_unlabelled(&scene, member, "Namespace", ns);
        wait_unlabelled(&scene, member, "ConfigMap", "web");
    }
}

#[test]
fn an_orphaned_namespace_keeps_its_contents_when_the_host_namespace_is_deleted() {
    let scene = Scene::new("orphans");
    let ns = &scene.ns;
    scene
        .objects("ConfigMap")
        .create(&config_map("web", "1"), "True a b c");
    let orphan = annotations(json!({"kubefed.io/orphan": "true"}));
    scene.objects("Namespace").on_host().merge(ns, orphan);
    scene.host().api("Namespace", "").delete(ns);
    for member in MEMBERS {
        wait_unlabelled(&scene, member, "ConfigMap", "web");
    }
}

#[test]
fn a_deselected_crd_stays_while_it_has_objects() {
    let scene = Scene::new("crd");
    let name = "gadgets.example.com";
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let crds = scene.objects("CustomResourceDefinition");
    let crd = federated(crds.kind, name, json!({"template": {"spec": spec}}));
    crds.create(&crd, "True a b c");
    let gadget = "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: one}}";
    scene.cluster("b").apply(&scene.ns, gadget);
    let kept = crds.edit(
        name,
        placed_in(&["a"]),
        "CheckClusters a b=KeptWhenDeselected",
    );
    assert!(message(&kept).contains("Gadget"), "{kept}");
    scene.cluster("b").api("Gadget", &scene.ns).delete("one");
    crds.expect(name, "True a");
}

#[test]
fn replacing_a_stateful_set_spares_its_claims() {
    let scene = Scene::new("replace");
    let sets = scene.objects("StatefulSet");
    let replace = annotations(json!({"kubefed.io/replace": "true"}));
    sets.create(
        &with(with(taking_its_volumes("db"), replace), placed_in(&["a"])),
        "True a",
    );
    let uid = sets.inside("a").field("db", "/metadata/uid");
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": uid});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    scene
        .cluster("a")
        .create(&scene.ns, &with(unfederated_claim("data-db-0"), owned));

    let immutable = json!({"spec": {"template": {"spec": {"serviceName": "other"}}}});
    sets.edit("db", immutable, "True a");
    wait_unowned(&scene, "data-db-0");
}

#[track_caller]
fn wait_unowned(scene: &Scene, name: &str) {
    let claims = scene.objects(CLAIM).inside("a");
    claims.wait_until(name, "lose its owner", |it| {
        it["metadata"]["ownerReferences"].is_null()
    });
}

#[test]
fn unjoin_deletes_no_workload_that_would_take_its_volumes_nor_what_that_uses() {
    let scene = Scene::new("unjoin");
    let uses = json!({"spec": {"template": {"spec": {"template": {"spec": mounting("used")}}}}});
    scene
        .objects("StatefulSet")
        .create(&with(taking_its_volumes("db"), uses), "True a b c");
    scene
        .objects("Service")
        .create(&service("db", "db"), "True a b c");
    for name in ["used", "unused"] {
        scene
            .objects("ConfigMap")
            .create(&config_map(name, "1"), "True a b c");
    }
    let unjoin = scene.kubefedctl("unjoin c --delete-copies --yes").ok();
    for (kind, name) in [
        ("StatefulSet", "db"),
        ("Service", "db"),
        ("ConfigMap", "used"),
    ] {
        assert!(scene.holds("c", kind, name), "{kind} {name}");
        unjoin.says(&format!("{kind} {}/{name} stays", scene.ns));
    }
    assert!(!scene.holds("c", "ConfigMap", "unused"));
    scene.rejoin("c");
}
