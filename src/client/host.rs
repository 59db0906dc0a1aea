//! Reading the host into a [`Snapshot`].

use std::sync::Arc;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;

use super::{Session, control_plane::ControlPlane, listed::Listed};
use crate::{
    api::{
        Partial, Resource, config::LeaderRecord, federated::FederatedObject, kinds, names,
        type_config::FederatedType, version::PropagatedVersion,
    },
    cluster::{self, Cluster},
    plan::{
        preview::{Collection, Snapshot},
        rollout::{Archive, View},
    },
};

pub const LISTS_AT_ONCE: usize = 8;

/// The kinds that say where and how federated objects go.
pub const RULE_KINDS: [Resource; 7] = [
    kinds::PREFERENCE,
    kinds::PROPAGATED_POLICY,
    kinds::OVERRIDE_POLICY,
    kinds::CLUSTER_PROPAGATED_POLICY,
    kinds::CLUSTER_OVERRIDE_POLICY,
    kinds::ROLLOUT_POLICY,
    kinds::CLUSTER_ROLLOUT_POLICY,
];

/// All that plans are made from, for one namespace or for all. A type that cannot be listed is marked as such.
pub async fn load(session: &Session, host: &Cluster, namespace: Option<&str>) -> Result<Snapshot> {
    let (snapshot, faults) = read(session, host, namespace).await?;
    for fault in faults {
        session.warn_once(fault);
    }
    Ok(snapshot)
}

/// The same for a command that acts on the plans. It fails if a policy or a preference cannot be read: a controller that
/// has read it before goes on with it, and so may move what looks undecided here.
pub async fn load_to_act(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    let (snapshot, faults) = read(session, host, namespace).await?;
    if let Some(fault) = faults.first() {
        bail!("{fault}; correct or delete it first");
    }
    Ok(snapshot)
}

