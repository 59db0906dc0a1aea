//! What a host needs in order to be one: the CRDs, the default types, RBAC and the controller's Deployment.

mod control_plane;
pub mod deployment;
mod dns;
mod federated;
pub mod rbac;
mod rollout;
mod scheduling;
mod schema;
#[cfg(test)]
mod tests;
mod upgrade;

pub use control_plane::default_settings;
pub use federated::{default_types, federated, has_spec_field, is_federated, refreshed};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use upgrade::upgrade;

use super::Resource;

/// The CRDs that do not depend on which types are enabled.
/// `stored_gates` are the feature gates already in use, which stay valid even if they are a fork's.
pub fn fixed(stored_gates: &[String]) -> Vec<CustomResourceDefinition> {
    [
        control_plane::all(stored_gates),
        scheduling::all(),
        rollout::all(),
        dns::all(),
    ]
    .concat()
}

/// The type that a CRD defines, in its stored version if that is served.
pub fn resource_of(crd: &CustomResourceDefinition) -> Resource {
    let version = crd
        .spec
        .versions
        .iter()
        .max_by_key(|version| (version.served, version.storage));
    Resource {
        group: crd.spec.group.clone().into(),
        version: version
            .map(|version| version.name.clone())
            .unwrap_or_default()
            .into(),
        kind: crd.spec.names.kind.clone().into(),
        plural: crd.spec.names.plural.clone().into(),
        namespaced: crd.spec.scope == "Namespaced",
    }
}
