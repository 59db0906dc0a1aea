//! Moves of workloads that are being written to.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::PathBuf,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    image,
    lab::{BUSYBOX, lab},
    node::run,
    support::{Run, eventually},
    volumes::{claim, install, offer, offer_local, open_folder, workload},
};

const ONCE: &str = "ReadWriteOnce";
const USER: u32 = 1000;
/// Counts on from what its volume holds, and acknowledges each number in a folder that does not move.
const COUNTER: &str = r#"
    trap exit TERM
    touch /data/count
    number=$(wc -l </data/count)
    while :; do
        number=$((number + 1))
        echo $number >>/data/count
        echo $number $MEMBER >>/acknowledged/${HOSTNAME%-*-*}
        sleep 0.1
    done"#;

struct Counter {
    ns: String,
    acknowledged: PathBuf,
}

impl Counter {
    fn new() -> Self {
        let ns = lab().namespace("move");
        Self {
            acknowledged: open_folder(&ns),
            ns,
        }
    }

    fn workload(&self, kind: &str, mut more: Value) -> Value {
        let container = json!({
            "image": BUSYBOX,
            "command": ["sh", "-c", COUNTER],
            "env": [{"name": "MEMBER", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "volumeMounts": [{"name": "acknowledged", "mountPath": "/acknowledged"}],
        });
        let mut volumes =
            vec![json!({"name": "acknowledged", "hostPath": {"path": self.acknowledged}})];
        volumes.extend(
            (kind == "Deployment")
                .then(|| json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}})),
        );
        more["template"] = json!({"spec": {"volumes": volumes}});
        workload(kind, USER, container, more)
    }

    /// A Deployment with a federated claim, and the folders of that claim in `a` and in `b`.
    fn deployment(mode: &str) -> (Self, [PathBuf; 2]) {
        let counter = Self::new();
        let folders = ["a", "b"].map(|member| offer(member, &counter.ns, 1, mode).remove(0));
        install(
            &counter.ns,
            &[
                counter.workload("Deployment", json!({})),
                claim("data", &counter.ns, mode),
            ],
        );
        counter.expect_in("a", 1);
        (counter, folders)
    }

    fn run(&self, words: &str) -> Run {
        lab().kubefedctl(&format!("{words} -n {}", self.ns))
    }

    /// Waits until each writer goes on in this member. A lost write, or a second writer, would have repeated a number.
    #[track_caller]
    fn expect_in(&self, member: &str, writers: usize) {
        let logs = || -> Vec<String> {
            let files = fs::read_dir(&self.acknowledged).unwrap();
            files
                .map(|it| fs::read_to_string(it.unwrap().path()).unwrap())
                .collect()
        };
        let before = logs();
        let logs = eventually("new writes", || {
            let logs = logs();
            let goes_on =
                |log: &String| !before.contains(log) && log.ends_with(&format!(" {member}\n"));
            (logs.len() == writers && logs.iter().all(goes_on)).then_some(logs)
        });
        for (index, line) in logs.iter().flat_map(|log| log.lines().enumerate()) {
            assert_eq!(line.split(' ').next().unwrap(), (index + 1).to_string());
        }
    }

    fn end(self) {
        for member in ["a", "b"] {
            eventually("the movers to go", || {
                lab()
                    .cluster(member)
                    .api("Pod", &self.ns)
                    .labelled("kubefed.io/mover")
                    .list()
                    .is_empty()
            });
        }
        self.run("delete --app db --yes").ok();
    }
}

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
fn a_move_that_is_killed_at_any_step_can_be_aborted_or_finished() {
    let (counter, _) = Counter::deployment(ONCE);
    let (mut from, mut to) = ("a", "b");
    for step in [
        "Making the claims",
        "Copying while",
        "Stopping it",
        "Copying what changed",
        "Starting it",
    ] {
        let words = format!("move --app db --to {to} --yes");
        let kill = || {
            let mut running = counter.run(&words).spawn();
            running.wait_for(step);
            running.signal(Signal::KILL);
            running.wait();
        };
        kill();
        let aborted = counter.run("move --app db --abort").output();
        if step != "Starting it" {
            aborted.says(&format!("to {to} aborted"));
            counter.expect_in(from, 1);
            kill();
        } else {
            aborted.says("too late to abort");
        }
        counter.run(&words).ok();
        counter.expect_in(to, 1);
        (from, to) = (to, from);
    }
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
    go("--as-root").ok().says("Resuming");
    counter.expect_in("b", 1);
    assert_eq!(
        ["of-root", "count"].map(|it| fs::metadata(there.join(it)).unwrap().uid()),
        [0, USER]
    );
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_mover_that_is_evicted_after_the_stop_leaves_the_source_running() {
    let (counter, _) = Counter::deployment("ReadWriteOncePod");
    let mut running = counter.run("move --app db --to b --yes").spawn();
    running.wait_for("Stopping it");
    lab()
        .kubectl(&format!(
            "--context b delete pod -l kubefed.io/mover --grace-period 0 --force -n {}",
            counter.ns
        ))
        .ok();
    running.wait().says("mover").says("It runs in a");
    counter.expect_in("a", 1);
    counter.run("move deployment db").ok();
    counter.expect_in("b", 1);
    counter.end();
}

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_a_drain_takes_postgresql_along_with_all_of_its_rows() {
    const IMAGE: &str = "images.test/postgresql:1";
    let lab = lab();
    let ns = lab.namespace("postgresql");
    lab.import(
        &["b", "c"],
        &image::archive(lab.folder(), IMAGE, image::add_postgresql),
    );
    for member in ["b", "c"] {
        offer(member, &ns, 1, ONCE);
    }
    let start = "[ -d $PGDATA ] || initdb --no-sync --no-locale; exec postgres -k '' -c dynamic_shared_memory_type=mmap -c timezone=UTC";
    let container = json!({
        "image": IMAGE,
        "command": ["sh", "-ec", start],
        "env": [{"name": "PGDATA", "value": "/data/cluster"}, {"name": "PGHOST", "value": "127.0.0.1"}],
        "readinessProbe": {"exec": {"command": ["psql", "-c", ""]}, "periodSeconds": 1},
    });
    let database = workload(
        "StatefulSet",
        70,
        container,
        json!({"volumeClaimTemplates": [claim("data", &ns, ONCE)]}),
    );
    lab.kubefedctl(&format!("apply -f - --app db -n {ns} --clusters c --wait"))
        .stdin(database.to_string())
        .ok();
    let sql = |member: &str, query: &str| {
        lab.kubectl(&format!(
            "--context {member} exec db-0 -n {ns} -- psql -At -c"
        ))
        .arg(query)
        .ok()
        .stdout
    };
    sql(
        "c",
        "create table orders as select n, md5(n::text) from generate_series(1, 200000) n",
    );

    lab.kubefedctl("drain c --to b --with-data --ignore-add-ons --yes")
        .ok()
        .says("Moved from c to b");
    lab.kubefedctl("uncordon c").ok();
    assert_eq!(
        sql("b", "select count(*) from orders where md5 = md5(n::text)"),
        "200000\n"
    );
    lab.kubefedctl(&format!("delete --app db -n {ns} --yes"))
        .ok();
}
