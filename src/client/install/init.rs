//! `init`: installs or upgrades the control plane.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::{
    installation::Installation,
    part::{Outcome, Part},
    stored::{Stored, definition},
    takeover::Takeover,
};
use crate::{
    api::{
        Meta, Partial,
        config::Scope,
        crds::{self, deployment, rbac},
        decode, kinds,
        selector::is_dns_subdomain,
    },
    client::{Session, waiting::wait_until},
    cluster::Cluster,
    manifest::Format,
};

/// The first version in which CEL rules in CRDs are generally available.
const OLDEST_HOST: (u32, u32) = (1, 29);
pub(super) const SERVING_TIMEOUT: Duration = Duration::from_secs(60);
/// A server holds each create for two seconds while its CRD is new, so those must overlap.
const CONCURRENT_WRITES: usize = 16;

/// Install or upgrade the control plane in the host
///
/// Writes the namespace, the CRDs, the settings, the default types and the controller's account. Run
/// again, it upgrades them, and keeps your settings and whatever others added.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Prepare the current context's cluster as a host
  kubefedctl init

  # Also run the controller there
  kubefedctl init --image registry.example.com/kubefedctl:0.12.0

  # Print the objects, with no cluster
  kubefedctl init --output yaml

  # Replace KubeFed, keeping all that it stored
  kubefedctl init --take-over --image registry.example.com/kubefedctl:0.12.0")]
pub struct Init {
    /// Federate every namespace, or only the control plane's own; fixed once installed [default: Cluster]
    #[arg(long, value_parser = PossibleValuesParser::new(["Cluster", "Namespaced"]).map(scope_named))]
    scope: Option<Scope>,
    /// Run the controller in the host, from this image
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// A Secret in the control plane's namespace to pull the image with; may be repeated
    #[arg(long, value_name = "SECRET", requires = "image", value_parser = NonEmptyStringValueParser::new())]
    image_pull_secret: Vec<String>,
    /// Turn on multi-cluster DNS for Services and Ingresses
    #[arg(long)]
    dns: bool,
    /// Replace the KubeFed that runs in the host
    #[arg(long, conflicts_with = "output")]
    take_over: bool,
    /// Print the objects of a new installation, and contact no cluster
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn scope_named(name: String) -> Scope {
    if name == "Namespaced" {
        Scope::Namespaced
    } else {
        Scope::Cluster
    }
}

impl Init {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (ui, namespace) = (&session.ui, session.system_namespace());
        ensure!(
            is_dns_subdomain(namespace) && !namespace.contains('.') && namespace.len() <= 63,
            "{namespace:?} is not a valid namespace; give --kubefed-namespace up to 63 lower-case letters, digits and dashes"
        );
        let mut installation = Installation {
            dns: self.dns,
            image: self.image.clone(),
            pull_secrets: self.image_pull_secret.clone(),
            ..Installation::new(namespace, self.scope.unwrap_or_default())
        };
        if let Some(format) = self.output {
            return ui
                .document(format.objects(installation.parts().iter().map(|part| &part.object))?);
        }

        let host = session.host().await?;
        check_version(&host.version().await?)
            .with_context(|| format!("cluster {:?} cannot be a host", host.name()))?;
        refuse_terminating_crds(&host, &installation).await?;
        let stored = Stored::read(&host, namespace).await?;
        self.fit(&mut installation, &stored, &host, session).await?;
        let takeover = Takeover::find(&host, &installation, &stored).await?;
        let changes = rehearse(&host, &installation).await?;

        if session.options.dry_run || (takeover.is_some() && !self.take_over) {
            if let Some(takeover) = &takeover {
                takeover.preview(ui)?;
            }
            changes.iter().try_for_each(|(part, outcome)| {
                ui.result(format_args!("{part} would be {outcome}"))
            })?;
            ensure!(
                session.options.dry_run,
                "cluster {:?} runs KubeFed, so nothing was changed; add --take-over to do the above",
                host.name()
            );
            ui.note("Dry run: nothing was changed.");
            return Ok(());
        }

