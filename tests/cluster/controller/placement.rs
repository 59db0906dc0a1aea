use super::*;
use crate::support::shared;

#[test]
fn each_form_of_placement_selects_its_members() {
    let (fed, namespace) = (shared(), shared().namespace("placement"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    for (name, placement, standing, holders) in [
        ("neither", json!({}), "True", ""),
        (
            "both",
            json!({"clusters": [{"name": "b"}, {"name": "unknown"}], "clusterSelector": {}}),
            "True b",
            "b",
        ),
        (
            "empty-list",
            json!({"clusters": [], "clusterSelector": {}}),
            "True",
            "",
        ),
        (
            "empty-selector",
            json!({"clusterSelector": {}}),
            "True a b c",
            "abc",
        ),
        (
            "labels",
            json!({"clusterSelector": {"matchLabels": {"environment": "production"}}}),
            "True a b",
            "ab",
        ),
    ] {
        let mut object = config_map(name, "1");
        object["spec"]["placement"] = placement;
        maps.create(&object, standing);
        assert_eq!(maps.holders(name), holders, "{name}");
    }
    maps.edit("labels", placed_in(&["b", "c"]), "True b c");
    assert_eq!(maps.holders("labels"), "bc");
}

#[test]
fn the_namespace_limits_its_contents_and_status_says_so() {
    let (fed, namespace) = (shared(), shared().namespace("limits"));
    let [maps, namespaces] = ["ConfigMap", "Namespace"].map(|kind| Objects {
        fed,
        kind,
        namespace: &namespace,
    });
    maps.create(&config_map("web", "1"), "True a b c");

    let keep = annotations(json!({"kubefed.io/keep-when-deselected": "true"}));
    namespaces.edit(
        &namespace,
        with(keep, placed_in(&["a", "c"])),
        "CheckClusters a b=KeptWhenDeselected c",
    );
    let limited = maps.expect("web", "True a c");
    assert_eq!(
        limited["status"]["conditions"][0]["message"],
        "b is left out: the FederatedNamespace is not placed there"
    );
    assert_eq!(
        (maps.holders("web"), namespaces.holders(&namespace)),
        ("ac".into(), "abc".into())
    );

    namespaces.on_host().merge(
        &namespace,
        annotations(json!({"kubefed.io/orphan": "true"})),
    );
    namespaces.on_host().delete(&namespace);
    maps.expect("web", "NamespaceNotFederated");
    assert_eq!(maps.holders("web"), "ac", "they are orphaned with it");
}

#[test]
fn doubt_about_placement_deletes_nothing() {
    let (fed, namespace) = (shared(), shared().namespace("doubt"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    maps.create(&with(config_map("web", "1"), placed_in(&["a"])), "True a");
    let uid = maps.inside("a").field("web", "/metadata/uid");

    let invalid = json!({"clusters": null, "clusterSelector": {"matchExpressions": [{"key": "region", "operator": "Is"}]}});
    maps.edit(
        "web",
        json!({"spec": {"placement": invalid}}),
        "ComputePlacementFailed a=KeptWhenDeselected",
    );
    maps.edit(
        "web",
        json!({"spec": {"placement": null}}),
        "CheckClusters a=KeptWhenDeselected",
    );
    assert_eq!(
        (
            maps.holders("web"),
            maps.inside("a").field("web", "/metadata/uid")
        ),
        ("a".into(), uid)
    );
    maps.edit("web", json!({"spec": {"placement": {}}}), "True");
    assert_eq!(maps.holders("web"), "");
}

#[test]
fn a_cluster_scoped_object_has_a_cluster_scoped_record() {
    let roles = Objects {
        fed: shared(),
        kind: "ClusterRole",
        namespace: "",
    };
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    roles.create(
        &federated(
            "ClusterRole",
            "pod-reader",
            json!({"template": {"rules": rules}}),
        ),
        "True a b c",
    );
    assert_eq!(roles.inside("c").field("pod-reader", "/rules"), rules);
    let records = shared().host().api("ClusterPropagatedVersion", "");
    records.wait_until("clusterrole-pod-reader", "three entries", |record| {
        record["status"]["clusterVersions"][2].is_object()
    });
}

#[test]
fn malformed_objects_harm_only_themselves() {
    let (fed, namespace) = (shared(), shared().namespace("malformed"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    let overriding =
        |patches: Value| json!({"overrides": [{"clusterName": "a", "clusterOverrides": patches}]});
    let (unbuildable, unpatchable) = (
        "CheckClusters a=ComputeResourceFailed",
        "CheckClusters a=ApplyOverridesFailed",
    );
    let cases = [
        (
            json!({"template": {"metadata": 7}}),
            unbuildable,
            "metadata is not an object",
        ),
        (
            json!({"template": {"metadata": {"labels": []}}}),
            unbuildable,
            "labels is not an object",
        ),
        (
            json!({"template": {"apiVersion": "rbac.authorization.k8s.io/v1"}}),
            unbuildable,
            "is not a version of configmaps",
        ),
        (
            json!({"template": {"data": {"key": 7}}}),
            "CheckClusters a=CreationFailed",
            "cannot be handled as a ConfigMap",
        ),
        (
            json!({"overrides": [{"clusterName": "b"}, {"clusterName": "b"}]}),
            unpatchable,
            "cluster \"b\" twice",
        ),
        (
            overriding(json!([{"op": "add", "path": "/metadata/annotations/a/b", "value": "x"}])),
            unpatchable,
            "~1",
        ),
        (
            overriding(json!([{"path": "/metadata", "value": {"name": "other"}}])),
            unpatchable,
            "/metadata/name must stay",
        ),
        (
            overriding(json!([{"path": ""}])),
            unpatchable,
            "a path starts with /",
        ),
    ];
    for (index, (spec, standing, words)) in cases.into_iter().enumerate() {
        let object = maps.create(
            &with(
                federated("ConfigMap", &format!("bad-{index}"), spec),
                placed_in(&["a"]),
            ),
            standing,
        );
        assert!(message(&object).contains(words), "{}", message(&object));
    }
    let nested = "[".repeat(200) + &"]".repeat(200);
    let deep = config_map("deep", "NESTED")
        .to_string()
        .replace("\"NESTED\"", &nested);
    fed.kubectl(&format!("create -n {namespace} -f -"))
        .stdin(deep)
        .ok();
    let reason =
        format!("get fcm deep -n {namespace} -o jsonpath={{.status.conditions[0].reason}}");
    eventually_eq("the deep object's reason", "ComputePlacementFailed", || {
        fed.kubectl(&reason).ok().stdout
    });
    fed.kubectl(&format!("delete fcm deep -n {namespace}")).ok();

    maps.create(&config_map("good", "1"), "True a b c");
    assert_eq!(
        maps.inside("a").labelled("kubefed.io/managed").names(),
        ["good"]
    );
}
