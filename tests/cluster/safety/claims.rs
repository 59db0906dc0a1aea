//! No decision of ours deletes a claim, and a user's own still does. The members run Kubernetes' own controllers.

use serde_json::{Value, json};

use super::scene::{CLAIM, claim_spec, policy, unplaced, workload};
use crate::{
    controller::{annotations, config_map, placed_in, with},
    support::{Api, Federation, Run, eventually, eventually_eq, shared_with_nodes},
};

const RETENTION: &str = "/spec/persistentVolumeClaimRetentionPolicy";

fn retention(policy: &str) -> Value {
    json!({"whenDeleted": policy, "whenScaled": policy})
}

fn database(replicas: i64, policy: &str) -> Value {
    let spec = json!({
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
        "persistentVolumeClaimRetentionPolicy": retention(policy),
    });
    let set = workload("StatefulSet", "db", replicas, json!({}));
    with(set, json!({"spec": {"template": {"spec": spec}}}))
}

fn weights(a: i64, b: i64) -> Value {
    let clusters = json!({"a": {"weight": a}, "b": {"weight": b}});
    json!({"distribution": {"strategy": "WeightedDistribution", "rebalance": true, "clusters": clusters}})
}

/// The StatefulSet `db` in a namespace of its own.
struct Database<'a> {
    fed: &'a Federation,
    ns: String,
}

impl<'a> Database<'a> {
    fn new(fed: &'a Federation) -> Self {
        let ns = fed.namespace("claims");
        Self { fed, ns }
    }

    fn divided(fed: &'a Federation, replicas: i64, policy_spec: Value) -> Self {
        let db = Self::new(fed);
        db.create(&policy(&["StatefulSet"], policy_spec));
        db.create(&unplaced(database(replicas, "Delete")));
        db.run("status statefulset db --wait").ok();
        db
    }

    fn create(&self, object: &Value) {
        self.fed.host().create(&self.ns, object);
    }

    fn run(&self, words: &str) -> Run {
        self.fed.kubefedctl(&format!("{words} -n {}", self.ns))
    }

    fn on_host(&self, kind: &str) -> Api {
        self.fed.host().api(kind, &self.ns)
    }

    fn inside(&self, member: &str, kind: &str) -> Api {
        self.fed.cluster(member).api(kind, &self.ns)
    }

    fn edit_policy(&self, spec: Value) {
        self.on_host("PropagatedPolicy")
            .merge("policy", json!({"spec": spec}));
    }

    fn scale(&self, replicas: i64) {
        let patch = json!({"spec": {"template": {"spec": {"replicas": replicas}}}});
        self.on_host("FederatedStatefulSet").merge("db", patch);
    }

    /// Waits until the member has this many Pods, and its controller knows that.
    #[track_caller]
    fn wait_for_pods(&self, member: &str, count: usize) {
        eventually(&format!("{count} Pods in {member}"), || {
            let is_settled = self
                .inside(member, "StatefulSet")
                .get("db")
                .is_none_or(|set| {
                    set["spec"]["replicas"] == count
                        && set["status"]["replicas"] == count
                        && set["status"]["observedGeneration"] == set["metadata"]["generation"]
                });
            is_settled && self.inside(member, "Pod").names().len() == count
        });
    }

