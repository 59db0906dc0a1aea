//! From a name to a rollout policy.

use anyhow::{Context, Result, bail};

use crate::{
    api::rollout::{RolloutPolicy, RolloutStatus, kind_in},
    cluster::{Api, Cluster},
    commands::arguments::given,
};

#[derive(clap::Args)]
pub struct PolicyName {
    /// A RolloutPolicy, or if the namespace has none of that name, a ClusterRolloutPolicy
    name: String,
    /// The policy's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
}

pub struct Found {
    pub api: Api,
    pub policy: RolloutPolicy,
}

impl PolicyName {
    pub async fn find(&self, host: &Cluster) -> Result<Found> {
        let own = given(&self.namespace).unwrap_or(host.default_namespace());
        for namespace in [own, ""] {
            let api = host.api(&kind_in(namespace), namespace);
            match api.get(&self.name).await {
                Ok(Some(policy)) => return Ok(Found { api, policy }),
                Err(error) if !(error.is_forbidden() && namespace.is_empty()) => {
                    return Err(error.into());
                }
                _ => {}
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
        status.filter(|it| it.observed_generation == self.policy.metadata.generation)
    }

    pub fn status(&self) -> Result<&RolloutStatus> {
        let unseen = || {
            format!(
                "no controller has acted on {}; `kubefedctl status` says whether one is leading",
                self.title()
            )
        };
        self.policy.status.as_ref().with_context(unseen)
    }

    pub async fn read_again(&mut self) -> Result<(), crate::cluster::Error> {
        self.policy = self.api.require(&self.policy.metadata.name).await?;
        Ok(())
    }
}
