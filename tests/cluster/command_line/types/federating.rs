use serde_json::{Value, json};

use crate::support::shared;

const CHART: &str = include_str!("../../../../testdata/federate/chart.yaml");

const SHOP: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, annotations: {team: shop}}, data: {colour: red}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unwanted}}
---
{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, metadata: {name: sh.helm.release.v1.shop.v1}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: seed}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'system:reader'}}";

#[test]
fn contents_are_what_users_made_and_members_accept() {
    let fed = shared();
    let (host, a) = (fed.host(), fed.cluster("a"));
    let ns = host.namespace("contents");
    host.apply(&ns, SHOP);
    let uid = host
        .api("ConfigMap", &ns)
        .field("settings", "/metadata/uid");
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "uid": uid});
    host.apply(
        &ns,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", "ownerReferences": [owner]}}),
    );
    host.api("ConfigMap", &ns).wait_for("kube-root-ca.crt");
    host.api("ServiceAccount", &ns).wait_for("default");
    let federate = |flags: &str| {
        fed.kubefedctl(&format!("federate namespace {ns} --contents {flags}"))
            .ok()
    };

    let printed = federate("-o json -s batch,svc,unknown");
    printed
        .says("Skipped 1 owned by another object, 3 made by the cluster")
        .says("\"system:reader\"");
    let names: Vec<_> = printed.json()["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["metadata"]["name"].clone())
        .collect();
    assert_eq!(names, [ns.as_str(), "settings", "unwanted"]);
    federate("--dry-run").says("Successfully created FederatedJob");
    assert_eq!(host.api("FederatedNamespace", &ns).get(&ns), None);

    let single = fed
        .kubefedctl(&format!("federate cm settings -n {ns}"))
        .ok();
    single.says(&format!(
        "Successfully created FederatedConfigMap \"{ns}/settings\" from ConfigMap"
    ));
    single.says(&format!("run `kubefedctl federate namespace {ns}`"));
    assert_eq!(
        federate("-s secrets")
            .says("settings\" already exists")
            .stdout,
        ""
    );
    assert_eq!(
        a.api("ConfigMap", &ns).wait_for("settings")["metadata"]["annotations"]["team"],
        "shop"
    );
    assert_eq!(
        a.api("v1/Service", &ns).wait_for("headless")["spec"]["clusterIP"],
        "None"
    );
    a.api("v1/Service", &ns).wait_for("web");
    a.api("Job", &ns).wait_for("seed");
    assert_eq!(
        host.api("FederatedService", &ns)
            .field("web", "/spec/template/spec/healthCheckNodePort"),
        Value::Null
    );
    assert!(host.api("FederatedSecret", &ns).names().is_empty());

    fed.kubefedctl(&format!("federate cm owned -n {ns}"))
        .ok()
        .says("is owned by another object");
    fed.kubefedctl(&format!("federate fcm owned -n {ns}"))
        .fails()
        .says("already belongs to the federation");
    fed.kubefedctl(&format!("federate cm absent -n {ns}"))
        .fails()
        .says("has no ConfigMap");
}

#[test]
fn a_chart_is_applied_with_its_types_and_updated_without_losing_placement() {
    let fed = shared();
    let (host, ns) = (fed.host(), "chart");
    let input =
        format!("{CHART}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}}}}}");
    let apply = |flags: &str, input: &str| {
        fed.kubefedctl(&format!("federate -f - --apply -n {ns} {flags}"))
            .stdin(input)
    };

    apply("-t", CHART)
        .fails()
        .says("the host has no namespace \"chart\"");
    apply("", &input)
        .fails()
        .says("gadgetry.chart.example.com; add --enable-type");
    apply("-t --dry-run", &input).ok();
    assert_eq!(host.api("Namespace", "").get(ns), None);

    apply("-t --clusters a", &input)
        .ok()
        .says("federatedgadgetry.types.kubefed.io created");
    assert_eq!(
        fed.cluster("a").api("Gadget", ns).wait_for("first")["spec"]["size"],
        1
    );
    let maps = host.api("FederatedConfigMap", ns);
    assert_eq!(maps.names(), ["settings"]);

    let overrides = json!([{"clusterName": "a", "clusterOverrides": [{"op": "add", "path": "/data/size", "value": "big"}]}]);
    maps.merge("settings", json!({"spec": {"overrides": overrides}}));
    let edited = input.replace("colour: red", "color: blue");
    let refused = format!(
        "{edited}\n---\n{{apiVersion: types.kubefed.io/v1beta1, kind: FederatedSecret, metadata: {{name: bad}}, spec: {{placement: 1}}}}"
    );
    apply("", &refused)
        .fails()
        .says("cannot store FederatedSecret \"chart/bad\"");
    assert_eq!(
        maps.field("settings", "/spec/template/data"),
        json!({"colour": "red"})
    );

    apply("", &edited)
        .ok()
        .says("Successfully updated FederatedConfigMap")
        .says("FederatedGadget \"chart/first\" is unchanged");
    assert_eq!(
        maps.field("settings", "/spec/placement"),
        json!({"clusters": [{"name": "a"}]})
    );
    let copies = fed.cluster("a").api("ConfigMap", ns);
    copies.wait_until("settings", "follow", |copy| {
        copy["data"] == json!({"color": "blue", "size": "big"})
    });
    for slip in ["--clusters b,aa", "--cluster-selector region="] {
        apply(slip, &edited)
            .fails()
            .says("the copy in \"a\" would be deleted");
    }
    for domain in ["one.example", "two.example"] {
        let object = json!({"apiVersion": "multiclusterdns.kubefed.io/v1alpha1", "kind": "Domain", "domain": domain,
            "metadata": {"name": "names", "uid": "1", "ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": "gone", "uid": "2"}]}});
        apply("", &object.to_string()).ok().says("Successfully");
        let stored = host.api("Domain", ns).require("names");
        assert_eq!(
            (&stored["domain"], stored["metadata"].get("ownerReferences")),
            (&json!(domain), None)
        );
    }
    apply("--clusters a,nobody", &edited)
        .ok()
        .says("\"nobody\" is not a member");
    assert_eq!(
        maps.field("settings", "/spec/placement/clusters/1/name"),
        "nobody"
    );
}

