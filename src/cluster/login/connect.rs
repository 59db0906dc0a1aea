//! Clients from kube's settings, and from a kubeconfig's contexts.

use std::{env, time::Duration};

use anyhow::{Context, Result, bail};

use super::renewing::{self, Issuer};
use crate::{
    api::member::TlsValidation,
    cluster::{
        Cluster,
        kubeconfig::{Access, Kubeconfig, private, unusable},
        transport,
    },
};

/// What errors call the cluster when no context names it.
const IN_CLUSTER: &str = "in-cluster";

impl Cluster {
    /// Makes a client without contacting the server. `name` is what errors call the cluster.
    pub async fn new(
        name: &str,
        mut config: kube::Config,
        unchecked: &[TlsValidation],
        deadline: Duration,
    ) -> Result<Self> {
        let namespace = config.default_namespace.clone();
        let transport = match Issuer::take_from(&mut config.auth_info) {
            Some(issuer) => renewing::client(issuer, config, unchecked).await?,
            None => transport::fixed(config, unchecked)?,
        };
        Ok(Self::over(name, transport, deadline).with_default_namespace(&namespace))
    }
}

impl Kubeconfig {
    /// Connects to a context, or to the current one. `server` replaces its address.
    ///
    /// With no kubeconfig at all, it connects to the cluster of the pod that it runs in, or else to `server` alone.
    pub async fn connect(
        &self,
        context: Option<&str>,
        server: Option<&str>,
        deadline: Duration,
    ) -> Result<Cluster> {
        let context = context.filter(|name| !name.is_empty());
        let server = server.filter(|url| !url.is_empty());
        if context.is_none() && self.is_empty() {
            let server_url = server.map(transport::server_url).transpose()?;
            let mut config = match (env::var_os("KUBERNETES_SERVICE_HOST"), &server_url) {
                (Some(_), _) => kube::Config::incluster().context(
                    "there is no kubeconfig, and this pod has no service account token; mount one, or use --kubeconfig",
                )?,
                (None, Some(url)) => kube::Config::new(url.clone()),
                (None, None) => {
                    bail!("there is no kubeconfig with a context; name one with --kubeconfig or KUBECONFIG")
                }
            };
            config.cluster_url = server_url.unwrap_or(config.cluster_url);
            return Cluster::new(server.unwrap_or(IN_CLUSTER), private(config), &[], deadline)
                .await;
        }
        let mut access = self.access(context)?;
        access.cluster.server = server.map(str::to_owned).or(access.cluster.server);
        access.connect(deadline).await
    }
}

impl Access {
    pub async fn connect(&self, deadline: Duration) -> Result<Cluster> {
        let connected = async { Cluster::new(&self.name, self.config()?, &[], deadline).await };
        connected
            .await
            .map_err(|error| unusable(&self.name, &error))
    }
}
