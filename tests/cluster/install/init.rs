//! `init`: a new host, an upgrade, and who may do what afterwards.

use serde_json::{Value, json};

use super::{CONTROLLER, documents, may, writes};
use crate::support::{Cluster, Fleet, SYSTEM, eventually, eventually_eq};

#[test]
fn init_installs_once_and_upgrades_without_taking_anything_away() {
    let fleet = Fleet::new(&["host"]);
    let host = fleet.host();
    let crds = host.api("CustomResourceDefinition", "");

    fleet
        .kubefedctl("init --dry-run")
        .ok()
        .says("FederatedTypeConfig deployments.apps would be created");
    a_user_who_may_not_grant_changes_nothing(&fleet);
    assert_eq!(
        (crds.names().len(), host.api("Namespace", "").get(SYSTEM)),
        (0, None)
    );

    fleet
        .kubefedctl("init")
        .ok()
        .says("start `kubefedctl controller`");
    assert_eq!(crds.names().len(), 32);
    for printed in documents(&fleet.kubefedctl("init -o yaml").ok().stdout) {
        let name = printed["metadata"]["name"].as_str().unwrap();
        let stored = host
            .api(printed["kind"].as_str().unwrap(), SYSTEM)
            .require(name);
        assert_eq!(stored.get("rules"), printed.get("rules"), "{name}");
    }
    is_up_to_date(&fleet, "init");

    fleet
        .kubefedctl("init --scope Namespaced")
        .fails()
        .says("has scope Cluster, which cannot change");
    fleet
        .kubefedctl("init --kubefed-namespace typo")
        .fails()
        .says("add --kubefed-namespace kube-federation-system");
    the_controller_has_no_more_than_it_needs(host);
    tenants_stay_in_their_namespace(host);
    an_upgrade_keeps_what_users_changed(&fleet);
    an_upgrade_reaches_custom_types(&fleet);
    the_deployment_keeps_its_tuning(&fleet);
}

fn is_up_to_date(fleet: &Fleet, command: &str) {
    let before = writes(fleet.host());
    let stdout = fleet.kubefedctl(command).ok().stdout;
    assert!(
        stdout.ends_with("is already up to date.\n") && stdout.lines().count() == 1,
        "{stdout}"
    );
    assert_eq!(writes(fleet.host()), before);
}

fn bind(host: &Cluster, kind: &str, user: &str, role: &str) {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": format!("test-{user}")},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    });
    host.create("default", &binding);
}

fn a_user_who_may_not_grant_changes_nothing(fleet: &Fleet) {
    fleet.host().apply(
        "",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: half}, rules: [
          {apiGroups: ['*'], resources: ['*'], verbs: [get, list]},
          {apiGroups: ['', apiextensions.k8s.io], resources: ['*'], verbs: [create]}]}",
    );
    bind(fleet.host(), "ClusterRoleBinding", "half", "half");
    eventually("the binding", || {
        may(fleet.host(), "half", "create namespaces", "")
    });
    let kubeconfig =
        fleet.kubeconfig_with(|config| config["users"][0]["user"]["as"] = "half".into());
    let refusal = fleet
        .kubefedctl("init --kubeconfig")
        .arg(kubeconfig)
        .fails();
    refusal.says("nothing was changed: cannot write ClusterRole kubefed-role");
}

fn the_controller_has_no_more_than_it_needs(host: &Cluster) {
    for (request, namespace, allowed) in [
        (
            "update federateddeployments.types.kubefed.io/status",
            "shop",
            true,
        ),
        ("delete propagatedversions.core.kubefed.io", "shop", true),
        ("watch secrets", SYSTEM, true),
        ("update configmaps kubefed-controller-manager", SYSTEM, true),
        ("update configmaps other", SYSTEM, false),
        ("get configmaps kubefed-app-shop", "shop", false),
        ("update configmaps kubefed-app-shop", "shop", false),
        ("list configmaps", "shop", false),
        ("create configmaps", "shop", false),
        ("delete configmaps other", SYSTEM, false),
        ("create moves.policy.kubefed.io", "shop", true),
        (
            "update standbypolicies.policy.kubefed.io/status",
            "shop",
            true,
        ),
        ("create standbypolicies.policy.kubefed.io", "shop", false),
        ("get secrets", "shop", false),
        ("update secrets", SYSTEM, true),
        ("update secrets", "shop", false),
        (
            "delete federateddeployments.types.kubefed.io",
            "shop",
            false,
        ),
        ("update propagatedpolicies.policy.kubefed.io", "shop", false),
        ("delete namespaces", "", false),
    ] {
        assert_eq!(
            may(host, CONTROLLER, request, namespace),
            allowed,
            "{request} in {namespace}"
        );
    }
}

fn tenants_stay_in_their_namespace(host: &Cluster) {
    let roles = ["view", "edit", "admin"];
    roles
        .iter()
        .for_each(|role| bind(host, "RoleBinding", role, role));
    let who_may = |request| {
        roles
            .into_iter()
            .filter(|role| may(host, role, request, "default"))
            .collect::<Vec<_>>()
    };
    for (request, allowed) in [
        ("list federateddeployments.types.kubefed.io", &roles[..]),
        ("get federatednamespaces.types.kubefed.io", &roles),
        ("create federateddeployments.types.kubefed.io", &roles[1..]),
        ("create overridepolicies.policy.kubefed.io", &roles[1..]),
        ("get federatedsecrets.types.kubefed.io", &roles[1..]),
        ("create federatednamespaces.types.kubefed.io", &[]),
        ("patch federatednamespaces.types.kubefed.io", &[]),
        ("delete federatednamespaces.types.kubefed.io", &[]),
        ("update federateddeployments.types.kubefed.io/status", &[]),
        ("create federatedrolebindings.types.kubefed.io", &[]),
        ("create moves.policy.kubefed.io", &[]),
        ("create standbypolicies.policy.kubefed.io", &[]),
        ("list standbypolicies.policy.kubefed.io", &roles),
        ("create schedulers.policy.kubefed.io", &[]),
        ("create providers.policy.kubefed.io", &[]),
        ("create kubefedclusters.core.kubefed.io", &[]),
        ("update kubefedconfigs.core.kubefed.io", &[]),
        ("create federatedtypeconfigs.core.kubefed.io", &[]),
        ("update propagatedversions.core.kubefed.io", &[]),
        ("create dnsendpoints.multiclusterdns.kubefed.io", &[]),
    ] {
        eventually_eq(request, allowed.to_vec(), || who_may(request));
    }
}

