//! Who may do what in the host: the controller, and the users of Kubernetes' admin, edit and view roles.

use k8s_openapi::api::rbac::v1::PolicyRule;

use super::{default_types, has_spec_field};
use crate::api::{Resource, config::Scope, kinds, names};

/// The controller's ServiceAccount.
pub const SERVICE_ACCOUNT: &str = "kubefed-controller";
/// Holds [`controller_rules`]: a ClusterRole, or in `Namespaced` scope a Role in the system namespace.
pub const CONTROLLER_ROLE: &str = "kubefed-role";
pub const CONTROLLER_BINDING: &str = "kubefed-rolebinding";
/// Holds [`system_rules`]: a Role in the system namespace.
pub const SYSTEM_ROLE: &str = "kubefed-config-role";
pub const SYSTEM_BINDING: &str = "kubefed-config-rolebinding";

/// Holds [`reader_rules`]. Nobody is bound to it.
pub const READER_ROLE: &str = "kubefed-reader";

/// Holds [`mover_rules`]. Nobody is bound to it, and it is part of no other role.
pub const MOVER_ROLE: &str = "kubefed-mover";

const LOCKS: [Resource; 2] = [kinds::CONFIG_MAP, kinds::ENDPOINTS];
const READ: &[&str] = &["get", "list", "watch"];
const UPDATE: &[&str] = &["update", "patch"];
const WRITE: &[&str] = &["create", "update", "patch", "delete"];

/// The type of [`CONTROLLER_ROLE`].
pub fn controller_role_kind(scope: Scope) -> Resource {
    match scope {
        Scope::Cluster => kinds::CLUSTER_ROLE,
        Scope::Namespaced => kinds::ROLE,
    }
}

/// The rule in [`CONTROLLER_ROLE`] that lets the controller work on a group of federated types.
pub fn federated_group_rule(group: &str) -> PolicyRule {
    rule(group, vec!["*".into()], &["get", "watch", "list", "update"])
}

/// What the controller needs wherever federated objects are.
pub fn controller_rules(scope: Scope) -> Vec<PolicyRule> {
    let reachable = |all: &[Resource]| -> Vec<Resource> {
        all.iter()
            .filter(|resource| resource.namespaced || scope == Scope::Cluster)
            .cloned()
            .collect()
    };
    let records = [kinds::SERVICE_DNS_RECORD, kinds::INGRESS_DNS_RECORD];
    let judged = reachable(&kinds::POLICIES_AND_DNS_RECORDS);
    let versions = reachable(&[kinds::PROPAGATED_VERSION, kinds::CLUSTER_PROPAGATED_VERSION]);
    let owned = [
        &versions[..],
        &[
            kinds::SERVICE_STATUS,
            kinds::DNS_ENDPOINT,
            kinds::EXTERNAL_DNS_ENDPOINT,
        ],
    ]
    .concat();
    [
        vec![federated_group_rule(names::DEFAULT_FEDERATED_GROUP)],
        rules(&judged, "", READ),
        rules(&judged, "/status", UPDATE),
        rules(&records, "/finalizers", &["update"]),
        rules(&owned, "", &[READ, WRITE].concat()),
        rules(&versions, "/status", UPDATE),
        // A standby's passes and automatic failovers are Moves that it makes.
        rules(&[kinds::MOVE], "", &[READ, WRITE].concat()),
        rules(&[kinds::MOVE], "/status", UPDATE),
        rules(&reachable(&[kinds::NAMESPACE]), "", READ),
        // To tell an object that somebody deleted from one that goes with its CRD.
        rules(&reachable(&[kinds::CRD]), "", &["get"]),
        rules(&[kinds::EVENT], "", &["create"]),
    ]
    .concat()
}

/// What the controller needs in the system namespace alone.
pub fn system_rules() -> Vec<PolicyRule> {
    let read = [
        kinds::CONFIG,
        kinds::MEMBER,
        kinds::TYPE_CONFIG,
        kinds::SCHEDULER,
        kinds::DOMAIN,
        kinds::SECRET,
    ];
    [
        rules(&read, "", READ),
        rules(&[kinds::PROVIDER], "", &["get"]),
        rules(&[kinds::CONFIG], "", &["create"]),
        rules(
            &[kinds::DATA_RECORD],
            "",
            &[READ, &["create", "update", "delete"]].concat(),
        ),
        // The revisions of rollouts.
        rules(&[kinds::SECRET], "", &["create", "update", "delete"]),
        rules(&[kinds::MEMBER, kinds::TYPE_CONFIG], "", UPDATE),
        rules(&[kinds::MEMBER, kinds::TYPE_CONFIG], "/status", UPDATE),
        // RBAC cannot narrow a create by name.
        rules(&LOCKS, "", &["create"]),
        lock_rules(&["get", "update"]),
        // Its own image is the mover's.
        only(names::CONTROLLER, rules(&[kinds::DEPLOYMENT], "", &["get"])),
    ]
    .concat()
}

