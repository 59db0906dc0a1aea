//! The way in from the 2018 forms and the way back to KubeFed, as far as the members.

use serde_json::{Value, json};

use crate::{
    controller::{config_map, standing},
    support::{Federation, SYSTEM, eventually_eq},
};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/legacy");
const MEMBERS: [&str; 2] = ["cluster1", "cluster2"];

/// `--to-kubefed` acts on a whole host, so this needs one of its own.
#[test]
fn legacy_objects_reach_members_and_policies_can_be_left_behind() {
    let gates = json!([
        {"name": "FederatedIngress", "configuration": "Enabled"},
        {"name": "PushReconciler", "configuration": "Enabled"},
    ]);
    let mut fed = Federation::of(&MEMBERS)
        .config(json!({"featureGates": gates, "leaderElect": {"leaseDuration": "60s", "renewDeadline": "50s"}}))
        .start();
    the_way_in(&fed);
    the_way_back(&mut fed);
}

fn the_way_in(fed: &Federation) {
    fed.label("cluster1", json!({"tier": "cold"}));
    let converted = fed
        .kubefedctl("migrate -f")
        .arg(format!("{SAMPLES}/three-objects"))
        .arg(format!("{SAMPLES}/export.yaml"))
        .ok();
    fed.kubectl("apply -f -").stdin(converted.stdout).ok();
    for (member, replicas, port) in [("cluster1", 3, 80), ("cluster2", 5, 8080)] {
        let member = fed.cluster(member);
        assert_eq!(
            member.api("Deployment", "storefront").wait_for("web")["spec"]["replicas"],
            replicas
        );
        let ingress = member.api("Ingress", "archive").wait_for("front");
        assert_eq!(
            ingress["spec"]["defaultBackend"]["service"]["port"]["number"],
            port
        );
    }
    let settings = fed
        .cluster("cluster1")
        .api("ConfigMap", "archive")
        .wait_for("settings");
    assert_eq!(settings["data"], json!({"mode": "loud", "colour": "green"}));
    assert_eq!(
        settings["metadata"]["labels"],
        json!({"site": "north", "rack": "7", "kubefed.io/managed": "true"})
    );
}

fn the_way_back(fed: &mut Federation) {
    let host = fed.host().clone();
    let (deployments, maps) = (
        host.api("FederatedDeployment", "default"),
        host.api("FederatedConfigMap", "default"),
    );
    host.apply("", include_str!("../../../testdata/legacy/way-back.yaml"));
    for (member, replicas) in [("cluster1", 6), ("cluster2", 2)] {
        let member = fed.cluster(member);
        eventually_eq("the share", replicas, || {
            member
                .api("Deployment", "default")
                .field("api", "/spec/replicas")
        });
        member.api("Secret", "default").wait_for("keys");
        member.api("ConfigMap", "default").wait_for("notes");
    }
    let image = "/spec/template/spec/containers/0/image";
    eventually_eq("the image", "mirror.example.com/api:1", || {
        fed.cluster("cluster2")
            .api("Deployment", "default")
            .field("api", image)
    });
    maps.merge(
        "notes",
        json!({"spec": {"placement": {"clusters": [{"name": "cluster1"}]}}}),
    );
    maps.wait_until("notes", "keep a copy", |map| {
        map["status"]["clusters"][1]["status"] == "KeptWhenDeselected"
    });
    let held = json!({"metadata": {"annotations": {"kubefed.io/paused": "true"}}});
    host.create("default", &config_map("held", "1"));
    maps.wait_until("held", "its copies", |map| {
        standing(map) == "True cluster1 cluster2"
    });
    maps.merge("held", held);
    maps.delete("held");
    let (before, spec) = (copies(fed), deployments.field("api", "/spec"));

    let preview = fed.kubefedctl("migrate --to-kubefed --dry-run").fails();
    preview.says("FederatedDeployment default/api: placement [cluster1, cluster2]; overrides for cluster1, cluster2");
    preview
        .says("FederatedConfigMap default/notes, in cluster2")
        .says("drops a template's annotations");
    preview.says("FederatedConfigMap default/held, whose deletion from cluster1 is paused");
    fed.kubefedctl("resume configmap held").ok();
    maps.wait_gone("held");
    fed.kubefedctl("migrate --to-kubefed")
        .fails()
        .says("add --yes");
    assert_eq!(deployments.field("api", "/spec"), spec);

    maps.merge("notes", json!({"spec": {"placement": {"clusters": null}}}));
    fed.kubefedctl("migrate --to-kubefed --yes")
        .ok()
        .says("Objects changed: 4");
    fed.kubefedctl("migrate --to-kubefed")
        .ok()
        .says("Nothing to change");
    let gates = host
        .api("KubeFedConfig", SYSTEM)
        .field("kubefed", "/spec/featureGates");
    assert_eq!(
        gates,
        json!([{"name": "PushReconciler", "configuration": "Enabled"}])
    );
    let both = json!({"clusters": [{"name": "cluster1"}, {"name": "cluster2"}]});
    for (kind, name) in [
        ("FederatedNamespace", "default"),
        ("FederatedSecret", "keys"),
        ("FederatedDeployment", "api"),
    ] {
        assert_eq!(
            host.api(kind, "default").field(name, "/spec/placement"),
            both,
            "{kind}"
        );
    }

    for (kind, name) in [
        ("ClusterPropagatedPolicy", "namespaces"),
        ("PropagatedPolicy", "weighted"),
        ("OverridePolicy", "mirror"),
    ] {
        host.api(kind, "default").delete(name);
    }
    // KubeFed would not read the recorded decision either.
    fed.controller.stop();
    deployments.merge_status("api", json!({"scheduling": null, "conditions": null}));
    fed.restart_controller();
    let settled = deployments.wait_until("api", "be propagated", |object| {
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
            && object["status"]["conditions"]
                .as_array()
                .is_some_and(|all| all.iter().any(is_propagated))
    });
    assert_eq!(settled["status"]["scheduling"], Value::Null);
    assert_eq!(copies(fed), before);
}

/// Whole, so that any write shows in a resourceVersion.
fn copies(fed: &Federation) -> Vec<Value> {
    let of = |member| {
        [
            ("Deployment", "api"),
            ("Secret", "keys"),
            ("ConfigMap", "notes"),
        ]
        .map(|(kind, name)| fed.cluster(member).api(kind, "default").require(name))
    };
    MEMBERS.into_iter().flat_map(of).collect()
}

fn is_propagated(condition: &Value) -> bool {
    condition["type"] == "Propagation" && condition["status"] == "True"
}
