//! What preferences read of the host. The engine watches all of it anyway.

use crate::{
    api::{error::Error, federated::FederatedObject},
    engine::running_type::RunningType,
    plan::key::{Key, Name},
};

pub trait HostCache {
    /// The types that are followed; absent until the FederatedTypeConfigs have loaded.
    fn types(&self) -> Option<Vec<&RunningType>>;

    /// Succeeds once the federated objects of this type are known.
    fn require_listed(&self, kind: &Name) -> Result<(), Unknown>;

    /// An object that the host stores, so not one that only a rollout remembers.
    fn stored(&self, key: &Key) -> Option<&FederatedObject>;

    fn stored_in(&self, kind: &Name, namespace: &str) -> Vec<&FederatedObject>;
}

/// Why something that a preference is judged by is not known. Whatever ends that brings another pass.
pub enum Unknown {
    Loading,
    Unreadable(Error),
}