    /// The ordinals of the claims, with `!` after each that has an owner or is being deleted. So one that the garbage
    /// collector has yet to come to does not pass for one that stays.
    fn claims(&self, member: &str) -> String {
        let describe = |claim: &Value| {
            let metadata = &claim["metadata"];
            let is_safe =
                metadata["ownerReferences"].is_null() && metadata["deletionTimestamp"].is_null();
            let name = metadata["name"].as_str().unwrap();
            let ordinal = name.trim_start_matches("data-db-");
            format!("{ordinal}{}", if is_safe { "" } else { "!" })
        };
        let claims = self.inside(member, CLAIM).list();
        claims.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn expect_claims(&self, member: &str, expected: &str) {
        eventually_eq(&format!("the claims in {member}"), expected, || {
            self.claims(member)
        });
    }
}

#[test]
fn a_division_keeps_the_claims_that_a_smaller_total_or_a_deletion_takes() {
    let db = Database::divided(shared_with_nodes(), 6, weights(1, 1));
    db.expect_claims("a", "0! 1! 2!");

    db.edit_policy(weights(1, 2));
    db.wait_for_pods("a", 2);
    assert_eq!(db.claims("a"), "0 1 2");
    db.run("status statefulset db --wait").ok();
    db.run("diff statefulset db").ok();
    let in_a = db.inside("a", "StatefulSet");
    let undone =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}});
    in_a.merge("db", undone);
    eventually_eq("the policy", retention("Retain"), || {
        in_a.field("db", RETENTION)
    });
    db.wait_for_pods("a", 2);

    db.scale(3);
    db.expect_claims("a", "0! 2");
    db.expect_claims("b", "0! 1!");

    db.edit_policy(weights(2, 1));
    db.wait_for_pods("b", 1);
    assert_eq!(db.claims("b"), "0 1");
    db.on_host("FederatedStatefulSet").delete("db");
    db.expect_claims("a", "2");
    db.expect_claims("b", "1");
}

#[test]
fn a_preference_keeps_the_claims_of_the_replicas_that_it_moves() {
    let db = Database::new(shared_with_nodes());
    db.create(&with(database(2, "Delete"), placed_in(&["a"])));
    db.run("status statefulset db --wait").ok();
    db.create(&json!({
        "apiVersion": "scheduling.kubefed.io/v1alpha1", "kind": "ReplicaSchedulingPreference",
        "metadata": {"name": "db"},
        "spec": {"targetKind": "FederatedStatefulSet", "totalReplicas": 1, "clusters": {"a": {"weight": 1}}},
    }));
    db.wait_for_pods("a", 1);
    assert_eq!(db.claims("a"), "0 1");
}

#[test]
fn a_deselected_set_leaves_its_claims_even_those_that_kubernetes_would_not_let_go_of() {
    let db = Database::new(shared_with_nodes());
    let scaled = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}});
    db.create(&with(
        database(2, "Delete"),
        json!({"spec": {"template": {"spec": scaled}}}),
    ));
    db.run("status statefulset db --wait").ok();
    db.scale(1);
    db.wait_for_pods("b", 1);
    db.expect_claims("b", "0! 1!");

    let only_in_a = with(
        db.on_host("FederatedStatefulSet").require("db"),
        placed_in(&["a"]),
    );
    db.run("diff -f -")
        .stdin(only_in_a.to_string())
        .exits(1)
        .says("its claims are kept");
    db.on_host("FederatedStatefulSet")
        .merge("db", placed_in(&["a"]));
    db.inside("b", "StatefulSet").wait_gone("db");
    assert_eq!(db.claims("b"), "0 1");
}

#[test]
fn only_delete_data_prunes_claims_that_an_override_gives_to_their_set() {
    let db = Database::new(shared_with_nodes());
    let patch = json!({"path": RETENTION, "value": retention("Delete")});
    let overrides =
        json!({"spec": {"overrides": [{"clusterName": "a", "clusterOverrides": [patch]}]}});
    let set = with(with(database(1, "Retain"), overrides), placed_in(&["a"]));
    let rest = config_map("rest", "1").to_string();
    let ship = || {
        db.run("apply -f - --app shop --wait")
            .stdin(format!("{rest}\n---\n{set}"))
            .ok();
        db.expect_claims("a", "0!");
        db.inside("a", CLAIM).field("data-db-0", "/metadata/uid")
    };
    let wait_until_gone = || {
        db.on_host("FederatedStatefulSet").wait_gone("db");
        db.wait_for_pods("a", 0);
    };
    let uid = ship();

    db.run("apply -f - --app shop --prune").stdin(&rest).ok();
    wait_until_gone();
    assert_eq!(db.claims("a"), "0");
    assert_eq!(ship(), uid);
    db.run("delete --app shop --yes").ok();
    wait_until_gone();
    assert_eq!(db.claims("a"), "0");
    assert_eq!(ship(), uid);

    for (flag, verdict) in [("", "its claims are kept"), ("--delete-data", "go too")] {
        db.run(&format!("diff -f - --app shop --prune {flag}"))
            .stdin(&rest)
            .exits(1)
            .says(verdict);
    }
    db.run("apply -f - --app shop --prune --delete-data")
        .stdin(&rest)
        .ok();
    db.expect_claims("a", "");
}

