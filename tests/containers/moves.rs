//! Moves of workloads that are being written to.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    counter::{Counter, ONCE, USER},
    image,
    lab::lab,
    node::run,
    support::{SYSTEM, eventually},
    volumes::{claim, install, offer, offer_local},
};

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_stateful_set_moves_to_another_class_and_back_into_what_it_left() {
    let counter = Counter::new();
    let (old, new) = (&counter.ns, format!("{}-new", counter.ns));
    let (here, there) = (offer("a", old, 2, ONCE), offer("b", &new, 2, ONCE));
    let retention = json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    let more = json!({"replicas": 2, "volumeClaimTemplates": [claim("data", old, ONCE)], "persistentVolumeClaimRetentionPolicy": retention});
    install(old, &[counter.workload("StatefulSet", more)]);
    counter.expect_in("a", 2);
    fs::write(here[0].join("obsolete"), "").unwrap();
    chown(here[0].join("obsolete"), Some(USER), Some(USER)).unwrap();

    counter
        .run("move statefulset db --to b --yes")
        .fails()
        .says("has no storage class");
    let moved = counter
        .run(&format!(
            "move statefulset db --to b --yes --storage-class {old}={new}"
        ))
        .ok();
    // The manual's example.
    println!("{}{}", moved.stderr, moved.stdout);
    moved.says("Moved from a to b");
    counter.expect_in("b", 2);
    lab().cluster("a").api("StatefulSet", old).wait_gone("db");
    assert_eq!(
        lab().cluster("a").api("PersistentVolumeClaim", old).names(),
        ["data-db-0", "data-db-1"]
    );
    counter
        .run("audit")
        .ok()
        .says("data-db-1")
        .says("left behind");

    let removed = there
        .iter()
        .filter(|it| fs::remove_file(it.join("obsolete")).is_ok());
    assert_eq!(removed.count(), 1);
    counter
        .run("move statefulset db --to a")
        .fails()
        .says("Replace the files that were left behind in a");
    counter.run("move statefulset db --to a --yes").ok();
    counter.expect_in("a", 2);
    assert!(!here[0].join("obsolete").exists());
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_new_claim_with_the_name_of_one_that_was_left_behind_is_not_touched() {
    let counter = Counter::new();
    let ns = &counter.ns;
    for member in ["a", "b"] {
        offer(member, ns, 1, ONCE);
    }
    let mut database = counter.workload(
        "StatefulSet",
        json!({"volumeClaimTemplates": [claim("data", ns, ONCE)]}),
    );
    database["spec"]["template"]["spec"]["securityContext"]["fsGroup"] = USER.into();
    install(ns, &[database]);
    counter.run("move statefulset db --to b --yes").ok();

    let claims = lab().cluster("a").api("PersistentVolumeClaim", ns);
    claims.delete("data-db-0");
    claims.wait_gone("data-db-0");
    let precious = offer_local("a", ns).join("precious");
    fs::write(&precious, "someone else's").unwrap();
    lab().cluster("a").create(ns, &claim("data-db-0", ns, ONCE));

    counter
        .run("move statefulset db --to a --yes")
        .fails()
        .says("is not empty")
        .says("The move is undone");
    assert_eq!(fs::read_to_string(&precious).unwrap(), "someone else's");
    assert_eq!(fs::metadata(&precious).unwrap().gid(), 0);

    fs::remove_file(&precious).unwrap();
    counter.run("move statefulset db --to a --yes").ok();
    counter.expect_in("a", 1);
    assert_eq!(
        fs::metadata(precious.with_file_name("count"))
            .unwrap()
            .gid(),
        USER
    );
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_move_can_be_aborted_until_a_pod_in_the_destination_has_been_ready() {
    let counter = Counter::new();
    let mut database = counter.stateful_set();
    let is_open = ["sh", "-c", "[ ! -e /acknowledged/.closed-$MEMBER ]"];
    database["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": is_open}, "periodSeconds": 1});
    install(&counter.ns, &[database]);
    let words = "move --app db --to b --yes";
    let pods_in_b = lab().cluster("b").api("Pod", &counter.ns);

    counter.switch("lingering", true);
    let mut running = counter.run(words).spawn();
    running.wait_for("Stopping it");
    running.signal(Signal::INT);
    let interrupted = running.wait();
    assert_eq!(interrupted.says("the move goes on").code, 1);
    let mut aborting = counter.run("move --app db --abort").spawn();
    aborting.wait_for("Aborting");
    counter.switch("lingering", false);
    assert_eq!(aborting.wait().says("from a to b aborted").code, 0);
    counter.expect_in("a", 1);

    counter.switch("closed-b", true);
    let follower = counter.run(words).spawn();
    pods_in_b.wait_until("db-0", "run", |pod| pod["status"]["phase"] == "Running");
    let aborted = counter.run("move --app db --abort").ok();
    aborted.says("from a to b aborted");
    assert_eq!(follower.wait().says("aborted").code, 1);
    assert!(pods_in_b.get("db-0").is_none());
    counter.expect_in("a", 1);

    counter.switch("closed-b", false);
    counter.run(words).ok();
    counter.expect_in("b", 1);
    let too_late = counter.run("move --app db --abort").fails();
    too_late.says("nothing to abort");
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_destination_that_never_starts_brings_the_source_back() {
    const ONLY_IN_A: &str = "images.test/only-in-a:1";
    lab().import(&["a"], &image::archive(lab().folder(), ONLY_IN_A, |_| ()));
    let counter = Counter::new();
    let mut database = counter.stateful_set();
    let container = &mut database["spec"]["template"]["spec"]["containers"][0];
    container["image"] = ONLY_IN_A.into();
    container["imagePullPolicy"] = "Never".into();
    install(&counter.ns, &[database]);

    let failed = counter.run("move --app db --to b --yes --timeout 25s");
    failed.fails().says("Starting it in b").says("runs in a");
    counter.expect_in("a", 1);
    counter.run("status --app db --wait").ok();
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn what_would_go_wrong_is_refused_while_the_source_runs() {
    let (counter, [here, there]) = Counter::deployment(ONCE);
    let pods = || {
        lab()
            .cluster("a")
            .api("Pod", &counter.ns)
            .labelled("app=db")
            .names()
    };
    let (before, go) = (pods(), |flags: &str| {
        counter.run(&format!("move --app db --to b --yes {flags}"))
    });

    go("--image 127.0.0.1:1/absent:1")
        .fails()
        .says("does not start")
        .says("--image");
    fs::write(here.join("of-root"), vec![1; 3 << 20]).unwrap();
    go("").fails().says("of-root").says("--as-root");
    let mount = |options: &str| {
        run(lab()
            .on_node("b", "mount")
            .args(["-t", "tmpfs", "-o", options, "tmpfs"])
            .arg(&there))
    };
    fs::write(there.join("precious"), "").unwrap();
    go("--as-root")
        .fails()
        .says("is not empty")
        .says("The move is undone");
    fs::remove_file(there.join("precious")).unwrap();
    mount("size=1m");
    go("--as-root").fails().says("has room for");
    mount("remount,size=8m,nr_inodes=2");
    go("--as-root")
        .fails()
        .says("No space left")
        .says("It runs in a");
    assert_eq!(pods(), before);

    run(lab().on_node("b", "umount").arg(&there));
    go("--as-root").ok();
    counter.expect_in("b", 1);
    assert_eq!(
        ["of-root", "count"].map(|it| fs::metadata(there.join(it)).unwrap().uid()),
        [0, USER]
    );
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_mover_that_is_evicted_after_the_stop_is_replaced() {
    let (counter, _) = Counter::deployment("ReadWriteOncePod");
    let mut running = counter.run("move --app db --to b --yes").spawn();
    running.wait_for("Stopping it");
    lab()
        .kubectl(&format!(
            "--context b delete pod -l kubefed.io/mover --grace-period 0 --force -n {}",
            counter.ns
        ))
        .ok();
    assert_eq!(running.wait().says("Moved from a to b").code, 0);
    counter.expect_in("b", 1);
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_move_that_version_0_12_left_after_the_stop_is_finished() {
    let counter = Counter::new();
    let ns = &counter.ns;
    let [_, there] = ["a", "b"].map(|member| offer(member, ns, 1, ONCE).remove(0));
    let claims = [claim("data", ns, ONCE)];
    let database = counter.workload("StatefulSet", json!({"volumeClaimTemplates": claims}));
    install(ns, &[database]);
    counter.expect_in("a", 1);

    fs::write(there.join("count"), "half").unwrap();
    chown(there.join("count"), Some(USER), Some(USER)).unwrap();
    let half_filled = lab().cluster("b").create(ns, &claim("data-db-0", ns, ONCE));
    let name = json!({"kind": "statefulsets.apps", "namespace": ns, "name": "db"});
    let record = json!({
        "id": "1", "run": "1", "step": "Stopping", "from": "a", "to": "b", "workloads": [name],
        "edits": [{"object": name, "before": {"clusters": [{"name": "a"}]}, "during": ["b"]}],
        "withoutData": false, "app": [ns, "db"], "classes": {},
        "overwritten": [half_filled["metadata"]["uid"]],
        "stops": [[name, {"restore": {"spec": {"replicas": 1}}}]],
    });
    let annotations = json!({"kubefed.io/moving": name.to_string(), "kubefed.io/move-record": record.to_string()});
    let begun = json!({"metadata": {"annotations": annotations}, "spec": {"placement": {"clusters": [{"name": "b"}]}}});
    let sets = lab().host().api("FederatedStatefulSet", ns);
    sets.merge("db", begun);
    sets.wait_until("db", "wait", |set| {
        set["status"]["data"]["waiting"][0] == "b"
    });
    let copies = lab().cluster("a").api("StatefulSet", ns);
    copies.merge("db", json!({"spec": {"replicas": 0}}));
    lab().cluster("a").api("Pod", ns).wait_gone("db-0");

    let finished = counter.run("move --app db --to b --yes").ok();
    finished.says("Resuming").says("Moved from a to b");
    counter.expect_in("b", 1);
    let annotations = sets.field("db", "/metadata/annotations");
    assert!(annotations["kubefed.io/move-record"].is_null());
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_moved_database_that_is_pruned_and_applied_again_has_all_of_its_writes() {
    let counter = Counter::new();
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}});
    let manifests = [counter.stateful_set(), other];
    install(&counter.ns, &manifests);
    counter.run("move statefulset db --to b --yes").ok();
    counter.expect_in("b", 1);

    let apply = |input: String| counter.run("apply -f - --app db --prune").stdin(input).ok();
    apply(manifests[1].to_string());
    for (cluster, kind, name) in [("host", "FederatedStatefulSet", "db"), ("b", "Pod", "db-0")] {
        let objects = lab().cluster(cluster).api(kind, &counter.ns);
        objects.wait_gone(name);
    }
    apply(format!("{}\n---\n{}", manifests[0], manifests[1]));
    counter.expect_in("b", 1);
    let status = counter.run("status statefulset db").ok();
    status.says("WaitingForData");
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_a_backup_from_before_a_move_does_not_start_the_database_on_its_old_files() {
    let lab = lab();
    let counter = Counter::new();
    install(&counter.ns, &[counter.stateful_set()]);
    let backup = lab.kubefedctl("backup -f -").ok().stdout;
    counter.run("move --app db --to b --yes").ok();
    counter.expect_in("b", 1);

    // The host forgets all that a new one would not know.
    let scale = |replicas: u32| {
        let deployments = lab.host().api("Deployment", SYSTEM);
        deployments.merge(
            "kubefed-controller",
            json!({"spec": {"replicas": replicas}}),
        );
    };
    scale(0);
    eventually("the controller to end", || {
        lab.host().api("Pod", SYSTEM).list().is_empty()
    });
    let sets = lab.host().api("FederatedStatefulSet", &counter.ns);
    sets.merge("db", json!({"metadata": {"finalizers": null}}));
    sets.delete("db");
    lab.kubectl(&format!(
        "delete datarecords,moves --all -n {SYSTEM} --wait=false"
    ))
    .output();
    lab.kubefedctl("restore -f - --yes").stdin(backup).ok();
    scale(2);

    sets.wait_until("db", "be planned again", |set| {
        let status = set["status"].to_string();
        status.contains("WaitingForData") || status.contains("leftBehind\":[\"b")
    });
    counter.expect_in("b", 1);
    assert!(lab.cluster("a").api("Pod", &counter.ns).list().is_empty());
    counter.run("status --app db --wait --timeout 2s").fails();
    counter.end();
}
