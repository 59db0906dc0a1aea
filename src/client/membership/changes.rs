//! Writes that are planned first, can be tried as a dry run, and can be undone.

use std::fmt;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::step::{Step, Target};
use crate::{
    api::{Meta, Partial, Resource, decode},
    cluster::{Api, Cluster, Error, Ignored},
};

/// An object as it stands in a cluster, or its absence.
#[derive(Clone)]
pub struct Slot {
    cluster: Cluster,
    pub resource: Resource,
    pub metadata: Meta,
    pub live: Option<Value>,
}

impl Slot {
    pub async fn read(
        cluster: &Cluster,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Self> {
        let live: Option<Value> = cluster.api(resource, namespace).get(name).await?;
        let metadata = match &live {
            Some(live) => decode(&live["metadata"])?,
            None => Meta::named(if resource.namespaced { namespace } else { "" }, name),
        };
        Ok(Self {
            cluster: cluster.clone(),
            resource: resource.clone(),
            metadata,
            live,
        })
    }

    pub fn api(&self) -> Api {
        self.cluster
            .api(&self.resource, self.metadata.namespace.as_str())
    }

    pub fn target(&self) -> Target {
        Target {
            cluster: Some(self.cluster.name().to_owned()),
            ..Target::new(&self.resource, &self.metadata)
        }
    }

    /// A top-level field of the live object, or null.
    pub fn field(&self, name: &str) -> &Value {
        self.live
            .as_ref()
            .and_then(|live| live.get(name))
            .unwrap_or(&Value::Null)
    }

    /// The change that gives the object these fields, which are a merge patch.
    pub fn with(self, fields: Value) -> Change {
        Change { slot: self, fields }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target().fmt(f)
    }
}

/// The fields that an object is to have.
#[derive(Clone)]
pub struct Change {
    pub slot: Slot,
    fields: Value,
}

impl Change {
    /// The object as it would be made from nothing.
    pub fn manifest(&self) -> Value {
        let Slot {
            resource, metadata, ..
        } = &self.slot;
        let metadata = Meta::named(&metadata.namespace, &metadata.name);
        merged(
            json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata}),
            &self.fields,
        )
    }

    /// `None` if the object is already as wanted.
    pub fn step(&self) -> Option<Step> {
        match &self.slot.live {
            None => Some(Step::Create(self.slot.target())),
            Some(live) if merged(live.clone(), &self.fields) == *live => None,
            Some(_) => Some(Step::Update(self.slot.target())),
        }
    }

    /// A binding's role cannot be edited.
    fn needs_recreating(&self) -> bool {
        self.slot.live.is_some()
            && self
                .fields
                .get("roleRef")
                .is_some_and(|role| role != self.slot.field("roleRef"))
    }

    /// Has the server judge the write, permissions included, and store nothing.
    pub async fn rehearse(&self) -> Result<()> {
        match self.send(self.slot.api().dry_run(true)).await {
            // Both come from an earlier step's being only a rehearsal too.
            Err(error) if error.is_not_found() || error.is_already_exists() => Ok(()),
            outcome => outcome.with_context(|| format!("cannot write {}", self.slot.resource.kind)),
        }
    }

    async fn send(&self, api: Api) -> Result<(), Error> {
        if self.step().is_none() {
            return Ok(());
        }
        if self.needs_recreating() {
            api.delete(&self.slot.metadata).await?;
        } else if self.slot.live.is_some() {
            return api
                .merge::<Ignored>(&self.slot.metadata.name, &self.fields)
                .await
                .map(drop);
        }
        api.create::<Ignored>(&self.manifest()).await.map(drop)
    }

    async fn undo(&self) -> Result<()> {
        let api = self.slot.api();
        let name = &self.slot.metadata.name;
        if let Some(before) = &self.slot.live
            && !self.needs_recreating()
        {
            api.merge::<Ignored>(name, &inverse(&self.fields, before))
                .await?;
            return Ok(());
        }
        if let Some(made) = api.get::<Partial>(name).await? {
            api.delete(&made.metadata).await?;
        }
        if let Some(before) = self.slot.live.clone() {
            let anew = json!({"metadata": {"resourceVersion": null, "uid": null}});
            api.create::<Ignored>(&merged(before, &anew)).await?;
        }
        Ok(())
    }
}

/// The end of a registration's use of an object.
pub enum Release {
    Delete(Slot),
    /// Others rely on it, so it only gets this merge patch.
    Leave(Slot, Value),
}

impl Release {
    pub fn step(&self) -> Step {
        match self {
            Self::Delete(slot) => Step::Delete(slot.target()),
            Self::Leave(slot, _) => Step::Leave(slot.target()),
        }
    }

    /// Has the server judge the write, and store nothing.
    pub async fn rehearse(&self) -> Result<()> {
        self.send(true).await
    }

    pub async fn apply(&self) -> Result<()> {
        tracing::debug!("{}", self.step());
        self.send(false).await
    }

    async fn send(&self, dry_run: bool) -> Result<()> {
        let (Self::Delete(slot) | Self::Leave(slot, _)) = self;
        let api = slot.api().dry_run(dry_run);
        let sent = match self {
            Self::Delete(_) => api.delete(&slot.metadata).await.map(drop),
            Self::Leave(_, patch) => api
                .merge::<Ignored>(&slot.metadata.name, patch)
                .await
                .map(drop),
        };
        sent.with_context(|| format!("cannot {}", self.step()))
    }
}

/// The changes made so far.
#[derive(Default)]
pub struct Journal(Vec<Change>);

impl Journal {
    pub async fn apply(&mut self, change: &Change) -> Result<()> {
        let Some(step) = change.step() else {
            return Ok(());
        };
        tracing::debug!("{step}");
        // Noted first, since a write whose reply is lost may have happened.
        self.0.push(change.clone());
        let sent = change.send(change.slot.api()).await;
        let was_refused = sent
            .as_ref()
            .is_err_and(|error| matches!(error.code(), Some(400..500)));
        if was_refused && !change.needs_recreating() {
            self.0.pop();
        }
        let verb = if change.slot.live.is_none() {
            "create"
        } else {
            "update"
        };
        sent.with_context(|| format!("cannot {verb} {}", change.slot.resource.kind))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Undoes them, the latest first, and describes what is left. It stops at a failure, since a change that stays
    /// may rely on earlier ones, as a stored token does on its Secret in the member.
    pub async fn undo(mut self) -> Vec<String> {
        while let Some(change) = self.0.pop() {
            tracing::debug!("undo the change to {}", change.slot);
            if let Err(error) = change.undo().await {
                let mut left = vec![format!("{} ({error:#})", change.slot)];
                left.extend(self.0.iter().rev().map(|earlier| earlier.slot.to_string()));
                return left;
            }
        }
        Vec::new()
    }
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// The merge patch that takes back `patch`.
fn inverse(patch: &Value, before: &Value) -> Value {
    match patch {
        Value::Object(fields) if before.is_object() => fields
            .iter()
            .map(|(name, value)| (name.clone(), inverse(value, &before[name])))
            .collect::<Map<_, _>>()
            .into(),
        _ => before.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inverse_restores_what_was_set_added_and_removed() {
        let before = json!({"spec": {"a": 1, "gone": [2], "kept": 3}});
        let patch = json!({"metadata": {"labels": {"x": "y"}}, "spec": {"a": 2, "gone": null, "new": true}});
        assert_eq!(
            merged(merged(before.clone(), &patch), &inverse(&patch, &before)),
            before
        );
    }
}
