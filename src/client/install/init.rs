//! Installing the control plane, or upgrading it. All is rehearsed before the first write.

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::{
    installation::Installation,
    part::{Outcome, Part, PartName},
    serving::{check_host, wait_until_served},
    stored::{Stored, definition},
    takeover::{Takeover, TakeoverAction, TakeoverReport},
};
use crate::{
    api::{
        Partial,
        config::Scope,
        crds::{self, deployment, rbac},
        kinds,
        selector::is_dns_subdomain,
    },
    client::{Advice, Session, steps::OnStep},
    cluster::Cluster,
};

/// A server holds each create for two seconds while its CRD is new, so those must overlap.
const CONCURRENT_WRITES: usize = 16;

#[derive(Clone, Default)]
pub struct InitOptions {
    /// Absent, it is that of the stored control plane, or else the whole cluster.
    pub scope: Option<Scope>,
    /// Runs the controller in the host.
    pub image: Option<String>,
    pub pull_secrets: Vec<String>,
    /// Turns on multi-cluster DNS.
    pub dns: bool,
    /// Replaces a KubeFed that runs in the host.
    pub take_over: bool,
}

/// A write that has been made.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum InitStep {
    Takeover(TakeoverAction),
    Part(PartName, Outcome),
}

#[derive(Debug, Serialize)]
pub struct InitReport {
    pub host: String,
    pub outcome: InitOutcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum InitOutcome {
    Rehearsed(Rehearsal),
    /// Nothing was written, since KubeFed runs there and no takeover was asked for.
    NeedsTakeover(Rehearsal),
    Installed {
        was_up_to_date: bool,
        /// Whether the host has the controller's Deployment.
        is_deployed: bool,
        takeover: Option<TakeoverReport>,
    },
}

/// What would be written.
#[derive(Debug, Serialize)]
pub struct Rehearsal {
    pub takeover: Option<TakeoverReport>,
    pub changes: Vec<(PartName, Outcome)>,
}

/// The objects of a new installation. No cluster is contacted.
pub fn manifests(namespace: &str, options: &InitOptions) -> Result<Vec<Value>> {
    let parts = new_installation(namespace, options)?.parts();
    Ok(parts.into_iter().map(|part| part.object).collect())
}

/// Writes the namespace, the CRDs, the settings, the default types and the controller's account, or upgrades them.
pub async fn init(
    session: &Session,
    options: &InitOptions,
    on_step: &mut OnStep<'_, InitStep>,
) -> Result<InitReport> {
    let mut installation = new_installation(session.system_namespace(), options)?;
    let host = session.host().await?;
    check_host(&host).await?;
    refuse_terminating_crds(&host, &installation).await?;
    let stored = Stored::read(&host, &installation.namespace).await?;
    fit_scope(session, &host, options, &stored, &mut installation)?;
    fit_types(session, &host, &stored, &mut installation).await?;
    let takeover = Takeover::find(&host, &installation, &stored).await?;
    let rehearsal = Rehearsal {
        takeover: takeover.as_ref().map(Takeover::report),
        changes: rehearse(&host, &installation)
            .await
            .context("nothing was changed")?,
    };
    let report = |outcome| InitReport {
        host: host.name().to_owned(),
        outcome,
    };
    if session.options.dry_run {
        return Ok(report(InitOutcome::Rehearsed(rehearsal)));
    }
    if takeover.is_some() && !options.take_over {
        return Ok(report(InitOutcome::NeedsTakeover(rehearsal)));
    }

    if let Some(takeover) = &takeover {
        let mut on_done = |action: &TakeoverAction| on_step(&InitStep::Takeover(action.clone()));
        takeover.stop_kubefed(&host, &mut on_done).await?;
    }
    let written = install(session, &host, &installation, on_step).await;
    written.context(Advice::new(
        "the installation is incomplete",
        "mend this and run the command again",
    ))?;
    if let Some(takeover) = &takeover {
        takeover.finish(&host).await?;
    }
    let deployments = host.api(&kinds::DEPLOYMENT, installation.namespace.as_str());
    let controller: Option<Partial> = deployments.get(deployment::NAME).await?;
    Ok(report(InitOutcome::Installed {
        was_up_to_date: rehearsal.changes.is_empty() && takeover.is_none(),
        is_deployed: controller.is_some(),
        takeover: rehearsal.takeover,
    }))
}

fn new_installation(namespace: &str, options: &InitOptions) -> Result<Installation> {
    ensure!(
        is_dns_subdomain(namespace) && !namespace.contains('.') && namespace.len() <= 63,
        "{namespace:?} is not a valid namespace; give --kubefed-namespace up to 63 lower-case letters, digits and dashes"
    );
    Ok(Installation {
        dns: options.dns,
        image: options.image.clone(),
        pull_secrets: options.pull_secrets.clone(),
        ..Installation::new(namespace, options.scope.unwrap_or_default())
    })
}

/// Takes over the stored scope and gates, and refuses a scope that the host cannot have.
fn fit_scope(
    session: &Session,
    host: &Cluster,
    options: &InitOptions,
    stored: &Stored,
    new: &mut Installation,
) -> Result<()> {
    if let Some(config) = &stored.config {
        let scope = config.spec.scope;
        ensure!(
            options.scope.is_none_or(|wanted| wanted == scope),
            "the control plane in namespace {:?} has scope {scope:?}, which cannot change; leave out --scope, or run `kubefedctl uninstall` first",
            new.namespace
        );
        new.scope = scope;
        new.stored_gates = config.spec.gate_names();
        return Ok(());
    }
    for other in &stored.neighbours {
        let there = &other.metadata.namespace;
        match (new.scope, other.spec.scope) {
            (Scope::Cluster, Scope::Cluster) => bail!(
                "the control plane in namespace {there:?} already federates all of cluster {:?}; to upgrade it, add --kubefed-namespace {there}",
                host.name()
            ),
            (Scope::Namespaced, Scope::Namespaced) => {}
            _ => session.warn(format_args!(
                "this control plane and the one in namespace {there:?} will act on the same objects; run only one of their controllers"
            )),
        }
    }
    Ok(())
}

/// Keeps the stored types, and only those default ones that an unfinished installation lacks.
async fn fit_types(
    session: &Session,
    host: &Cluster,
    stored: &Stored,
    new: &mut Installation,
) -> Result<()> {
    // The account is written after the types. With it there, a default type that is missing was disabled on purpose.
    let accounts = host.api(&kinds::SERVICE_ACCOUNT, new.namespace.as_str());
    let account: Option<Partial> = accounts.get(rbac::SERVICE_ACCOUNT).await?;
    let is_complete = account.is_some() && stored.config.is_some();
    new.types.retain(|(default, _)| {
        let lacks_its_crd = stored
            .undefined_types
            .iter()
            .any(|kind| kind.federated == default.federated);
        let is_enabled = stored
            .types
            .iter()
            .any(|(kind, _)| kind.name() == default.name());
        lacks_its_crd || !(is_complete || is_enabled)
    });
    for kind in &stored.undefined_types {
        let gets_its_crd = new
            .types
            .iter()
            .any(|(default, _)| default.federated == kind.federated);
        if !gets_its_crd {
            let name = kind.name();
            session.warn(format_args!(
                "type {name} has no federated CRD; run `kubefedctl enable {name}`"
            ));
        }
    }
    for (kind, crd) in &stored.types {
        new.types.push((kind.clone(), crds::refreshed(kind, crd)));
    }
    Ok(())
}

/// A CRD that is being deleted can be written, and goes all the same.
async fn refuse_terminating_crds(host: &Cluster, installation: &Installation) -> Result<()> {
    let own = installation.definitions();
    let crds: Vec<Partial> = host.api(&kinds::CRD, None).metadata_only().list().await?;
    let mut terminating = Vec::new();
    for Partial { metadata, .. } in crds {
        if !metadata.is_terminating() {
            continue;
        }
        let is_own = own.iter().any(|part| part.key.name == metadata.name);
        if is_own
            || definition(host, &metadata.name)
                .await?
                .is_some_and(|crd| crds::is_federated(&crd))
        {
            terminating.push(metadata.name);
        }
    }
    ensure!(
        terminating.is_empty(),
        "nothing was changed, since these CRDs are being deleted: {}; save their objects now with `kubectl get NAME -A -o yaml`. \
         A running controller lets the CRDs go and leaves every copy; if none can run, `kubefedctl uninstall` does the same. Then run this again",
        terminating.join(", ")
    );
    Ok(())
}

/// The parts that need a write. The server tries each one that it can judge before the CRDs are up to date.
async fn rehearse(host: &Cluster, installation: &Installation) -> Result<Vec<(PartName, Outcome)>> {
    let attempt = |part: Part| async move {
        let is_setting = [kinds::CONFIG, kinds::TYPE_CONFIG].contains(&part.resource);
        let outcome = if is_setting {
            part.compare(host).await?
        } else {
            part.apply(host, true).await?
        };
        anyhow::Ok((part.name(), outcome))
    };
    let attempts: Vec<_> = installation.parts().into_iter().map(attempt).collect();
    let mut outcomes: Vec<_> = stream::iter(attempts)
        .buffered(CONCURRENT_WRITES)
        .try_collect()
        .await?;
    outcomes.retain(|(_, outcome)| *outcome != Outcome::Unchanged);
    Ok(outcomes)
}

async fn install(
    session: &Session,
    host: &Cluster,
    installation: &Installation,
    on_step: &mut OnStep<'_, InitStep>,
) -> Result<()> {
    let definitions = installation.definitions();
    write(host, &definitions, CONCURRENT_WRITES, on_step).await?;
    wait_until_served(session, host, &definitions).await?;
    write(host, &installation.settings(), CONCURRENT_WRITES, on_step).await?;
    write(host, &installation.access(), 1, on_step).await?;
    write(host, &installation.controller(), 1, on_step).await
}

async fn write(
    host: &Cluster,
    parts: &[Part],
    at_once: usize,
    on_step: &mut OnStep<'_, InitStep>,
) -> Result<()> {
    let writes: Vec<_> = parts
        .iter()
        .map(|part| async move { anyhow::Ok((part.name(), part.apply(host, false).await?)) })
        .collect();
    let mut written = stream::iter(writes).buffered(at_once);
    while let Some((part, outcome)) = written.try_next().await? {
        match outcome {
            Outcome::Unchanged => tracing::debug!("{part} {outcome}"),
            Outcome::Created | Outcome::Configured => on_step(&InitStep::Part(part, outcome))?,
        }
    }
    Ok(())
}