fn an_upgrade_keeps_what_users_changed(fleet: &Fleet) {
    let host = fleet.host();
    let (configs, types) = (
        host.api("KubeFedConfig", SYSTEM),
        host.api("FederatedTypeConfig", SYSTEM),
    );
    configs.merge(
        "kubefed",
        json!({"spec": {"clusterHealthCheck": {"period": "7s"}}}),
    );
    types.merge("secrets", json!({"spec": {"propagation": "Disabled"}}));
    types.delete("jobs.batch");
    let roles = host.api("ClusterRole", "");
    let theirs = json!({"apiGroups": ["types.kubefed.io"], "resources": ["*"], "verbs": ["get"]});
    for role in ["kubefed-role", "kubefed-view"] {
        roles.merge(role, json!({"rules": [theirs]}));
    }

    fleet
        .kubefedctl("init --dns")
        .ok()
        .says("ClusterRole kubefed-role configured");
    let spec = configs.field("kubefed", "/spec");
    assert_eq!(spec["clusterHealthCheck"]["period"], "7s");
    for gate in ["CrossClusterServiceDiscovery", "FederatedIngress"] {
        assert!(
            spec["featureGates"]
                .as_array()
                .unwrap()
                .contains(&json!({"name": gate, "configuration": "Enabled"}))
        );
    }
    assert_eq!(
        (
            types.field("secrets", "/spec/propagation"),
            types.get("jobs.batch")
        ),
        (json!("Disabled"), None)
    );
    for role in ["kubefed-role", "kubefed-view"] {
        assert_eq!(roles.field(role, "/rules/0"), theirs);
        assert_ne!(roles.field(role, "/rules/1"), Value::Null);
    }
    is_up_to_date(fleet, "init");
}

fn an_upgrade_reaches_custom_types(fleet: &Fleet) {
    let host = fleet.host();
    let enable = |kind: &str, fields: Value| {
        let (plural, group) = (format!("{}s", kind.to_lowercase()), "kubefed.example.com");
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("federated{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced",
                "names": {"kind": format!("Federated{kind}"), "plural": format!("federated{plural}")},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        let config = format!(
            "{{apiVersion: core.kubefed.io/v1beta1, kind: FederatedTypeConfig, metadata: {{name: {plural}.example.com}}, spec: {{
              propagation: Enabled,
              targetType: {{group: example.com, version: v1, kind: {kind}, pluralName: {plural}, scope: Namespaced}},
              federatedType: {{group: {group}, version: v1, kind: Federated{kind}, pluralName: federated{plural}, scope: Namespaced}}}}}}"
        );
        host.apply(SYSTEM, config);
        host.create("", &crd)
    };
    enable(
        "Widget",
        json!({"placement": {"type": "object"}, "overrides": {"type": "array", "items": {"type": "object"}}}),
    );
    let unrelated = enable("Gadget", json!({"colour": {"type": "string"}}));

    fleet
        .kubefedctl("init")
        .ok()
        .says("type gadgets.example.com has no federated CRD");
    let crds = host.api("CustomResourceDefinition", "");
    let version = crds.field("federatedwidgets.kubefed.example.com", "/spec/versions/0");
    let fields = &version["schema"]["openAPIV3Schema"]["properties"];
    assert_eq!(
        fields["spec"]["properties"]["template"]["x-kubernetes-preserve-unknown-fields"],
        true
    );
    assert_eq!(
        fields["status"]["properties"]["scheduling"]["type"],
        "object"
    );
    assert_eq!(
        crds.field("federatedgadgets.kubefed.example.com", "/spec"),
        unrelated["spec"]
    );
    eventually("the grant", || {
        may(
            host,
            CONTROLLER,
            "update federatedwidgets.kubefed.example.com/status",
            "shop",
        )
    });
}

fn the_deployment_keeps_its_tuning(fleet: &Fleet) {
    let host = fleet.host();
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    host.api("Namespace", "").merge(SYSTEM, restricted);
    fleet
        .kubefedctl("init --image example.com/kubefedctl:1")
        .ok()
        .says("rollout status deployment/kubefed-controller");
    let deployments = host.api("Deployment", SYSTEM);
    let pod = deployments.field("kubefed-controller", "/spec/template/spec");
    host.create(
        SYSTEM,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "admitted"}, "spec": pod}),
    );

    let mut expected =
        deployments.merge("kubefed-controller", json!({"spec": {"replicas": 3}}))["spec"].take();
    let upgrade = "init --image example.com/kubefedctl:2 --image-pull-secret registry";
    fleet.kubefedctl(upgrade).ok();
    expected["template"]["spec"]["containers"][0]["image"] = "example.com/kubefedctl:2".into();
    expected["template"]["spec"]["imagePullSecrets"] = json!([{"name": "registry"}]);
    assert_eq!(deployments.field("kubefed-controller", "/spec"), expected);
    is_up_to_date(fleet, upgrade);
}
