//! Reading the host into a [`Snapshot`].

use std::sync::Arc;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;

use crate::{
    api::{
        Partial, Resource, config::LeaderRecord, federated::FederatedObject, kinds, names,
        type_config::FederatedType, version::PropagatedVersion,
    },
    client::{Session, types::control_plane::ControlPlane},
    cluster::{self, Cluster},
    plan::{
        preview::{Collection, Snapshot},
        rollout::{Archive, Rollouts, View},
        scheduling::Policies,
    },
};

pub const LISTS_AT_ONCE: usize = 8;

/// All that plans are made from, for one namespace or for all. A type that cannot be listed is marked as such.
pub async fn load(session: &Session, host: &Cluster, namespace: Option<&str>) -> Result<Snapshot> {
    let mut snapshot = control_plane(session, host, namespace).await?;
    let namespace = snapshot.namespace.as_deref();
    let confined = snapshot
        .config
        .confinement(&snapshot.system_namespace)
        .is_some();
    let kinds = snapshot
        .collections
        .iter()
        .map(|collection| collection.kind.clone())
        .collect();
    let (collections, preferences, propagation, overrides) = futures::try_join!(
        collections(host, kinds, namespace, None),
        both_scopes(host, kinds::PREFERENCE, namespace, None),
        both_scopes(
            host,
            kinds::PROPAGATED_POLICY,
            namespace,
            (!confined).then_some(kinds::CLUSTER_PROPAGATED_POLICY)
        ),
        both_scopes(
            host,
            kinds::OVERRIDE_POLICY,
            namespace,
            (!confined).then_some(kinds::CLUSTER_OVERRIDE_POLICY)
        ),
    )?;
    (snapshot.collections, snapshot.preferences) = (collections, preferences);
    snapshot.policies = Policies {
        propagation,
        overrides,
        unreadable: Vec::new(),
    };
    snapshot.rollouts = rollouts(host, &snapshot, confined).await?;
    snapshot.add_revived();
    if let Some(cause) = snapshot
        .namespaces()
        .and_then(|namespaces| namespaces.unlisted.as_ref())
    {
        bail!("nothing can be planned without the FederatedNamespaces: {cause}");
    }
    Ok(snapshot)
}

