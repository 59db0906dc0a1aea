//! `pause` and `resume`: an annotation on federated objects or on a member, which the controller obeys.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::acknowledgement;
use crate::{
    api::{Meta, Partial, Resource, derived_name::federated_name, kinds, names},
    client::{
        Session,
        types::{
            application::{app_name, require_record},
            control_plane::ControlPlane,
            lookup,
        },
    },
    cluster::Cluster,
};

const WRITES_AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubefedctl pause deployment web -n shop --reason 'incident 4711'
  kubefedctl pause -n shop -l team=checkout
  kubefedctl pause --app shop -n shop
  kubefedctl pause --all
  kubefedctl pause --cluster eu --reason 'upgrade to 1.34'

It returns once the leading controller has acknowledged the pause. If --timeout (30s) passes first, it exits 1,
and the pause stays stored.")]
pub struct PauseArgs {
    #[command(flatten)]
    targets: Targets,
    /// Why; shown in the status of what is paused
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubefedctl resume deployment web -n shop
  kubefedctl resume --all
  kubefedctl resume --cluster eu")]
pub struct ResumeArgs {
    #[command(flatten)]
    targets: Targets,
}

#[derive(clap::Args)]
struct Targets {
    /// A federated type or its target; without it, every type
    #[arg(value_name = "TYPE")]
    kind: Option<String>,
    /// Objects of that type; without any, all that -n, -l or --all choose
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "all"])]
    names: Vec<String>,
    /// Only objects in this namespace [default: the context's for a NAME, else every namespace]
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Only federated objects with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The objects of this application, which is in -n or else the context's namespace
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with_all = ["names", "selector", "all", "cluster"])]
    app: Option<String>,
    /// Every federated object
    #[arg(long)]
    all: bool,
    /// Members, in place of objects
    #[arg(long, value_name = "MEMBER", value_delimiter = ',', conflicts_with_all = ["kind", "namespace", "selector", "all"])]
    cluster: Vec<String>,
}

pub async fn pause(args: PauseArgs, session: &Session) -> Result<ExitCode> {
    set(session, args.targets, true, args.reason.as_deref()).await
}

pub async fn resume(args: ResumeArgs, session: &Session) -> Result<ExitCode> {
    set(session, args.targets, false, None).await
}

