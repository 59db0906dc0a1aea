//! From a name to a rollout policy.

use anyhow::{Context, Result, bail};

use crate::{
    api::rollout::{RolloutPolicy, RolloutStatus, kind_in},
    cluster::{self, Api, Cluster},
};

/// A RolloutPolicy, or if the namespace has none of that name, a ClusterRolloutPolicy.
#[derive(Clone, Debug)]
pub struct PolicyName {
    pub name: String,
    /// In place of the context's.
    pub namespace: Option<String>,
}

/// A policy as it was last read, and where it is stored.
pub struct Found {
    pub api: Api,
    pub policy: RolloutPolicy,
}

impl PolicyName {
    pub(super) async fn find(&self, host: &Cluster) -> Result<Found> {
        let own = self
            .namespace
            .as_deref()
            .unwrap_or(host.default_namespace());
        for namespace in [own, ""] {
            let api = host.api(&kind_in(namespace), namespace);
            match api.get(&self.name).await {
                Ok(Some(policy)) => return Ok(Found { api, policy }),
                Ok(None) => {}
                Err(error) if error.is_forbidden() && namespace.is_empty() => {}
                Err(error) => return Err(error.into()),
            }
        }
        bail!(
            "there is no rollout policy {:?} in namespace {own:?}; `kubectl get rolloutpolicies -A` lists them",
            self.name
        )
    }
}

impl Found {
    pub fn title(&self) -> String {
        format!("{} {}", self.policy.kind, self.policy.metadata.key())
    }

    /// Its status, if that is about its current spec.
    pub fn current(&self) -> Option<&RolloutStatus> {
        let status = self.policy.status.as_ref();
        status.filter(|status| status.observed_generation == self.policy.metadata.generation)
    }

    pub fn status(&self) -> Result<&RolloutStatus> {
        self.policy.status.as_ref().with_context(|| {
            format!(
                "no controller has acted on {}; `kubefedctl status` says whether one is leading",
                self.title()
            )
        })
    }

    pub async fn read_again(&self) -> Result<Self, cluster::Error> {
        Ok(Self {
            api: self.api.clone(),
            policy: self.api.require(&self.policy.metadata.name).await?,
        })
    }
}
