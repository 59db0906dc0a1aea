//! Connections to the members. One that fails to answer is not asked again.

use std::{cell::OnceCell, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{TryFutureExt, future::join_all};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{
        clock, kinds,
        member::Member,
        token::{Validity, lock_out},
        type_config::FederatedType,
    },
    client::Session,
    cluster::{self, Api, Cause, Cluster, credentials},
    copies::evidence::EvidenceReader,
    plan::{
        preview::Snapshot,
        removal::{Evidence, Removal},
    },
};

#[derive(clap::Args, Default)]
pub struct MemberFlags {
    /// Reach a member through a context of your kubeconfig, in place of the host's stored credentials; repeatable
    #[arg(long, value_name = "NAME=CONTEXT", value_parser = name_and_context)]
    member_context: Vec<(String, String)>,
}

fn name_and_context(text: &str) -> Result<(String, String)> {
    let pair = text
        .split_once('=')
        .filter(|(name, context)| !name.is_empty() && !context.is_empty());
    pair.map(|(name, context)| (name.to_owned(), context.to_owned()))
        .context("expected NAME=CONTEXT")
}

pub struct Members {
    pub host: Cluster,
    /// In the order of the snapshot's members.
    pub links: Vec<Link>,
}

pub struct Link {
    pub name: String,
    /// Of the stored credentials, if they are used and run out.
    pub validity: Option<Validity>,
    cluster: Result<Cluster, String>,
    evidence_reader: Option<EvidenceReader>,
    silence: OnceCell<cluster::Error>,
    silent: CancellationToken,
}

impl MemberFlags {
    /// Makes a client for each member, without contacting any. A member without usable credentials fails its calls.
    pub async fn connect(
        &self,
        session: &Session,
        host: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<Members> {
        for (name, context) in &self.member_context {
            require_member(snapshot, name).context("--member-context")?;
            session
                .kubeconfig()?
                .access(Some(context))
                .context("--member-context")?;
        }
        let links = snapshot.members.iter().map(|member| async {
            let name = member.metadata.name.clone();
            let mut validity = None;
            let cluster = match self
                .member_context
                .iter()
                .rfind(|(member, _)| *member == name)
            {
                Some((_, context)) => session.connect(Some(context)).await,
                None => {
                    let stored = StoredCredentials {
                        secrets: host.api(&kinds::SECRET, session.system_namespace()),
                        member: member.clone(),
                        deadline: session.deadline(),
                    };
                    stored.clone().connect().await.map(|(cluster, until)| {
                        validity = until;
                        // A token may be renewed while a command follows logs or copies data.
                        cluster.reconnecting(move || stored.clone().connect().map_ok(|it| it.0))
                    })
                }
            };
            // A server's warnings would repeat for every object.
            let cluster = cluster
                .map(|cluster| cluster.on_warning(|_| ()))
                .map_err(|error| format!("{error:#}"));
            let evidence_reader = cluster
                .as_ref()
                .ok()
                .map(|it| EvidenceReader::new(host, session.system_namespace(), &name, it));
            Link {
                name,
                validity,
                cluster,
                evidence_reader,
                silence: OnceCell::new(),
                silent: CancellationToken::new(),
            }
        });
        Ok(Members {
            host: host.clone(),
            links: join_all(links).await,
        })
    }
}

impl Members {
    /// Those that `--cluster` names, or all if it names none.
    pub fn only(mut self, snapshot: &Snapshot, names: &[String]) -> Result<Self> {
        for name in names {
            require_member(snapshot, name).context("--cluster")?;
        }
        self.links
            .retain(|link| names.is_empty() || names.contains(&link.name));
        Ok(self)
    }

    pub fn link(&self, name: &str) -> Result<&Link> {
        let link = self.links.iter().find(|link| link.name == name);
        link.with_context(|| format!("{name} is not a member"))
    }
}

pub fn require_member(snapshot: &Snapshot, name: &str) -> Result<()> {
    let names: Vec<_> = snapshot
        .members
        .iter()
        .map(|member| member.metadata.name.as_str())
        .collect();
    let known = if names.is_empty() {
        "none has joined".to_owned()
    } else {
        format!("there are {}", names.join(", "))
    };
    ensure!(
        names.contains(&name),
        "there is no member {name:?}; {known}"
    );
    Ok(())
}

#[derive(Clone)]
struct StoredCredentials {
    secrets: Api,
    member: Arc<Member>,
    deadline: Duration,
}

impl StoredCredentials {
    /// With the Secret as it is now.
    async fn connect(self) -> Result<(Cluster, Option<Validity>)> {
        let secret = self.secrets.require(&self.member.spec.secret_ref.name);
        let secret: Secret = secret.await.map_err(|error| {
            let name = &self.member.metadata.name;
            anyhow::anyhow!(
                "its credentials cannot be read: {}; try --member-context {name}=CONTEXT",
                error.cause
            )
        })?;
        let cluster = credentials::connect(&self.member, &secret, self.deadline).await?;
        Ok((cluster, credentials::validity(&secret)))
    }
}

impl Link {
    /// For a command that outlasts an outage, and so asks again.
    pub fn cluster(&self) -> Result<&Cluster> {
        self.cluster
            .as_ref()
            .map_err(|cause| anyhow::anyhow!("cluster {:?}: {cause}", self.name))
    }

    /// What the fate of one of the member's copies depends on.
    pub async fn evidence(
        &self,
        kind: &FederatedType,
        removal: &Removal,
        copy: &Value,
    ) -> Result<Evidence, cluster::Error> {
        self.call(async |_| match &self.evidence_reader {
            Some(evidence_reader) => evidence_reader.evidence(kind, removal, copy).await,
            None => Ok(Evidence::default()),
        })
        .await
    }

    /// Makes a call, which ends as soon as any call has found the member unreachable.
    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&Cluster) -> Result<T, cluster::Error>,
    ) -> Result<T, cluster::Error> {
        let unusable = |cause| cluster::Error {
            cluster: self.name.as_str().into(),
            cause: Cause::Unreachable(cause),
        };
        let cluster = self
            .cluster
            .as_ref()
            .map_err(|cause| unusable(cause.clone()))?;
        match self.silent.run_until_cancelled(call(cluster)).await {
            Some(Err(error)) if error.is_unreachable() => {
                self.silent.cancel();
                Err(self.silence.get_or_init(|| error).clone())
            }
            Some(outcome) => outcome.map_err(|error| self.with_cure(error)),
            None => Err(self.silence.get_or_init(|| unusable(String::new())).clone()),
        }
    }

    /// Says what to do if the member has refused stored credentials that run out.
    pub fn with_cure(&self, error: cluster::Error) -> cluster::Error {
        if error.code() != Some(401) || self.validity.is_none() {
            return error;
        }
        let message = lock_out(&self.name, self.validity, clock::now());
        cluster::Error {
            cause: Cause::refused(401, message.as_bytes()),
            ..error
        }
    }
}
