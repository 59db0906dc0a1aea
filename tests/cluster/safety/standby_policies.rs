//! StandbyPolicies: who may have one, where a copy's age shows, and which outage could start a failover.
//!
//! The stand-in nodes hold no files, so no pass succeeds here. The tests on real containers make copies.

use std::net::TcpListener;

use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{
    carrying::database,
    scene::{CLAIM, Scene},
};
use crate::support::{Api, Federation, SYSTEM, eventually, shared_with_nodes};

const COPY_AS_OF: &str = "2020-01-02T03:04:05Z";

fn policy(name: &str) -> Value {
    json!({
        "apiVersion": "policy.kubefed.io/v1alpha1", "kind": "StandbyPolicy",
        "metadata": {"name": name}, "spec": {"app": "db", "cluster": "b", "interval": "1h"},
    })
}

/// Applies a database in `a`, with these objects beside it.
fn apply(fed: &Federation, ns: &str, beside: &[Value]) {
    let items = [&[database(1)][..], beside].concat();
    let all = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let words = format!("apply -f - --app db -n {ns} --clusters a --prune --wait");
    fed.kubefedctl(&words).stdin(all.to_string()).ok();
}

#[track_caller]
fn says(policies: &Api, name: &str, reason: &str, words: &str) {
    policies.wait_until(name, words, |stored| {
        let ready = &stored["status"]["conditions"][0];
        let message = ready["message"].as_str().unwrap_or_default();
        ready["reason"] == reason && message.contains(words)
    });
}

#[test]
fn a_tenant_needs_the_grant_of_a_move_and_gains_no_more_than_by_one() {
    let fed = shared_with_nodes();
    let ns = &fed.namespace("standby-tenant");
    apply(fed, ns, &[]);
    let tenant = fed.host().as_user("tenant");
    let grant = |role: &str| {
        let words = format!("create rolebinding {role} --clusterrole {role} --user tenant -n {ns}");
        fed.kubectl(&words).ok();
    };
    let policies = tenant.api("StandbyPolicy", ns);
    grant("admin");
    eventually("the role to count", || {
        policies.try_get("db").unwrap_err().code == 404
    });
    let mut as_root = policy("db");
    as_root["spec"]["mover"] = json!({"asRoot": true});
    assert_eq!(tenant.try_create(ns, &as_root).unwrap_err().code, 403);
    grant("kubefed-mover");
    eventually("the grant to count", || {
        tenant.try_create(ns, &as_root).is_ok()
    });
    says(&policies, "db", "Refused", "run the mover as root");

    let only_in_a = json!({"clusters": [{"name": "a"}], "clusterSelector": null});
    let namespaces = fed.host().api("FederatedNamespace", ns);
    namespaces.merge(ns, json!({"spec": {"placement": only_in_a}}));
    fed.cluster("b").api("Namespace", "").wait_gone(ns);
    policies.merge("db", json!({"spec": {"mover": null}}));
    says(&policies, "db", "Refused", "is not placed in b");
    tenant.create(ns, &policy("second"));
    says(&policies, "second", "Refused", "select it in only one");
    assert_eq!(policies.field("db", "/status/lastPass"), Value::Null);
    assert_eq!(fed.host().api("Move", ns).names(), [""; 0]);
}

