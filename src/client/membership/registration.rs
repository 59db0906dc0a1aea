//! A member as the host knows it: its KubeFedCluster, its Secret, and the record of what `join` made.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Account;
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
        let record = self
            .member
            .metadata
            .annotation(RECORD)
            .map(serde_json::from_str)
            .transpose();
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
        let (claims, member) = (self.claims()?, &self.member.metadata);
        let is_joins = claims
            .service_account
            .starts_with(&format!("{}-", member.name));
        (is_joins && claims.namespace == member.namespace).then_some(claims.service_account)
    }
}

/// Whether `member` is `cluster`, which `access` leads to and whose identity is `id`.
pub async fn is_at(
    host: &Cluster,
    member: &Member,
    access: &Access,
    cluster: &Cluster,
    id: &str,
) -> Result<bool> {
    if let Some(recorded) = member.metadata.annotation(names::CLUSTER_ID) {
        return Ok(recorded == id);
    }
    // KubeFed recorded no identity, so the stored credentials have to tell; failing them, the address.
    let registration = Registration::read(host, member.clone()).await?;
    if let Some(claims) = registration.claims() {
        let accounts = cluster.api(&kinds::SERVICE_ACCOUNT, claims.namespace.as_str());
        if accounts
            .get::<Partial>(&claims.service_account)
            .await?
            .is_some_and(|it| it.metadata.uid == claims.uid)
        {
            return Ok(true);
        }
    }
    if let Some(secret) = &registration.secret
        && let Ok(stored) = credentials::connect(member, secret, GLANCE).await
        && let Ok(identity) = stored.identity().await
    {
        return Ok(identity == id);
    }
    Ok(access.cluster.server.as_ref() == Some(&member.spec.api_endpoint))
}

/// The account that a registration has in `member`, or that a new one named `name` would get.
pub async fn account(
    session: &Session,
    host: &Cluster,
    member: &Cluster,
    registration: Option<&Registration>,
    name: String,
) -> Result<Account> {
    let namespace = session.system_namespace().to_owned();
    let (name, holder, owns_unsigned) = match registration
        .map(Registration::record)
        .transpose()?
        .flatten()
    {
        Some(record) => (record.service_account, record.holder, record.unsigned),
        None => {
            let host_id = match host.identity().await {
                // The keeper of a Namespaced control plane may see nothing outside it.
                Err(error) if error.code() == Some(403) => session.config(host).await?.metadata.uid,
                identity => identity?,
            };
            let name = registration
                .and_then(Registration::kubefed_account)
                .unwrap_or(name);
            (
                name,
                format!("{host_id}/{namespace}"),
                registration.is_some(),
            )
        }
    };
    Ok(Account {
        member: member.clone(),
        namespace,
        name,
        holder,
        owns_unsigned,
    })
}

/// The Secrets in the host that `join` made for `name`, or that `members` gives it, and that no other member uses.
pub async fn own_secrets(
    host: &Cluster,
    namespace: &str,
    name: &str,
    members: &[Member],
) -> Result<Vec<Partial>> {
    let mut secrets: Vec<Partial> = host
        .api(&kinds::SECRET, namespace)
        .metadata_only()
        .list()
        .await?;
    secrets.retain(|secret| {
        let mut users = members
            .iter()
            .filter(|member| member.spec.secret_ref.name == secret.metadata.name)
            .peekable();
        (users.peek().is_some() || secret.metadata.annotation(SECRET_OF) == Some(name))
            && users.all(|member| member.metadata.name == name)
    });
    Ok(secrets)
}
