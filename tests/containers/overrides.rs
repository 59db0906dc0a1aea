//! Moves to a member whose overrides change where the Pods run, and what their claims are called.

use serde_json::{Value, json};

use crate::{
    counter::{Counter, ONCE},
    lab::lab,
    support::eventually,
    volumes::{install, offer},
};

#[test]
#[ignore = "needs root; run .ci/containers"]
fn pods_that_fit_no_node_are_found_first_and_the_data_follows_a_shifted_ordinal() {
    let counter = Counter::new();
    let ns = &counter.ns;
    install(ns, &[counter.stateful_set()]);
    counter.expect_in("a", 1);
    let override_in_b = |path: &str, value: Value| {
        let edits = json!([{"op": "add", "path": path, "value": value}]);
        let overrides = json!([{"clusterName": "b", "clusterOverrides": edits}]);
        let sets = lab().host().api("FederatedStatefulSet", ns);
        sets.merge("db", json!({"spec": {"overrides": overrides}}));
        counter.run("status --app db --wait").ok();
    };
    let pods = lab().cluster("a").api("Pod", ns);
    let running = pods.field("db-0", "/metadata/uid");

    override_in_b("/spec/template/spec/nodeSelector", json!({"disk": "none"}));
    let refused = counter.run("move statefulset db --to b --yes --timeout 15s");
    refused.fails().says("node affinity/selector");
    assert_eq!(pods.field("db-0", "/metadata/uid"), running);
    let claims = lab().cluster("b").api("PersistentVolumeClaim", ns);
    claims.delete("data-db-0");
    claims.wait_gone("data-db-0");
    offer("b", &format!("{ns}-more"), 1, ONCE);

    override_in_b("/spec/ordinals", json!({"start": 5}));
    let words = format!("move statefulset db --to b --yes --storage-class {ns}={ns}-more");
    counter.run(&words).ok();
    assert_eq!(claims.names(), ["data-db-5"]);
    let first = eventually("the first write in b", || counter.first_number_of("db-5"));
    assert!(first > 1, "it has begun again at {first}");
    counter.end();
}