/// The rules to aggregate into each of Kubernetes' roles `admin`, `edit` and `view`.
///
/// They mirror those roles: `view` reads no Secret, and none of them changes its namespace, which a
/// FederatedNamespace would do in every member. Types are named one by one, so enabling one grants nothing.
pub fn tenant_rules() -> [(&'static str, Vec<PolicyRule>); 3] {
    let federated = |but: Resource| -> Vec<Resource> {
        let types = default_types().into_iter().map(|(kind, _)| kind);
        types
            .filter(|kind| kind.federated.namespaced && !kind.target.is(&but))
            .map(|kind| kind.federated)
            .collect()
    };
    let own = [
        kinds::PREFERENCE,
        kinds::PROPAGATED_POLICY,
        kinds::OVERRIDE_POLICY,
        kinds::ROLLOUT_POLICY,
        kinds::SERVICE_DNS_RECORD,
        kinds::INGRESS_DNS_RECORD,
    ];
    // A PropagatedVersion is left out: it holds digests of Secrets.
    let shown = [
        kinds::DNS_ENDPOINT,
        kinds::DOMAIN,
        kinds::SERVICE_STATUS,
        kinds::MOVE,
        kinds::STANDBY_POLICY,
        kinds::MEMBER,
        kinds::TYPE_CONFIG,
        kinds::CONFIG,
        kinds::SCHEDULER,
    ];
    let view = rules(
        &[&federated(kinds::SECRET)[..], &own, &shown].concat(),
        "",
        READ,
    );
    let written = [&federated(kinds::NAMESPACE)[..], &own].concat();
    let scalable = default_types()
        .into_iter()
        .filter(|(_, crd)| has_spec_field(crd, "retainReplicas"));
    let scalable: Vec<_> = scalable.map(|(kind, _)| kind.federated).collect();
    let edit = [
        view.clone(),
        rules(&scalable, "/scale", &["get", "update", "patch"]),
        rules(&written, "", &[READ, WRITE, &["deletecollection"]].concat()),
    ]
    .concat();
    [("admin", edit.clone()), ("edit", edit), ("view", view)]
}

/// What `status` and `diff --host-only` read outside a tenant's namespace. None of it is a credential.
pub fn reader_rules(scope: Scope) -> Vec<PolicyRule> {
    let mut read = vec![
        kinds::CONFIG,
        kinds::MEMBER,
        kinds::TYPE_CONFIG,
        kinds::SCHEDULER,
        kinds::DOMAIN,
    ];
    if scope == Scope::Cluster {
        read.extend([
            kinds::CLUSTER_PROPAGATED_POLICY,
            kinds::CLUSTER_OVERRIDE_POLICY,
            kinds::CLUSTER_ROLLOUT_POLICY,
        ]);
    }
    [rules(&read, "", READ), lock_rules(&["get"])].concat()
}

/// What a tenant needs in order to move workloads with their data, or to keep a standby. The status is the controller's alone.
pub fn mover_rules() -> Vec<PolicyRule> {
    let moving = [kinds::MOVE, kinds::STANDBY_POLICY];
    rules(&moving, "", &[READ, WRITE].concat())
}

fn lock_rules(verbs: &[&str]) -> Vec<PolicyRule> {
    only(names::LEADER_LOCK, rules(&LOCKS, "", verbs))
}

/// Narrows rules to the objects of one name.
fn only(name: &str, rules: Vec<PolicyRule>) -> Vec<PolicyRule> {
    let narrow = |rule| PolicyRule {
        resource_names: Some(vec![name.into()]),
        ..rule
    };
    rules.into_iter().map(narrow).collect()
}

/// One rule for each group.
fn rules(resources: &[Resource], subresource: &str, verbs: &[&str]) -> Vec<PolicyRule> {
    let mut groups = std::collections::BTreeMap::<&str, Vec<String>>::new();
    for resource in resources {
        groups
            .entry(&resource.group)
            .or_default()
            .push(format!("{}{subresource}", resource.plural));
    }
    groups
        .into_iter()
        .map(|(group, resources)| rule(group, resources, verbs))
        .collect()
}

fn rule(group: &str, resources: Vec<String>, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.into()]),
        resources: Some(resources),
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
        ..PolicyRule::default()
    }
}
