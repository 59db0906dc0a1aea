//! `join`: makes a cluster a member.

mod entry;
mod plan;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use plan::Plan;

use super::{
    MemberFlags, account,
    changes::{Journal, Release},
    forecast, given, namespace, poll,
    registration::LEAVING,
};
use crate::{
    api::{duration::GoDuration, kinds, member::Member},
    client::Session,
    cluster::{Cluster, Ignored, credentials},
    manifest::Format,
};

/// For each step that a member's own controllers take.
const PATIENCE: Duration = Duration::from_secs(30);
const READY_PATIENCE: Duration = Duration::from_secs(120);

/// Make a cluster a member of the federation
///
/// Makes an account for the controller in the member, tries its token, and registers the member in the host.
/// It checks everything first, undoes its work if it fails, and is safe to repeat.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Join the cluster of the context eu-west to the host of the current context
  kubefedctl join eu-west

  # Name both contexts, label the member, and wait until the controller finds it ready
  kubefedctl join eu-west --cluster-context admin@eu --host-cluster-context hub --labels region=eu --wait

  # Replace the member's token
  kubefedctl join eu-west --rotate-token")]
pub struct Join {
    /// The member's name; on a terminal, leave it out to choose from your contexts
    #[arg(value_name = "CLUSTER_NAME")]
    name: Option<String>,
    #[command(flatten)]
    member: MemberFlags,
    /// The name of the member's Secret in the host [default: generated]
    #[arg(long, value_name = "NAME")]
    secret_name: Option<String>,
    /// Fail on any object that exists, or with =false reuse it [default: reuse only this member's own]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    error_on_existing: Option<bool>,
    /// Labels for the member, which cluster selectors match
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = label)]
    labels: Vec<(String, String)>,
    /// The address that the controller is to use, if it differs from the context's
    #[arg(long, value_name = "URL")]
    api_endpoint: Option<String>,
    /// An http, https or socks5 proxy that only the controller uses; empty to stop using one
    #[arg(long, value_name = "URL", value_parser = proxy)]
    controller_proxy: Option<String>,
    /// Use a token of this life, such as 24h, which the controller renews; 0 for one that lasts [default: as before]
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    token_lifetime: Option<GoDuration>,
    /// Wait until the controller finds the member ready
    #[arg(long)]
    wait: bool,
    /// Issue a new token, and revoke the old one once the new one works
    #[arg(long)]
    rotate_token: bool,
    /// Join it paused, so that nothing is written to it until `resume`
    #[arg(long)]
    paused: bool,
    /// Why it is paused
    #[arg(long, value_name = "TEXT", requires = "paused")]
    reason: Option<String>,
    /// Print the objects, without the token, in place of making them
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or("expected KEY=VALUE")
}

fn lifetime(text: &str) -> Result<GoDuration, String> {
    let is_granted =
        |it: &GoDuration| it.0.is_zero() || (600..=u64::from(u32::MAX)).contains(&it.0.as_secs());
    Some(text.parse()?)
        .filter(is_granted)
        .ok_or("Kubernetes grants no less than 10m, and no more than a century".to_owned())
}

fn proxy(text: &str) -> Result<String> {
    if !text.is_empty() {
        crate::cluster::proxy_url(text)?;
    }
    Ok(text.to_owned())
}

impl Join {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (name, context) = self.name_and_context(session).await?;
        let plan = Plan::make(&self, session, &name, &context).await?;
        let unissued = plan.in_host(&self, plan.kept_token(), None)?;
        let all = || {
            plan.namespace
                .iter()
                .chain(&plan.in_member)
                .chain(&unissued.changes)
        };
        if let Some(format) = self.output {
            let objects = all().map(|change| entry::without_credentials(change.manifest()));
            return session.ui.document(format.objects(objects)?);
        }
        // The host first: its verdict on the name and the labels is the clearest.
        for change in all().rev() {
            change.rehearse().await?;
        }
        self.warn_of_deselection(session, &plan, &unissued.member)
            .await;
        if session.options.dry_run {
            let steps =
                all().filter_map(|change| Some(format!("{} {}", change.verb()?, change.slot)));
            let steps: Vec<String> = steps
                .chain(plan.superseded.iter().map(Release::to_string))
                .collect();
            steps
                .iter()
                .for_each(|step| session.ui.note(format_args!("Would {step}")));
            if steps.is_empty() {
                session
                    .ui
                    .note(format_args!("Cluster {name:?} is already a member."));
            }
            return Ok(());
        }

