//! `diff` against real members: what is drift and what is not, and what happens when it cannot tell.

use serde_json::{Value, json};

use super::{deployment, federated, headings};
use crate::support::{Federation, SYSTEM, shared};

fn propagate(fed: &Federation, ns: &str, object: &Value) {
    fed.host().apply(ns, object);
    let api = fed.host().api(object["kind"].as_str().unwrap(), ns);
    api.wait_condition(
        object["metadata"]["name"].as_str().unwrap(),
        "Propagation",
        "True",
    );
}

fn pause(fed: &Federation, ns: &str, kind: &str, name: &str) {
    let api = fed.host().api(&format!("Federated{kind}"), ns);
    api.merge(
        name,
        json!({"metadata": {"annotations": {"kubefed.io/paused": "true"}}}),
    );
    api.wait_condition(name, "Propagation", "False");
}

#[test]
fn what_the_server_normalises_or_others_add_is_no_drift_but_an_edit_is() {
    let fed = shared();
    let ns = fed.namespace("drift");
    let mut template = deployment(2, "web:1");
    template["spec"]["unknownToTheServer"] = json!(true);
    template["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": "1000m", "memory": "1024Mi"}});
    propagate(
        fed,
        &ns,
        &federated("Deployment", "web", &["a", "b"], template),
    );
    propagate(
        fed,
        &ns,
        &federated(
            "Service",
            "web",
            &["a"],
            json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}),
        ),
    );
    pause(fed, &ns, "Deployment", "web");
    pause(fed, &ns, "Service", "web");
    // These spoil the record of the last write, so that only a dry run can tell.
    for kind in ["Deployment", "Service"] {
        fed.cluster("a")
            .as_manager("operator")
            .api(kind, &ns)
            .merge("web", json!({"metadata": {"labels": {"seen": "yes"}}}));
    }
    assert_eq!(fed.kubefedctl(&format!("diff -n {ns}")).ok().stdout, "");

    fed.cluster("b")
        .as_manager("kubectl-edit")
        .api("Deployment", &ns)
        .merge("web", json!({"spec": {"replicas": 7}}));
    fed.cluster("a").api("Service", &ns).delete("web");
    let diff = fed.kubefedctl(&format!("diff -n {ns}")).exits(1);
    assert_eq!(
        headings(&diff.stdout, &ns),
        [
            "a: Service web would be created",
            "b: Deployment web would be changed"
        ]
    );
    diff.says("#   the object is paused\n#   /spec/replicas was set by kubectl-edit at 20");
    diff.says(&format!(
        "--- live/b/deployments.apps/{ns}/web\n+++ wanted/b/deployments.apps/{ns}/web\n@@"
    ));
    diff.says("\n-  replicas: 7\n+  replicas: 2\n")
        .says("b: 1 to change, 1 unchanged");
    assert_eq!(
        fed.cluster("b")
            .api("Deployment", &ns)
            .field("web", "/spec/replicas"),
        7
    );

    let one = fed.kubefedctl(&format!("diff svc web -n {ns}")).exits(1);
    assert_eq!(
        headings(&one.stdout, &ns),
        ["a: Service web would be created"]
    );
    fed.kubefedctl(&format!("diff -n {ns} --cluster c")).ok();
    fed.kubefedctl(&format!("diff -n {ns} -l team=none")).ok();
    fed.kubefedctl(&format!("diff svc absent -n {ns}"))
        .exits(2)
        .says("there is no FederatedService");
}

