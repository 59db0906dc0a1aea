//! Reading and editing the federated objects of a move.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    api::{federated::FederatedObject, type_config::FederatedType},
    cluster::{Api, Cluster, Ignored, retry_on_conflict},
    plan::{
        data::{
            edit::{Edit, Phase},
            object_name::ObjectName,
        },
        preview::Snapshot,
    },
};

/// The host's federated objects, by [`ObjectName`].
#[derive(Clone)]
pub struct Objects {
    pub host: Cluster,
    types: Vec<FederatedType>,
}

impl Objects {
    pub fn of(host: &Cluster, snapshot: &Snapshot) -> Self {
        Self {
            host: host.clone(),
            types: snapshot
                .collections
                .iter()
                .map(|collection| collection.kind.clone())
                .collect(),
        }
    }

    pub fn kind(&self, name: &ObjectName) -> Result<&FederatedType> {
        let kind = self.types.iter().find(|kind| kind.name() == name.kind);
        kind.with_context(|| {
            format!(
                "{0} is no longer federated; run `kubefedctl enable {0}`",
                name.kind
            )
        })
    }

    pub async fn get(&self, name: &ObjectName) -> Result<Option<FederatedObject>> {
        Ok(self.api(name)?.get(&name.name).await?)
    }

    /// Sends a merge patch, which holds only if the object is still the one that it was made from.
    pub async fn edit(
        &self,
        name: &ObjectName,
        patch: impl Fn(&FederatedObject) -> Result<Value>,
    ) -> Result<()> {
        retry_on_conflict(|| async {
            let Some(object) = self.get(name).await? else {
                return Ok(());
            };
            let mut patch = patch(&object)?;
            patch["metadata"]["resourceVersion"] = json!(object.metadata.resource_version);
            let edited = self.api(name)?.merge::<Ignored>(&name.name, &patch).await;
            edited
                .map(drop)
                .with_context(|| format!("cannot edit {name}"))
        })
        .await
    }

    pub async fn bring_to(&self, phase: Phase, edits: &[Edit]) -> Result<()> {
        for edit in edits {
            self.edit(&edit.object, |object| edit.patch(phase, object))
                .await?;
        }
        Ok(())
    }

    fn api(&self, name: &ObjectName) -> Result<Api> {
        Ok(self
            .host
            .api(&self.kind(name)?.federated, name.namespace.as_str()))
    }
}
