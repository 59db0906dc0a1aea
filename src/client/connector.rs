//! How a workflow gets its connections. The simulator has a way of its own.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::Secret;

use crate::{
    api::member::Member,
    cluster::{
        Cluster, credentials,
        kubeconfig::{Access, Kubeconfig},
    },
};

pub trait Connector: Send + Sync {
    fn kubeconfig(&self) -> Result<Kubeconfig>;

    /// A context of the user's kubeconfig, or the current one.
    fn context<'a>(
        &'a self,
        context: Option<&'a str>,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>>;

    /// An address and a user that were made from a context's.
    fn access<'a>(
        &'a self,
        access: &'a Access,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>>;

    /// A member, with the credentials that the host stores for it.
    fn member<'a>(
        &'a self,
        member: &'a Member,
        secret: &'a Secret,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>>;
}

/// Real API servers.
pub struct Network {
    /// In place of `$KUBECONFIG` or `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
}

impl Connector for Network {
    fn kubeconfig(&self) -> Result<Kubeconfig> {
        Kubeconfig::load(self.kubeconfig.as_deref())
    }

    fn context<'a>(
        &'a self,
        context: Option<&'a str>,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>> {
        async move { self.kubeconfig()?.connect(context, None, deadline).await }.boxed()
    }

    fn access<'a>(
        &'a self,
        access: &'a Access,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>> {
        access.connect(deadline).boxed()
    }

    fn member<'a>(
        &'a self,
        member: &'a Member,
        secret: &'a Secret,
        deadline: Duration,
    ) -> BoxFuture<'a, Result<Cluster>> {
        credentials::connect(member, secret, deadline).boxed()
    }
}