        let mut journal = Journal::default();
        let outcome = tokio::select! {
            outcome = self.apply(session, &plan, &mut journal) => outcome,
            Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        // Once it has been listened for, Ctrl-C no longer ends the program by itself.
        tokio::select! {
            finished = self.finish(session, &plan, journal, outcome) => finished,
            Ok(()) = tokio::signal::ctrl_c() => bail!("interrupted; join again to finish"),
        }
    }

    /// The warning is a courtesy, so an account that may not read enough for it can still join.
    async fn warn_of_deselection(&self, session: &Session, plan: &Plan, record: &Member) {
        let mut record = record.clone();
        let labels_before = record.metadata.labels.clone();
        record.metadata.labels.extend(self.labels.clone());
        let changes_nothing =
            plan.registration.is_some() && record.metadata.labels == labels_before;
        let stays_paused = self.paused
            || record
                .metadata
                .paused()
                .is_some_and(|reason| reason != LEAVING);
        if changes_nothing || stays_paused {
            return;
        }
        match forecast::deselected_by_joining(session, &plan.host, &plan.account.member, &record).await {
        Ok(0) => {}
        Ok(count) => session.ui.warn(format_args!(
            "cluster {:?} holds {count} managed {} that its name and labels do not select, and that the controller will delete; \
             check --labels, or join with --paused and look at `kubefedctl diff` first",
            plan.name, if count == 1 { "copy" } else { "copies" }
        )),
        Err(error) => tracing::debug!("cannot tell which copies the join deselects: {error:#}"),
    }
    }

    async fn name_and_context(&self, session: &Session) -> Result<(String, String)> {
        if let Some(name) = given(&self.name) {
            ensure!(
                account::valid_name(name) == name,
                "{name:?} cannot be a member's name, which has only a-z, 0-9, - and .; choose one, and give the context with --cluster-context"
            );
            return Ok((name.to_owned(), self.member.context(name).to_owned()));
        }
        let contexts: Vec<String> = match given(&self.member.cluster_context) {
            Some(context) => vec![context.to_owned()],
            None if session.ui.is_interactive() => unjoined_contexts(session).await?,
            None => Vec::new(),
        };
        let chosen = session
            .ui
            .choose("Join which cluster?", &contexts)?
            .and_then(|index| contexts.get(index));
        let context =
            chosen.context("CLUSTER_NAME is required; run `kubefedctl join CLUSTER_NAME`")?;
        Ok((account::valid_name(context), context.clone()))
    }

    async fn apply(&self, session: &Session, plan: &Plan, journal: &mut Journal) -> Result<()> {
        let _progress = session.ui.progress(&format!("Joining {}", plan.name), None);
        if let Some(namespace) = &plan.namespace {
            namespace::create(namespace).await?;
        }
        for change in &plan.in_member {
            journal.apply(change).await?;
        }
        let entry = match (plan.lifetime, plan.kept_token()) {
            (Some(_), Some(kept)) => plan.in_host(self, Some(kept), None)?,
            (Some(lifetime), None) => {
                let token = plan
                    .account
                    .request_token(&plan.token.metadata, lifetime.0)
                    .await?;
                plan.in_host(self, Some(&token), None)?
            }
            (None, _) => {
                let issued = plan
                    .account
                    .await_token(&plan.token.metadata, session.timeout_or(PATIENCE))
                    .await?;
                let authority = issued.data.as_ref().and_then(|data| data.get("ca.crt"));
                plan.in_host(self, credentials::token(&issued), authority)?
            }
        };
        try_credentials(session, plan, &entry.member, &entry.secret).await?;
        // Once the host has forgotten a token that KubeFed made, only this tells a rerun to revoke it.
        for token in &plan.old_tokens {
            journal.apply(token).await?;
        }
        for change in &entry.changes {
            journal.apply(change).await?;
        }
        Ok(())
    }

    async fn finish(
        &self,
        session: &Session,
        plan: &Plan,
        journal: Journal,
        outcome: Result<()>,
    ) -> Result<()> {
        let (name, changed) = (&plan.name, !journal.is_empty());
        if let Err(error) = outcome {
            let mut left = journal.undo().await;
            if plan.namespace.is_some() {
                let removal =
                    namespace::remove_if_unused(&plan.account.member, &plan.account.namespace)
                        .await;
                left.extend(
                    removal.unwrap_or_else(|error| Some(format!("its namespace ({error:#})"))),
                );
            }
            left.iter()
                .for_each(|left| session.ui.warn(format_args!("not undone: {left}")));
            let state = if left.is_empty() {
                "was undone"
            } else {
                "is half done; repeat it, or unjoin"
            };
            return Err(error.context(format!("the join of {name:?} {state}")));
        }
        for release in &plan.superseded {
            tracing::debug!("{release}");
            release
                .apply(false)
                .await
                .context("the member is joined; join again to finish tidying up")?;
            if let Release::Leave(slot, _) = release {
                session.ui.warn(format_args!(
                    "the token in {slot} still works, since others rely on it"
                ));
            }
        }
        session.ui.note(match (&plan.registration, changed) {
            (None, _) => format!("Cluster {name:?} has joined."),
            (Some(_), true) if self.rotate_token => format!("Member {name:?} has a new token."),
            (Some(_), true) => format!("Member {name:?} was updated."),
            (Some(_), false) => format!("Cluster {name:?} is already a member."),
        });
        if self.wait {
            await_ready(
                session,
                &plan.host,
                name,
                changed && plan.registration.is_some(),
            )
            .await?;
        }
        Ok(())
    }
}

