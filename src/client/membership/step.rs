//! The writes of a join or an unjoin, as its report tells them.

use std::fmt;

use serde::Serialize;

use crate::api::{Meta, ObjectKey, Resource};

/// One write.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Create(Target),
    Update(Target),
    Delete(Target),
    /// Of a namespace.
    DeleteIfEmpty(Target),
    /// Others rely on the object, so it only loses this control plane's mark.
    Leave(Target),
}

/// An object, by name.
#[derive(Clone, Debug, Serialize)]
pub struct Target {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Absent for a copy, which can only be in the member.
    pub cluster: Option<String>,
}

impl Target {
    pub(super) fn new(resource: &Resource, object: &Meta) -> Self {
        Self {
            kind: resource.kind.to_string(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            cluster: None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(target) => write!(f, "create {target}"),
            Self::Update(target) => write!(f, "update {target}"),
            Self::Delete(target) => write!(f, "delete {target}"),
            Self::DeleteIfEmpty(target) => write!(f, "delete {target}, if nothing else is in it"),
            Self::Leave(target) => write!(f, "leave {target} to others who rely on it"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = ObjectKey::new(&self.namespace, &self.name);
        write!(f, "{} {key}", self.kind)?;
        match &self.cluster {
            Some(cluster) => write!(f, " in cluster {cluster:?}"),
            None => Ok(()),
        }
    }
}

/// The first few of many objects.
pub fn abridged(objects: &[Target]) -> String {
    const NAMED: usize = 20;
    let named: Vec<_> = objects.iter().take(NAMED).map(Target::to_string).collect();
    let named = named.join(", ");
    match objects.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named}, and {more} more"),
    }
}
