//! Taking over from a Helm release like KubeFed's, whose webhooks are dead.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use super::{CONTROLLER, documents, may, writes};
use crate::support::{Cluster, Fleet, SYSTEM, eventually};

const RELEASE: &str = include_str!("../../../testdata/takeover/release.yaml");
const LATEST_REVISION: &str = "sh.helm.release.v1.kubefed.v10";

#[test]
fn a_takeover_keeps_everything_stored_and_outlives_helm_uninstall() {
    let fleet = Fleet::new(&["host"]);
    let host = fleet.host();
    helm_install(host);
    let web = host.apply(
        "default",
        "{apiVersion: types.kubefed.io/v1beta1, kind: FederatedDeployment,
          metadata: {name: web, finalizers: [kubefed.io/sync-controller]},
          spec: {template: {metadata: {annotations: {example.com/key: hunter2}}}, placement: {forkSpread: 2}}}",
    );
    let configs = host.api("KubeFedConfig", SYSTEM);
    eventually("the dead webhooks to refuse", || {
        configs.try_merge("kubefed", json!({"spec": {}})).is_err()
    });

    let before = writes(host);
    let preview = fleet.kubefedctl("init").fails();
    preview
        .says("add --take-over")
        .says("Deployment kubefed-controller-manager would be scaled to 0");
    preview.says("FederatedDeployment default/web: example.com/key");
    assert!(!preview.stdout.contains("hunter2"));
    assert_eq!(
        fleet.kubefedctl("init --take-over --dry-run").ok().stdout,
        preview.stdout
    );
    fleet
        .kubefedctl("uninstall --yes")
        .fails()
        .says("KubeFed itself runs");
    assert_eq!(writes(host), before);

    fleet
        .kubefedctl("init --take-over --dns")
        .ok()
        .says("helm uninstall kubefed --namespace kube-federation-system");
    assert_eq!(
        host.api("Deployment", SYSTEM)
            .field("kubefed-controller-manager", "/spec/replicas"),
        0
    );
    for webhooks in [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ] {
        assert_eq!(host.api(webhooks, "").names(), [""; 0]);
    }
    fleet
        .kubefedctl("init --take-over")
        .ok()
        .says("already up to date");

    assert_eq!(
        helm_uninstall(host),
        [
            "kubefed-admission-webhook",
            "kubefed-admission-webhook-serving-cert",
            "kubefed-controller-manager"
        ]
    );
    fleet.kubefedctl("init").ok().says("already up to date");
    let settings = configs.merge(
        "kubefed",
        json!({"spec": {"syncController": {"adoptResources": "Disabled"}}}),
    );
    assert_eq!(
        settings["metadata"]["annotations"]["helm.sh/resource-policy"],
        "keep"
    );
    let spec = &settings["spec"];
    assert_eq!(
        (&spec["forkSetting"], &spec["clusterHealthCheck"]["period"]),
        (&json!("kept"), &json!("7s"))
    );
    let gates: Vec<_> = spec["featureGates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gate| &gate["name"])
        .collect();
    assert_eq!(
        gates,
        [
            "ForkGate",
            "SchedulerPreferences",
            "CrossClusterServiceDiscovery",
            "FederatedIngress"
        ]
    );
    configs.merge(
        "kubefed",
        json!({"spec": {"featureGates": [{"name": "ForkGate", "configuration": "Disabled"}]}}),
    );
    assert_eq!(
        host.api("FederatedTypeConfig", SYSTEM).names(),
        ["deployments.apps"]
    );

    for version in ["v1beta1", "v1alpha1"] {
        let path =
            format!("/apis/types.kubefed.io/{version}/namespaces/default/federateddeployments/web");
        let stored = host.get(&path).unwrap();
        assert_eq!(
            (&stored["metadata"], &stored["spec"]),
            (&web["metadata"], &web["spec"])
        );
    }
    assert!(may(host, CONTROLLER, "watch secrets", SYSTEM));
    let edit = host.api("ClusterRole", "").field("kubefed-edit", "/rules");
    assert!(!edit.to_string().contains('*'), "{edit}");
}

fn helm_install(host: &Cluster) {
    host.apply(
        "",
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {SYSTEM}}}}}"),
    );
    host.apply("", include_str!("../../../testdata/takeover/crds.yaml"));
    for mut object in documents(RELEASE) {
        object["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "kubefed", "meta.helm.sh/release-namespace": SYSTEM});
        host.apply(SYSTEM, object);
    }
    for revision in ["9", "10"] {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        packed
            .write_all(
                json!({"name": "kubefed", "manifest": RELEASE})
                    .to_string()
                    .as_bytes(),
            )
            .unwrap();
        let labels = json!({"owner": "helm", "name": "kubefed", "version": revision});
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {"name": format!("sh.helm.release.v1.kubefed.v{revision}"), "labels": labels},
            "stringData": {"release": STANDARD.encode(packed.finish().unwrap())},
        });
        host.create(SYSTEM, &secret);
    }
}

/// Deletes what the latest revision lists, as Helm does, and returns the names of those that still existed.
fn helm_uninstall(host: &Cluster) -> Vec<String> {
    let stored = host
        .api("Secret", SYSTEM)
        .field(LATEST_REVISION, "/data/release");
    let packed = STANDARD
        .decode(STANDARD.decode(stored.as_str().unwrap()).unwrap())
        .unwrap();
    let record: Value = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
    assert_eq!(record["name"], "kubefed");
    let mut deleted = Vec::new();
    for object in documents(record["manifest"].as_str().unwrap()) {
        let (api, name) = (
            host.api(object["kind"].as_str().unwrap(), SYSTEM),
            object["metadata"]["name"].as_str().unwrap(),
        );
        if api.get(name).is_some() {
            api.delete(name);
            deleted.push(name.to_owned());
        }
    }
    deleted
}