#[test]
fn orphaning_is_switched_and_shown_and_keeps_the_copies() {
    let fed = shared();
    let (host, ns) = (fed.host(), fed.namespace("orphaning"));
    host.apply(
        &ns,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}",
    );
    fed.kubefedctl(&format!("federate configmap web -n {ns}"))
        .ok();
    let copies = fed.cluster("a").api("ConfigMap", &ns);
    copies.wait_for("web");
    let run = |words: &str| {
        fed.kubefedctl(&format!("orphaning-deletion {words} -n {ns}"))
            .ok()
    };

    for (change, status) in [
        ("enable fcm web --dry-run", "Disabled\n"),
        ("enable FederatedConfigMap web", "Enabled\n"),
        ("disable fcm web --dry-run", "Enabled\n"),
        ("disable fcm web", "Disabled\n"),
        (
            "enable configmaps web --kubefed-namespace unreadable",
            "Enabled\n",
        ),
        ("disable configmaps web", "Disabled\n"),
        ("enable configmaps web", "Enabled\n"),
    ] {
        assert_eq!(run(change).stdout, "");
        assert_eq!(run("status fcm web").stdout, status, "{change}");
    }
    assert_eq!(
        run("status apiservices v1.")
            .says("might not be a federated resource")
            .stdout,
        "Disabled\n"
    );

    let federated = host.api("FederatedConfigMap", &ns);
    federated.delete("web");
    federated.wait_gone("web");
    assert_eq!(
        copies.require("web")["metadata"]["labels"]["kubefed.io/managed"],
        Value::Null
    );
}

#[test]
fn selectors_point_to_copy_labels_and_match_once_it_is_given() {
    let fed = shared();
    let (host, ns) = (fed.host(), fed.namespace("labels"));
    let manifest = |labels: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web", "labels": labels}});
    let apply = |flag: &str, labels: Value| {
        fed.kubefedctl(&format!("federate -f - --apply -n {ns} {flag}"))
            .stdin(manifest(labels).to_string())
            .ok()
    };
    let maps = host.api("FederatedConfigMap", &ns);
    let policies = host.api("OverridePolicy", &ns);
    let selector =
        json!({"kind": "FederatedConfigMap", "labelSelector": {"matchLabels": {"team": "shop"}}});
    let rule = json!({"targetClusters": {"clusters": [{"name": "a"}]}, "patches": [{"op": "add", "path": "/data", "value": {"a": "b"}}]});
    host.apply(
        &ns,
        json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy", "metadata": {"name": "shop"},
            "spec": {"resourceSelectors": [selector], "rules": [rule]}}),
    );
    apply("", json!({}));
    policies.wait_condition("shop", "Ready", "False");

    let first = json!({"team": "shop", "tier": "web", "old": "yes"});
    apply("", first.clone());
    let hint = format!("the template of FederatedConfigMap {ns}/web has the labels");
    policies.wait_until("shop", "give the hint", |policy| {
        policy["status"].to_string().contains(&hint)
    });
    let run = |words: &str| fed.kubefedctl(&format!("{words} -n {ns}")).ok();
    run("status -l team=shop").says(&hint).says("--copy-labels");
    run("diff configmaps -l team=shop").says(&hint);
    assert!(!run("status -l team=other").stderr.contains("--copy-labels"));

    // The stored template is kept, so its labels are the ones to copy.
    host.apply(&ns, manifest(json!({"team": "original"})));
    run("federate configmap web --copy-labels");
    assert_eq!(maps.field("web", "/metadata/labels"), first);
    policies.wait_condition("shop", "Ready", "True");
    assert!(!run("status -l team=shop").stderr.contains("--copy-labels"));

    maps.merge("web", json!({"metadata": {"labels": {"own": "yes"}}}));
    let second = json!({"team": "shop", "tier": "edge"});
    apply("--copy-labels", second.clone());
    assert_eq!(
        maps.field("web", "/metadata/labels"),
        json!({"team": "shop", "tier": "edge", "own": "yes"})
    );
    apply("--copy-labels", second).says("is unchanged");
}
