//! A move changes only where an application runs: it is no install, and no new revision.

use std::fs;

use serde_json::{Value, json};

use crate::{
    counter::{Counter, ONCE, USER},
    lab::{BUSYBOX, lab},
    support::eventually_eq,
    volumes::{claim, install, offer},
};

const RELEASE: &str = "/spec/template/metadata/annotations/release";

fn stream(manifests: &[Value]) -> String {
    let documents = manifests
        .iter()
        .map(|manifest| format!("---\n{manifest}\n"));
    documents.collect()
}

/// A hook that overwrites the file `seed` in the database's volume.
fn seed() -> Value {
    let container = json!({
        "name": "seed",
        "image": BUSYBOX,
        "command": ["sh", "-c", "echo seeded >/data/seed"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let pod = json!({
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": USER, "runAsGroup": USER},
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}],
    });
    let metadata = json!({"name": "seed", "annotations": {"helm.sh/hook": "post-install"}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn the_job_that_seeded_a_volume_never_runs_over_what_was_carried() {
    let counter = Counter::new();
    let ns = &counter.ns;
    let [here, there] = ["a", "b"].map(|member| offer(member, ns, 1, ONCE).remove(0));
    let claims = json!({"volumeClaimTemplates": [claim("data", ns, ONCE)]});
    let manifests = [counter.workload("StatefulSet", claims), seed()];
    install(ns, &manifests);
    fs::write(here.join("seed"), "edited").unwrap();

    counter.run("move --app db --to b --yes").ok();
    counter.run("status --app db --wait").ok();
    counter.expect_in("b", 1);
    assert_eq!(fs::read_to_string(there.join("seed")).unwrap(), "edited");

    // The host forgets that the Job has run, and names the old member again, as after a restore.
    let jobs = lab().host().api("FederatedJob", ns);
    let mut restored = jobs.require("seed");
    jobs.merge(
        "seed",
        json!({"metadata": {"finalizers": null, "annotations": {"kubefed.io/orphan": "true"}}}),
    );
    jobs.delete("seed");
    jobs.wait_gone("seed");
    let forgotten = json!({
        "metadata": {"uid": null, "resourceVersion": null, "managedFields": null},
        "spec": {"placement": {"clusters": [{"name": "a"}]}},
        "status": null,
    });
    json_patch::merge(&mut restored, &forgotten);
    lab().host().create(ns, &restored);
    jobs.wait_until("seed", "have run in b", |job| {
        let mut entries = job["status"]["clusters"].as_array().into_iter().flatten();
        entries.any(|entry| entry["name"] == "b" && entry["finished"].is_string())
    });
    for member in ["a", "b"] {
        let pods = lab().cluster(member).api("Pod", ns).labelled("job-name");
        eventually_eq("the Job's Pods", 0, || pods.list().len());
    }
    assert_eq!(fs::read_to_string(there.join("seed")).unwrap(), "edited");
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_mapped_class_is_no_revision_and_an_edit_waits_for_the_move() {
    let counter = Counter::new();
    let old = &counter.ns;
    let new = format!("{old}-new");
    offer("a", old, 1, ONCE);
    offer("b", &new, 1, ONCE);
    let stages = json!([{"name": "canary", "clusters": [{"name": "a"}]}, {"name": "rest"}]);
    let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "RolloutPolicy", "metadata": {"name": "db"}, "spec": {"app": "db", "stages": stages}});
    let release = |number: &str| {
        let claims = json!({"volumeClaimTemplates": [claim("data", old, ONCE)]});
        let mut set = counter.workload("StatefulSet", claims);
        set["spec"]["template"]["metadata"]["annotations"] = json!({"release": number});
        [set, policy.clone()]
    };
    install(old, &release("1"));

    // The source does not end, so the move stays under way.
    counter.switch("lingering", true);
    let words = format!("move --app db --to b --yes --storage-class {old}={new}");
    let mut moving = counter.run(&words).spawn();
    moving.wait_for("Stopping it in a");
    let apply = |flags: &str| {
        let run = counter.run(&format!("apply -f - --app db {flags}"));
        run.stdin(stream(&release("2")))
    };
    apply("--wait --timeout 2s").fails();
    counter.switch("lingering", false);
    assert!(moving.wait().stdout.contains("Moved from a to b"));

    apply("--wait --timeout 60s").ok();
    counter.expect_in("b", 1);
    let sets = lab().cluster("b").api("StatefulSet", old);
    assert_eq!(sets.field("db", RELEASE), "2");
    let revisions = lab().cluster("b").api("ControllerRevision", old).list();
    assert_eq!(revisions.len(), 2, "it started as the source had run");
    let rollout = lab().host().api("RolloutPolicy", old).require("db");
    assert_eq!(rollout["status"]["phase"], "Complete");
    counter.end();
}
