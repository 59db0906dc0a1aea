//! A member as the host knows it: its KubeFedCluster, its Secret, and the record of what `join` made.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{account::Account, naming::ClusterName};
use crate::{
    api::{Partial, kinds, member::Member, names, token},
    client::Session,
    cluster::{Cluster, credentials, kubeconfig::Access},
};

/// On a KubeFedCluster: a `Record`, as JSON.
const RECORD: &str = "kubefed.io/join-record";
/// On a Secret in the host: the member that `join` made it for.
pub const SECRET_OF: &str = "kubefed.io/member";
/// Why `unjoin` pauses a member.
pub const LEAVING: &str = "being unjoined";
/// Another member's being down must not hold up this one.
pub const GLANCE: Duration = Duration::from_secs(3);

/// What `join` made in the member, and where it found that cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// In the member's system namespace. The names of its roles and bindings follow from it.
    pub service_account: String,
    /// How the objects in the member are signed.
    pub holder: String,
    /// The address in the member's context. An `apiEndpoint` that differs was chosen on purpose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// The objects are KubeFed's, which signs none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unsigned: bool,
}

impl Record {
    /// The annotations of a KubeFedCluster that hold this record and the member's identity.
    pub fn annotations(&self, cluster_id: &str) -> Result<Value> {
        Ok(json!({RECORD: serde_json::to_string(self)?, names::CLUSTER_ID: cluster_id}))
    }
}

/// A member's KubeFedCluster, and the Secret that it names.
pub struct Registration {
    pub member: Member,
    pub secret: Option<Secret>,
}

/// What a token from a ServiceAccount's Secret says of itself.
#[derive(Deserialize)]
struct Claims {
    #[serde(rename = "kubernetes.io/serviceaccount/namespace")]
    namespace: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.name")]
    service_account: String,
    #[serde(rename = "kubernetes.io/serviceaccount/service-account.uid")]
    uid: String,
}

impl Registration {
    pub async fn read(host: &Cluster, member: Member) -> Result<Self> {
        let secrets = host.api(&kinds::SECRET, member.metadata.namespace.as_str());
        let secret = match member.spec.secret_ref.name.as_str() {
            "" => None,
            name => secrets.get(name).await?,
        };
        Ok(Self { member, secret })
    }

    pub fn record(&self) -> Result<Option<Record>> {
        let text = self.member.metadata.annotation(RECORD);
        let record = text.map(serde_json::from_str).transpose();
        let name = &self.member.metadata.name;
        record.with_context(|| {
            format!(
                "the annotation {RECORD} of member {name:?} is damaged; remove it and try again"
            )
        })
    }

    pub fn token(&self) -> Option<&str> {
        credentials::token(self.secret.as_ref()?)
    }

    fn claims(&self) -> Option<Claims> {
        token::payload(self.token()?)
    }

    /// The ServiceAccount that KubeFed's `join` made, which it recorded nowhere but in the token.
    fn kubefed_account(&self) -> Option<String> {
        let claims = self.claims()?;
        let member = &self.member.metadata;
        let is_joins = claims
            .service_account
            .starts_with(&format!("{}-", member.name));
        (is_joins && claims.namespace == member.namespace).then_some(claims.service_account)
    }
}

/// The cluster behind one of the user's contexts, reached with the user's own rights.
pub struct Reached {
    pub access: Access,
    pub cluster: Cluster,
    pub id: String,
}

impl Reached {
    pub async fn through(session: &Session, context: &str) -> Result<Self> {
        let access = session.kubeconfig()?.access(Some(context))?;
        // Its warnings are about the account's fixed objects, which the user cannot change.
        let cluster = session.connect(Some(context)).await?.on_warning(|_| ());
        let id = cluster.identity().await?;
        Ok(Self {
            access,
            cluster,
            id,
        })
    }

    /// Whether it is the cluster that the host knows as `member`.
    pub async fn is(&self, session: &Session, host: &Cluster, member: &Member) -> Result<bool> {
        if let Some(recorded) = member.metadata.annotation(names::CLUSTER_ID) {
            return Ok(recorded == self.id);
        }
        // KubeFed recorded no identity, so the stored credentials have to tell; failing them, the address.
        let registration = Registration::read(host, member.clone()).await?;
        if let Some(claims) = registration.claims() {
            let accounts = self
                .cluster
                .api(&kinds::SERVICE_ACCOUNT, claims.namespace.as_str());
            let account = accounts.get::<Partial>(&claims.service_account).await?;
            if account.is_some_and(|account| account.metadata.uid == claims.uid) {
                return Ok(true);
            }
        }
        if let Some(secret) = &registration.secret
            && let Ok(stored) = session.connect_member(member, secret, GLANCE).await
            && let Ok(identity) = stored.identity().await
        {
            return Ok(identity == self.id);
        }
        Ok(self.access.cluster.server.as_ref() == Some(&member.spec.api_endpoint))
    }

    /// The account that a registration has in it, or that a new one would get.
    pub async fn account(
        &self,
        session: &Session,
        host: &Cluster,
        name: &ClusterName,
        registration: Option<&Registration>,
    ) -> Result<Account> {
        let namespace = session.system_namespace();
        let recorded = registration.map(Registration::record).transpose()?;
        let record = match recorded.flatten() {
            Some(record) => record,
            None => Record {
                service_account: registration
                    .and_then(Registration::kubefed_account)
                    .unwrap_or_else(|| name.account(host.name())),
                holder: format!("{}/{namespace}", host_id(session, host).await?),
                server: None,
                unsigned: registration.is_some(),
            },
        };
        Ok(Account {
            member: self.cluster.clone(),
            namespace: namespace.to_owned(),
            name: record.service_account,
            holder: record.holder,
            owns_unsigned: record.unsigned,
        })
    }
}

async fn host_id(session: &Session, host: &Cluster) -> Result<String> {
    match host.identity().await {
        // The keeper of a Namespaced control plane may see nothing outside it.
        Err(error) if error.is_forbidden() => Ok(session.config(host).await?.metadata.uid),
        identity => Ok(identity?),
    }
}

/// The Secrets in the host that `join` made for `name`, or that `members` gives it, and that no other member uses.
pub async fn own_secrets(
    host: &Cluster,
    namespace: &str,
    name: &str,
    members: &[Member],
) -> Result<Vec<Partial>> {
    let api = host.api(&kinds::SECRET, namespace).metadata_only();
    let mut secrets: Vec<Partial> = api.list().await?;
    secrets.retain(|secret| {
        let users: Vec<_> = members
            .iter()
            .filter(|member| member.spec.secret_ref.name == secret.metadata.name)
            .collect();
        let is_its = !users.is_empty() || secret.metadata.annotation(SECRET_OF) == Some(name);
        is_its && users.iter().all(|member| member.metadata.name == name)
    });
    Ok(secrets)
}
