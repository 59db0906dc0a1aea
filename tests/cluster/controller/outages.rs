use super::*;
use crate::support::SYSTEM;

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]";

#[test]
fn a_bad_member_harms_only_itself() {
    // A hung member stays ready for the whole test, as it does for half a minute by default.
    let fed = &Federation::of(&["a", "b"])
        .config(json!({"clusterHealthCheck": {"timeout": "60s"}}))
        .start();
    let namespace = fed.namespace("outage");
    let [maps, widgets] = ["ConfigMap", "Widget"].map(|kind| Objects {
        fed,
        kind,
        namespace: &namespace,
    });
    for name in ["web", "doomed", "moved"] {
        maps.create(&config_map(name, "1"), "True a b");
    }

    fed.host().apply("", WIDGETS);
    fed.cluster("a").apply("", WIDGETS);
    fed.host().api("Widget", "");
    fed.kubefedctl("enable widgets.example.com").ok();
    let lacking = widgets.create(
        &federated("Widget", "w", json!({})),
        "CheckClusters a b=CachedRetrievalFailed",
    );
    assert_eq!(
        message(&lacking),
        "the member does not serve widgets.example.com in example.com/v1"
    );
    fed.cluster("b").apply("", WIDGETS);
    widgets.expect("w", "True a b");

    fed.hang("b");
    maps.edit(
        "web",
        config_map("web", "2"),
        "CheckClusters a b=UpdateTimedOut",
    );
    assert_eq!(maps.inside("a").field("web", "/data/key"), "2");
    fed.resume("b");
    maps.expect("web", "True a b");

    maps.create(
        &with(config_map("elsewhere", "1"), placed_in(&["a"])),
        "True a",
    );
    fed.stop("b");
    fed.wait_ready("b", false);
    maps.expect("web", "CheckClusters a b=ClusterNotReady");
    maps.on_host().delete("elsewhere");
    maps.on_host().wait_gone("elsewhere");
    maps.edit(
        "moved",
        placed_in(&["a"]),
        "CheckClusters a b=WaitingForRemoval",
    );
    maps.on_host().delete("moved");
    maps.on_host().delete("doomed");
    maps.expect("doomed", "CheckClusters b=WaitingForRemoval");
    fed.restart("b");
    for name in ["doomed", "moved"] {
        maps.on_host().wait_gone(name);
        assert_eq!(maps.holders(name), "");
    }

    fed.kubefedctl("pause --cluster b --reason upgrade").ok();
    maps.expect("web", "CheckClusters a b=Paused");
    let paused = maps.edit("web", config_map("web", "3"), "CheckClusters a b=Paused");
    assert_eq!(
        (message(&paused), maps.inside("b").field("web", "/data/key")),
        ("the member is paused: upgrade", json!("2"))
    );
    fed.kubefedctl("resume --cluster b").ok();
    maps.expect("web", "True a b");

    fed.kubefedctl("join b --rotate-token --timeout 80s").ok();
    maps.inside("b")
        .merge("web", json!({"data": {"key": "drift"}}));
    maps.inside("b")
        .wait_until("web", "repaired with the new token", |copy| {
            copy["data"]["key"] == "3"
        });

    let members = fed.host().api("KubeFedCluster", SYSTEM);
    fed.host()
        .api("Secret", SYSTEM)
        .delete(members.field("b", "/spec/secretRef/name").as_str().unwrap());
    let malformed = members.wait_condition("b", "ConfigMalformed", "True");
    assert_eq!(
        [
            &malformed["status"]["conditions"][0]["type"],
            &malformed["status"]["conditions"][0]["status"]
        ],
        ["Ready", "False"]
    );
    members.delete("b");
    maps.expect("web", "True a");
    assert_eq!(
        maps.inside("b")
            .field("web", "/metadata/labels/kubefed.io~1managed"),
        "true"
    );
}
