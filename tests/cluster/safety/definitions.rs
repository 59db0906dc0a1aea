//! Deleting the federation's own CRDs.

use super::scene::*;
use crate::{
    controller::{Objects, config_map, federated},
    support::{Federation, eventually},
};

fn holds_everything(fed: &Federation, ns: &str) {
    let namespace = fed.cluster("a").api("Namespace", "").require(ns);
    assert!(namespace["metadata"]["deletionTimestamp"].is_null());
    fed.cluster("a").api("ConfigMap", ns).require("web");
}

#[test]
fn deleting_a_federated_crd_leaves_every_copy() {
    let mut fed = Federation::new(&["a"]);
    let ns = &fed.namespace("crd");
    fed.host().create(
        "default",
        &federated("Namespace", "default", serde_json::json!({})),
    );
    for namespace in [ns, "default"] {
        let maps = Objects {
            fed: &fed,
            kind: "ConfigMap",
            namespace,
        };
        maps.create(&config_map("web", "1"), "True a");
    }
    let crds = fed.host().api("CustomResourceDefinition", "");
    crds.delete("federatednamespaces.types.kubefed.io");
    crds.wait_gone("federatednamespaces.types.kubefed.io");
    for namespace in [ns, "default"] {
        let maps = Objects {
            fed: &fed,
            kind: "ConfigMap",
            namespace,
        };
        maps.expect("web", "NamespaceNotFederated a=KeptWhenDeselected");
        holds_everything(&fed, namespace);
    }

    fed.controller.stop();
    crds.delete("federatedconfigmaps.types.kubefed.io");
    let refusal = fed.kubefedctl("init").fails();
    refusal
        .says("federatedconfigmaps.types.kubefed.io")
        .says("being deleted");
    fed.restart_controller();
    crds.wait_gone("federatedconfigmaps.types.kubefed.io");
    fed.kubefedctl("init").ok();
    holds_everything(&fed, ns);
}

#[test]
fn deleting_the_installation_and_repairing_it_leaves_every_copy() {
    let mut fed = Federation::new(&["a"]);
    let ns = &fed.namespace("repair");
    let maps = Objects {
        fed: &fed,
        kind: "ConfigMap",
        namespace: ns,
    };
    maps.create(&config_map("web", "1"), "True a");
    fed.controller.stop();
    let installation = fed.kubefedctl("init -o yaml").ok().stdout;
    fed.kubectl("delete --wait=false -f -")
        .stdin(installation)
        .output();

    let refusal = fed.kubefedctl("init").fails();
    refusal
        .says("federatednamespaces.types.kubefed.io")
        .says("kubefedctl uninstall");
    fed.kubefedctl("uninstall --yes").ok();
    eventually("init to work again", || {
        fed.kubefedctl("init").output().code == 0
    });
    fed.kubefedctl("join a").ok();
    fed.restart_controller();
    fed.wait_ready("a", true);
    holds_everything(&fed, ns);
    assert_eq!(
        fed.cluster("a").api("ConfigMap", ns).field("web", MANAGED),
        "true"
    );
}