        if let Some(takeover) = &takeover {
            takeover.stop_kubefed(&host, ui).await?;
        }
        let written = install(&host, &installation, session).await;
        written.context("the installation is incomplete; mend this and run the command again")?;
        if let Some(takeover) = &takeover {
            takeover.finish(&host, ui).await?;
        }
        let state = if changes.is_empty() && takeover.is_none() {
            "already up to date"
        } else {
            "installed"
        };
        ui.result(format_args!(
            "The control plane in namespace {namespace:?} of cluster {:?} is {state}.",
            host.name()
        ))?;
        self.advise(&host, session).await?;
        takeover.inspect(|takeover| takeover.advise(ui));
        Ok(())
    }

    /// Adapts a new installation to what the host holds, and refuses what cannot be changed.
    async fn fit(
        &self,
        new: &mut Installation,
        stored: &Stored,
        host: &Cluster,
        session: &Session,
    ) -> Result<()> {
        let namespace = session.system_namespace();
        if let Some(config) = &stored.config {
            let scope = config.spec.scope;
            ensure!(
                self.scope.is_none_or(|wanted| wanted == scope),
                "the control plane in namespace {namespace:?} has scope {scope:?}, which cannot change; leave out --scope, or run `kubefedctl uninstall` first"
            );
            new.scope = scope;
            new.stored_gates = config
                .spec
                .feature_gates
                .iter()
                .map(|gate| gate.name.clone())
                .collect();
        }
        for other in stored.neighbours.iter().filter(|_| stored.config.is_none()) {
            let there = &other.metadata.namespace;
            match (new.scope, other.spec.scope) {
                (Scope::Cluster, Scope::Cluster) => bail!(
                    "the control plane in namespace {there:?} already federates all of cluster {:?}; to upgrade it, add --kubefed-namespace {there}",
                    host.name()
                ),
                (Scope::Namespaced, Scope::Namespaced) => {}
                _ => session.ui.warn(format_args!(
                    "this control plane and the one in namespace {there:?} will act on the same objects; run only one of their controllers"
                )),
            }
        }

        // The account is written after the types. With it there, a default type that is missing was disabled on purpose.
        let account: Option<Partial> = host
            .api(&kinds::SERVICE_ACCOUNT, namespace)
            .get(rbac::SERVICE_ACCOUNT)
            .await?;
        let complete = account.is_some() && stored.config.is_some();
        new.types.retain(|(default, _)| {
            let undefined = stored
                .undefined_types
                .iter()
                .any(|kind| kind.federated == default.federated);
            let enabled = stored
                .types
                .iter()
                .any(|(kind, _)| kind.name() == default.name());
            undefined || !(complete || enabled)
        });
        for kind in &stored.undefined_types {
            if !new
                .types
                .iter()
                .any(|(default, _)| default.federated == kind.federated)
            {
                let name = kind.name();
                session.ui.warn(format_args!(
                    "type {name} has no federated CRD; run `kubefedctl enable {name}`"
                ));
            }
        }
        new.types.extend(
            stored
                .types
                .iter()
                .map(|(kind, crd)| (kind.clone(), crds::refreshed(kind, crd))),
        );
        Ok(())
    }

    async fn advise(&self, host: &Cluster, session: &Session) -> Result<()> {
        let namespace = session.system_namespace();
        let deployed: Option<Partial> = host
            .api(&kinds::DEPLOYMENT, namespace)
            .get(deployment::NAME)
            .await?;
        let flag = session
            .options
            .system_namespace
            .as_ref()
            .map(|_| format!(" --kubefed-namespace {namespace}"));
        session.ui.note(match deployed {
            Some(_) => format!("Follow the controller: kubectl -n {namespace} rollout status deployment/{}", deployment::NAME),
            None => format!(
                "Nothing propagates without a controller. Unless one runs, start `kubefedctl controller{}` against this host, or deploy one with `kubefedctl init{0} --image IMAGE`.",
                flag.unwrap_or_default()
            ),
        });
        Ok(())
    }
}

