//! All that `join` reads and checks before its first write.

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};

use super::{Join, PATIENCE};
use crate::{
    api::{
        decode,
        duration::GoDuration,
        kinds,
        member::Member,
        now,
        token::{Binding, Claims},
    },
    client::{
        Session,
        install::is_about_to_take_over,
        membership::{
            account::{Account, fresh_name, secret_type},
            changes::{Change, Release, Slot},
            given, namespace,
            registration::{self, GLANCE, Registration},
        },
    },
    cluster::{Cluster, credentials, kubeconfig::Access},
};

pub struct Plan {
    pub name: String,
    pub host: Cluster,
    /// The member's context, with its address and its certificate authority.
    pub access: Access,
    pub server: String,
    pub authority: Option<ByteString>,
    /// The member's own authority, if `--api-endpoint` bypasses a front that has another.
    pub own_authority: Option<ByteString>,
    pub cluster_id: String,
    /// Absent if the token is to last for ever.
    pub lifetime: Option<GoDuration>,
    /// Present if the cluster is a member already.
    pub registration: Option<Registration>,
    pub account: Account,
    pub namespace: Option<Change>,
    pub in_member: Vec<Change>,
    /// The Secret in the member that issues the token.
    pub token: Slot,
    /// The member's Secret and KubeFedCluster in the host.
    pub secret: Slot,
    pub entry: Slot,
    /// The signing of the tokens that are to be revoked.
    pub old_tokens: Vec<Change>,
    /// Earlier tokens and Secrets, which go once the new ones are in use.
    pub superseded: Vec<Release>,
}

impl Plan {
    pub async fn make(join: &Join, session: &Session, name: &str, context: &str) -> Result<Self> {
        let system = session.system_namespace();
        let host = session.host().await?;
        let access = session.kubeconfig()?.access(Some(context))?;
        let scope = session.config(&host).await?.spec.scope;
        // Its warnings are not shown: they are about the fixed objects below, which the user cannot change.
        let member = access.connect(session.deadline()).await?;
        let cluster_id = member.identity().await?;
        // A restore that is held may need new tokens, to show what it would change.
        if let Err(objection) = session.ensure_not_superseded(&host, &member).await
            && !is_about_to_take_over(&host, system).await?
        {
            return Err(objection);
        }
        if access.cluster.insecure_skip_tls_verify == Some(true) {
            session.ui.warn(format_args!(
                "context {context:?} has insecure-skip-tls-verify, so the controller will not verify this member either"
            ));
        }

        let members = session.members(&host).await?;
        let sames = members
            .iter()
            .map(|entry| registration::is_at(&host, entry, &access, &member, &cluster_id));
        let registration = match own_entry(name, context, &members, try_join_all(sames).await?)? {
            Some(entry) => Some(Registration::read(&host, entry.clone()).await?),
            None => None,
        };
        let account_name = join.member.account_name(name, host.name());
        let account =
            registration::account(session, &host, &member, registration.as_ref(), account_name)
                .await?;

        let namespace = namespace::wanted(&member, system, session.timeout_or(PATIENCE)).await?;
        let service_account = account.slot(&kinds::SERVICE_ACCOUNT, &account.name).await?;
        let lifetime = join
            .token_lifetime
            .or_else(|| registration.as_ref()?.member.token_lifetime())
            .filter(|it| !it.0.is_zero());
        let (token, mut superseded) = choose_token(
            join,
            lifetime.is_some(),
            &account,
            &service_account,
            registration.as_ref(),
        )
        .await?;
        let revoked = superseded.iter().filter_map(|token| {
            if let Release::Delete(slot) = token {
                Some(slot)
            } else {
                None
            }
        });
        let old_tokens = revoked.map(|slot| account.sign(slot.clone())).collect();
        let in_member = account
            .changes(service_account, token.clone(), lifetime.is_some(), scope)
            .await?;

        let own_secrets = registration::own_secrets(&host, system, name, &members).await?;
        let mut own_secrets: Vec<String> = own_secrets
            .into_iter()
            .map(|secret| secret.metadata.name)
            .collect();
        let referenced = registration
            .as_ref()
            .map(|registration| &registration.member.spec.secret_ref.name);
        own_secrets.sort_by_key(|own| Some(own) != referenced);
        let secret_name = given(&join.secret_name)
            .map(str::to_owned)
            .or_else(|| own_secrets.first().cloned());
        let secret = Slot::read(
            &host,
            &kinds::SECRET,
            system,
            &secret_name.unwrap_or_else(|| fresh_name(name)),
        )
        .await?;
        let secret_name = &secret.metadata.name;
        for other in members.iter().filter(|other| other.metadata.name != name) {
            let (other, in_use) = (
                &other.metadata.name,
                other.spec.secret_ref.name == *secret_name,
            );
            ensure!(
                !in_use,
                "{secret} belongs to member {other:?}; choose another --secret-name"
            );
        }
        for old in own_secrets.iter().filter(|old| *old != secret_name) {
            superseded.push(Release::Delete(
                Slot::read(&host, &kinds::SECRET, system, old).await?,
            ));
        }

        let entry = Slot::read(&host, &kinds::MEMBER, system, name).await?;
        let slots = in_member
            .iter()
            .map(|change| (&change.slot, account.holds(&change.slot)));
        let slots = slots.chain([(&secret, own_secrets.contains(secret_name)), (&entry, true)]);
        for (slot, is_own) in slots.filter(|(slot, _)| slot.live.is_some()) {
            match join.error_on_existing {
                Some(true) => {
                    bail!("{slot} already exists; leave out --error-on-existing to repeat a join")
                }
                None if !is_own => bail!(
                    "{slot} already exists, and this host did not make it; reuse it with --error-on-existing=false, or choose other names with --host-cluster-name and --secret-name"
                ),
                _ => {}
            }
        }
        Ok(Self {
            name: name.to_owned(),
            server: access.cluster.server.clone().unwrap_or_default(),
            authority: access.authority()?.map(ByteString),
            own_authority: own_authority(join, &access, &member).await?,
            lifetime,
            host,
            access,
            cluster_id,
            registration,
            account,
            namespace,
            in_member,
            token,
            secret,
            entry,
            old_tokens,
            superseded,
        })
    }

