//! The stand-in's snapshots, on which the tests of standby copies rely.

use std::fs;

use kubefedctl::sandbox::SNAPSHOTTING_CLASS;
use serde_json::json;

use crate::{
    counter::{ONCE, USER},
    lab::{BUSYBOX, lab},
    support::eventually,
    volumes::{claim, folder_of, run_on_claim, workload},
};

/// Writes each number to 200 files in turn. So at any one moment, they hold at most two numbers.
const WRITER: &str = r#"
    trap exit TERM
    while :; do
        number=$((number + 1))
        for file in $(seq 200); do echo $number >>/data/$file; done
    done"#;

#[test]
#[ignore = "needs root; run .ci/containers"]
fn a_snapshot_holds_one_moment_of_a_busy_volume() {
    let member = lab().cluster("a");
    let ns = member.namespace("snapshot");
    let writer = json!({"image": BUSYBOX, "command": ["sh", "-c", WRITER]});
    let claims = json!({"volumeClaimTemplates": [claim("data", SNAPSHOTTING_CLASS, ONCE)]});
    member.create(&ns, &workload("StatefulSet", USER, writer, claims));
    let volume = folder_of("a", &ns, "data-db-0");
    let rounds = || {
        let last_file = fs::read_to_string(volume.join("200")).unwrap_or_default();
        last_file.lines().count()
    };
    let before = eventually("writes", || Some(rounds()).filter(|rounds| *rounds > 0));

    let snapshot = json!({
        "apiVersion": "snapshot.storage.k8s.io/v1",
        "kind": "VolumeSnapshot",
        "metadata": {"name": "moment"},
        "spec": {"source": {"persistentVolumeClaimName": "data-db-0"}},
    });
    member.create(&ns, &snapshot);
    let snapshots = member.api("VolumeSnapshot", &ns);
    snapshots.wait_until("moment", "be ready", |snapshot| {
        snapshot["status"]["readyToUse"] == true
    });
    let after = rounds();
    eventually("the writer to go on", || rounds() > after + 1);
    member.api("StatefulSet", &ns).delete("db");

    let mut restored = claim("restored", SNAPSHOTTING_CLASS, ONCE);
    restored["spec"]["dataSource"] =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "moment"});
    member.create(&ns, &restored);
    let script = "for file in $(seq 200); do wc -l </data/$file; done";
    let reader = json!({"image": BUSYBOX, "command": ["sh", "-ec", script]});
    let printed = run_on_claim("a", &ns, "restored", USER, reader);
    let mut numbers: Vec<usize> = printed.lines().map(|line| line.parse().unwrap()).collect();
    numbers.dedup();
    let last = *numbers.last().unwrap();
    assert!(
        numbers == [last] || numbers == [last + 1, last],
        "{numbers:?}"
    );
    assert!((before..=after).contains(&last), "{last}");
}
