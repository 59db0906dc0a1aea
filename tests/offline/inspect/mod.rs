//! `render`, from files to what it prints.

use std::{fs, process::Command};

use serde_json::{Value, json};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/preview");

struct Output {
    stdout: String,
    stderr: String,
    code: Option<i32>,
}

/// Runs with no kubeconfig, in a folder that has `members.yaml` and `in.yaml`.
fn run(words: &str, input: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("members.yaml"), sample("members.yaml")).unwrap();
    fs::write(folder.path().join("in.yaml"), input).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubefedctl"));
    let output = command
        .env_clear()
        .env("HOME", folder.path())
        .current_dir(&folder)
        .args(words.split_whitespace())
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output {
        stdout,
        stderr,
        code: output.status.code(),
    }
}

fn render(flags: &str, input: &str) -> Output {
    run(&format!("render -f members.yaml -f in.yaml {flags}"), input)
}

fn sample(name: &str) -> String {
    fs::read_to_string(format!("{SAMPLES}/{name}")).unwrap()
}

fn federated(kind: &str, name: &str, spec: Value) -> String {
    let object = json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": format!("Federated{kind}"), "metadata": {"name": name}, "spec": spec});
    format!("---\n{object}\n")
}

impl Output {
    /// A line for each copy in the JSON output: its member, kind and name, and what is at `pointer`.
    fn copies(&self, pointer: &str) -> Vec<String> {
        let all: Value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{}", self.stderr));
        let mut lines = Vec::new();
        for member in all["clusters"].as_array().unwrap() {
            for copy in member["objects"].as_array().unwrap() {
                let words = [
                    Some(&member["name"]),
                    Some(&copy["kind"]),
                    Some(&copy["metadata"]["name"]),
                    copy.pointer(pointer),
                ];
                lines.push(
                    words
                        .iter()
                        .flatten()
                        .map(|word| word.to_string().replace('"', ""))
                        .collect::<Vec<_>>()
                        .join(" "),
                );
            }
        }
        lines
    }
}

#[test]
fn policies_place_divide_override_and_take_dependencies_along() {
    let output = render("-o json", &sample("shop.yaml"));
    assert_eq!(output.code, Some(0));
    assert_eq!(
        output.copies("/spec/replicas"),
        [
            "a Deployment web 6",
            "a Secret login",
            "b Deployment web 3",
            "b Secret login"
        ]
    );
    let images = output.copies("/spec/template/spec/containers/0/image");
    assert_eq!(
        [&images[0], &images[2]],
        [
            "a Deployment web registry.example/web:1",
            "b Deployment web eu.example/web:1"
        ]
    );
}

#[test]
fn a_preference_divides_and_a_federated_namespace_narrows() {
    let everywhere = json!({"placement": {"clusterSelector": {}}, "template": {"spec": {}}});
    let input = federated("Namespace", "default", json!({"placement": {"clusters": [{"name": "a"}, {"name": "b"}]}}))
        + &federated("ConfigMap", "settings", everywhere.clone())
        + &federated("Deployment", "web", everywhere)
        + "---\n{apiVersion: scheduling.kubefed.io/v1alpha1, kind: ReplicaSchedulingPreference, metadata: {name: web},
            spec: {targetKind: FederatedDeployment, totalReplicas: 8, clusters: {a: {weight: 3}, b: {weight: 1}}}}";
    let expected = [
        "a ConfigMap settings",
        "a Deployment web 6",
        "b ConfigMap settings",
        "b Deployment web 2",
    ];
    assert_eq!(render("-o json", &input).copies("/spec/replicas"), expected);
}

#[test]
fn one_members_manifests_are_plain_and_hide_secrets_unless_asked() {
    for flags in ["", "-o json", "--cluster a", "--cluster a -o json"] {
        let output = render(flags, &sample("shop.yaml"));
        assert!(
            output.stdout.contains("password") && !output.stdout.contains("stringData"),
            "{}",
            output.stdout
        );
        assert!(!(output.stdout + &output.stderr).contains("hunter2"));
    }
    let output = render("--cluster b -n shop --show-secrets", &sample("shop.yaml"));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&output.stdout).unwrap();
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "stringData": {"user": "shopkeeper", "password": "hunter2"},
        "metadata": {"name": "login", "namespace": "shop", "labels": {"kubefed.io/managed": "true"}},
    });
    assert_eq!(
        (objects.len(), &objects[1], output.stderr.as_str()),
        (2, &secret, "")
    );
}

