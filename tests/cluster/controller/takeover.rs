use md5::{Digest, Md5};

use super::*;

/// KubeFed's digest of JSON that has no characters or numbers which Go writes in its own way.
pub fn digest(value: &Value) -> String {
    format!("{:x}", Md5::digest(format!("{value}\n")))
}

/// Stores an object, its copy and its record as KubeFed v0.10 leaves them.
fn as_kubefed_leaves(objects: &Objects, object: Value) {
    let (host, template) = (objects.fed.host(), &object["spec"]["template"]);
    let stored = host.create(
        objects.namespace,
        &with(
            object.clone(),
            json!({"metadata": {"finalizers": ["kubefed.io/sync-controller"]}}),
        ),
    );
    let times = json!({"type": "Propagation", "status": "True", "lastTransitionTime": "2022-08-01T00:00:00Z", "lastUpdateTime": "2022-08-01T00:00:00Z"});
    objects.on_host().merge_status(
        "web",
        json!({"observedGeneration": 1, "conditions": [times], "clusters": [{"name": "a"}]}),
    );

    let api_version = if objects.kind == "Deployment" {
        "apps/v1"
    } else {
        "v1"
    };
    let metadata =
        json!({"name": "web", "labels": {"kubefed.io/managed": "true"}, "annotations": null});
    let copy = with(
        template.clone(),
        json!({"apiVersion": api_version, "kind": objects.kind, "metadata": metadata}),
    );
    let copy = objects
        .fed
        .cluster("a")
        .as_manager("controller-manager")
        .create(objects.namespace, &copy);

    let name = format!("{}-web", objects.kind.to_lowercase());
    let owner = json!({"apiVersion": stored["apiVersion"], "kind": stored["kind"], "name": "web", "uid": stored["metadata"]["uid"]});
    host.create(objects.namespace, &json!({"apiVersion": "core.kubefed.io/v1alpha1", "kind": "PropagatedVersion", "metadata": {"name": name, "ownerReferences": [owner]}}));
    let versions = json!([{"clusterName": "a", "version": version_of(&copy)}]);
    let status = json!({"templateVersion": digest(template), "overridesVersion": digest(&json!({"overrides": null})), "clusterVersions": versions});
    host.api("PropagatedVersion", objects.namespace)
        .merge_status(&name, status);
}

#[test]
fn what_kubefed_left_is_not_written_until_its_next_edit() {
    let mut fed = Federation::new(&["a"]);
    let namespace = fed.namespace("takeover");
    fed.controller.stop();
    let extras = json!({"spec": {"template": {"metadata": {"labels": {"old": "x"}, "annotations": {"dormant": "y"}}}}});
    for (kind, object) in [
        ("ConfigMap", config_map("web", "1")),
        ("Deployment", deployment("web")),
    ] {
        as_kubefed_leaves(
            &Objects {
                fed: &fed,
                kind,
                namespace: &namespace,
            },
            with(object, extras.clone()),
        );
    }
    // A restore may bring the objects back after the copies' labels have been noticed.
    fed.cluster("a").apply(
        &namespace,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: restored, labels: {kubefed.io/managed: 'true'}}}",
    );
    let writes = |fed: &Federation| {
        ["configmaps", "deployments"].map(|resource| fed.cluster("a").writes(resource))
    };
    let before = writes(&fed);
    fed.restart_controller();

    let [maps, apps] = ["ConfigMap", "Deployment"].map(|kind| Objects {
        fed: &fed,
        kind,
        namespace: &namespace,
    });
    for objects in [&maps, &apps] {
        let object = objects.on_host().wait_until("web", "our status", |object| {
            object["status"]["conditions"][1]["type"] == "Ready"
        });
        assert_eq!(
            (
                standing(&object),
                &object["status"]["conditions"][0]["lastTransitionTime"]
            ),
            ("True a".into(), &json!("2022-08-01T00:00:00Z"))
        );
    }
    assert_eq!(writes(&fed), before);

    maps.inside("a")
        .merge("web", json!({"data": {"key": "drift"}}));
    let repaired = maps
        .inside("a")
        .wait_until("web", "repaired", |copy| copy["data"]["key"] == "1");
    assert_eq!(repaired["metadata"]["annotations"], Value::Null);
    for objects in [&maps, &apps] {
        objects.edit(
            "web",
            json!({"spec": {"template": {"metadata": {"labels": null}}}}),
            "True a",
        );
        let metadata = objects.inside("a").field("web", "/metadata");
        assert_eq!(
            [&metadata["labels"], &metadata["annotations"]],
            [
                &json!({"kubefed.io/managed": "true"}),
                &json!({"dormant": "y"})
            ]
        );
    }
    assert_eq!(
        maps.inside("a")
            .field("restored", "/metadata/labels/kubefed.io~1managed"),
        "true"
    );
}
