//! KubeFed's commands.

mod connecting;
pub mod front;
mod joining;
mod leaving;
mod members;
mod types;

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::support::{Cluster, Fleet, SYSTEM};

/// Every object in a cluster of the kinds that `join` makes, but for Kubernetes' own and those of `init`.
fn traces(cluster: &Cluster) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for kind in [
        "ClusterRole",
        "ClusterRoleBinding",
        "Role",
        "RoleBinding",
        "ServiceAccount",
        "Secret",
    ] {
        let namespace = if kind.starts_with("Cluster") {
            ""
        } else {
            SYSTEM
        };
        let is_joins = |name: &String| match kind {
            "ServiceAccount" => name != "default" && name != "kubefed-controller",
            "Secret" => !is_unasked_token(name),
            _ => name.starts_with("kubefed-controller-manager:"),
        };
        found.extend(
            cluster
                .api(kind, namespace)
                .names()
                .into_iter()
                .filter(is_joins)
                .map(|it| format!("{kind} {it}")),
        );
    }
    found
}

/// Before 1.24, Kubernetes makes a token for every ServiceAccount, and removes it with the account.
fn is_unasked_token(secret: &str) -> bool {
    secret.contains("-token-")
}

pub fn assert_no_traces(fleet: &Fleet) {
    assert!(
        fleet
            .host()
            .api("KubeFedCluster", SYSTEM)
            .names()
            .is_empty()
    );
    for cluster in fleet.members().iter().chain([fleet.host()]) {
        assert_eq!(traces(cluster), BTreeSet::new(), "in {}", cluster.name);
    }
}

pub fn entry(fleet: &Fleet, member: &str) -> Value {
    fleet.host().api("KubeFedCluster", SYSTEM).require(member)
}

/// One value of a member's Secret in the host.
pub fn stored(fleet: &Fleet, member: &str, key: &str) -> String {
    let name = entry(fleet, member)["spec"]["secretRef"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    decoded(&fleet.host().api("Secret", SYSTEM).require(&name)["data"][key])
}

pub fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

/// The cluster, user or context of this name in a kubeconfig.
pub fn part<'a>(kubeconfig: &'a mut Value, kind: &str, name: &str) -> &'a mut Value {
    let list = kubeconfig[format!("{kind}s")].as_array_mut().unwrap();
    &mut list.iter_mut().find(|entry| entry["name"] == name).unwrap()[kind]
}

/// Whether kubectl can read the member's system namespace with this kubeconfig.
pub fn works(fleet: &Fleet, kubeconfig: &str) -> bool {
    let file = fleet.file(&format!("stored-{}", fastrand::u64(..)), kubeconfig);
    fleet
        .kubectl(&format!("get secrets -n {SYSTEM} --kubeconfig"))
        .arg(file)
        .output()
        .code
        == 0
}

/// Keeps `join` from making the namespace, and so `unjoin` from taking seconds to delete it.
pub fn make_system_namespace(cluster: &Cluster) {
    cluster.apply(
        "",
        format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {SYSTEM}}}}}"),
    );
}