/// With a line about each policy or preference that cannot be read.
async fn read(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<(Snapshot, Vec<String>)> {
    let mut snapshot = control_plane(session, host, namespace).await?;
    let namespace = snapshot.namespace.as_deref();
    let kinds = snapshot
        .collections
        .iter()
        .map(|collection| collection.kind.clone())
        .collect();
    let preference_kind = [kinds::PREFERENCE];
    let (collections, preferences, propagation, overrides, rollouts, archive) = futures::try_join!(
        collections(host, kinds, namespace, None),
        Listed::read(host, &preference_kind, namespace),
        policies(
            host,
            &snapshot,
            [kinds::PROPAGATED_POLICY, kinds::CLUSTER_PROPAGATED_POLICY]
        ),
        policies(
            host,
            &snapshot,
            [kinds::OVERRIDE_POLICY, kinds::CLUSTER_OVERRIDE_POLICY]
        ),
        policies(
            host,
            &snapshot,
            [kinds::ROLLOUT_POLICY, kinds::CLUSTER_ROLLOUT_POLICY]
        ),
        archive(host, &snapshot.system_namespace),
    )?;
    snapshot.collections = collections;
    snapshot.preferences = preferences.objects;
    snapshot.policies.propagation = propagation.objects;
    snapshot.policies.overrides = overrides.objects;
    snapshot.rollouts.policies = rollouts.objects;
    let unreadable_policies = [
        propagation.unreadable,
        overrides.unreadable,
        rollouts.unreadable,
    ];
    let mut faults = Vec::new();
    for rule in unreadable_policies
        .iter()
        .flatten()
        .chain(&preferences.unreadable)
    {
        faults.push(format!(
            "{} {} cannot be read: {}",
            rule.kind,
            rule.metadata.key(),
            rule.cause
        ));
    }
    let unreadable_policies = unreadable_policies.into_iter().flatten();
    snapshot.policies.unreadable = unreadable_policies
        .map(|policy| (policy.kind, policy.metadata))
        .collect();
    snapshot.rollouts.view = if archive.is_some() {
        View::Due
    } else {
        View::Hidden
    };
    let archive = archive.unwrap_or_default();
    snapshot.rollouts.ledgers = archive.ledgers;
    snapshot.rollouts.restart_key = archive.restart_key;
    snapshot.add_revived();
    if let Some(Collection {
        unlisted: Some(cause),
        ..
    }) = snapshot.namespaces()
    {
        bail!("nothing can be planned without the FederatedNamespaces: {cause}");
    }
    Ok((snapshot, faults))
}

/// The policies of a namespaced kind and of its cluster-scoped twin, which a namespaced control plane ignores.
async fn policies<T: DeserializeOwned>(
    host: &Cluster,
    snapshot: &Snapshot,
    kinds: [Resource; 2],
) -> Result<Listed<T>, cluster::Error> {
    let is_confined = snapshot
        .config
        .confinement(&snapshot.system_namespace)
        .is_some();
    let kinds = if is_confined { &kinds[..1] } else { &kinds };
    Listed::read(host, kinds, snapshot.namespace.as_deref()).await
}

/// What rollouts have stored; `None` if the user may not read it.
async fn archive(
    host: &Cluster,
    system_namespace: &str,
) -> Result<Option<Archive>, cluster::Error> {
    let secrets = host
        .api(&kinds::SECRET, system_namespace)
        .labelled(names::ROLLOUT);
    match secrets.list().await {
        Err(error) if error.is_forbidden() => Ok(None),
        listed => Ok(Some(Archive::read(&listed?))),
    }
}

/// The same as [`load`] with the PropagatedVersions, which spare a comparison most of its dry runs.
pub async fn load_with_versions(
    session: &Session,
    host: &Cluster,
    namespace: Option<&str>,
) -> Result<Snapshot> {
    let mut snapshot = load(session, host, namespace).await?;
    let namespace = snapshot.namespace.as_deref();
    let mut kinds = vec![kinds::PROPAGATED_VERSION];
    if namespace.is_none() {
        kinds.push(kinds::CLUSTER_PROPAGATED_VERSION);
    }
    for kind in &kinds {
        let add = |page: Vec<PropagatedVersion>| {
            let records = page
                .into_iter()
                .filter_map(|record| Some((record.metadata.key(), record.status?)));
            snapshot.versions.extend(records);
        };
        match host.api(kind, namespace).list_pages(add).await {
            Ok(_) => {}
            Err(error) if error.is_unreachable() => return Err(error.into()),
            Err(error) => tracing::debug!("every copy needs a dry run: {error}"),
        }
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
    let config = plane.config.spec;
    let system_namespace = session.system_namespace();
    let confinement = config.confinement(system_namespace);
    if let Some((asked, only)) = namespace.zip(confinement)
        && asked != only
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
        collections: plane.types.into_iter().map(Collection::empty).collect(),
        ..Snapshot::default()
    })
}

/// The record on the controller's lock; empty if there is none.
pub async fn leader(host: &Cluster, snapshot: &Snapshot) -> Result<LeaderRecord, cluster::Error> {
    let kind = snapshot.config.leader_elect.resource_lock.resource();
    let api = host.api(&kind, snapshot.system_namespace.as_str());
    let lock: Option<Partial> = api.get(names::LEADER_LOCK).await?;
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
    let lists: Vec<_> = kinds
        .into_iter()
        .map(|kind| collection(host, kind, namespace, selector))
        .collect();
    stream::iter(lists)
        .buffered(LISTS_AT_ONCE)
        .try_collect()
        .await
}

async fn collection(
    host: &Cluster,
    kind: FederatedType,
    namespace: Option<&str>,
    selector: Option<&str>,
) -> Result<Collection, cluster::Error> {
    let mut collection = Collection::empty(kind);
    if namespace.is_some() && !collection.kind.federated.namespaced {
        return Ok(collection);
    }
    let mut api = host.api(&collection.kind.federated, namespace);
    if let Some(selector) = selector {
        api = api.labelled(selector);
    }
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
}
