//! The member `a` loses power while its workloads write, and returns when they run in `b`.

use jiff::{SignedDuration, Timestamp};
use kubefedctl::sandbox::SNAPSHOTTING_CLASS;
use serde_json::{Value, json};

use super::{
    cases::{self, Events, case},
    policy::Policy,
};
use crate::{
    acknowledged::Acknowledged,
    counter::ONCE,
    lab::lab,
    mapped,
    orders::Database,
    support::{eventually, eventually_eq},
    volumes::offer,
};

#[test]
#[ignore = "needs root; run .ci/containers"]
fn disruptive_a_lost_members_workloads_start_on_their_copies_and_move_back() {
    let cases = vec![
        case("snapshot", postgresql_from_a_snapshot_and_back),
        case("Stop", postgresql_under_stop),
        case("busy", a_busy_postgresql_without_snapshots_gets_no_copy),
        case("Hold", a_memory_map_under_hold_fails_over_by_itself),
    ];
    let events: [fn(); 2] = [|| lab().switch_off("a"), || lab().switch_on("a")];
    cases::run(cases, &events);
    lab().wait_ready("a", true);
}

/// A namespace, and volumes in `a` and `b` that have no snapshots, of a class with the same name.
fn namespace_with_plain_volumes(prefix: &str) -> String {
    let ns = lab().namespace(prefix);
    for member in ["a", "b"] {
        offer(member, &ns, 1, ONCE);
    }
    ns
}

fn pod_uid(member: &str, ns: &str) -> Value {
    lab()
        .cluster(member)
        .api("Pod", ns)
        .field("db-0", "/metadata/uid")
}

/// Has a second pass carry writes that the first copy lacks, and waits for more that none carries. Returns its date.
#[track_caller]
fn copy_twice(policy: &Policy, acknowledged: &Acknowledged) -> Timestamp {
    policy.wait_for_copy();
    acknowledged.wait_for_more("a");
    // A copy's date is in whole seconds.
    let later = Timestamp::now() + SignedDuration::from_secs(1);
    eventually("the next second", || {
        acknowledged.wait_for_more("a") > later
    });
    policy.begin_pass();
    let copy_as_of = policy.wait_for_copy();
    assert!(copy_as_of > later - SignedDuration::from_secs(1));
    acknowledged.wait_for_more("a");
    copy_as_of
}

/// This is the story of the guide.
fn postgresql_from_a_snapshot_and_back(events: &Events) {
    let ns = &lab().namespace("snapshot");
    let in_a = |kind| lab().cluster("a").api(kind, ns);
    let database = Database::start("a", ns, SNAPSHOTTING_CLASS);
    let acknowledged = &database.acknowledged;
    let first_pod = pod_uid("a", ns);
    let policy = Policy::create(ns, json!({}));
    let copy_as_of = copy_twice(&policy, acknowledged);
    assert_eq!(pod_uid("a", ns), first_pod, "a pass has stopped it");
    eventually_eq("the snapshots", 0, || in_a("VolumeSnapshot").list().len());
    eventually_eq("the claims", ["data-db-0"], || {
        in_a("PersistentVolumeClaim").names()
    });
    assert!(lab().cluster("b").api("StatefulSet", ns).list().is_empty());
    policy.expect(0, "kubectl get standbypolicies");
    policy.expect(0, "status --app db --wait");

    events.wait_for_next();
    let question = policy.expect(1, "failover --app db");
    question.says(&copy_as_of.to_string()).says("left behind");
    let failed_over = policy.expect(0, "failover --app db --yes");
    failed_over.says(&format!("from a to b, with the data as of {copy_as_of}"));
    database.expect_in("b", acknowledged.before("a", copy_as_of));
    let left_behind = &acknowledged.ids(&["a"]) - &database.rows_in("b");
    assert!(!left_behind.is_empty());
    policy.wait_for("Unprotected", "--give-up-claims-in a");
    policy.expect(0, "status --app db --wait");

    events.wait_for_next();
    in_a("Pod").wait_gone("db-0");
    let last_pass = policy.status()["lastPass"].clone();
    policy.hurry(true);
    policy
        .expect(1, "move --app db --to a --yes")
        .says("--give-up-claims-in a");
    let kept = database.rows_on_claim("a", "data-db-0");
    let mut all_of_a = acknowledged.ids(&["a"]).into_iter();
    assert_eq!(
        all_of_a.find(|id| !kept.contains(id)),
        None,
        "its claim lacks a row"
    );
    assert!(database.rows_in("b").is_disjoint(&left_behind));
    assert!(!policy.has_pass());
    assert_eq!(policy.status()["lastPass"], last_pass);
    policy.hurry(false);
    policy.wait_for("Unprotected", "");
    policy.expect(0, "kubectl get standbypolicies");
    let status = policy.expect(0, "status --app db");
    status.says("--give-up-claims-in a");
    policy.expect(1, "audit").says("1 standby needs attention");

    policy.expect(0, "failover --app db --give-up-claims-in a --yes");
    policy.wait_for_copy();
    assert_eq!(policy.status()["standby"], "a");
    policy.expect(0, "kubectl get standbypolicies");
    let rows_of_b = database.rows_in("b");
    let moved = policy.expect(0, "move --app db --to a --yes");
    moved.says("only what differs").says("Moved from b to a");
    assert_eq!(moved.stderr.matches("Stopping it").count(), 1);
    database.expect_in("a", &rows_of_b | &acknowledged.ids(&["b"]));
    assert!(database.rows_in("a").is_disjoint(&left_behind));
    policy.wait_for("Protected", "b has a copy");
    policy.expect(0, "kubectl get standbypolicies");
    policy.expect(0, "delete --app db --yes");
}

