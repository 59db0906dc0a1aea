//! `status` and `explain`, as someone on call reads them.

use serde_json::json;

use super::{deployment, federated};
use crate::support::{Federation, shared};

/// What a command prints on a narrow terminal, with the namespace called `shop`.
fn screen(fed: &Federation, ns: &str, words: &str) -> String {
    let text = fed
        .kubefedctl(&format!("{words} -n {ns}"))
        .env("COLUMNS", "80")
        .ok()
        .stdout;
    assert!(
        text.lines().all(|line| line.chars().count() <= 80),
        "{text}"
    );
    text.replace(ns, "shop")
}

fn make_ready(fed: &Federation, ns: &str, member: &str) {
    let api = fed.cluster(member).api("Deployment", ns);
    let copy = api.wait_for("web");
    api.set_ready("web", copy["spec"]["replicas"].as_i64().unwrap());
}

#[test]
fn status_names_the_cause_and_waits_until_it_is_gone() {
    let fed = shared();
    let ns = fed.namespace("s");
    fed.host().apply(
        &ns,
        federated("Deployment", "web", &["a", "b"], deployment(2, "web:1")),
    );
    make_ready(fed, &ns, "a");
    fed.host()
        .api("FederatedDeployment", &ns)
        .wait_until("web", "to count a's replicas", |it| {
            it["status"]["readyReplicas"] == 2 && it["status"]["replicas"] == 4
        });
    let expected = "\
FederatedDeployment shop/web is not ready.

MEMBER  STATE        REPLICAS  DETAIL
a       Ready        2/2
b       NotReady     0/2       0 of 2 replicas are ready
c       NotSelected            spec.placement.clusters does not list it
";
    assert_eq!(screen(fed, &ns, "status deploy web"), expected);
    assert!(
        screen(fed, &ns, "status deploy")
            .contains("web   no     2/4       b: 0 of 2 replicas are ready")
    );
    let overview = screen(fed, &ns, "status");
    for text in [
        "is leading",
        "deployments.apps",
        "a     yes    v1.",
        "environment=production region=us",
        "b: 0 of 2 replicas",
    ] {
        assert!(overview.contains(text), "no {text:?} in\n{overview}");
    }
    let overview = fed
        .kubefedctl(&format!("status -n {ns} -o json"))
        .ok()
        .json();
    let web = overview["attention"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == "web")
        .unwrap();
    assert_eq!(
        (&overview["controller"]["leading"], &web["reason"]),
        (&json!(true), &json!("CopiesNotHealthy"))
    );

    fed.kubefedctl(&format!("status deploy -n {ns} --wait --timeout 3s"))
        .fails()
        .says("not ready after 3s: FederatedDeployment");
    fed.kubefedctl(&format!("status -n {ns} --wait -l team=none"))
        .fails()
        .says("nothing to wait for");
    fed.kubefedctl(&format!("status deploy absent -n {ns}"))
        .fails()
        .says("there is no FederatedDeployment");
    let waiting = fed.kubefedctl(&format!("status -n {ns} --wait")).spawn();
    make_ready(fed, &ns, "b");
    assert_eq!(
        waiting.wait().says("Federated objects: 2 of 2 ready").code,
        0
    );
}

#[test]
fn both_say_why_the_namespace_leaves_a_member_out() {
    let fed = shared();
    let ns = fed.host().namespace("narrow");
    fed.host()
        .apply(&ns, federated("Namespace", &ns, &["a"], json!({})));
    fed.host().apply(
        &ns,
        federated("ConfigMap", "settings", &["a", "b"], json!({})),
    );
    for command in ["status", "explain"] {
        let text = screen(fed, &ns, &format!("{command} cm settings"));
        let row = text.lines().find(|line| line.starts_with("b ")).unwrap();
        assert!(
            row.ends_with("the FederatedNamespace is not placed there"),
            "{text}"
        );
    }
}

#[test]
fn explain_gives_the_arithmetic_and_the_source_of_each_field() {
    let fed = shared();
    let ns = fed.namespace("e");
    fed.host()
        .apply(&ns, include_str!("../../../testdata/preview/shop.yaml"));
    fed.host()
        .api("FederatedDeployment", &ns)
        .wait_until("web", "to be placed", |it| it["status"]["replicas"] == 9);
    let expected = r#"FederatedDeployment shop/web is placed by PropagatedPolicy/production.

MEMBER  COPY  REPLICAS  WHY
a       yes   6         the policy chose it
b       yes   3         the policy chose it
c       no              the policy's placement does not select it

Scheduling
9 replicas, WeightedDistribution: minimums first, then by weight
a: 6 (weight 2)
b: 3 (weight 1)
rebalance is off, so replicas stay where an earlier division put them

Fields that differ from the template
MEMBER  FIELD                                     SET BY
a       /spec/replicas = 6                        PropagatedPolicy/production
a       /spec/minReadySeconds = 5                 spec.overrides
b       /spec/replicas = 3                        PropagatedPolicy/production
b       /spec/template/spec/containers/0/image =  OverridePolicy/mirror
        "eu.example/web:1"
"#;
    assert_eq!(screen(fed, &ns, "explain deploy web"), expected);
    assert!(
        screen(fed, &ns, "explain secret login")
            .contains("b       yes   a workload there depends on this object")
    );
}

#[test]
fn explain_shows_a_preferences_minimums_before_its_weights() {
    let fed = shared();
    let ns = fed.namespace("p");
    fed.host().apply(
        &ns,
        federated("Deployment", "web", &[], deployment(1, "web:1")),
    );
    fed.host().apply(
        &ns,
        "{apiVersion: scheduling.kubefed.io/v1alpha1, kind: ReplicaSchedulingPreference, metadata: {name: web},
        spec: {targetKind: FederatedDeployment, totalReplicas: 10,
        clusters: {a: {minReplicas: 2, maxReplicas: 6, weight: 2}, b: {minReplicas: 4, maxReplicas: 8, weight: 3}}}}",
    );
    fed.host()
        .api("FederatedDeployment", &ns)
        .wait_until("web", "to be divided", |it| it["status"]["replicas"] == 10);
    let text = screen(fed, &ns, "explain deploy web");
    for line in [
        "10 replicas: minimums first, then by weight\na: 3 = 2 as its minimum + 1 ",
        "\nb: 7 = 4 as its minimum + 3 ",
        "\nb       /spec/replicas = 7  ReplicaSchedulingPreference/web\n",
    ] {
        assert!(text.contains(line), "no {line:?} in\n{text}");
    }
}

#[test]
fn status_lists_dns_names_with_their_targets() {
    let fed = shared();
    let ns = fed.namespace("names");
    fed.host().apply(
        &ns,
        "{apiVersion: multiclusterdns.kubefed.io/v1alpha1, kind: DNSEndpoint, metadata: {name: web},
        spec: {endpoints: [{dnsName: web.example.com, recordType: A, targets: [192.0.2.1, 192.0.2.2]}]}}",
    );
    assert!(screen(fed, &ns, "status").contains("web.example.com  A     192.0.2.1, 192.0.2.2"));
}