#[test]
fn any_other_copy_that_owns_a_claim_stays_when_it_is_replaced_deselected_or_pruned() {
    let db = Database::new(shared_with_nodes());
    let rest = config_map("rest", "1").to_string();
    db.run("apply -f - --app shop --wait")
        .stdin(format!("{rest}\n---\n{}", config_map("owner", "1")))
        .ok();
    for member in ["a", "b"] {
        let uid = db
            .inside(member, "ConfigMap")
            .field("owner", "/metadata/uid");
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
        let metadata = json!({"name": "data-db-0", "ownerReferences": [owner]});
        let claim =
            json!({"apiVersion": "v1", "kind": CLAIM, "metadata": metadata, "spec": claim_spec()});
        db.fed.cluster(member).create(&db.ns, &claim);
    }
    let maps = db.on_host("FederatedConfigMap");
    let edit = |template: Value| {
        let replace = annotations(json!({"kubefed.io/replace": "true"}));
        maps.merge(
            "owner",
            with(replace, json!({"spec": {"template": template}})),
        );
    };
    edit(json!({"immutable": true}));
    db.run("status configmap owner --wait").ok();
    edit(json!({"data": {"key": "2"}}));
    maps.wait_until("owner", "not be replaced", |map| {
        map["status"]
            .to_string()
            .contains("would delete its claims")
    });
    db.run("diff configmap owner")
        .exits(1)
        .says("the copy must be replaced");

    maps.merge("owner", placed_in(&["a"]));
    maps.wait_until("owner", "be kept", |map| {
        map["status"]["clusters"][1]["status"] == "KeptWhenDeselected"
    });
    db.run("explain configmap owner")
        .ok()
        .says("deleting it would delete its claims");

    db.run("apply -f - --app shop --prune").stdin(&rest).ok();
    maps.wait_gone("owner");
    for member in ["a", "b"] {
        assert!(db.inside(member, "ConfigMap").get("owner").is_some());
        assert!(db.inside(member, CLAIM).get("data-db-0").is_some());
    }
}

#[test]
fn a_member_that_hangs_loses_no_claim_of_a_divided_set_nor_does_an_older_backup() {
    let fed = Federation::of(&["a", "b"]).nodes().start();
    fed.kubefedctl("enable statefulsets").ok();
    let failover = |spec: Value| with(weights(9, 1), json!({"failover": spec}));
    let waiting = Database::divided(&fed, 1, failover(json!({"tolerationSeconds": 1})));
    let going = Database::divided(&fed, 1, failover(json!({"tolerationSeconds": 1})));
    going.edit_policy(
        json!({"failover": {"withoutData": true}, "distribution": {"rebalance": false}}),
    );
    going.run("status statefulset db --wait").ok();
    let uid = |db: &Database| db.inside("a", CLAIM).field("data-db-0", "/metadata/uid");
    let before = [uid(&waiting), uid(&going)];

    fed.hang("a");
    going.wait_for_pods("b", 1);
    assert_eq!(waiting.claims("b"), "");
    fed.resume("a");
    going.wait_for_pods("a", 0);
    assert_eq!(going.claims("a"), "0");
    waiting.run("status statefulset db --wait").ok();
    waiting.wait_for_pods("a", 1);
    assert_eq!(waiting.claims("b"), "");
    assert_eq!([uid(&waiting), uid(&going)], before);

    let grown = Database::new(&fed);
    grown.create(&with(database(1, "Delete"), placed_in(&["a"])));
    grown.run("status statefulset db --wait").ok();
    let backup = fed.folder().join("older.backup");
    fed.kubefedctl("backup -f").arg(&backup).ok();
    grown.scale(2);
    grown.expect_claims("a", "0! 1!");
    fed.controller.stop();
    fed.kubefedctl("restore --yes -f").arg(&backup).ok();
    let _controller = fed.another_controller();
    grown.wait_for_pods("a", 1);
    assert_eq!(grown.claims("a"), "0 1");
}
