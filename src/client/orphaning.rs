//! `orphaning-deletion`: whether an object's copies outlive it.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use crate::{
    api::{ObjectKey, Partial, Resource, derived_name::federated_name, names},
    client::{Session, types::lookup},
    cluster::{Cluster, Ignored},
};

/// One federated object, as a user names it.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The federated type, or the type that it wraps.
    pub kind: String,
    pub name: String,
    /// In place of the context's.
    pub namespace: Option<String>,
}

/// Whether an object's copies stay when it is deleted.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub orphans: bool,
    pub changed: bool,
}

/// Sets whether the copies stay, or with `None` only tells.
pub async fn orphaning(
    session: &Session,
    subject: &Subject,
    wanted: Option<bool>,
) -> Result<Report> {
    let host = session.host().await?;
    let resource = federated_resource(session, &host, &subject.kind).await?;
    let namespace = match &subject.namespace {
        _ if !resource.namespaced => "",
        Some(namespace) => namespace,
        None if resource.kind == "FederatedNamespace" => &subject.name,
        None => host.default_namespace(),
    };
    let key = ObjectKey::new(namespace, &subject.name);
    let api = host
        .api(&resource, namespace)
        .metadata_only()
        .dry_run(session.options.dry_run);
    let stored_name = if resource.kind.starts_with("Federated") {
        federated_name(&subject.name)
    } else {
        subject.name.as_str().into()
    };
    let object: Option<Partial> = api.get(&stored_name).await?;
    let object = object.with_context(|| {
        format!(
            "cluster {:?} has no {} \"{key}\"; check the name and --namespace",
            host.name(),
            resource.kind
        )
    })?;
    let before = object.metadata.flag(names::ORPHAN);
    let orphans = wanted.unwrap_or(before);
    if orphans != before {
        let patch =
            json!({"metadata": {"annotations": {names::ORPHAN: orphans.then_some("true")}}});
        api.merge::<Ignored>(&object.metadata.name, &patch).await?;
    }
    Ok(Report {
        kind: resource.kind.to_string(),
        namespace: key.namespace,
        name: key.name,
        orphans,
        changed: orphans != before,
    })
}

async fn federated_resource(session: &Session, host: &Cluster, name: &str) -> Result<Resource> {
    let catalog = lookup::catalog(session, host).await?;
    // A tenant may be allowed its federated objects, but not the control plane's namespace.
    let configured = lookup::readable_types(session, host).await?;
    if let Some(kind) = lookup::configured_type(session, &catalog, &configured, name)? {
        return Ok(kind.federated);
    }
    let resource = lookup::served_type(session, &catalog, name, None)?.resource;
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
        session.warn(format_args!(
            "{resource}/{} might not be a federated resource",
            resource.version
        ));
    }
    Ok(resource)
}

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&Session, &Subject) = |session, subject| {
    fn is_send(_: impl Send) {}
    is_send(orphaning(session, subject, None));
};