#[test]
fn an_old_copy_shows_in_every_report_until_its_policy_is_pruned() {
    let fed = shared_with_nodes();
    let ns = &fed.namespace("standby-age");
    let run = |words: &str| fed.kubefedctl(&format!("{words} -n {ns}"));
    let policies = fed.host().api("StandbyPolicy", ns);
    let mut unfit = policy("db");
    unfit["spec"]["timeoutSeconds"] = json!(1);
    apply(fed, ns, &[unfit]);
    says(
        &policies,
        "db",
        "WaitingForCopy",
        "the last pass has failed",
    );
    let before = run("status --app db").ok();
    before.says("missing").says("no whole copy yet");

    pretend_a_copy(fed, ns);
    says(&policies, "db", "CopyOutdated", "older than two intervals");
    let dated = format!("as of {COPY_AS_OF}");
    for words in ["status", "status --app db", "status statefulset db"] {
        run(words).ok().says(&dated);
    }
    let overview = run("status -o json").ok().json();
    let attention = overview["attention"].as_array().unwrap();
    let is_listed = |found: &Value| found["kind"] == "StandbyPolicy";
    assert!(attention.iter().any(is_listed), "{overview}");
    assert_eq!(overview["standbys"][0]["reason"], "CopyOutdated");
    run("status --wait").ok();
    run("explain statefulset db").ok().says(COPY_AS_OF);
    run("diff").output().says("older than two intervals");
    let audit = run("audit").exits(1);
    audit.says(&dated).says("1 standby needs attention");
    run("audit -o csv").exits(1).says(COPY_AS_OF);
    let alerting = format!("kubefed_standby_needs_attention{{policy=\"{ns}/db\"}} 1");
    let age = format!("kubefed_standby_copy_age_seconds{{policy=\"{ns}/db\"");
    let metrics = fed.controller.metrics();
    assert!(metrics.contains(&alerting) && metrics.contains(&age));

    let warning = format!("the StandbyPolicy {ns}/db has its standby in b");
    fed.kubefedctl("unjoin b --dry-run").ok().says(&warning);
    let unused_claims = || run("audit -o json").output().json()["unusedClaims"].clone();
    let claims = fed.cluster("b").api(CLAIM, ns);
    eventually("a pass to make the claim", || !claims.names().is_empty());
    assert_eq!(unused_claims(), Value::Null);

    apply(fed, ns, &[]);
    policies.wait_gone("db");
    eventually("the claim to count as unused", || {
        unused_claims()[0]["member"] == "b"
    });
    eventually("the metrics to go", || {
        !fed.controller.metrics().contains(&format!("{ns}/db"))
    });
}

/// Writes into the status what a pass would have.
fn pretend_a_copy(fed: &Federation, ns: &str) {
    let claim = fed.cluster("a").api(CLAIM, ns).require("data-db-0");
    let mark = claim["metadata"]["annotations"]["kubefed.io/data"].as_str();
    let mark: Value = serde_json::from_str(mark.unwrap()).unwrap();
    let id = mark["id"].as_str().unwrap();
    let identity = json!([{id: mark["generation"]}, ["a", "b"]]);
    let digest = format!("{:x}", Md5::digest(identity.to_string()));
    let copy = json!({
        "kind": "FederatedStatefulSet", "namespace": ns, "name": "db", "source": "a",
        "copyAsOf": COPY_AS_OF, "copyOf": &digest[..16],
    });
    let policies = fed.host().api("StandbyPolicy", ns);
    policies.merge_status("db", json!({"workloads": [copy]}));
}

#[test]
fn a_member_that_refuses_the_controller_is_lost_and_not_silent() {
    let scene = Scene::new("silence");
    let records = scene.records();
    let spec = records.field("a", "/spec");
    let secrets = scene.host().api("Secret", SYSTEM);
    let secret = spec["secretRef"]["name"].as_str().unwrap();
    let credentials = secrets.field(secret, "/data");
    let revoked = json!({"token": BASE64_STANDARD.encode("revoked")});
    secrets.merge(secret, json!({"data": revoked}));
    let lost = records.wait_until("a", "be lost", |record| {
        record["status"]["lostSince"].is_string()
    });
    assert_eq!(lost["status"]["silentSince"], Value::Null);

    let hanging_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("https://{}", hanging_up.local_addr().unwrap());
    std::thread::spawn(move || hanging_up.incoming().for_each(drop));
    records.merge("a", json!({"spec": {"apiEndpoint": endpoint}}));
    records.wait_until("a", "be silent", |record| {
        record["status"]["silentSince"].is_string()
    });

    secrets.merge(secret, json!({"data": credentials}));
    records.merge("a", json!({"spec": spec}));
    scene.wait_ready("a", true);
    assert_eq!(records.field("a", "/status/silentSince"), Value::Null);
}