/// The contexts that have neither the name nor the address of a member.
async fn unjoined_contexts(session: &Session) -> Result<Vec<String>> {
    let (kubeconfig, members) = (
        session.kubeconfig()?,
        session.members(&session.host().await?).await?,
    );
    let is_joined = |context: &str| {
        let server = kubeconfig
            .access(Some(context))
            .ok()
            .and_then(|it| it.cluster.server);
        members.iter().any(|it| {
            it.metadata.name == account::valid_name(context)
                || server.as_ref() == Some(&it.spec.api_endpoint)
        })
    };
    let contexts: Vec<_> = kubeconfig
        .contexts()
        .filter(|it| !is_joined(it))
        .map(str::to_owned)
        .collect();
    ensure!(
        !contexts.is_empty(),
        "every context of the kubeconfig is a member already; add one, or name a member to join it again"
    );
    Ok(contexts)
}

/// Connects as the controller will, with nothing but what the host is to store.
async fn try_credentials(
    session: &Session,
    plan: &Plan,
    member: &Member,
    secret: &Secret,
) -> Result<()> {
    let attempt = async |member: &Member| {
        tracing::debug!("try the token at {}", member.spec.api_endpoint);
        let cluster = credentials::connect(member, secret, session.deadline()).await?;
        let secrets = cluster
            .api(&kinds::SECRET, plan.account.namespace.as_str())
            .metadata_only();
        // A server takes a moment to learn of a new token or binding.
        let mut refusal = None;
        let seen = poll(session.timeout_or(Duration::from_secs(5)), async || {
            match secrets.require::<Ignored>(&plan.token.metadata.name).await {
                Err(error) if matches!(error.code(), Some(401 | 403)) => {
                    refusal = Some(error.cause)
                }
                read => return Ok(Some(read?)),
            }
            Ok(None)
        });
        match (seen.await?, refusal) {
            (None, Some(refusal)) => bail!(
                "{} does not accept the member's new token ({refusal}); give the address of its own API server with --api-endpoint",
                member.spec.api_endpoint
            ),
            _ => Ok(()),
        }
    };
    match attempt(member).await {
        Err(error) if member.spec.api_endpoint != plan.server && is_unreachable(&error) => {
            // Only the controller needs to reach that address.
            let mut from_here = member.clone();
            from_here.spec.api_endpoint = plan.server.clone();
            // A front has accounts of its own, and would not know the member's token.
            if !plan.bypasses_a_front(&member.spec) {
                attempt(&from_here).await?;
            }
            session.ui.warn(format_args!(
                "{error:#}; use --wait to learn whether the controller can reach it"
            ));
            Ok(())
        }
        outcome => outcome,
    }
}

fn is_unreachable(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(crate::cluster::Error::is_unreachable)
}

/// With `stale`, the status that stands now says nothing of what was just stored.
async fn await_ready(session: &Session, host: &Cluster, name: &str, stale: bool) -> Result<()> {
    let _progress = session.ui.progress("Waiting for the controller", None);
    let (members, patience) = (
        host.api(&kinds::MEMBER, session.system_namespace()),
        session.timeout_or(READY_PATIENCE),
    );
    let mut member: Member = members.require(name).await?;
    let outdated = member.readiness().filter(|_| stale).cloned();
    let ready = poll(patience, async || {
        member = members.require(name).await?;
        Ok((member.is_ready() && member.readiness() != outdated.as_ref()).then_some(()))
    });
    if ready.await?.is_none() {
        let why = match member.readiness().filter(|ready| !ready.holds()) {
            Some(ready) => format!("{}; correct that, and join again", ready.message),
            None => {
                "no controller has probed it; check that `kubefedctl controller` runs".to_owned()
            }
        };
        bail!(
            "member {name:?} is joined, but not ready after {}: {why}",
            GoDuration(patience)
        );
    }
    session.ui.note(format_args!("Member {name:?} is ready."));
    Ok(())
}
