//! Reading the host into a [`Snapshot`].

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Session, control_plane::ControlPlane};
use crate::{
    api::{Partial, Resource, config::LeaderRecord, kinds, names, version::PropagatedVersion},
    cluster::{self, Cluster},
    copies::host::fill,
    plan::preview::{Collection, Snapshot},
};

pub use crate::copies::host::{LISTS_AT_ONCE, collections};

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
    let faults = fill(host, &mut snapshot).await?;
    Ok((snapshot, faults))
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
