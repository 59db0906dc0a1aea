use serde_json::{Value, json};

use super::{Migrated, migrate, old};

fn overridden(template: Value, steps: Value) -> Migrated {
    let overrides = json!([{"clusterName": "a", "clusterOverrides": steps}]);
    migrate(&[old(
        "types",
        "FederatedWidget",
        json!({"template": template, "overrides": overrides}),
    )])
}

#[track_caller]
fn patches(migrated: &Migrated, kind: &str) -> Value {
    migrated.only(kind)["spec"]["overrides"][0]["clusterOverrides"].clone()
}

#[test]
fn a_dotted_path_becomes_a_patch_that_applies() {
    let template = json!({"spec": {"size": 1, "none": null, "list": [1]}});
    let set = |path, value: i32| json!({"path": path, "value": value});
    let add = |path, value| json!({"op": "add", "path": path, "value": value});
    for (steps, expected) in [
        (json!([set("spec.size", 2)]), json!([set("/spec/size", 2)])),
        (
            json!([set("spec.a/b~c", 2)]),
            json!([add("/spec/a~1b~0c", json!(2))]),
        ),
        (
            json!([set("spec.none.x", 2)]),
            json!([add("/spec/none", json!({"x": 2}))]),
        ),
        (
            json!([set("spec.a.b.c", 2), set("spec.a.d", 3)]),
            json!([add("/spec/a", json!({"b": {"c": 2}, "d": 3}))]),
        ),
        (
            json!([set("metadata.labels.a", 2)]),
            json!([add("/metadata/labels", json!({"a": 2}))]),
        ),
        (
            json!([{"path": "spec", "value": {"a": 1}}, set("spec.size", 2)]),
            json!([{"path": "/spec", "value": {"a": 1, "size": 2}}]),
        ),
    ] {
        assert_eq!(
            patches(&overridden(template.clone(), steps), "FederatedWidget"),
            expected
        );
    }
    for (steps, error) in [
        (
            json!([set("spec.list.0", 2)]),
            "overrides for a: spec.list.0: the path runs through a list",
        ),
        (
            json!([set("spec.size.x", 2)]),
            "runs through a value that is not a map",
        ),
        (json!([set("spec..x", 2)]), "not a valid path"),
        (
            json!([set("metadata.name", 2)]),
            "/metadata/name may not be overridden",
        ),
        (json!([set("kind", 2)]), "/kind may not be overridden"),
        (
            json!([set("spec.size", 2), set("spec.size", 3)]),
            "/spec/size is listed twice",
        ),
        (json!([{"path": "spec.size"}]), "spec.size has no value"),
        (json!([set("/spec/size", 2)]), "is not a dotted path"),
    ] {
        overridden(template.clone(), steps).refuses(error);
    }
}

#[test]
fn the_release_candidates_pointers_stay_as_they_are() {
    let spec = json!({
        "template": {"spec": {"list": [1]}},
        "placement": {"clusters": [{"name": "a"}]},
        "overrides": [{"clusterName": "a", "clusterOverrides": [{"path": "/spec/list/0", "value": 2}]}],
        "retainReplicas": true,
    });
    let mut object = old("types", "FederatedWidget", spec.clone());
    object["apiVersion"] = json!("types.kubefed.k8s.io/v1beta1");
    assert_eq!(migrate(&[object]).only("FederatedWidget")["spec"], spec);
}

#[test]
fn a_per_kind_field_sets_the_path_of_its_kind() {
    let three = |kind: &str, entries: Value, config: Value| {
        migrate(&[
            old(
                "core",
                &format!("Federated{kind}"),
                json!({"template": {"spec": {}, "data": {"old": "x"}}}),
            ),
            old(
                "core",
                &format!("Federated{kind}Override"),
                json!({"overrides": entries}),
            ),
            old("core", "FederatedTypeConfig", config),
        ])
    };
    let widget = json!({"kind": "Widget"});
    for (kind, field, config, op, path) in [
        (
            "ReplicaSet",
            "replicas",
            json!({}),
            json!("add"),
            "/spec/replicas",
        ),
        (
            "Job",
            "parallelism",
            json!({}),
            json!("add"),
            "/spec/parallelism",
        ),
        ("Secret", "data", json!({}), Value::Null, "/data"),
        (
            "Widget",
            "size",
            json!({"target": widget, "overridePath": ["spec", "size"]}),
            json!("add"),
            "/spec/size",
        ),
        (
            "Widget",
            "big",
            json!({"target": widget, "overridePaths": [{"name": "big", "path": "data.old"}]}),
            Value::Null,
            "/data/old",
        ),
    ] {
        let migrated = three(kind, json!([{"clustername": "a", field: 0}]), config);
        let patch = &patches(&migrated, &format!("Federated{kind}"))[0];
        assert_eq!(
            (&patch["op"], &patch["path"], &patch["value"]),
            (&op, &json!(path), &json!(0))
        );
    }
    let entry = json!({"clusterName": "a", "parallelism": 1});
    three("Job", json!([entry, entry]), json!({})).refuses("list a twice");
    three("Job", json!([{"clusterName": "a"}]), json!({})).refuses("the entry overrides nothing");
    three("Widget", json!([entry]), json!({})).refuses("add the type's old FederatedTypeConfig");
}
