//! `enable`, `disable`, `federate` and `orphaning-deletion`.

mod enabling;
mod federating;
mod meaning;

use serde_json::{Value, json};

use crate::support::{Cluster, eventually};

/// Defines a namespaced type with an integer `spec.replicas`, in `v1` and `v1alpha1`, and waits until it is listed.
fn define(cluster: &Cluster, group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = json!({"type": "object", "properties": {"replicas": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let versions = ["v1alpha1", "v1"].map(
        |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}),
    );
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    });
    cluster.create("", &crd);
    eventually("the type to be listed", || {
        cluster
            .read("/apis")
            .unwrap()
            .contains(&format!("\"{group}/v1\""))
    });
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "one"}, "spec": {"replicas": 2}})
}
