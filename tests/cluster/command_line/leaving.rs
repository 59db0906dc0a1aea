//! `unjoin`, with no controller running.

use serde_json::json;

use super::{assert_no_traces, entry, stored, traces, works};
use crate::support::{Fleet, SYSTEM, eventually};

#[test]
fn unjoin_removes_only_what_the_registration_made() {
    let fleet = &Fleet::new(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    refuses_the_wrong_cluster_before_deleting_anything(fleet);
    deletes_the_namespace_only_when_nothing_else_is_in_it(fleet);
    leaves_the_control_plane_of_a_host_that_is_its_own_member(fleet);
    handles_a_member_that_kubefed_joined(fleet);
    leaves_a_binding_to_a_namesake_in_another_namespace(fleet);
    force_forgets_a_member_that_is_gone(fleet);
}

fn refuses_the_wrong_cluster_before_deleting_anything(fleet: &Fleet) {
    fleet.kubefedctl("join a").ok();
    let state = || {
        (
            entry(fleet, "a"),
            traces(fleet.host()),
            traces(fleet.cluster("a")),
        )
    };
    let before = state();
    fleet
        .kubefedctl("unjoin a --cluster-context host")
        .fails()
        .says("is another cluster");
    fleet
        .kubefedctl("unjoin a --cluster-context nowhere")
        .fails()
        .says("no context");
    fleet
        .kubefedctl("unjoin typo")
        .fails()
        .says(r#"no member "typo""#)
        .says("its members: a");
    fleet
        .kubefedctl("unjoin typo --cluster-context a --force")
        .fails()
        .says(r#"no member "typo""#);
    let preview = fleet.kubefedctl("unjoin a --dry-run").ok();
    assert_eq!(
        preview
            .says("Would delete ServiceAccount kube-federation-system/a-host")
            .stdout,
        ""
    );
    assert_eq!(state(), before);
}

fn deletes_the_namespace_only_when_nothing_else_is_in_it(fleet: &Fleet) {
    let member = fleet.cluster("a");
    let (namespaces, first) = (
        member.api("Namespace", ""),
        member.api("Namespace", "").field(SYSTEM, "/metadata/uid"),
    );
    fleet.kubefedctl("unjoin a").ok();
    fleet
        .kubefedctl("unjoin a")
        .ok()
        .says("nothing of it is left");
    fleet.kubefedctl("join a").ok();
    assert_ne!(namespaces.field(SYSTEM, "/metadata/uid"), first);

    member.apply(
        SYSTEM,
        "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: tenant}}",
    );
    fleet.kubefedctl("unjoin a").ok().says("holds Lease tenant");
    assert_no_traces(fleet);
    fleet.kubefedctl("join a").ok();
    fleet.kubefedctl("unjoin a").ok();
    assert!(
        namespaces
            .field(SYSTEM, "/metadata/deletionTimestamp")
            .is_null()
    );
    member.api("Lease", SYSTEM).require("tenant");
}

fn leaves_the_control_plane_of_a_host_that_is_its_own_member(fleet: &Fleet) {
    let contents = || {
        fleet
            .kubectl(&format!(
                "get kubefedconfigs,federatedtypeconfigs,sa,roles -o name -n {SYSTEM}"
            ))
            .ok()
    };
    let before = contents().stdout;
    let aliased = fleet.kubeconfig_with(|config| {
        let alias = json!({"name": "itself", "context": config["contexts"][0]["context"]});
        config["contexts"].as_array_mut().unwrap().push(alias);
    });
    fleet
        .kubefedctl("join itself")
        .env("KUBECONFIG", &aliased)
        .ok();
    fleet
        .kubefedctl("unjoin itself")
        .env("KUBECONFIG", &aliased)
        .ok();
    assert_no_traces(fleet);
    assert_eq!(contents().stdout, before);
    assert!(
        fleet
            .host()
            .api("Namespace", "")
            .field(SYSTEM, "/metadata/deletionTimestamp")
            .is_null()
    );
}

/// Makes the objects of KubeFed's `join --host-cluster-name old`, which has no annotations of ours.
fn join_as_kubefed(fleet: &Fleet, endpoint: &str) {
    let (member, role) = (fleet.cluster("a"), "kubefed-controller-manager:a-old");
    for words in [
        format!("serviceaccount a-old -n {SYSTEM}"),
        format!("clusterrole {role} --verb * --resource *.*"),
        format!("clusterrolebinding {role} --clusterrole {role} --serviceaccount {SYSTEM}:a-old"),
    ] {
        fleet.kubectl(&format!("--context a create {words}")).ok();
    }
    member.apply(
        SYSTEM,
        "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
        metadata: {name: a-old, annotations: {kubernetes.io/service-account.name: a-old}}}",
    );
    let token = eventually("a token", || {
        member
            .api("Secret", SYSTEM)
            .require("a-old")
            .pointer("/data/token")
            .cloned()
    });
    fleet.host().create(
        SYSTEM,
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a-x7k2p"}, "data": {"token": token}}),
    );
    let spec = json!({
        "apiEndpoint": endpoint, "caBundle": fleet.server("a").authority_data(),
        "secretRef": {"name": "a-x7k2p"}, "proxyURL": "",
    });
    let entry = json!({"apiVersion": "core.kubefed.io/v1beta1", "kind": "KubeFedCluster", "metadata": {"name": "a"}, "spec": spec});
    fleet.host().create(SYSTEM, &entry);
}

fn handles_a_member_that_kubefed_joined(fleet: &Fleet) {
    // As when the address was edited to one that only the controller can reach.
    let internal = format!("https://127.0.0.1:{}", crate::support::free_port().unwrap());
    join_as_kubefed(fleet, &internal);
    fleet
        .kubefedctl("join twin --cluster-context a")
        .fails()
        .says(r#"already joined as member "a""#);
    fleet
        .kubefedctl("unjoin a --cluster-context host")
        .fails()
        .says("is another cluster");
    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);

    join_as_kubefed(fleet, &fleet.server("a").url());
    let (token, objects) = (stored(fleet, "a", "token"), traces(fleet.cluster("a")));
    fleet.kubefedctl("join a").ok();
    assert_eq!(
        (stored(fleet, "a", "token"), traces(fleet.cluster("a"))),
        (token, objects)
    );
    assert_eq!(traces(fleet.host()), ["Secret a-x7k2p".to_owned()].into());
    fleet.kubefedctl("join a --rotate-token").ok();
    assert_eq!(fleet.cluster("a").api("Secret", SYSTEM).get("a-old"), None);
    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);
}

#[test]
fn unjoin_leaves_what_another_control_plane_uses() {
    let fleet = &Fleet::of_hosts(&["host", "a"]);
    fleet.kubefedctl("init").ok();
    // The member is a host too, and both hosts call their account in it `a-hub`.
    fleet.kubefedctl("init --context a").ok();
    fleet.kubefedctl("join a --host-cluster-name hub").ok();
    fleet
        .kubefedctl("join a --host-cluster-name hub --context a")
        .fails()
        .says("this host did not make it");
    fleet
        .kubefedctl("join a --host-cluster-name hub --context a --error-on-existing=false")
        .ok();
    fleet
        .kubefedctl("unjoin a --context a")
        .ok()
        .says("another control plane relies on it");
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));

    // A Namespaced control plane elsewhere in the first host gets objects of its own.
    let team = "--kubefed-namespace team --host-cluster-name hub";
    fleet
        .kubefedctl("init --scope Namespaced --kubefed-namespace team")
        .ok();
    fleet.kubefedctl(&format!("join a {team}")).ok();
    let (member, health) = (
        fleet.cluster("a"),
        "kubefed-controller-manager:team:healthcheck-a-hub",
    );
    assert_eq!(
        member.api("ClusterRole", "").field(health, "/rules"),
        json!([
            {"verbs": ["get"], "nonResourceURLs": ["/healthz"]},
            {"verbs": ["list"], "apiGroups": [""], "resources": ["nodes"]},
        ])
    );
    member
        .api("RoleBinding", "team")
        .require("kubefed-controller-manager:a-hub");
    assert!(
        member
            .as_user("system:serviceaccount:team:a-hub")
            .get("/api/v1/namespaces/default/secrets")
            .is_err()
    );
    fleet.kubefedctl(&format!("unjoin a {team}")).ok();
    assert_eq!(member.api("ClusterRole", "").get(health), None);
    assert!(works(fleet, &stored(fleet, "a", "kubeconfig")));

    fleet.kubefedctl("unjoin a").ok();
    assert_no_traces(fleet);
}

