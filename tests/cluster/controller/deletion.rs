use super::*;
use crate::support::shared;

const MANAGED: &str = "/metadata/labels/kubefed.io~1managed";

#[test]
fn deletion_waits_for_the_copies_and_status_shows_which() {
    let (fed, namespace) = (shared(), shared().namespace("delete"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    maps.create(
        &with(
            config_map("web", "1"),
            annotations(json!({"kubefed.io/deleteoption": "{"})),
        ),
        "True a b c",
    );
    maps.inside("b").merge(
        "web",
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    maps.on_host().delete("web");
    let blocked = maps.expect(
        "web",
        "CheckClusters a=DeletionFailed b=DeletionFailed c=DeletionFailed",
    );
    assert!(
        message(&blocked).contains("kubefed.io/deleteoption"),
        "{blocked}"
    );
    assert_eq!(maps.holders("web"), "abc");

    maps.edit(
        "web",
        annotations(json!({"kubefed.io/deleteoption": null})),
        "CheckClusters b=WaitingForRemoval",
    );
    maps.inside("b")
        .merge("web", json!({"metadata": {"finalizers": null}}));
    maps.on_host().wait_gone("web");
    assert_eq!(maps.holders("web"), "");
}

#[test]
fn delete_options_reach_the_member() {
    let (fed, namespace) = (shared(), shared().namespace("options"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    let options =
        annotations(json!({"kubefed.io/deleteoption": r#"{"propagationPolicy":"Orphan"}"#}));
    maps.create(
        &with(with(config_map("web", "1"), options), placed_in(&["a"])),
        "True a",
    );
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "web", "uid": maps.inside("a").field("web", "/metadata/uid")});
    fed.cluster("a").create(
        &namespace,
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child", "ownerReferences": [owner]}}),
    );
    maps.on_host().delete("web");
    maps.on_host().wait_gone("web");
    assert_eq!(
        maps.inside("a").require("child")["metadata"]["ownerReferences"],
        Value::Null
    );
}

#[test]
fn orphans_and_strays_lose_their_label_and_stay() {
    let (fed, namespace) = (shared(), shared().namespace("orphan"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    maps.create(
        &with(
            config_map("web", "1"),
            annotations(json!({"kubefed.io/orphan": "true"})),
        ),
        "True a b c",
    );
    maps.on_host().delete("web");
    maps.on_host().wait_gone("web");
    fed.cluster("a").apply(
        &namespace,
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, labels: {kubefed.io/managed: 'true'}}}",
    );
    for (member, name) in [("a", "web"), ("b", "web"), ("c", "web"), ("a", "stray")] {
        maps.inside(member)
            .wait_until(name, "unlabelled", |copy| copy.pointer(MANAGED).is_none());
    }
}

#[test]
fn nothing_is_written_or_deleted_for_a_paused_object() {
    let (fed, namespace) = (shared(), shared().namespace("pause"));
    let maps = Objects {
        fed,
        kind: "ConfigMap",
        namespace: &namespace,
    };
    for name in ["web", "gone"] {
        maps.create(
            &with(
                with(config_map(name, "1"), placed_in(&["a"])),
                json!({"metadata": {"labels": {"app": name}}}),
            ),
            "True a",
        );
    }
    fed.kubefedctl("pause").fails().says("nothing was chosen");
    for unset in ["resume --namespace=", "resume --selector="] {
        fed.kubefedctl(&format!("{unset} --dry-run"))
            .fails()
            .says("a value is required");
    }
    fed.kubefedctl(&format!("pause configmap web typo -n {namespace}"))
        .fails()
        .says("no FederatedConfigMap \"typo\"");
    fed.kubefedctl(&format!("pause fcm web -n {namespace} --dry-run"))
        .ok()
        .says("web would be paused (dry run)");
    fed.kubefedctl(&format!("pause configmap -n {namespace} --reason incident"))
        .ok()
        .says("web paused");

    let paused = maps.edit(
        "web",
        with(config_map("web", "2"), placed_in(&["b"])),
        "Paused a=Paused b=Paused",
    );
    assert_eq!(message(&paused), "the object is paused: incident");
    maps.on_host().delete("gone");
    maps.expect("gone", "Paused a=Paused");
    assert_eq!([maps.holders("web"), maps.holders("gone")], ["a", "a"]);

    let resumed = fed
        .kubefedctl(&format!("resume -n {namespace} -l app=gone"))
        .ok();
    assert_eq!(
        resumed.stdout,
        format!("FederatedConfigMap {namespace}/gone resumed\n")
    );
    maps.on_host().wait_gone("gone");
    fed.kubefedctl(&format!("resume -n {namespace}")).ok();
    maps.expect("web", "True b");
    assert_eq!([maps.holders("web"), maps.holders("gone")], ["b", ""]);
}
