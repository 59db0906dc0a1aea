//! Making a federated object say by itself where a move has taken it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    api::{
        moves::{Move, ObjectName},
        names,
    },
    cluster::{Cluster, Ignored, retry_on_conflict},
    plan::{
        data::{refusals::Unobserved, relocation::Relocation},
        preview::Planned,
    },
};

/// It fails if the object's spec has changed since it was planned, and can be repeated with a new plan.
pub async fn conclude(
    host: &Cluster,
    relocation: &Relocation,
    planned: &Planned<'_>,
    stored: &Move,
) -> Result<()> {
    let metadata = &planned.object.metadata;
    let patch = relocation.conclusion(planned, &stored.spec.storage_classes)?;
    let mut patch = patch.unwrap_or_default();
    if stored.names_by_app(metadata)
        && let Some(note) = relocation.note_for_the_app(planned, &stored.metadata.uid)?
    {
        patch["metadata"]["annotations"][names::MOVED_WITH_APP] = json!(note).to_string().into();
    }
    if patch.is_null() {
        return Ok(());
    }
    edit(host, planned, &patch).await
}

/// Keeps an object with a workload's data for as long as that has failed over.
pub async fn tie(host: &Cluster, follower: &Planned<'_>, workload: &ObjectName) -> Result<()> {
    let leader = format!("{}/{}", workload.kind, workload.key());
    if follower.object.metadata.annotation(names::FAILS_OVER_WITH) == Some(&leader) {
        return Ok(());
    }
    let patch = json!({"metadata": {"annotations": {names::FAILS_OVER_WITH: leader}}});
    edit(host, follower, &patch).await
}

async fn edit(host: &Cluster, planned: &Planned<'_>, patch: &Value) -> Result<()> {
    let metadata = &planned.object.metadata;
    let objects = host.api(&planned.kind.federated, metadata.namespace.as_str());
    // The controller may not patch, and a snapshot has only a part of each object.
    retry_on_conflict(|| async {
        let Some(mut object) = objects.get::<Value>(&metadata.name).await? else {
            return Ok(());
        };
        ensure!(
            object["metadata"]["generation"] == metadata.generation,
            Unobserved
        );
        json_patch::merge(&mut object, patch);
        objects.replace::<Ignored>(&metadata.name, &object).await?;
        Ok(())
    })
    .await
}