fn leaves_a_binding_to_a_namesake_in_another_namespace(fleet: &Fleet) {
    let (member, name) = (fleet.cluster("a"), "kubefed-controller-manager:a-host");
    let bindings = member.api("ClusterRoleBinding", "");
    let namesake = json!([{"kind": "ServiceAccount", "name": "a-host", "namespace": "other"}]);
    fleet.kubefedctl("join a").ok();
    // What KubeFed's join does for a control plane in that namespace.
    bindings.merge(name, json!({"subjects": namesake}));
    fleet.kubefedctl("join a").ok();
    assert_eq!(
        bindings.field(name, "/subjects").as_array().unwrap().len(),
        2
    );
    fleet.kubefedctl("unjoin a").ok();
    assert_eq!(bindings.field(name, "/subjects"), namesake);
    assert_eq!(
        traces(member),
        [
            format!("ClusterRole {name}"),
            format!("ClusterRoleBinding {name}")
        ]
        .into()
    );
    bindings.delete(name);
    member.api("ClusterRole", "").delete(name);
}

fn force_forgets_a_member_that_is_gone(fleet: &Fleet) {
    fleet.kubefedctl("join a").ok();
    fleet.stop("a");
    fleet
        .kubefedctl("unjoin a")
        .fails()
        .says("cannot be reached")
        .says("--force");
    entry(fleet, "a");
    fleet
        .kubefedctl("unjoin a --force")
        .ok()
        .says("account stays in the member");
    assert!(
        traces(fleet.host()).is_empty()
            && fleet
                .host()
                .api("KubeFedCluster", SYSTEM)
                .names()
                .is_empty()
    );
}