#[test]
fn mistakes_are_named_and_harm_only_their_own_copies() {
    let all = json!({"clusterSelector": {}});
    let failing =
        json!([{"clusterName": "b", "clusterOverrides": [{"path": "/no/such", "value": 1}]}]);
    let input = [
        federated("Deployment", "typed", json!({"placement": all, "template": {"spec": {"replicas": "3"}}})),
        federated("Secret", "number", json!({"placement": all, "template": {"stringData": {"pin": 98765}}})),
        federated("ConfigMap", "patched", json!({"placement": all, "overrides": failing})),
        federated("ConfigMap", "nowhere", json!({"placement": {"clusterSelector": {"matchLabels": {"region": "mars"}}}})),
        federated("ConfigMap", "typo", json!({"placement": {"clusters": [{"name": "c"}]}, "template": {"dta\u{1b}[2J": {}}})),
        "---\n{apiVersion: policy.kubefed.io/v1alpha1, kind: OverridePolicy, metadata: {name: idle}, spec: {resourceSelectors: [{kind: Job}]}}".into(),
    ];
    let output = render("-o json", &input.concat());
    assert_eq!(output.code, Some(1));
    assert_eq!(
        output.copies("/none"),
        [
            "a ConfigMap patched",
            "c ConfigMap patched",
            "c ConfigMap typo"
        ]
    );
    let expected = r#"Warning: in.yaml:8: FederatedConfigMap default/nowhere: spec.placement.clusterSelector matches no member
Warning: in.yaml:12: OverridePolicy default/idle: spec.resourceSelectors match no federated object
Error: in.yaml:6: FederatedConfigMap default/patched in b: cannot replace "/no/such": there is no such path (within a key, write / as ~1)
Warning: in.yaml:10: FederatedConfigMap default/typo in c: a ConfigMap has no field /dta\u{1b}[2J, so a member may drop it
Error: in.yaml:2: FederatedDeployment default/typed in a, b, c: not a valid Deployment: spec.replicas: expected i32
Error: in.yaml:4: FederatedSecret default/number in a, b, c: not a valid Secret: stringData.pin: expected a string
"#;
    assert_eq!(output.stderr, expected);
}

#[test]
fn a_custom_kind_is_learnt_from_its_definition() {
    let widget = federated(
        "Widget",
        "knob",
        json!({"placement": {"clusters": [{"name": "a"}]}}),
    );
    assert!(
        render("", &widget).stderr.contains(
            "in.yaml:2: FederatedWidget of types.kubefed.io/v1beta1 is not an enabled type"
        )
    );
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
        spec: {group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets}, versions: [{name: v2, served: true, storage: true}]}}";
    assert_eq!(
        render("-o json", &format!("{widget}---\n{crd}")).copies("/apiVersion"),
        ["a Widget knob example.com/v2"]
    );
}

#[test]
fn a_file_saved_on_windows_gives_the_same_result() {
    let saved = format!("\u{feff}# note\n---\n---\n{}", sample("shop.yaml")).replace('\n', "\r\n");
    let clean = render("", &sample("shop.yaml")).stdout;
    assert!(
        clean.starts_with("---\n# cluster: a\napiVersion: apps/v1\n"),
        "{clean}"
    );
    assert_eq!(render("", &saved).stdout, clean);
}

#[test]
fn input_that_cannot_be_previewed_gets_one_error_with_the_way_out() {
    let legacy = "{apiVersion: core.federation.k8s.io/v1alpha1, kind: FederatedSecret, metadata: {name: old}}";
    let plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}";
    let shop = sample("shop.yaml");
    for (words, input, code, advice) in [
        ("render -f in.yaml", legacy, 1, "kubefedctl migrate -f"),
        ("diff -f in.yaml", legacy, 2, "kubefedctl migrate -f"),
        ("render -f in.yaml", plain, 1, "kubefedctl federate -f"),
        (
            "render -f in.yaml",
            &shop,
            1,
            "the files have no KubeFedCluster",
        ),
        (
            "render -f in.yaml -f members.yaml --cluster d",
            &shop,
            1,
            "there is no member \"d\"; there are a, b, c",
        ),
    ] {
        let output = run(words, input);
        assert_eq!(
            (output.code, output.stdout.as_str()),
            (Some(code), ""),
            "{words}"
        );
        assert!(output.stderr.contains(advice), "{words}: {}", output.stderr);
    }
}

#[test]
fn a_policy_that_matches_only_a_template_and_an_old_version_are_named() {
    let template = json!({"apiVersion": "batch/v1beta1", "metadata": {"labels": {"team": "shop"}}});
    let object = federated(
        "CronJob",
        "a",
        json!({"placement": {"clusterSelector": {}}, "template": template}),
    );
    let warnings = |team: &str| {
        let selector =
            json!({"kind": "FederatedCronJob", "labelSelector": {"matchLabels": {"team": team}}});
        let policy = json!({"apiVersion": "policy.kubefed.io/v1alpha1", "kind": "OverridePolicy",
            "metadata": {"name": "p"}, "spec": {"resourceSelectors": [selector]}});
        render("", &format!("{object}---\n{policy}")).stderr
    };
    let of_shop = warnings("shop");
    for text in [
        "match no federated object: the template of FederatedCronJob default/a has the labels",
        "--copy-labels",
        "in.yaml:2: FederatedCronJob default/a: batch/v1beta1 is not a current version",
    ] {
        assert!(of_shop.contains(text), "no {text:?} in {of_shop}");
    }
    assert!(warnings("other").contains("match no federated object\n"));
}