#[test]
fn a_secret_shows_its_changed_keys_and_no_value_and_escapes_stay_text() {
    let fed = shared();
    let ns = fed.namespace("masked");
    let secret = |password: &str| {
        let mut object = federated(
            "Secret",
            "login",
            &["a"],
            json!({"stringData": {"user": "shopkeeper", "password": password}}),
        );
        let patch = json!({"op": "add", "path": "/stringData/token", "value": "overridden"});
        object["spec"]["overrides"] = json!([{"clusterName": "a", "clusterOverrides": [patch]}]);
        object
    };
    propagate(fed, &ns, &secret("hunter2"));
    let escape = federated(
        "ConfigMap",
        "text",
        &["a"],
        json!({"data": {"text": "\u{1b}[2J\u{9b}2J"}}),
    );
    let input = format!("{}\n---\n{escape}", secret("swordfish")).replace('\u{9b}', "\\u009b");
    let mut said = String::new();
    for flags in ["", "--host-only"] {
        let diff = fed
            .kubefedctl(&format!("diff -n {ns} -f - {flags}"))
            .stdin(&input)
            .exits(1);
        diff.says("-  password: \"*** (before)\"\n+  password: \"*** (after)\"\n")
            .says("\n   user: \"***\"\n");
        said += &(diff.stdout + &diff.stderr);
    }
    pause(fed, &ns, "Secret", "login");
    let annotations =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "backup": "hunter2"});
    fed.cluster("a").api("Secret", &ns).merge(
        "login",
        json!({"metadata": {"annotations": annotations}, "stringData": {"user": "intruder"}}),
    );
    for command in [
        "diff secret",
        "explain secret",
        "status secret",
        "status -o yaml secret",
    ] {
        let output = fed
            .kubefedctl(&format!("{command} login -n {ns} -v 9"))
            .exits(command.starts_with("diff").into());
        said += &(output.stdout + &output.stderr);
    }
    assert!(
        said.contains("/stringData/token = \"***\"") && said.contains("-  user: \"*** (before)\""),
        "{said}"
    );
    for value in [
        "hunter2",
        "swordfish",
        "shopkeeper",
        "overridden",
        "intruder",
    ] {
        let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, value);
        assert!(
            !said.contains(value) && !said.contains(&encoded),
            "{value} shows in:\n{said}"
        );
    }
    assert!(
        said.contains("[2J") && !said.contains(['\u{1b}', '\u{9b}']),
        "{said}"
    );
}

#[test]
fn files_show_conflicts_refusals_kept_copies_and_what_cannot_be_verified() {
    let fed = shared();
    let ns = fed.namespace("files");
    let data = json!({"data": {"key": "value"}});
    let mut kept = federated("ConfigMap", "kept", &["a", "b"], data.clone());
    kept["metadata"]["annotations"] = json!({"kubefed.io/keep-when-deselected": "true"});
    propagate(fed, &ns, &kept);
    kept["spec"]["placement"]["clusters"] = json!([{"name": "a"}]);
    let mut web = federated("Deployment", "web", &["a"], deployment(1, "web:1"));
    propagate(fed, &ns, &web);
    web["spec"]["template"]["spec"]["selector"]["matchLabels"]["more"] = json!("x");
    web["spec"]["template"]["spec"]["template"]["metadata"]["labels"]["more"] = json!("x");
    fed.cluster("a").apply(
        &ns,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken, labels: {kubefed.io/managed: 'false'}}}",
    );
    fed.cluster("b").apply(
        &ns,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: taken}}",
    );
    let input = format!(
        "{kept}\n---\n{web}\n---\n{}",
        federated("ConfigMap", "taken", &["a", "b"], data.clone())
    );
    let diff = fed
        .kubefedctl(&format!("diff -n {ns} -f -"))
        .stdin(input)
        .exits(1);
    let expected = [
        "a: ConfigMap taken is in conflict, and would be left alone",
        "a: Deployment web would be changed",
        "b: ConfigMap taken would be changed",
    ];
    assert_eq!(headings(&diff.stdout, &ns), expected);
    diff.says("the member refuses it")
        .says("field is immutable")
        .says("would be adopted");
    diff.says(&format!("b: ConfigMap {ns}/kept is kept"));

    let input = format!(
        "{}\n---\n{}",
        federated("Namespace", "unmade", &["c"], json!({})),
        federated("ConfigMap", "new", &["c"], data)
    );
    let diff = fed.kubefedctl("diff -n unmade -f -").stdin(input).exits(1);
    diff.says("# c: ConfigMap unmade/new would be created\n#   unverified: the namespace does not exist there yet\n");
}

