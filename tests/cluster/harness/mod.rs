//! Tests of the harness: other tests prove nothing if its faults are not real, or its counts cannot rise.

mod node;

use serde_json::json;

use crate::support::{Controllers, Fleet, eventually};

#[test]
fn a_fleet_enforces_rbac_counts_writes_and_fails_on_demand() {
    let fleet = Fleet::with(&[("host", Controllers::Workloads)]);
    let host = fleet.host();
    let ns = host.namespace("harness");
    let maps = host.api("ConfigMap", &ns);
    maps.wait_for("kube-root-ca.crt");

    let before = host.writes("secrets");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "one"}});
    assert_eq!(
        host.as_user("nobody")
            .try_create(&ns, &secret)
            .unwrap_err()
            .code,
        403
    );
    let stored = host.apply(&ns, &secret);
    eventually("the write to be counted", || {
        host.writes("secrets") > before
    });

    fleet
        .kubectl(&format!("create deployment web --image=web -n {ns}"))
        .ok();
    eventually("a Pod", || host.api("v1/Pod", &ns).list().len() == 1);

    fleet.hang("host");
    fleet
        .kubectl("get --raw /readyz --request-timeout=300ms")
        .fails();
    fleet.resume("host");

    fleet.lose_watch_history("host");
    let version = stored["metadata"]["resourceVersion"].as_str().unwrap();
    let watch = format!(
        "/api/v1/namespaces/{ns}/secrets?watch=1&timeoutSeconds=5&resourceVersion={version}"
    );
    let events = eventually("the watch to start", || host.read(&watch));
    assert!(events.contains("\"code\":410"), "{events}");
    assert_eq!(
        host.api("Secret", &ns).field("one", "/metadata/uid"),
        stored["metadata"]["uid"]
    );

    fleet.stop("host");
    assert_eq!(maps.try_get("kube-root-ca.crt").unwrap_err().code, 0);

    let folder = fleet.folder().to_owned();
    drop(fleet);
    assert!(!folder.exists());
}