async fn set(
    session: &Session,
    targets: Targets,
    paused: bool,
    reason: Option<&str>,
) -> Result<ExitCode> {
    let chooses_many = targets.all
        || targets.app.is_some()
        || targets.namespace.is_some()
        || targets.selector.is_some();
    ensure!(
        chooses_many || !targets.names.is_empty() || !targets.cluster.is_empty(),
        "nothing was chosen; give TYPE NAME, -n, -l, --app, --all or --cluster"
    );
    let host = session.host().await?;
    let chosen = targets.find(session, &host).await?;
    ensure!(
        !chosen.is_empty() || targets.all,
        "no federated object matches; check TYPE, -n and -l"
    );
    let patch = json!({"metadata": {"annotations": {names::PAUSED: paused.then_some("true"), names::PAUSE_REASON: reason,
 names::PAUSED_AT: paused.then(Timestamp::now), names::PAUSE_ACKNOWLEDGED: null}}});
    let (host, patch, dry_run) = (&host, &patch, session.options.dry_run);
    let writes = chosen.iter().map(|(kind, object)| async move {
        let is_so =
            object.paused().is_some() == paused && (reason.is_none() || object.paused() == reason);
        let mut stored = object.clone();
        if !is_so && !dry_run {
            let write = host.api(kind, object.namespace.as_str());
            stored = write
                .merge::<Partial>(&object.name, patch)
                .await
                .with_context(|| {
                    format!(
                        "cannot annotate {} {}; run this again to finish",
                        kind.kind,
                        object.key()
                    )
                })?
                .metadata;
        }
        let outcome = match (is_so, paused) {
            (true, _) => "unchanged",
            (false, true) => "paused",
            (false, false) => "resumed",
        };
        let line = format!(
            "{} {} {}",
            kind.kind,
            object.key(),
            session.outcome(outcome)
        );
        anyhow::Ok((line, (kind.clone(), stored)))
    });
    let mut writes = stream::iter(writes).buffered(WRITES_AT_ONCE);
    let mut stored = Vec::new();
    while let Some((line, object)) = writes.try_next().await? {
        session.ui.result(line)?;
        stored.push(object);
    }
    if paused && !dry_run {
        acknowledgement::wait(session, host, stored).await?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Targets {
    async fn find(&self, session: &Session, host: &Cluster) -> Result<Vec<(Resource, Meta)>> {
        let plane = ControlPlane::as_far_as_allowed(session, host).await?;
        if !self.cluster.is_empty() {
            return named(
                host,
                &kinds::MEMBER,
                session.system_namespace(),
                &self.cluster,
            )
            .await;
        }
        let is_tenant = plane.members.is_none();
        let kinds = match &self.kind {
            Some(name) => vec![lookup::federated_type(session, host, name).await?],
            // A tenant may read their FederatedNamespace, and not write it.
            None => Vec::from_iter(
                plane
                    .types
                    .iter()
                    .filter(|it| !is_tenant || !it.is_namespaces())
                    .cloned(),
            ),
        };
        let record = match &self.app {
            Some(name) => Some(require_record(host, self.namespace.as_deref(), name).await?),
            None => None,
        };
        let (namespace, selector) = match &record {
            Some(record) => (record.only_namespace(&plane.types), record.app.selector()),
            None => (
                self.namespace.as_deref(),
                self.selector.clone().unwrap_or_default(),
            ),
        };
        let namespace = namespace.or(plane.config.spec.confinement(session.system_namespace()));
        let is_in_app =
            |kind: &Resource, object: &Meta| record.as_ref().is_none_or(|it| it.owns(kind, object));

        let mut found = Vec::new();
        for kind in kinds {
            if !self.names.is_empty() {
                for name in &self.names {
                    let own = kind.is_namespaces().then_some(name.as_str());
                    let namespace = self
                        .namespace
                        .as_deref()
                        .or(own)
                        .unwrap_or(host.default_namespace());
                    found.extend(
                        named(host, &kind.federated, namespace, std::slice::from_ref(name)).await?,
                    );
                }
                continue;
            }
            let is_in_reach = kind.federated.namespaced || namespace.is_none();
            if !is_in_reach
                || record
                    .as_ref()
                    .is_some_and(|it| !it.has_kind(&kind.federated))
            {
                continue;
            }
            let api = host
                .api(&kind.federated, namespace)
                .metadata_only()
                .labelled(&selector);
            let objects: Vec<Partial> = match api.list().await {
                // A tenant's objects are of the types that they may use.
                Err(error)
                    if error.is_forbidden()
                        && is_tenant
                        && namespace.is_some()
                        && self.kind.is_none() =>
                {
                    continue;
                }
                listed => listed?,
            };
            let objects = objects
                .into_iter()
                .map(|it| (kind.federated.clone(), it.metadata));
            found.extend(objects.filter(|(kind, object)| is_in_app(kind, object)));
        }
        Ok(found)
    }
}

async fn named(
    host: &Cluster,
    kind: &Resource,
    namespace: &str,
    names: &[String],
) -> Result<Vec<(Resource, Meta)>> {
    let mut found = Vec::new();
    for name in names {
        let object: Option<Partial> = host
            .api(kind, namespace)
            .metadata_only()
            .get(&federated_name(name))
            .await?;
        let place = if kind.namespaced {
            format!(" in namespace {namespace:?}")
        } else {
            String::new()
        };
        let object = object.with_context(|| {
            format!(
                "there is no {} {name:?}{place}; `kubectl get {kind} -A` lists them",
                kind.kind
            )
        })?;
        found.push((kind.clone(), object.metadata));
    }
    Ok(found)
}
