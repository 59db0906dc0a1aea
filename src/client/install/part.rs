//! One object of an installation, and how to bring the host's up to date.

use std::fmt;

use anyhow::{Context, Result};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    api::{ObjectKey, Resource, decode},
    cluster::{Api, Cluster, Error, Ignored, retry_on_conflict},
};

/// Gives the upgraded form of a stored object, if it needs one.
type Upgrade = Box<dyn Fn(Value) -> Result<Option<Value>> + Send + Sync>;

/// An object that the host is to have.
pub struct Part {
    pub resource: Resource,
    pub key: ObjectKey,
    /// What a host that lacks it gets.
    pub object: Value,
    upgrade: Upgrade,
}

/// What a write did to an object, or would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Configured,
    Created,
    Unchanged,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Configured => "configured",
            Self::Created => "created",
            Self::Unchanged => "unchanged",
        })
    }
}

/// How a report names an object of the control plane.
#[derive(Clone, Debug, Serialize)]
pub struct PartName {
    pub kind: String,
    pub name: String,
}

impl PartName {
    pub fn new(resource: &Resource, name: &str) -> Self {
        Self {
            kind: resource.kind.to_string(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for PartName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl Part {
    /// A part that is left as it is once it exists.
    pub fn new(resource: Resource, key: ObjectKey, object: impl Serialize) -> Self {
        let mut object = json!(object);
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = json!(resource.kind);
        object["metadata"]["name"] = json!(key.name);
        if resource.namespaced {
            object["metadata"]["namespace"] = json!(key.namespace);
        }
        Self {
            resource,
            key,
            object,
            upgrade: Box::new(|_| Ok(None)),
        }
    }

    /// Has `edit` bring a stored object up to date. `T` must hold all of it.
    pub fn upgraded_by<T>(self, edit: impl Fn(&mut T) -> Result<()> + Send + Sync + 'static) -> Self
    where
        T: DeserializeOwned + Serialize + Clone + PartialEq,
    {
        let upgrade = move |stored: Value| {
            let stored: T = decode(stored)?;
            let mut edited = stored.clone();
            edit(&mut edited)?;
            Ok((edited != stored).then(|| json!(edited)))
        };
        Self {
            upgrade: Box::new(upgrade),
            ..self
        }
    }

    /// What [`Self::apply`] would do, without a write.
    pub async fn compare(&self, host: &Cluster) -> Result<Outcome> {
        Ok(self.needed(&self.api(host)).await?.0)
    }

    pub async fn apply(&self, host: &Cluster, dry_run: bool) -> Result<Outcome> {
        let api = self.api(host).dry_run(dry_run).metadata_only();
        retry_on_conflict(|| async {
            let (outcome, object) = self.needed(&self.api(host)).await?;
            let written: Result<Ignored, Error> = match outcome {
                Outcome::Unchanged => return Ok(outcome),
                Outcome::Created => api.create(&object).await,
                Outcome::Configured => api.replace(&self.key.name, &object).await,
            };
            match written {
                // A dry run has not made the namespace, or the role, that this needs.
                Err(error) if dry_run && error.is_not_found() => Ok(outcome),
                written => written
                    .map(|_| outcome)
                    .with_context(|| format!("cannot write {self}")),
            }
        })
        .await
    }

    async fn needed(&self, api: &Api) -> Result<(Outcome, Value)> {
        let Some(stored) = api.get(&self.key.name).await? else {
            return Ok((Outcome::Created, self.object.clone()));
        };
        let upgraded = (self.upgrade)(stored).with_context(|| format!("cannot upgrade {self}"))?;
        Ok(match upgraded {
            Some(upgraded) => (Outcome::Configured, upgraded),
            None => (Outcome::Unchanged, Value::Null),
        })
    }

    pub fn name(&self) -> PartName {
        PartName::new(&self.resource, &self.key.name)
    }

    pub fn api(&self, host: &Cluster) -> Api {
        host.api(&self.resource, self.key.namespace.as_str())
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
