//! Making a federated object say by itself where a move has taken it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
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
    classes: &BTreeMap<String, String>,
) -> Result<()> {
    let Some(patch) = relocation.conclusion(planned, classes)? else {
        return Ok(());
    };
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
        json_patch::merge(&mut object, &patch);
        objects.replace::<Ignored>(&metadata.name, &object).await?;
        Ok(())
    })
    .await
}