async fn rollouts(host: &Cluster, snapshot: &Snapshot, is_confined: bool) -> Result<Rollouts> {
    let cluster_scoped = (!is_confined).then_some(kinds::CLUSTER_ROLLOUT_POLICY);
    let secrets = host
        .api(&kinds::SECRET, snapshot.system_namespace.as_str())
        .labelled(names::ROLLOUT);
    let (policies, secrets) = futures::join!(
        both_scopes(
            host,
            kinds::ROLLOUT_POLICY,
            snapshot.namespace.as_deref(),
            cluster_scoped
        ),
        secrets.list(),
    );
    let policies = match policies {
        // A role from before these kinds existed still serves for everything else.
        Err(error) if error.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    let (
        Archive {
            ledgers,
            restart_key,
        },
        view,
    ) = match secrets {
        Err(error) if error.is_forbidden() => (Archive::default(), View::Hidden),
        listed => (Archive::read(&listed?), View::Due),
    };
    Ok(Rollouts {
        policies,
        ledgers,
        restart_key,
        view,
        ..Rollouts::default()
    })
}

/// The same with the PropagatedVersions, which spare a comparison most of its dry runs.
pub async fn load_with_versions(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    let mut snapshot = load(session, host, namespace).await?;
    let namespace = snapshot.namespace.as_deref();
    let cluster_scoped = namespace
        .is_none()
        .then_some(kinds::CLUSTER_PROPAGATED_VERSION);
    match both_scopes::<PropagatedVersion>(
        host,
        kinds::PROPAGATED_VERSION,
        namespace,
        cluster_scoped,
    )
    .await
    {
        Ok(records) => {
            let records = records
                .into_iter()
                .filter_map(|record| Some((record.metadata.key(), record.status?)));
            snapshot.versions = records.collect();
        }
        Err(error) if error.is_unreachable() => return Err(error.into()),
        Err(error) => tracing::debug!("every copy needs a dry run: {error}"),
    }
    Ok(snapshot)
}

/// A snapshot of the configuration, the members and the types, without objects.
pub async fn control_plane(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    snapshot_of(session, ControlPlane::read(session, host).await?, namespace)
}

/// The same for a command that tenants run too. Theirs is of the context's namespace, unless they name another.
pub async fn visible_control_plane(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    let plane = ControlPlane::as_far_as_allowed(session, host).await?;
    let own = plane.members.is_none().then(|| host.default_namespace());
    snapshot_of(session, plane, namespace.or(own))
}

fn snapshot_of(
    session: &Session,
    plane: ControlPlane,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    let (config, types) = (plane.config.spec, plane.types);
    let system_namespace = session.system_namespace();
    let confinement = config.confinement(system_namespace);
    if let Some((asked, only)) = namespace
        .zip(confinement)
        .filter(|(asked, only)| asked != only)
    {
        bail!(
            "this control plane manages only the namespace {only:?}, not {asked:?}; check --kubefed-namespace"
        );
    }
    Ok(Snapshot {
        system_namespace: system_namespace.to_owned(),
        taken: crate::api::now(),
        namespace: namespace.or(confinement).map(str::to_owned),
        config,
        is_hidden: plane.members.is_none(),
        members: plane.members.into_iter().flatten().map(Arc::new).collect(),
        collections: types.into_iter().map(Collection::empty).collect(),
        ..Snapshot::default()
    })
}

/// The record on the controller's lock; empty if there is none.
pub async fn leader(host: &Cluster, snapshot: &Snapshot) -> Result<LeaderRecord, cluster::Error> {
    let kind = snapshot.config.leader_elect.resource_lock.resource();
    let lock: Option<Partial> = host
        .api(&kind, snapshot.system_namespace.as_str())
        .get(names::LEADER_LOCK)
        .await?;
    Ok(lock
        .and_then(|lock| LeaderRecord::on(&lock.metadata))
        .unwrap_or_default())
}

/// The federated objects of each type. With a namespace, the cluster-scoped types stay empty.
pub async fn collections(
    host: &Cluster,
    kinds: Vec<FederatedType>,
    namespace: Option<&str>,
    selector: Option<&str>,
) -> Result<Vec<Collection>, cluster::Error> {
    let lists = stream::iter(kinds).map(|kind| async move {
        let mut collection = Collection::empty(kind);
        if namespace.is_some() && !collection.kind.federated.namespaced {
            return Ok(collection);
        }
        let api = host.api(&collection.kind.federated, namespace);
        let api = if let Some(selector) = selector {
            api.labelled(selector)
        } else {
            api
        };
        let listed = api.list_pages(|page: Vec<FederatedObject>| {
            for mut object in page {
                // It repeats the spec, a Secret's values included.
                object.metadata.annotations.remove(names::LAST_APPLIED);
                collection.objects.insert(object.metadata.key(), object);
            }
        });
        match listed.await {
            Ok(_) => {}
            Err(error) if error.is_unreachable() || error.code() == Some(400) => return Err(error),
            Err(error) => {
                collection.objects.clear();
                collection.unlisted = Some(error);
            }
        }
        Ok(collection)
    });
    futures::TryStreamExt::try_collect(lists.buffered(LISTS_AT_ONCE)).await
}

async fn both_scopes<T: DeserializeOwned>(
    host: &Cluster,
    kind: Resource,
    namespace: Option<&str>,
    cluster_scoped: Option<Resource>,
) -> Result<Vec<T>, cluster::Error> {
    let mut all = host.api(&kind, namespace).list_served().await?;
    if let Some(kind) = cluster_scoped {
        all.extend(host.api(&kind, None).list_served().await?);
    }
    Ok(all)
}
