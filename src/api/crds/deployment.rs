//! The Deployment that runs the controller in the host.

use serde_json::{Value, json};

use super::rbac::SERVICE_ACCOUNT;

/// Not the name of KubeFed's Deployment, so that `helm uninstall` removes only that one.
pub const NAME: &str = crate::api::names::CONTROLLER;
pub const METRICS_SERVICE: &str = "kubefed-controller-metrics";
const CONTAINER: &str = "controller";

fn selector() -> Value {
    json!({"app.kubernetes.io/name": "kubefed", "app.kubernetes.io/component": "controller"})
}

fn labels() -> Value {
    let mut labels = selector();
    // What monitors and network policies written for KubeFed select.
    labels["kubefed-control-plane"] = "controller-manager".into();
    labels
}

pub fn metrics_service() -> Value {
    let port = json!({"name": "metrics", "port": 9090, "targetPort": "metrics"});
    json!({"metadata": {"labels": labels()}, "spec": {"selector": selector(), "ports": [port]}})
}

/// It names no user: the image does, and OpenShift assigns one.
pub fn controller(namespace: &str, image: &str, pull_secrets: &[String]) -> Value {
    let selector = selector();
    let labels = labels();
    let probe = |path| json!({"httpGet": {"path": path, "port": 8080}, "timeoutSeconds": 5});
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": namespace, "labels": selector},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": selector},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": SERVICE_ACCOUNT,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "topologySpreadConstraints": [{
                        "maxSkew": 1,
                        "topologyKey": "kubernetes.io/hostname",
                        "whenUnsatisfiable": "ScheduleAnyway",
                        "labelSelector": {"matchLabels": selector},
                    }],
                    "containers": [{
                        "name": CONTAINER,
                        "args": [
                            "controller",
                            format!("--kubefed-namespace={namespace}"),
                            "--healthz-addr=:8080",
                            "--metrics-addr=:9090",
                        ],
                        "ports": [{"name": "health", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
                        "livenessProbe": probe("/healthz"),
                        "readinessProbe": probe("/readyz"),
                        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
                        "securityContext": {
                            "allowPrivilegeEscalation": false,
                            "readOnlyRootFilesystem": true,
                            "capabilities": {"drop": ["ALL"]},
                        },
                    }],
                },
            },
        },
    });
    set_image(&mut deployment, image, pull_secrets);
    deployment
}

/// Sets the image and adds the pull secrets. All else in a stored Deployment is its owner's to tune.
/// Returns `None` if the Deployment has no container of ours.
pub fn set_image(deployment: &mut Value, image: &str, pull_secrets: &[String]) -> Option<()> {
    let pod = deployment
        .pointer_mut("/spec/template/spec")?
        .as_object_mut()?;
    let containers = pod.get_mut("containers")?.as_array_mut()?;
    containers
        .iter_mut()
        .find(|container| container["name"] == CONTAINER)?["image"] = image.into();
    for secret in pull_secrets.iter().map(|name| json!({"name": name})) {
        let listed = pod
            .entry("imagePullSecrets")
            .or_insert(json!([]))
            .as_array_mut()?;
        if !listed.contains(&secret) {
            listed.push(secret);
        }
    }
    Some(())
}

pub fn image(deployment: &Value) -> Option<&str> {
    let containers = deployment
        .pointer("/spec/template/spec/containers")?
        .as_array()?;
    containers
        .iter()
        .find(|container| container["name"] == CONTAINER)?["image"]
        .as_str()
}
