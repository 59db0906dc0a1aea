//! What a host needs in order to be one: the CRDs, the default types, RBAC and the controller's Deployment.
//!
//! The schemas derive from the wire types. These files add only what belongs to a kind as a whole.

mod control_plane;
mod definition;
pub mod deployment;
mod dns;
mod federated;
mod fixed;
mod moves;
mod policies;
pub mod rbac;
mod standby;
#[cfg(test)]
mod tests;
mod upgrade;

pub use control_plane::default_settings;
pub use definition::resource_of;
pub use federated::{default_types, federated, has_spec_field, is_federated, refreshed};
pub use fixed::fixed;
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use upgrade::{missing_field, upgrade};
