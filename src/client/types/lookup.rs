//! From the TYPE that a user typed to a type of the host.

use anyhow::{Result, bail};

use crate::{
    api::{
        Resource, kinds,
        type_config::{FederatedType, TypeConfig},
    },
    client::{Session, control_plane::ControlPlane},
    cluster::Cluster,
    plan::wrapping::{Catalog, KnownType, Unresolved},
};

/// A type that the host serves, and does not federate.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not enabled for federation; run `kubefedctl enable {0}`")]
pub struct NotEnabled(pub Resource);

/// What the host serves, with a warning for the groups that did not answer.
pub async fn catalog(session: &Session, host: &Cluster) -> Result<Catalog> {
    let discovery = host.discover().await?;
    if !discovery.failed.is_empty() {
        session.warn(format_args!(
            "cluster {:?} did not answer for {}, so those types are left out; see `kubectl get apiservices`",
            host.name(),
            discovery.failed.join(", ")
        ));
    }
    Ok(Catalog::served(discovery.types))
}

/// The type that a name means. On a terminal, the user picks among several.
pub fn served_type(
    session: &Session,
    catalog: &Catalog,
    name: &str,
    version: Option<&str>,
) -> Result<KnownType> {
    match catalog.resolve(name, version) {
        Ok(known) => Ok(known.clone()),
        Err(Unresolved::Unknown { .. })
            if version.is_some() && catalog.matching(name).next().is_some() =>
        {
            let served: Vec<_> = catalog
                .matching(name)
                .map(|known| known.resource.api_version())
                .collect();
            bail!(
                "{name:?} is not served in version {:?}; use one of: {}",
                version.unwrap_or_default(),
                served.join(", ")
            )
        }
        Err(unresolved) => Ok(catalog
            .resolve(&choose(session, unresolved)?, version)?
            .clone()),
    }
}

/// The host's federated type for a name, be it the target's (`deploy`) or the federated type's (`fdeploy`).
pub async fn federated_type(
    session: &Session,
    host: &Cluster,
    name: &str,
) -> Result<FederatedType> {
    let (catalog, ControlPlane { types, .. }) = futures::try_join!(
        catalog(session, host),
        ControlPlane::as_far_as_allowed(session, host)
    )?;
    if let Some(found) = configured_type(session, &catalog, &types, name)? {
        return Ok(found);
    }

    let target = served_type(session, &catalog, name, None)?.resource;
    Err(NotEnabled(target).into())
}

/// The host's federated types; none if it has no control plane, or the user may not see it.
pub async fn readable_types(session: &Session, host: &Cluster) -> Result<Vec<FederatedType>> {
    match host
        .api(&kinds::TYPE_CONFIG, session.system_namespace())
        .list::<TypeConfig>()
        .await
    {
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(Vec::new()),
        configs => Ok(configs?.iter().map(FederatedType::from).collect()),
    }
}

/// The one of `types` that a name means, if any.
pub fn configured_type(
    session: &Session,
    catalog: &Catalog,
    types: &[FederatedType],
    name: &str,
) -> Result<Option<FederatedType>> {
    // `services` must not come to mean another group's type just because the core one is not enabled.
    if let Ok(KnownType { resource, .. }) = catalog.resolve(name, None) {
        return Ok(types
            .iter()
            .find(|kind| kind.target.is(resource) || kind.federated.is(resource))
            .cloned());
    }
    match catalog.federated(types, name) {
        Ok(found) => Ok(Some(found.clone())),
        Err(Unresolved::Unknown { .. }) => Ok(None),
        Err(ambiguous) => Ok(Some(
            catalog
                .federated(types, &choose(session, ambiguous)?)?
                .clone(),
        )),
    }
}

/// A full name in place of an ambiguous one, or the error.
fn choose(session: &Session, unresolved: Unresolved) -> Result<String> {
    match &unresolved {
        Unresolved::Unknown { .. } => {
            bail!("{unresolved} `kubectl api-resources` lists the host's types")
        }
        Unresolved::Ambiguous { name, candidates } => {
            let picked = session
                .audience
                .choose(&format!("Which type is {name:?}?"), candidates)?;
            picked
                .and_then(|index| candidates.get(index).cloned())
                .ok_or_else(|| unresolved.into())
        }
    }
}
