//! The user's kubeconfig, and connections made from its contexts.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use kube::config::KubeConfigOptions;

use super::Cluster;

pub struct Kubeconfig(kube::config::Kubeconfig);

impl Kubeconfig {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let loaded = path.map_or_else(kube::config::Kubeconfig::read, kube::config::Kubeconfig::read_from);
        Ok(Self(loaded.context("cannot read the kubeconfig")?))
    }

    /// Connects to a context, or to the current one. `server` replaces its address.
    pub async fn connect(&self, context: Option<&str>, server: Option<&str>, deadline: Duration) -> Result<Cluster> {
        let name = context.or(self.0.current_context.as_deref()).context("the kubeconfig has no current context")?;
        let options = KubeConfigOptions { context: Some(name.to_owned()), ..KubeConfigOptions::default() };
        let mut config = kube::Config::from_custom_kubeconfig(self.0.clone(), &options).await?;
        if let Some(server) = server {
            config.cluster_url = server.parse()?;
        }
        Cluster::new(name, config, &[], deadline).await
    }
}
