//! Reading and editing the federated objects of a move.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    api::{
        Meta, data::DataStatus, duration::GoDuration, federated::FederatedObject,
        type_config::FederatedType,
    },
    cluster::{Api, Cluster, Ignored, retry_on_conflict, waiting::until},
    plan::{
        data::{edit::Phase, object_name::ObjectName, relocation::Relocation},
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
            self.patch_unchanged(name, &object.metadata, patch(&object)?)
                .await
        })
        .await
    }

    /// It is a conflict if the object has changed since it was read.
    pub async fn patch_unchanged(
        &self,
        name: &ObjectName,
        read: &Meta,
        mut patch: Value,
    ) -> Result<()> {
        patch["metadata"]["resourceVersion"] = json!(read.resource_version);
        let edited = self.api(name)?.merge::<Ignored>(&name.name, &patch).await;
        edited
            .map(drop)
            .with_context(|| format!("cannot edit {name}"))
    }

    pub async fn annotate(&self, name: &ObjectName, annotations: Value) -> Result<()> {
        self.edit(name, |_| {
            Ok(json!({"metadata": {"annotations": annotations}}))
        })
        .await
    }

    pub async fn bring_to(&self, phase: Phase, relocation: &Relocation) -> Result<()> {
        for edit in &relocation.edits {
            self.edit(&edit.object, |object| {
                edit.patch(phase, &relocation.to, object)
            })
            .await?;
        }
        Ok(())
    }

    /// Waits until the controller says something of the data of each workload.
    pub async fn wait_for_controller(
        &self,
        workloads: &[ObjectName],
        patience: Duration,
        holds: impl Fn(&DataStatus) -> bool,
    ) -> Result<()> {
        for name in workloads {
            let has_answered = || async {
                let object = self.get(name).await?;
                let object = object.with_context(|| format!("{name} has been deleted"))?;
                Ok(object.propagation().is_some()
                    && object.status.data.is_some_and(|data| holds(&data)))
            };
            ensure!(
                until(patience, has_answered).await?,
                "the controller did not act on {name} within {}; check with `kubefedctl status` that it runs, and that it is of this version",
                GoDuration(patience)
            );
        }
        Ok(())
    }

    fn api(&self, name: &ObjectName) -> Result<Api> {
        Ok(self
            .host
            .api(&self.kind(name)?.federated, name.namespace.as_str()))
    }
}