    /// The stored token, if it is the one that stays in use.
    pub fn kept_token(&self) -> Option<&str> {
        let registration = self.registration.as_ref()?;
        let stored = registration
            .token()
            .filter(|stored| issues(&self.token, stored))?;
        let is_old = Claims::of(stored)
            .and_then(|it| it.validity())
            .is_some_and(|it| it.is_half_over(now()));
        (!is_old && registration.member.token_lifetime() == self.lifetime).then_some(stored)
    }
}

async fn own_authority(
    join: &Join,
    access: &Access,
    member: &Cluster,
) -> Result<Option<ByteString>> {
    let cluster = &access.cluster;
    let is_another = |endpoint: &&str| {
        Some(*endpoint) != cluster.server.as_deref()
            && cluster.insecure_skip_tls_verify != Some(true)
    };
    let Some(endpoint) = given(&join.api_endpoint).filter(is_another) else {
        return Ok(None);
    };
    let published = member
        .api(&kinds::CONFIG_MAP, "kube-system")
        .get::<ConfigMap>("kube-root-ca.crt")
        .await?;
    let own = published
        .and_then(|it| it.data?.remove("ca.crt"))
        .map(String::into_bytes);
    if own.as_deref().map(<[u8]>::trim_ascii)
        == access.authority()?.as_deref().map(<[u8]>::trim_ascii)
    {
        return Ok(None);
    }
    // It may be another name of the same front.
    let is_the_front = match access.anonymous_at(endpoint).connect(GLANCE).await {
        Ok(there) => !there.version().await.is_err_and(|it| it.is_unreachable()),
        Err(_) => false,
    };
    Ok(own.filter(|_| !is_the_front).map(ByteString))
}

/// The member of this name, given which of `members` are the cluster being joined.
fn own_entry<'a>(
    name: &str,
    context: &str,
    members: &'a [Member],
    sames: Vec<bool>,
) -> Result<Option<&'a Member>> {
    let mut own = None;
    for (member, is_same) in members.iter().zip(sames) {
        let other = &member.metadata.name;
        match (other == name, is_same) {
            (true, true) => own = Some(member),
            (true, false) => bail!(
                "member {name:?} is another cluster ({}) than context {context:?}; choose another name, or unjoin that one first",
                member.spec.api_endpoint
            ),
            (false, true) => {
                bail!(
                    "context {context:?} is already joined as member {other:?}; use that name, or unjoin it first"
                )
            }
            (false, false) => {}
        }
    }
    Ok(own)
}

fn issues(secret: &Slot, token: &str) -> bool {
    if let Some(binding) = Binding::of(token) {
        return binding.secret.uid == secret.metadata.uid;
    }
    let secret = secret
        .live
        .as_ref()
        .and_then(|live| decode::<Secret>(live).ok());
    secret.as_ref().and_then(credentials::token) == Some(token)
}

/// The Secret whose token is to be used, and the releases of the others.
async fn choose_token(
    join: &Join,
    runs_out: bool,
    account: &Account,
    service_account: &Slot,
    registration: Option<&Registration>,
) -> Result<(Slot, Vec<Release>)> {
    let stored = registration.and_then(Registration::token);
    let is_stored = |secret: &Slot| stored.is_some_and(|stored| issues(secret, stored));
    let mut tokens = account.tokens().await?;
    // A Secret that is made again under its old name holds the old token again, revoked or not.
    let name_is_unused =
        service_account.live.is_none() || (registration.is_none() && tokens.is_empty());
    tokens.retain(|secret| {
        is_stored(secret) || account.has_signed(secret) || secret.metadata.name == account.name
    });
    tokens.sort_by_key(|secret| !is_stored(secret));

    let reusable = service_account.live.is_some() && !(join.rotate_token && registration.is_some());
    let fitting = tokens
        .iter()
        .position(|secret| reusable && secret.field("type") == secret_type(runs_out));
    let chosen = match fitting.map(|index| tokens.remove(index)) {
        Some(secret) => secret,
        None => {
            let plain = account.slot(&kinds::SECRET, &account.name).await?;
            match plain.live {
                None if name_is_unused => plain,
                _ => {
                    account
                        .slot(&kinds::SECRET, &fresh_name(&account.name))
                        .await?
                }
            }
        }
    };
    Ok((
        chosen,
        tokens
            .into_iter()
            .filter_map(|secret| account.release(secret))
            .collect(),
    ))
}
