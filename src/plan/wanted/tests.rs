use serde_json::{Value, json};

use super::{super::placement::tests::Case, *};
use crate::api::{Resource, code::Code, config::Scope, kinds, names};

/// The copy for member `a` of an object with this metadata and spec.
pub fn build(target: &Resource, metadata: Value, mut spec: Value) -> Result<Wanted, Refusal> {
    spec["placement"] = json!({"clusterSelector": {}});
    let case = Case::new(target, json!({"metadata": metadata, "spec": spec}));
    case.plan(Scope::Namespaced, None).wanted(
        &case.world(Scope::Namespaced),
        &case.subject(None),
        &case.members[0],
    )
}

fn overridden(overrides: Value) -> Result<Wanted, Refusal> {
    build(
        &kinds::CONFIG_MAP,
        json!({}),
        json!({"overrides": overrides}),
    )
}

#[test]
fn identity_comes_from_the_owner_and_annotations_from_the_template() {
    let metadata = json!({"name": "x", "namespace": "y", "uid": "1", "finalizers": ["f"], "annotations": {"a": "b"}});
    let wanted = build(
        &kinds::CONFIG_MAP,
        json!({}),
        json!({"template": {"kind": "Secret", "metadata": metadata}}),
    )
    .unwrap();
    let metadata = json!({"name": "web", "namespace": "shop", "annotations": {"a": "b"}, "labels": {names::MANAGED: "true"}});
    assert_eq!(
        wanted.object,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    );
}

#[test]
fn nothing_changes_what_a_copy_is() {
    for (path, value) in [
        ("/kind", json!("Secret")),
        ("/apiVersion", json!("rbac.authorization.k8s.io/v1")),
        ("/apiVersion", json!("..")),
        (
            "/metadata",
            json!({"name": "web", "namespace": "kube-system"}),
        ),
        ("/metadata", json!(7)),
        ("/metadata/n~0", json!(null)),
    ] {
        let built = overridden(
            json!([{"clusterName": "a", "clusterOverrides": [{"path": path, "value": value}]}]),
        );
        assert_eq!(built.is_ok(), value.is_null(), "{path}: {value}");
    }
    let refusal = build(
        &kinds::CONFIG_MAP,
        json!({}),
        json!({"template": {"apiVersion": "apps/v1"}}),
    )
    .unwrap_err();
    assert_eq!(refusal.code, Code::ComputeResourceFailed);
}

#[test]
fn a_repeat_for_one_member_fails_all() {
    let twice = overridden(json!([{"clusterName": "b"}, {"clusterName": "b"}])).unwrap_err();
    assert_eq!(
        (twice.code, twice.message.as_str()),
        (
            Code::ApplyOverridesFailed,
            "spec.overrides lists cluster \"b\" twice"
        )
    );
    assert!(
        overridden(
            json!([{"clusterName": "b", "clusterOverrides": [{"path": "/x"}, {"path": "/x"}]}])
        )
        .is_err()
    );
}

#[test]
fn secret_values_are_struck_from_a_servers_words() {
    let template =
        json!({"data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "two\nlines", "c": 12345}});
    let wanted = build(&kinds::SECRET, json!({}), json!({"template": template})).unwrap();
    assert_eq!(
        wanted.redact(r"aHVudGVyMg== hunter2 two\nlines 12345 data[a]"),
        "*** *** *** *** data[a]"
    );
    assert_eq!(
        wanted.redact("no base64, error found in #10 byte of ...|VudGVy|..."),
        "no base64"
    );
}
