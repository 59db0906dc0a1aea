//! Roles and bindings whose names have colons.

use serde_json::{Value, json};

use crate::{
    controller::{Objects, federated, message, placed_in, with},
    support::{eventually_eq, shared},
};

fn role(kind: &str, name: &str) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "rules": rules})
}

#[test]
fn a_role_and_its_binding_go_through_federate_diff_audit_and_deletion() {
    const NAME: &str = "acme:report-reader";
    let fed = shared();
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": NAME},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME}});
    fed.kubefedctl("federate -f - --apply --enable-type")
        .stdin(format!("{}{binding}", role("ClusterRole", NAME)))
        .ok();
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        fed.kubefedctl(&format!("status {kind} {NAME} --wait")).ok();
        fed.kubefedctl(&format!("diff {kind} {NAME}")).ok();
    }

    let roles = fed
        .cluster("a")
        .as_manager("kubectl-edit")
        .api("ClusterRole", "");
    fed.kubefedctl(&format!("pause clusterrole {NAME}")).ok();
    roles.merge(NAME, json!({"rules": []}));
    fed.kubefedctl(&format!("diff clusterrole {NAME}"))
        .fails()
        .says(NAME);
    let report = fed.kubefedctl("audit -o csv").output().stdout;
    for (kind, state) in [
        ("ClusterRole", "drifted"),
        ("ClusterRoleBinding", "in sync"),
    ] {
        let row = format!(r#""{kind}","rbac.authorization.k8s.io","{NAME}","a","{state}""#);
        assert!(report.contains(&row), "{report}");
    }
    fed.kubefedctl(&format!("resume clusterrole {NAME}")).ok();
    eventually_eq("the verb", "get", || roles.field(NAME, "/rules/0/verbs/0"));

    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        let objects = fed.host().api(&format!("Federated{kind}"), "");
        let name = objects
            .names()
            .into_iter()
            .find(|name| name.starts_with("acme-report-reader."))
            .unwrap();
        objects.delete(&name);
        objects.wait_gone(&name);
        assert_eq!(fed.cluster("a").api(kind, "").get(NAME), None);
    }
}

#[test]
fn a_name_in_the_template_reaches_no_other_object() {
    const VICTIM: &str = "acme:victim";
    let (fed, ns) = (shared(), shared().namespace("reach"));
    let roles = Objects {
        fed,
        kind: "Role",
        namespace: &ns,
    };
    let victim = fed.cluster("a").create(&ns, &role("Role", VICTIM));
    fed.kubefedctl(&format!(
        "federate -f - -n {ns} --apply --enable-type --clusters a"
    ))
    .stdin(role("Role", "acme:own").to_string())
    .ok();
    let own = roles.on_host().names().remove(0);
    roles.expect(&own, "True a");

    let aimed = json!({"template": {"metadata": {"name": VICTIM}}});
    roles.create(
        &with(federated("Role", "plain", aimed.clone()), placed_in(&["a"])),
        "True a",
    );
    let refused = roles.edit(
        &own,
        json!({"spec": aimed}),
        "CheckClusters a=ComputeResourceFailed",
    );
    assert!(message(&refused).contains("derived from"), "{refused}");
    let overrides = json!([{"clusterName": "a", "clusterOverrides": [{"path": "/metadata", "value": {"name": VICTIM, "namespace": ns}}]}]);
    let overridden =
        json!({"spec": {"template": {"metadata": {"name": "acme:own"}}, "overrides": overrides}});
    roles.edit(&own, overridden, "CheckClusters a=ApplyOverridesFailed");
    assert_eq!(roles.inside("a").names(), ["acme:own", VICTIM, "plain"]);

    roles.on_host().merge(&own, json!({"spec": aimed}));
    for name in [&*own, "plain"] {
        roles.on_host().delete(name);
        roles.on_host().wait_gone(name);
    }
    assert_eq!(roles.inside("a").names(), [VICTIM]);
    assert_eq!(roles.inside("a").require(VICTIM), victim);
}
