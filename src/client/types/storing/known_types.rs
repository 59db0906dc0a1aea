//! The types that an input can be wrapped in.

use anyhow::Result;

use crate::{
    api::{Resource, names, type_config::FederatedType},
    client::{Session, types::lookup},
    cluster::Cluster,
    plan::wrapping::Catalog,
};

/// What is known of the types: their names, and how the host federates them.
pub struct Types {
    pub catalog: Catalog,
    pub configured: Vec<FederatedType>,
}

impl Types {
    pub async fn of_host(session: &Session, host: &Cluster) -> Result<Self> {
        let (catalog, configured) = futures::try_join!(
            lookup::catalog(&session.ui, host),
            lookup::readable_types(session, host)
        )?;
        Ok(Self {
            catalog,
            configured,
        })
    }

    pub fn config_of(&self, target: &Resource) -> Option<&FederatedType> {
        self.configured.iter().find(|kind| kind.target.is(target))
    }

    /// How a target is federated, or would be once enabled.
    pub fn wrapping(&self, target: &Resource) -> Result<FederatedType> {
        if let Some(configured) = self.config_of(target) {
            return Ok(configured.clone());
        }
        let kind = by_default(target);
        crate::plan::wrapping::enabling::check(&kind, &self.configured)?;
        Ok(kind)
    }
}

pub fn by_default(target: &Resource) -> FederatedType {
    FederatedType::wrapping(
        target,
        names::DEFAULT_FEDERATED_GROUP,
        names::DEFAULT_FEDERATED_VERSION,
    )
}
