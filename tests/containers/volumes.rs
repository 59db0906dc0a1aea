//! Volumes for real Pods. They are folders of this machine, which every node shares.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::lab::lab;

/// Makes volumes of a class in a member, and returns their folders.
pub fn offer(member: &str, class: &str, count: usize, mode: &str) -> Vec<PathBuf> {
    let make = |number| {
        let name = format!("{class}-{member}-{number}");
        volume(
            member,
            &name,
            class,
            mode,
            |folder| json!({"hostPath": {"path": folder}}),
        )
    };
    (0..count).map(make).collect()
}

/// Makes a `local` volume. Unlike a `hostPath`, it is given a Pod's `fsGroup`.
pub fn offer_local(member: &str, class: &str) -> PathBuf {
    let name = format!("{class}-{member}-local");
    let node = json!({"key": "kubernetes.io/hostname", "operator": "Exists"});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}});
    volume(
        member,
        &name,
        class,
        "ReadWriteOnce",
        |folder| json!({"local": {"path": folder}, "nodeAffinity": affinity}),
    )
}

/// `source` gives the fields of the spec that say where its folder is.
fn volume(
    member: &str,
    name: &str,
    class: &str,
    mode: &str,
    source: impl FnOnce(&Path) -> Value,
) -> PathBuf {
    let folder = open_folder(name);
    let mut spec =
        json!({"storageClassName": class, "capacity": {"storage": "10Gi"}, "accessModes": [mode]});
    json_patch::merge(&mut spec, &source(&folder));
    lab().cluster(member).create("", &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
    folder
}

/// A new folder that any user may write to.
pub fn open_folder(name: &str) -> PathBuf {
    let folder = lab().folder().join(name);
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    folder
}

pub fn claim(name: &str, class: &str, mode: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A Deployment or a StatefulSet called `db`, whose container has the volume `data` at `/data`.
pub fn workload(kind: &str, user: u32, mut container: Value, more: Value) -> Value {
    let labels = json!({"app": "db"});
    container["name"] = "db".into();
    let mut mounts = container["volumeMounts"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    mounts.push(json!({"name": "data", "mountPath": "/data"}));
    container["volumeMounts"] = mounts.into();
    let pod = json!({"securityContext": {"runAsUser": user, "runAsGroup": user}, "containers": [container]});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json_patch::merge(&mut spec, &more);
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "db"}, "spec": spec})
}

/// Applies them as the application `db`, in the member `a`.
pub fn install(namespace: &str, manifests: &[Value]) {
    install_in("a", namespace, manifests);
}

pub fn install_in(member: &str, namespace: &str, manifests: &[Value]) {
    let stream: String = manifests.iter().map(|it| format!("---\n{it}\n")).collect();
    lab()
        .kubefedctl(&format!(
            "apply -f - --app db -n {namespace} --clusters {member} --wait"
        ))
        .stdin(stream)
        .ok();
}

/// Runs a container to its end, with a claim at `/data`, and returns what it printed. It must succeed.
pub fn run_on_claim(
    member: &str,
    namespace: &str,
    claim: &str,
    user: u32,
    mut container: Value,
) -> String {
    container["name"] = "reader".into();
    container["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let spec = json!({
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": user, "runAsGroup": user},
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
    });
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reader"}, "spec": spec});
    let cluster = lab().cluster(member);
    cluster.create(namespace, &pod);
    let pods = cluster.api("Pod", namespace);
    let ended = pods.wait_until("reader", "end", |pod| {
        matches!(
            pod["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        )
    });
    let log = cluster.read(&format!("/api/v1/namespaces/{namespace}/pods/reader/log"));
    let log = log.unwrap();
    assert_eq!(ended["status"]["phase"], "Succeeded", "{log}");
    pods.delete("reader");
    pods.wait_gone("reader");
    log
}

/// The folder behind a claim, once it is bound.
pub fn folder_of(member: &str, namespace: &str, claim: &str) -> PathBuf {
    let cluster = lab().cluster(member);
    let claims = cluster.api("PersistentVolumeClaim", namespace);
    let bound = claims.wait_until(claim, "be bound", |claim| {
        claim["status"]["phase"] == "Bound"
    });
    let volumes = cluster.api("PersistentVolume", "");
    let volume = volumes.require(bound["spec"]["volumeName"].as_str().unwrap());
    volume["spec"]["hostPath"]["path"].as_str().unwrap().into()
}
