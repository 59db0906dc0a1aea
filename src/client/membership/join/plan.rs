//! All that `join` reads and checks before its first write.

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};

use super::{
    options::{Existing, JoinOptions, PATIENCE},
    token::{self, issues},
};
use crate::{
    api::{duration::GoDuration, kinds, member::Member, now, token::Claims},
    client::{
        Session,
        install::fence::is_about_to_take_over,
        membership::{
            account::Account,
            changes::{Change, Release, Slot},
            namespace,
            naming::{fresh_name, valid_name},
            registration::{self, GLANCE, Reached, Registration},
        },
    },
    cluster::{Cluster, kubeconfig::Access},
};

/// What is in the member and in the host, and the changes that a join needs.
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
    pub async fn make(session: &Session, options: &JoinOptions) -> Result<Self> {
        let name = &options.cluster.member;
        ensure!(
            valid_name(name) == *name,
            "{name:?} cannot be a member's name, which has only a-z, 0-9, - and .; choose one, and give the context with --cluster-context"
        );
        let context = options.cluster.context();
        let system = session.system_namespace();
        let host = session.host().await?;
        // A mistyped context is told before anything is asked of a server.
        session.kubeconfig()?.access(Some(context))?;
        let scope = session.config(&host).await?.spec.scope;
        let reached = Reached::through(session, context).await?;
        // A restore that is held may need new tokens, to show what it would change.
        if let Err(objection) = session.ensure_not_superseded(&host, &reached.cluster).await
            && !is_about_to_take_over(&host, system).await?
        {
            return Err(objection);
        }
        if reached.access.cluster.insecure_skip_tls_verify == Some(true) {
            session.warn(format_args!(
                "context {context:?} has insecure-skip-tls-verify, so the controller will not verify this member either"
            ));
        }

        let members = session.members(&host).await?;
        let are_same = try_join_all(
            members
                .iter()
                .map(|member| reached.is(session, &host, member)),
        );
        let registration = match own_entry(name, context, &members, are_same.await?)? {
            Some(entry) => Some(Registration::read(&host, entry.clone()).await?),
            None => None,
        };
        let registered = registration.as_ref();
        let account = reached
            .account(session, &host, &options.cluster, registered)
            .await?;

        let namespace =
            namespace::wanted(&reached.cluster, system, session.timeout_or(PATIENCE)).await?;
        let service_account = account.slot(&kinds::SERVICE_ACCOUNT, &account.name).await?;
        let lifetime = options
            .token_lifetime
            .or_else(|| registered?.member.token_lifetime())
            .filter(|lifetime| !lifetime.0.is_zero());
        let runs_out = lifetime.is_some();
        let token::Choice {
            token,
            mut superseded,
        } = token::choose(options, runs_out, &account, &service_account, registered).await?;
        let mut old_tokens = Vec::new();
        for release in &superseded {
            if let Release::Delete(revoked) = release {
                old_tokens.push(account.sign(revoked.clone()));
            }
        }
        let in_member = account
            .changes(service_account, token.clone(), runs_out, scope)
            .await?;

        let secrets = HostSecrets::read(&host, system, options, &members).await?;
        superseded.extend(secrets.earlier.into_iter().map(Release::Delete));
        let entry = Slot::read(&host, &kinds::MEMBER, system, name).await?;
        for change in &in_member {
            check_existing(options.existing, &change.slot, account.holds(&change.slot))?;
        }
        check_existing(options.existing, &secrets.chosen, secrets.is_own)?;
        check_existing(options.existing, &entry, true)?;

        Ok(Self {
            name: name.clone(),
            server: reached.access.cluster.server.clone().unwrap_or_default(),
            authority: reached.access.authority()?.map(ByteString),
            own_authority: own_authority(session, options, &reached).await?,
            lifetime,
            host,
            access: reached.access,
            cluster_id: reached.id,
            registration,
            account,
            namespace,
            in_member,
            token,
            secret: secrets.chosen,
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
            .and_then(|claims| claims.validity())
            .is_some_and(|validity| validity.is_half_over(now()));
        (!is_old && registration.member.token_lifetime() == self.lifetime).then_some(stored)
    }
}

/// The Secrets that the host has, or will have, for a member.
struct HostSecrets {
    chosen: Slot,
    /// Whether the chosen one is the member's already.
    is_own: bool,
    earlier: Vec<Slot>,
}

impl HostSecrets {
    async fn read(
        host: &Cluster,
        system: &str,
        options: &JoinOptions,
        members: &[Member],
    ) -> Result<Self> {
        let name = &options.cluster.member;
        let (same, others): (Vec<_>, Vec<_>) = members
            .iter()
            .partition(|member| member.metadata.name == *name);
        let referenced = same.first().map(|member| &member.spec.secret_ref.name);
        let own = registration::own_secrets(host, system, name, members).await?;
        let mut own: Vec<_> = own.into_iter().map(|secret| secret.metadata.name).collect();
        own.sort_by_key(|secret| Some(secret) != referenced);

        let known_name = options.secret_name.as_ref().or(own.first());
        let chosen_name = known_name.cloned().unwrap_or_else(|| fresh_name(name));
        let chosen = Slot::read(host, &kinds::SECRET, system, &chosen_name).await?;
        for other in others {
            ensure!(
                other.spec.secret_ref.name != chosen_name,
                "{chosen} belongs to member {:?}; choose another --secret-name",
                other.metadata.name
            );
        }
        let mut earlier = Vec::new();
        for secret in &own {
            if *secret != chosen_name {
                earlier.push(Slot::read(host, &kinds::SECRET, system, secret).await?);
            }
        }
        Ok(Self {
            chosen,
            is_own: own.contains(&chosen_name),
            earlier,
        })
    }
}

fn check_existing(policy: Existing, slot: &Slot, is_own: bool) -> Result<()> {
    match policy {
        _ if slot.live.is_none() => Ok(()),
        Existing::Refuse => {
            bail!("{slot} already exists; leave out --error-on-existing to repeat a join")
        }
        Existing::ReuseOwn if !is_own => bail!(
            "{slot} already exists, and this host did not make it; reuse it with --error-on-existing=false, or choose other names with --host-cluster-name and --secret-name"
        ),
        Existing::ReuseOwn | Existing::Reuse => Ok(()),
    }
}

async fn own_authority(
    session: &Session,
    options: &JoinOptions,
    reached: &Reached,
) -> Result<Option<ByteString>> {
    let access = &reached.access;
    let Some(endpoint) = &options.api_endpoint else {
        return Ok(None);
    };
    if access.cluster.server.as_ref() == Some(endpoint)
        || access.cluster.insecure_skip_tls_verify == Some(true)
    {
        return Ok(None);
    }
    let config_maps = reached.cluster.api(&kinds::CONFIG_MAP, "kube-system");
    let published = config_maps.get::<ConfigMap>("kube-root-ca.crt").await?;
    let own = published
        .and_then(|published| published.data?.remove("ca.crt"))
        .map(String::into_bytes);
    let of_context = access.authority()?;
    if own.as_deref().map(<[u8]>::trim_ascii) == of_context.as_deref().map(<[u8]>::trim_ascii) {
        return Ok(None);
    }
    // It may be another name of the same front.
    let anonymous = access.anonymous_at(endpoint);
    if let Ok(there) = session.connector.access(&anonymous, GLANCE).await
        && !there
            .version()
            .await
            .is_err_and(|error| error.is_unreachable())
    {
        return Ok(None);
    }
    Ok(own.map(ByteString))
}

/// The member of this name, given which of `members` are the cluster being joined.
fn own_entry<'a>(
    name: &str,
    context: &str,
    members: &'a [Member],
    are_same: Vec<bool>,
) -> Result<Option<&'a Member>> {
    let mut own = None;
    for (member, is_same) in members.iter().zip(are_same) {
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
