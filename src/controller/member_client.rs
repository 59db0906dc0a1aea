//! The client of one member: made from its Secret, fenced by its epoch, and with its token kept fresh.

use std::time::{Duration, Instant};

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;

use super::metrics;
use crate::{
    api::{
        clock, kinds,
        member::{Member, MemberSpec},
        token::{Binding, Validity},
    },
    cluster::{Cluster, Error, Ignored, credentials},
    copies::{epoch, epoch_guard::EpochGuard},
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(20);

/// A member's client, and what it was made from.
#[derive(Default)]
pub struct MemberClient {
    /// The client, or why there is none. Absent until the host has answered.
    pub cluster: Option<Result<Cluster, String>>,
    /// What it was made from.
    source: Option<(MemberSpec, Option<Secret>)>,
    fence: Option<EpochGuard>,
}

impl MemberClient {
    /// Makes a new client if the member's settings or its Secret have changed, and says whether it did.
    pub async fn follow(&mut self, host: &Cluster, member: &Member) -> bool {
        self.connect(host, &member.for_the_controller())
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(
                    "cannot read the Secret of member {:?}: {error}",
                    member.metadata.name
                );
                if error.is_forbidden() {
                    self.cluster.get_or_insert(Err(error.cause.to_string()));
                }
                false
            })
    }

    pub fn validity(&self) -> Option<Validity> {
        credentials::validity(self.secret()?)
    }

    pub fn objection(&self) -> Option<String> {
        self.fence.as_ref()?.objection()
    }

    pub fn look_for_another_host(&mut self) {
        if let Some(fence) = &mut self.fence {
            fence.look_again();
        }
    }

    /// What a member that is ready needs now and then. The next probe tries again what fails.
    pub async fn tend(&self, host: &Cluster, member: &Member) {
        let name = &member.metadata.name;
        if let Some(fence) = &self.fence
            && let Err(error) = fence.claim().await
        {
            tracing::warn!("cannot store this host's epoch in member {name:?}: {error}");
        }
        if let Err(error) = self.renew_token(host, member).await {
            tracing::warn!("cannot renew the token of member {name:?}: {error:#}");
        }
    }

    fn secret(&self) -> Option<&Secret> {
        self.source.as_ref()?.1.as_ref()
    }

    async fn connect(&mut self, host: &Cluster, member: &Member) -> Result<bool, Error> {
        let namespace = member.metadata.namespace.as_str();
        let name = &member.spec.secret_ref.name;
        let secret: Option<Secret> = match name.as_str() {
            "" => None,
            name => host.api(&kinds::SECRET, namespace).get(name).await?,
        };
        let source = (member.spec.clone(), secret);
        if self.source.as_ref() == Some(&source) {
            return Ok(false);
        }
        let epoch = epoch::of_host(host, namespace).await?;
        let began = Instant::now();
        let cluster = match &source.1 {
            Some(secret) => credentials::connect(member, secret, REQUEST_DEADLINE)
                .await
                .map_err(|error| format!("{error:#}")),
            None => Err(format!("its Secret {name:?} does not exist")),
        };
        metrics::get()
            .connection_time
            .observe(began.elapsed().as_secs_f64());
        let cluster = cluster.map(|cluster| cluster.guarded_like(host));
        self.fence = cluster
            .as_ref()
            .ok()
            .zip(epoch)
            .map(|(cluster, epoch)| EpochGuard::new(cluster, namespace, &epoch));
        self.cluster = Some(match &self.fence {
            Some(fence) => cluster.map(|cluster| fence.guard(cluster)),
            None => cluster,
        });
        self.source = Some(source);
        Ok(true)
    }

    /// The old token stays good until it runs out, so no write that is under way fails.
    async fn renew_token(&self, host: &Cluster, member: &Member) -> anyhow::Result<()> {
        let is_due = self
            .validity()
            .is_some_and(|validity| validity.is_half_over(clock::now()));
        if !is_due {
            return Ok(());
        }
        let (Some(lifetime), Some(secret), Some(Ok(cluster))) =
            (member.token_lifetime(), self.secret(), &self.cluster)
        else {
            return Ok(());
        };
        let binding = credentials::token(secret)
            .and_then(Binding::of)
            .context("it was not issued by `kubefedctl join`")?;
        let token = cluster.request_token(&binding, lifetime.0).await?;
        // It has the version that was read, so a token that `join` has stored since then stays.
        let renewed = credentials::with_token(secret, &token);
        let secrets = host
            .api(&kinds::SECRET, member.metadata.namespace.as_str())
            .metadata_only();
        secrets
            .replace::<Ignored>(&member.spec.secret_ref.name, &renewed)
            .await?;
        tracing::info!("renewed the token of member {:?}", member.metadata.name);
        Ok(())
    }
}