fn postgresql_under_stop(events: &Events) {
    let ns = &namespace_with_plain_volumes("stop");
    let database = Database::start("a", ns, ns);
    let first_pod = pod_uid("a", ns);
    let policy = Policy::create(ns, json!({"consistency": "Stop"}));
    let copy_as_of = copy_twice(&policy, &database.acknowledged);
    assert_ne!(pod_uid("a", ns), first_pod, "no pass has stopped it");
    database.expect_every_row_in("a");

    events.wait_for_next();
    assert_eq!(policy.fail_over(), copy_as_of);
    database.expect_in("b", database.acknowledged.before("a", copy_as_of));

    events.wait_for_next();
    lab().cluster("a").api("Pod", ns).wait_gone("db-0");
    policy.expect(0, "delete --app db --yes");
}

fn a_busy_postgresql_without_snapshots_gets_no_copy(events: &Events) {
    let ns = &namespace_with_plain_volumes("busy");
    let database = Database::start("a", ns, ns);
    let policy = Policy::create(ns, json!({}));
    policy.wait_for("WaitingForCopy", "never rest");
    policy.expect(0, "status --app db").says("Stop or Hold");

    events.wait_for_next();
    assert_eq!(policy.status()["workloads"][0]["copyAsOf"], Value::Null);
    policy
        .expect(1, "failover --app db --yes")
        .says("no whole copy");
    assert!(lab().cluster("b").api("StatefulSet", ns).list().is_empty());
    drop(policy);

    events.wait_for_next();
    database.expect_every_row_in("a");
    lab().wait_ready("a", true);
    database.run("delete --app db --yes").ok();
}

fn a_memory_map_under_hold_fails_over_by_itself(events: &Events) {
    let ns = &namespace_with_plain_volumes("hold");
    let acknowledged = mapped::start(ns, ns);
    let first_pod = pod_uid("a", ns);
    let failover = json!({"tolerationSeconds": 1, "acceptTwoWriters": true});
    let spec = json!({"consistency": "Hold", "command": mapped::HOLD, "failover": failover});
    let policy = Policy::create(ns, spec);
    let copy_as_of = copy_twice(&policy, &acknowledged);
    assert_eq!(pod_uid("a", ns), first_pod, "a pass has stopped it");

    events.wait_for_next();
    // It writes only if its pages agree.
    acknowledged.wait_for_more("b");
    let number = |id: &str| id.parse::<u64>().unwrap();
    let found = number(&acknowledged.in_member("b")[0].id) - 1;
    let promised = number(acknowledged.before("a", copy_as_of).last().unwrap());
    assert!(found >= promised, "it found {found} of {promised} writes");
    policy.expect(0, "status --app db --wait");

    events.wait_for_next();
    lab().cluster("a").api("Pod", ns).wait_gone("db-0");
    policy.expect(0, "delete --app db --yes");
}