#[test]
fn what_cannot_be_read_is_unknown_and_a_hung_member_costs_one_timeout() {
    let fed = Federation::new(&["a", "b"]);
    let ns = fed.namespace("unknown");
    for kind in ["ConfigMap", "Secret", "ServiceAccount"] {
        propagate(&fed, &ns, &federated(kind, "thing", &["a", "b"], json!({})));
    }
    propagate(
        &fed,
        &ns,
        &federated("Deployment", "web", &["a", "b"], deployment(1, "web:1")),
    );
    fed.controller.stop();
    fed.cluster("a").api("ConfigMap", &ns).delete("thing");
    a_reader_of_the_host_can_preview(&fed, &ns);

    fed.hang("b");
    let policy = "{apiVersion: policy.kubefed.io/v1alpha1, kind: PropagatedPolicy, metadata: {name: all}, spec: {resourceSelectors: [{kind: FederatedDeployment}]}}";
    // With a new policy, a member is asked what it runs before it is compared.
    fed.host().apply(&ns, policy);
    let [diff, overview, object] = ["diff", "status", "status deploy web"].map(|words| {
        fed.kubefedctl(&format!("{words} -n {ns} --timeout 10s"))
            .spawn()
    });
    let [diff, overview, object] = [diff.wait(), overview.wait(), object.wait()];
    assert_eq!(
        (diff.code, headings(&diff.stdout, &ns)),
        (2, vec!["a: ConfigMap thing would be created".to_owned()])
    );
    let (warning, summary) = diff.stderr.split_once('\n').unwrap();
    assert!(
        warning.starts_with("Warning: unknown: b: ") && warning.contains(" within "),
        "{warning}"
    );
    assert_eq!(summary, "a: 1 to create, 4 unchanged\nb: 5 unknown\n");
    overview.says("none is leading").says("Member b is down");
    object.says("a       NotReady  0/1").says("b       Unknown");

    // Without FederatedNamespaces the controller propagates no namespaced type, and so deletes nothing.
    fed.resume("b");
    let configs = fed.host().api("FederatedTypeConfig", SYSTEM);
    configs.merge("namespaces", json!({"metadata": {"finalizers": null}}));
    configs.delete("namespaces");
    assert_eq!(fed.kubefedctl(&format!("diff -n {ns}")).ok().stdout, "");
}

/// A user who may read no Secret of the host, and no Secret of `a`.
fn a_reader_of_the_host_can_preview(fed: &Federation, ns: &str) {
    let grant = |groups: &str, resources: &str| {
        format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: reader}}}}\n---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: reader}}, rules: [{{apiGroups: [{groups}], resources: [{resources}], verbs: [get, list]}}]}}\n---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: reader}}, roleRef: {{kind: ClusterRole, name: reader}}, subjects: [{{kind: ServiceAccount, name: reader, namespace: {SYSTEM}}}]}}"
        )
    };
    fed.host().apply(
        SYSTEM,
        grant(
            "core.kubefed.io, types.kubefed.io, policy.kubefed.io, scheduling.kubefed.io",
            "'*'",
        ),
    );
    fed.cluster("a").apply(
        SYSTEM,
        grant(
            "'', apps",
            "namespaces, configmaps, serviceaccounts, deployments",
        ),
    );
    let kubeconfig = fed.kubeconfig_with(|config| {
        for user in config["users"].as_array_mut().unwrap().iter_mut().filter(|user| user["name"] != "b") {
            user["user"] = json!({"token": fed.cluster(user["name"].as_str().unwrap()).token_of(SYSTEM, "reader")});
        }
    });
    let diff = |flags: &str| {
        fed.kubefedctl(&format!("diff -n {ns} {flags} --kubeconfig"))
            .arg(&kubeconfig)
    };
    let moved = federated("Secret", "thing", &["a"], json!({})).to_string();
    let output = diff("-f - --host-only").stdin(moved).exits(1);
    assert_eq!(
        headings(&output.stdout, ns),
        ["b: Secret thing would be deleted"]
    );
    diff("").exits(2).says("try --member-context a=CONTEXT");
    let output = diff("--member-context a=a --member-context b=b").exits(2);
    output
        .says("unknown: secrets in a: secrets is forbidden")
        .says("b: 5 unchanged");
    assert_eq!(
        headings(&output.stdout, ns),
        ["a: ConfigMap thing would be created"]
    );
}
