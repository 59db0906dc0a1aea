use serde_json::{Value, json};

use super::{config_map, federate};

const CHART: &str = include_str!("../../../../testdata/federate/chart.yaml");

#[test]
fn a_secret_keeps_its_annotations_and_no_value_reaches_stderr() {
    let secret = r#"
kind: Secret
apiVersion: v1
stringData: {password: hunter2}
metadata:
  name: db
  uid: "1"
  creationTimestamp: null
  labels: {app: db}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"password":"hunter2"}}'
    team: data
"#;
    let outcome = federate("-f - -n shop", secret);
    assert_eq!(outcome.stderr, "");
    insta::assert_snapshot!(outcome.stdout, @"
    ---
    apiVersion: types.kubefed.io/v1beta1
    kind: FederatedSecret
    metadata:
      name: db
      namespace: shop
    spec:
      placement:
        clusterSelector:
          matchLabels: {}
      template:
        metadata:
          annotations:
            team: data
          labels:
            app: db
        stringData:
          password: hunter2
    ");
}

#[test]
fn the_namespace_follows_the_manifest_then_the_flag_and_the_scope() {
    let input = "
{apiVersion: v1, kind: Service, metadata: {name: own, namespace: mine}}
---
{apiVersion: v1, kind: Service, metadata: {name: given}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide, namespace: mine}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: mine}}
---
{apiVersion: example.com/v1, kind: FederatedIdentity, metadata: {name: unknown}}";
    let outcome = federate("-f - -n shop", input);
    let expected = [
        "FederatedService mine/own",
        "FederatedService shop/given",
        "FederatedClusterRole /wide",
        "FederatedNamespace mine/mine",
        "FederatedFederatedIdentity shop/unknown",
    ];
    assert_eq!(outcome.names(), expected);
    assert!(
        outcome
            .stderr
            .contains("stdin:10: FederatedIdentity is taken to be namespaced"),
        "{}",
        outcome.stderr
    );
    assert_eq!(
        federate("-f - -n shop", &outcome.stdout).stdout,
        outcome.stdout
    );
}

#[test]
fn a_chart_loses_its_idle_hooks_and_teaches_its_types() {
    let outcome = federate("-f - -n shop", CHART);
    let expected = [
        "FederatedGadget shop/first",
        "FederatedCustomResourceDefinition /gadgetry.chart.example.com",
        "FederatedConfigMap shop/settings",
    ];
    assert_eq!(outcome.names(), expected);
    assert_eq!(
        outcome.stderr.matches("is a Helm hook").count(),
        2,
        "{}",
        outcome.stderr
    );
    let wide = federate(
        "-f - -n shop",
        CHART.replace("scope: Namespaced", "scope: Cluster"),
    );
    assert_eq!(wide.names()[0], "FederatedGadget /first");
}

#[test]
fn flags_set_the_placement_and_an_empty_one_is_refused() {
    let placement = |flag: &str| {
        let outcome = federate(&format!("-f - -o json {flag}"), config_map("a"));
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()["spec"]["placement"].clone()
    };
    assert_eq!(
        placement("--clusters a,b"),
        json!({"clusters": [{"name": "a"}, {"name": "b"}]})
    );
    assert_eq!(
        placement("--cluster-selector region=eu"),
        json!({"clusterSelector": {"matchLabels": {"region": "eu"}}})
    );
    federate("-f - --clusters=", config_map("a")).refuses("not the name of a member");
    federate("-f - --cluster-selector=", config_map("a")).refuses("not a valid label key");
}

#[test]
fn a_pinned_node_port_is_not_dropped_in_silence() {
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, nodePort: 30080}]}}";
    assert!(
        federate("-f -", service)
            .stderr
            .contains("loses its cluster IP and node ports")
    );
    assert_eq!(
        federate("-f -", service.replace(", nodePort: 30080", "")).stderr,
        ""
    );
}

#[test]
fn one_object_that_cannot_be_converted_stops_all_output() {
    for (bad, cause) in [
        (
            "{apiVersion: v1, kind: Secret}",
            "stdin:6: a Secret needs a metadata.name",
        ),
        (
            "{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {v: 1}}}",
            "stdin:6: metadata.labels.v: expected a string",
        ),
        (
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'a:b'}}",
            "rename it",
        ),
        (
            "{apiVersion: core.federation.k8s.io/v1alpha1, kind: FederatedSecret}",
            "kubefedctl migrate",
        ),
        (
            "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}}",
            "--federated-group",
        ),
    ] {
        federate("-f -", format!("{}---\n{bad}", config_map("good"))).refuses(cause);
    }
}

#[test]
fn flags_that_contradict_each_other_are_refused() {
    federate("-f - configmap a", "").refuses("cannot be used with");
    federate("configmap a -t -o yaml", "").refuses("use one of them");
    federate("-f - --apply -o yaml", "").refuses("use one of them");
    federate("configmap a --apply", "").refuses("--apply goes with --filename");
}

#[test]
fn a_misspelled_kind_of_kubernetes_gets_a_warning() {
    let outcome = federate("-f -", config_map("a").replace("ConfigMap", "Configmap"));
    assert!(
        outcome.stderr.contains("no kind \"Configmap\" in v1"),
        "{}",
        outcome.stderr
    );
}
