//! A release's way through the stages, and back.

use serde_json::{Value, json};

use super::Staged;
use crate::{
    applications::{annotated, config_map, deployment, mounting, waves::migration},
    support::{Image, eventually_eq},
};

fn release(number: u32) -> [Value; 2] {
    [
        deployment("web", &format!("web:{number}"), 1),
        config_map("settings", &number.to_string()),
    ]
}

#[test]
fn a_waiting_member_is_kept_at_its_revision_until_it_is_approved() {
    let app = Staged::new("approve", &release(1), json!({}));
    let ns = &app.namespace;
    app.feed("diff", &release(2))
        .exits(1)
        .says("# b: Deployment")
        .says("rolls it out in stages");
    let waiting = app.feed("apply --wait", &release(2)).spawn();
    app.expect("WaitingForApproval", 2);
    assert_eq!(app.images(), ["web:2", "web:1"]);
    assert_eq!(app.field("ConfigMap", "settings", "/data/key"), ["2", "1"]);

    // Repairs and replica counts do not wait.
    app.api("b", "ConfigMap").delete("settings");
    eventually_eq("the settings", ["2", "1"], || {
        app.field("ConfigMap", "settings", "/data/key")
    });
    app.fleet
        .kubectl(&format!(
            "scale federateddeployment web --replicas 2 -n {ns}"
        ))
        .ok();
    eventually_eq("the replicas", [2, 2], || {
        app.field("Deployment", "web", "/spec/replicas")
    });
    assert_eq!(app.images(), ["web:2", "web:1"]);

    let held = "keeps it at revision 1, and holds a newer one";
    app.run("diff").ok().says(held);
    app.run("audit -o json").ok().says(held);
    app.fleet
        .kubefedctl(&format!("explain deployment web -n {ns}"))
        .ok()
        .says(held)
        .says("waits for `kubefedctl rollout approve`");
    app.run("status").ok().says("stage rest waits");
    app.rollout("status --watch=false")
        .ok()
        .says("WaitingForApproval");
    app.rollout("approve --revision 1")
        .fails()
        .says("it is revision 2 that waits");
    app.fleet
        .kubefedctl("migrate --to-kubefed --dry-run")
        .fails()
        .says("holds a revision back");

    app.approve(2);
    assert_eq!(waiting.wait().code, 0);
    assert_eq!(app.images(), ["web:2", "web:2"]);
    app.rollout("history")
        .ok()
        .says(&format!("deployments.apps/{ns}/web"));

    // The approval was for that revision alone.
    app.apply("", &release(3));
    app.expect("WaitingForApproval", 3);
    app.rollout("undo").ok().says("went back to revision 2");
    eventually_eq("the images", ["web:2", "web:2"], || app.images());
    app.rollout("status")
        .fails()
        .says("rolled back to revision 2");
    app.rollout("undo").ok().says("went back to revision 1");
    eventually_eq("the images", ["web:1", "web:1"], || app.images());
    app.rollout("retry").ok();
    app.approve(3);
}

#[test]
fn a_failed_migration_halts_and_the_fix_starts_again_at_the_canary() {
    let app = Staged::new("halt", &release(1), json!({}));
    let bad = format!("{}:bad", app.namespace);
    app.fleet.cluster("a").set_image(&bad, Image::Crashes);
    let with_migration = |image: &str| [&release(2)[..], &[migration("migrate", image)]].concat();

    app.feed("apply --wait", &with_migration(&bad))
        .fails()
        .says("has halted: a: FederatedJob");
    app.rollout("status")
        .fails()
        .says("halted: a: FederatedJob")
        .says("the Job failed");
    assert_eq!(app.images(), ["web:1", "web:1"]);
    assert!(app.api("b", "Job").get("migrate").is_none());

    let fixed = app
        .feed("apply --wait", &with_migration("migrate:2"))
        .spawn();
    app.approve(3);
    let output = fixed.wait();
    assert_eq!(output.code, 0, "{output:?}");
}

