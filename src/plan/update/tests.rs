use super::*;
use crate::{
    api::{Resource, packed::Uid, version::ClusterVersion},
    plan::wanted::tests::build,
};

fn wanted(target: &Resource, spec: Value) -> Wanted {
    build(target, json!({}), spec).unwrap()
}

/// A live copy with these managers; the first also labelled it.
fn live(wanted: &Wanted, patch: Value, managers: &[(&str, Value)]) -> Value {
    let mut live = wanted.object.clone();
    json_patch::merge(&mut live, &patch);
    let mut managers: Vec<_> = managers
        .iter()
        .map(|(name, fields)| json!({"manager": name, "operation": "Update", "fieldsV1": fields}))
        .collect();
    managers[0]["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{}", names::MANAGED)] = json!({});
    json_patch::merge(
        &mut live,
        &json!({"metadata": {"uid": "1", "resourceVersion": "7", "managedFields": managers}}),
    );
    live
}

fn updated(wanted: &Wanted, live: &Value) -> Update {
    update(
        wanted,
        live,
        Proof::Ours(&ClusterVersion {
            uid: Uid::new("1"),
            ..ClusterVersion::default()
        }),
    )
}

#[test]
fn a_programs_fields_stay_and_a_persons_or_our_old_ones_go() {
    let wanted = wanted(
        &kinds::CONFIG_MAP,
        json!({"template": {"data": {"wanted": "1"}}}),
    );
    let data = json!({"data": {"old": "2", "operator": "3", "hand": "4"}});
    let owning = |key: &str| json!({"f:data": {format!("f:{key}"): {}}});
    let managers = [
        ("controller-manager", owning("old")),
        ("operator", owning("operator")),
        ("kubectl-edit", owning("hand")),
    ];
    let update = updated(&wanted, &live(&wanted, data, &managers));
    assert_eq!(update.body["data"], json!({"wanted": "1", "operator": "3"}));
    assert_eq!(
        (update.carried, update.needless),
        (vec!["/data/operator".to_owned()], false)
    );
    assert!(
        updated(
            &wanted,
            &live(&wanted, json!({"data": {"operator": "3"}}), &managers[..2])
        )
        .needless
    );
}

#[test]
fn items_of_keyed_lists_keep_their_place_but_not_under_what_we_removed() {
    let wanted = wanted(
        &kinds::POD,
        json!({"template": {"spec": {"containers": [{"name": "app"}]}}}),
    );
    let containers = json!([{"name": "proxy", "image": "p"}, {"name": "app", "tty": true}, {"name": "old", "tty": true}]);
    let ours = json!({"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {".": {}}, r#"k:{"name":"old"}"#: {".": {}}}}});
    let theirs = json!({"f:spec": {"f:containers": {
        r#"k:{"name":"proxy"}"#: {".": {}, "f:image": {}, "f:name": {}},
        r#"k:{"name":"app"}"#: {"f:tty": {}},
        r#"k:{"name":"old"}"#: {"f:tty": {}},
    }}});
    let live = live(
        &wanted,
        json!({"spec": {"containers": containers}}),
        &[("kubefed", ours), ("mesh", theirs)],
    );
    let update = updated(&wanted, &live);
    assert_eq!(
        update.body["spec"]["containers"],
        json!([{"name": "proxy", "image": "p"}, {"name": "app", "tty": true}])
    );
    assert_eq!(
        update.carried,
        ["/spec/containers/0", "/spec/containers/1/tty"]
    );
    assert_eq!(
        Ownership::of(&live)
            .writer(&live, "/spec/containers/0/image")
            .unwrap()
            .name,
        "mesh"
    );
}

#[test]
fn allocated_values_fill_gaps_and_stated_ones_win() {
    let template = json!({"spec": {"type": "NodePort", "clusterIP": "", "ports": [{"port": 80, "nodePort": 0}, {"port": 81, "nodePort": 30005}]}});
    let overrides = json!([{"clusterName": "a", "clusterOverrides": [{"path": "/spec/ports/1/nodePort", "value": 30009}]}]);
    let wanted = wanted(
        &kinds::SERVICE,
        json!({"template": template, "overrides": overrides}),
    );
    let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": 30000}, {"port": 81, "protocol": "TCP", "nodePort": 30001}]);
    let live = live(
        &wanted,
        json!({"spec": {"clusterIP": "10.9.9.9", "ports": ports}}),
        &[("kubefed", json!({}))],
    );
    let ports = json!([{"port": 80, "nodePort": 30000}, {"port": 81, "nodePort": 30009}]);
    assert_eq!(
        updated(&wanted, &live).body["spec"],
        json!({"type": "NodePort", "clusterIP": "10.9.9.9", "ports": ports})
    );
}

#[test]
fn what_is_handed_over_is_left_as_the_member_has_it() {
    let metadata = json!({"annotations": {names::IGNORE_FIELDS: "/spec/paused, /metadata/labels"}});
    let spec =
        json!({"retainReplicas": true, "template": {"spec": {"replicas": 1, "paused": true}}});
    let wanted = build(&kinds::DEPLOYMENT, metadata, spec).unwrap();
    let changes = json!({"metadata": {"labels": {names::MANAGED: null, "x": "y"}}, "spec": {"replicas": 9, "paused": null}});
    let body = updated(&wanted, &live(&wanted, changes, &[("kubefed", json!({}))])).body;
    assert_eq!(body["spec"], json!({"replicas": 9}));
    assert_eq!(
        body["metadata"]["labels"],
        json!({names::MANAGED: "true", "x": "y"})
    );
}

#[test]
fn a_wanted_field_that_another_holds_is_taken_over() {
    let wanted = wanted(
        &kinds::CONFIG_MAP,
        json!({"template": {"data": {"a": "1"}}}),
    );
    let managers = [
        ("kubefed", json!({})),
        ("helm", json!({"f:data": {"f:a": {}, "f:b": {}}})),
    ];
    let update = updated(
        &wanted,
        &live(&wanted, json!({"data": {"b": "2"}}), &managers),
    );
    let managers = update.body["metadata"]["managedFields"].as_array().unwrap();
    let data: Vec<_> = managers
        .iter()
        .map(|manager| json!([manager["manager"], manager["fieldsV1"]["f:data"]]))
        .collect();
    assert_eq!(
        data[1..],
        [
            json!(["helm", {"f:b": {}}]),
            json!(["kubefed", {"f:a": {}}])
        ]
    );
    assert!(!update.needless);
}

#[test]
fn what_another_applied_into_an_atomic_value_is_written_over() {
    let wanted = wanted(
        &kinds::SERVICE,
        json!({"template": {"spec": {"selector": {"app": "web"}}}}),
    );
    let managers = [
        ("kubefed", json!({})),
        ("applier", json!({"f:spec": {"f:selector": {}}})),
    ];
    let mut live = live(
        &wanted,
        json!({"spec": {"selector": {"track": "canary"}}}),
        &managers,
    );
    live["metadata"]["managedFields"][1]["operation"] = json!("Apply");
    let update = updated(&wanted, &live);
    assert_eq!(
        (&update.body["spec"]["selector"], update.needless),
        (&json!({"app": "web"}), false)
    );
}