/// A CRD that is being deleted can be written, and goes all the same.
async fn refuse_terminating_crds(host: &Cluster, installation: &Installation) -> Result<()> {
    let own: Vec<_> = installation
        .definitions()
        .into_iter()
        .map(|part| part.key.name)
        .collect();
    let crds: Vec<Partial> = host.api(&kinds::CRD, None).metadata_only().list().await?;
    let mut terminating = Vec::new();
    for crd in crds
        .into_iter()
        .map(|crd| crd.metadata)
        .filter(Meta::is_terminating)
    {
        if own.contains(&crd.name)
            || definition(host, &crd.name)
                .await?
                .is_some_and(|it| crds::is_federated(&it))
        {
            terminating.push(crd.name);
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

pub(super) fn check_version(version: &str) -> Result<()> {
    let mut numbers = version
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit())
        .map(str::parse::<u32>);
    let (major, minor) = OLDEST_HOST;
    match (numbers.next(), numbers.next()) {
        (Some(Ok(found_major)), Some(Ok(found_minor)))
            if (found_major, found_minor) >= OLDEST_HOST =>
        {
            Ok(())
        }
        _ => bail!(
            "it runs Kubernetes {version}, and a host needs {major}.{minor} or later; upgrade it, or join it as a member of a newer host"
        ),
    }
}

/// The parts that need a write. The server tries each one that it can judge before the CRDs are up to date.
async fn rehearse(host: &Cluster, installation: &Installation) -> Result<Vec<(Part, Outcome)>> {
    let tried = stream::iter(installation.parts()).map(|part| async move {
        let is_setting = [kinds::CONFIG, kinds::TYPE_CONFIG].contains(&part.resource);
        let outcome = if is_setting {
            part.compare(host).await
        } else {
            part.apply(host, true).await
        };
        outcome.map(|outcome| (part, outcome))
    });
    let mut outcomes: Vec<_> = tried
        .buffered(CONCURRENT_WRITES)
        .try_collect()
        .await
        .context("nothing was changed")?;
    outcomes.retain(|(_, outcome)| *outcome != Outcome::Unchanged);
    Ok(outcomes)
}

async fn install(host: &Cluster, installation: &Installation, session: &Session) -> Result<()> {
    let write = async |parts: &[Part], concurrent| {
        let writes = stream::iter(parts)
            .map(|part| async move { anyhow::Ok((part, part.apply(host, false).await?)) });
        let mut written = writes.buffered(concurrent);
        while let Some((part, outcome)) = written.try_next().await? {
            match outcome {
                Outcome::Unchanged => tracing::debug!("{part} {outcome}"),
                _ => session.ui.result(format_args!("{part} {outcome}"))?,
            }
        }
        anyhow::Ok(())
    };
    let definitions = installation.definitions();
    write(&definitions, CONCURRENT_WRITES).await?;
    let deadline = Instant::now() + session.timeout_or(SERVING_TIMEOUT);
    for part in definitions
        .iter()
        .filter(|part| part.resource == kinds::CRD)
    {
        wait_until_served(
            host,
            part,
            deadline.saturating_duration_since(Instant::now()),
        )
        .await?;
    }
    write(&installation.settings(), CONCURRENT_WRITES).await?;
    write(&installation.access(), 1).await?;
    write(&installation.controller(), 1).await
}

/// Waits until clients can discover a CRD's type.
pub(super) async fn wait_until_served(
    host: &Cluster,
    part: &Part,
    patience: Duration,
) -> Result<()> {
    let wanted = crds::resource_of(&decode(&part.object)?);
    let served = wait_until(patience, async || Ok(host.serves(&wanted).await?)).await?;
    ensure!(
        served,
        "{part} is still not served; `kubectl describe crd {}` says why",
        part.key
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn a_host_needs_1_29() {
        for version in ["v1.29.0", "v1.30.4-eks-a737599", "v1.34.3+k3s1", "v2.0.0"] {
            assert!(check_version(version).is_ok(), "{version}");
        }
        for version in ["v1.28.15-gke.100", "v1.9.0", ""] {
            assert!(
                check_version(version)
                    .unwrap_err()
                    .to_string()
                    .contains("needs 1.29 or later"),
                "{version}"
            );
        }
    }
}
