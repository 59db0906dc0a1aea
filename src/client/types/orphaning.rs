//! `orphaning-deletion`: whether an object's copies outlive it.

use anyhow::{Context, Result};
use serde_json::json;

use super::lookup;
use crate::{
    api::{ObjectKey, Partial, Resource, derived_name::federated_name, names},
    client::Session,
    cluster::{Cluster, Ignored},
};

/// Choose whether copies stay in members when their federated object is deleted
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Delete a federated object, and leave its copies running
  kubefedctl orphaning-deletion enable fdeploy web -n shop
  kubectl delete fdeploy web -n shop")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The object's namespace, in place of the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Keep the copies when the object is deleted
    #[command(after_help = "Examples:\n  kubefedctl orphaning-deletion enable fdeploy web -n shop")]
    Enable(Subject),
    /// Delete the copies with the object, as by default
    #[command(
        after_help = "Examples:\n  kubefedctl orphaning-deletion disable fdeploy web -n shop"
    )]
    Disable(Subject),
    /// Print Enabled or Disabled
    #[command(after_help = "Examples:\n  kubefedctl orphaning-deletion status fdeploy web -n shop")]
    Status(Subject),
}

#[derive(clap::Args)]
struct Subject {
    /// The federated type, such as fdeploy, or the type that it wraps
    #[arg(value_name = "TYPE")]
    kind: String,
    /// The federated object
    name: String,
}

impl Args {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (Subject { kind, name }, wanted) = match &self.action {
            Action::Enable(subject) => (subject, Some(true)),
            Action::Disable(subject) => (subject, Some(false)),
            Action::Status(subject) => (subject, None),
        };
        let host = session.host().await?;
        let resource = federated_resource(session, &host, kind).await?;
        let own = if resource.kind == "FederatedNamespace" {
            name
        } else {
            host.default_namespace()
        };
        let key = ObjectKey::new(
            if resource.namespaced {
                self.namespace.as_deref().unwrap_or(own)
            } else {
                ""
            },
            name,
        );
        let what = format!("{} \"{key}\"", resource.kind);
        let objects = host
            .api(&resource, key.namespace.as_str())
            .metadata_only()
            .dry_run(session.options.dry_run);
        let is_federated = resource.kind.starts_with("Federated");
        let stored_name = if is_federated {
            federated_name(name)
        } else {
            name.into()
        };
        let object: Option<Partial> = objects.get(&stored_name).await?;
        let object = object.with_context(|| {
            format!(
                "cluster {:?} has no {what}; check the name and --namespace",
                host.name()
            )
        })?;
        let orphans = object.metadata.flag(names::ORPHAN);
        let Some(wanted) = wanted else {
            return session
                .ui
                .result(if orphans { "Enabled" } else { "Disabled" });
        };
        if wanted != orphans {
            objects
                .merge::<Ignored>(
                    &object.metadata.name, &json!({"metadata": {"annotations": {names::ORPHAN: wanted.then_some("true")}}}),
                )
                .await?;
            if session.options.dry_run {
                let verb = if wanted { "set" } else { "remove" };
                session.ui.note(format_args!(
                    "Would {verb} the annotation {} on {what} (dry run)",
                    names::ORPHAN
                ));
            }
        }
        Ok(())
    }
}

async fn federated_resource(session: &Session, host: &Cluster, name: &str) -> Result<Resource> {
    let (ui, catalog) = (&session.ui, lookup::catalog(&session.ui, host).await?);
    // A tenant may be allowed its federated objects, but not the control plane's namespace.
    let configured = lookup::readable_types(session, host).await?;
    if let Some(kind) = lookup::configured_type(ui, &catalog, &configured, name)? {
        return Ok(kind.federated);
    }
    let resource = lookup::served_type(ui, &catalog, name, None)?.resource;
    // `federate` leaves the plain object in the host, and an annotation on that would protect nothing.
    if let Some(wrapper) = catalog.of_kind(
        names::DEFAULT_FEDERATED_GROUP,
        &format!("Federated{}", resource.kind),
    ) && catalog
        .resolve(&resource.kind, None)
        .is_ok_and(|usual| usual.resource.is(&resource))
    {
        return Ok(wrapper.resource.clone());
    }
    if !resource.kind.starts_with("Federated") || resource.group != names::DEFAULT_FEDERATED_GROUP {
        ui.warn(format_args!(
            "{resource}/{} might not be a federated resource",
            resource.version
        ));
    }
    Ok(resource)
}
