//! The system namespace in a member, which goes only if `join` made it and nothing else is in it.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use serde_json::json;

use super::{
    account::TOKEN_OWNER,
    changes::{Change, Slot},
};
use crate::{
    api::{Meta, Partial, Resource, duration::GoDuration, epoch, kinds},
    cluster::{Cluster, Ignored, waiting::until_some},
};

const MADE_BY_JOIN: &str = "kubefed.io/created-by-join";
const PARALLEL_LISTS: usize = 8;

/// The change that makes the namespace, unless it is there. One that is being deleted is waited out.
pub async fn wanted(member: &Cluster, name: &str, patience: Duration) -> Result<Option<Change>> {
    let settled = until_some(patience, || async {
        let slot = Slot::read(member, &kinds::NAMESPACE, "", name).await?;
        Ok((!slot.metadata.is_terminating()).then_some(slot))
    });
    let slot = settled.await?.with_context(|| {
        format!(
            "namespace {name:?} in cluster {:?} is still being deleted after {}; join again when it has gone",
            member.name(),
            GoDuration(patience)
        )
    })?;
    if slot.live.is_some() {
        return Ok(None);
    }
    let mark = json!({"metadata": {"annotations": {MADE_BY_JOIN: "true"}}});
    Ok(Some(slot.with(mark)))
}

/// Another join may get there first, which does as well.
pub async fn create(wanted: &Change) -> Result<()> {
    tracing::debug!("create {}", wanted.slot);
    let namespaces = wanted.slot.api();
    match namespaces.create::<Ignored>(&wanted.manifest()).await {
        Err(error) if !error.is_already_exists() => Err(error.into()),
        _ => Ok(()),
    }
}

/// The namespace, if `join` made it and nothing has claimed it since.
pub async fn made_by_join(member: &Cluster, name: &str) -> Result<Option<Slot>> {
    let slot = Slot::read(member, &kinds::NAMESPACE, "", name).await?;
    let meta = &slot.metadata;
    Ok((meta.flag(MADE_BY_JOIN) && !meta.is_terminating() && !meta.is_managed()).then_some(slot))
}

/// Deletes the namespace if `join` made it and it is empty. If it is not empty, says why it stays.
pub async fn remove_if_unused(member: &Cluster, name: &str) -> Result<Option<String>> {
    let Some(slot) = made_by_join(member, name).await? else {
        return Ok(None);
    };
    let discovery = member.discover().await?;
    if let Some(silent) = discovery.failed.first() {
        return Ok(Some(format!(
            "{slot} stays, since {silent} did not answer and may have objects in it"
        )));
    }
    let mut types: Vec<Resource> = Vec::new();
    for resource in discovery.types.into_iter().filter_map(stored_in_namespaces) {
        if !types.iter().any(|seen| seen.is(&resource)) {
            types.push(resource);
        }
    }
    let list = |resource: Resource| async move {
        let api = member.api(&resource, name).metadata_only();
        anyhow::Ok((api.list::<Partial>().await?, resource))
    };
    let mut listings = stream::iter(types).map(list).buffered(PARALLEL_LISTS);
    while let Some((objects, resource)) = listings.try_next().await? {
        if let Some(other) = objects
            .iter()
            .find(|object| !comes_with_a_namespace(&resource, &object.metadata))
        {
            return Ok(Some(format!(
                "{slot} stays, since it holds {} {}",
                resource.kind, other.metadata.name
            )));
        }
    }
    tracing::debug!("delete {slot}");
    slot.api().delete(&slot.metadata).await?;
    Ok(None)
}

fn stored_in_namespaces(served: APIResource) -> Option<Resource> {
    let allows = |verb: &str| served.verbs.iter().any(|allowed| allowed == verb);
    (served.namespaced && allows("list") && allows("delete")).then_some(Resource {
        group: served.group.unwrap_or_default().into(),
        version: served.version.unwrap_or_default().into(),
        kind: served.kind.into(),
        plural: served.name.into(),
        namespaced: true,
    })
}

fn comes_with_a_namespace(resource: &Resource, object: &Meta) -> bool {
    match (&*resource.group, &*resource.kind) {
        ("" | "events.k8s.io", "Event") => true,
        ("", "ServiceAccount") => object.name == "default",
        ("", "ConfigMap") => {
            object.name == "kube-root-ca.crt" || object.name.starts_with(epoch::MARKER_PREFIX)
        }
        // A token goes with its ServiceAccount. Before Kubernetes 1.24, each is given one unasked.
        ("", "Secret") => object.annotation(TOKEN_OWNER).is_some(),
        _ => false,
    }
}
