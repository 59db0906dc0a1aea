//! A move into claims of other names.

use serde_json::json;

use crate::{counter::Counter, lab::lab, support::eventually, volumes::install};

#[test]
#[ignore = "needs root; run .ci/containers"]
fn the_data_follows_an_override_of_the_first_ordinal() {
    let counter = Counter::new();
    let ns = &counter.ns;
    let mut database = counter.stateful_set();
    database["spec"]["ordinals"] = json!({"start": 0});
    install(ns, &[database]);
    counter.expect_in("a", 1);
    let shift = json!([{"path": "/spec/ordinals/start", "value": 5}]);
    let overrides = json!([{"clusterName": "b", "clusterOverrides": shift}]);
    let sets = lab().host().api("FederatedStatefulSet", ns);
    sets.merge("db", json!({"spec": {"overrides": overrides}}));
    counter.run("status --app db --wait").ok();

    counter.run("move statefulset db --to b --yes").ok();
    let claims = lab().cluster("b").api("PersistentVolumeClaim", ns);
    assert_eq!(claims.names(), ["data-db-5"]);
    let first = eventually("the first write in b", || counter.first_number_of("db-5"));
    assert!(first > 1, "it has begun again at {first}");
    counter.end();
}