#[test]
fn a_rollback_brings_back_what_was_pruned_takes_back_what_was_new_and_reruns_no_job() {
    let release = |number: u32, image: &str| {
        let map = format!("map-{number}");
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": format!("data-{number}")}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
        let job = annotated(
            migration("migrate", &format!("migrate:{number}")),
            "helm.sh/hook",
            "pre-install,pre-upgrade",
        );
        [
            mounting(deployment("web", image, 1), &map),
            config_map(&map, "1"),
            claim,
            job,
        ]
    };
    let app = Staged::new(
        "back",
        &release(1, "web:1"),
        json!({"onFailure": "Rollback", "progressDeadlineSeconds": 15}),
    );
    let maps = |member| {
        app.api(member, "ConfigMap")
            .labelled("kubefed.io/managed")
            .names()
    };
    let missing = format!("{}:missing", app.namespace);
    app.fleet.cluster("a").set_image(&missing, Image::Missing);

    app.apply("--prune", &release(2, &missing));
    eventually_eq("the images", [missing.as_str(), "web:1"], || app.images());
    let job = app.api("a", "Job").field("migrate", "/metadata/uid");
    app.rollout("status")
        .fails()
        .says("rolled back to revision 1: a: not ready within 15s")
        .says("ImagePull");
    eventually_eq("the canary's ConfigMaps", ["map-1"], || maps("a"));
    assert_eq!(
        (app.images(), maps("b")),
        ([json!("web:1"), json!("web:1")], vec!["map-1".to_owned()])
    );
    assert_eq!(app.api("a", "Job").field("migrate", "/metadata/uid"), job);
    assert_eq!(
        app.api("a", "PersistentVolumeClaim").names(),
        ["data-1", "data-2"]
    );
    assert_eq!(
        app.api("host", "FederatedDeployment").field(
            "web",
            "/spec/template/spec/template/spec/containers/0/image"
        ),
        missing
    );

    // Once a later release is complete the pruned object is gone, and an undo still brings its copies back.
    let good = app
        .feed("apply --prune --wait", &release(3, "web:3"))
        .spawn();
    app.approve(3);
    assert_eq!(good.wait().code, 0);
    eventually_eq("the federated ConfigMaps", ["map-3"], || {
        app.api("host", "FederatedConfigMap").names()
    });
    app.expect("Complete", 3);
    app.rollout("undo").ok().says("revision 1");
    for member in ["a", "b"] {
        eventually_eq("the ConfigMaps", ["map-1"], || maps(member));
    }
    app.run("diff").ok();
}

#[test]
fn going_back_deletes_no_object_that_the_revision_only_adopted() {
    let app = Staged::new("adopted", &[config_map("settings", "1")], json!({}));
    let maps = app.api("a", "ConfigMap");
    let theirs = app
        .fleet
        .cluster("a")
        .create(&app.namespace, &config_map("theirs", "old"));
    let release = |value| ["settings", "theirs", "new"].map(|name| config_map(name, value));
    // The second write must not forget what the first has found.
    for (revision, value) in [(2, "2"), (3, "3")] {
        app.apply("", &release(value));
        app.expect("WaitingForApproval", revision);
        assert_eq!(maps.field("theirs", "/data/key"), value);
    }
    app.run("diff").ok();

    app.rollout("undo").ok();
    eventually_eq("the copies", ["settings"], || {
        app.api("a", "ConfigMap")
            .labelled("kubefed.io/managed")
            .names()
    });
    assert!(maps.get("new").is_none());
    assert_eq!(
        maps.field("theirs", "/metadata/uid"),
        theirs["metadata"]["uid"]
    );

    app.apply("--prune --wait", &[config_map("settings", "1")]);
    app.api("host", "FederatedConfigMap").wait_gone("theirs");
    assert_eq!(
        maps.field("theirs", "/metadata/uid"),
        theirs["metadata"]["uid"]
    );
}
