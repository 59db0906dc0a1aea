//! A controller does not start on what an earlier version installed.

use serde_json::{Value, json};

use super::{CONTROLLER, may};
use crate::support::{Fleet, SYSTEM, eventually};

const ADVICE: &str = "run `kubefedctl init` to upgrade it";

#[test]
fn a_controller_asks_for_init_until_the_crds_and_its_roles_are_current() {
    let fleet = Fleet::new(&["host"]);
    let host = fleet.host();
    fleet.kubefedctl("init").ok();
    let token = host.token_of(SYSTEM, "kubefed-controller");
    let kubeconfig = fleet.kubeconfig_with(|config| {
        config["users"][0]["user"]["token"] = token.into();
    });
    let once = format!("controller --once --kubeconfig {}", kubeconfig.display());

    let crds = host.api("CustomResourceDefinition", "");
    let mut versions = crds.field("kubefedclusters.core.kubefed.io", "/spec/versions");
    let status = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    status["properties"]
        .as_object_mut()
        .unwrap()
        .remove("lostSince");
    crds.merge(
        "kubefedclusters.core.kubefed.io",
        json!({"spec": {"versions": versions}}),
    );
    fleet
        .kubefedctl(&once)
        .fails()
        .says("has no field status.lostSince")
        .says(ADVICE);
    fleet.kubefedctl("init").ok();

    let roles = host.api("Role", SYSTEM);
    let mut rules = roles.field("kubefed-config-role", "/rules");
    let writes_secrets = |rule: &Value| {
        rule["resources"] == json!(["secrets"])
            && rule["verbs"].as_array().unwrap().contains(&json!("delete"))
    };
    let held = rules.as_array_mut().unwrap();
    held.retain(|rule| !writes_secrets(rule));
    roles.merge("kubefed-config-role", json!({"rules": rules}));
    let may_store_revisions = || may(host, CONTROLLER, "create secrets", SYSTEM);
    eventually("the right to go", || !may_store_revisions());
    fleet
        .kubefedctl(&once)
        .fails()
        .says("may not create secrets")
        .says(ADVICE);

    fleet.kubefedctl("init").ok();
    eventually("the right to return", may_store_revisions);
    fleet.kubefedctl(&once).ok();
}
