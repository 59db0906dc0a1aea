//! An object that is given to `migrate`, in whichever form.

use std::fmt;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::fields::Fields;
use crate::{
    api::{Labels, Meta, names},
    plan::wrapping::split_api_version,
};

pub const OLD_FINALIZERS: [&str; 4] = [
    "federation.kubernetes.io/delete-from-underlying-clusters",
    "federation.k8s.io/sync-controller",
    "kubefed.k8s.io/sync-controller",
    "orphan",
];

/// Whether objects of this `apiVersion` are in a form that only `migrate` reads.
pub fn is_legacy(api_version: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    group.ends_with(".federation.k8s.io")
        || group.ends_with(".kubefed.k8s.io")
        || group == "clusterregistry.k8s.io"
}

/// An object of the input.
pub struct Input {
    /// Its file and line.
    pub origin: String,
    pub group: String,
    pub kind: String,
    pub metadata: Meta,
    pub object: Map<String, Value>,
}

impl Input {
    pub fn read(origin: &str, object: Map<String, Value>) -> Result<Self> {
        let mut fields = Fields::root(&object);
        let api_version: String = fields.take("apiVersion")?.unwrap_or_default();
        let kind: String = fields.take("kind")?.unwrap_or_default();
        let metadata: Meta = fields.take("metadata")?.unwrap_or_default();
        ensure!(
            !is_legacy(&api_version) || !metadata.name.is_empty(),
            "the {kind} has no metadata.name; give it one"
        );
        let group = split_api_version(&api_version).0.to_owned();
        Ok(Self {
            origin: origin.to_owned(),
            group,
            kind,
            metadata,
            object,
        })
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_legacy(&self) -> bool {
        self.object
            .get("apiVersion")
            .and_then(Value::as_str)
            .is_some_and(is_legacy)
    }

    /// Without kubectl's record, which describes the old form.
    pub fn annotations(&self) -> Labels {
        let mut annotations = self.metadata.annotations.clone();
        annotations.remove(names::LAST_APPLIED);
        annotations
    }

    /// The object, less what ties it to the server that it came from.
    pub fn passed_through(mut self) -> Value {
        if let Some(Value::Object(metadata)) = self.object.get_mut("metadata") {
            for field in [
                "uid",
                "resourceVersion",
                "generation",
                "selfLink",
                "managedFields",
                "finalizers",
                "ownerReferences",
            ] {
                metadata.remove(field);
            }
            self.metadata
                .finalizers
                .retain(|name| !OLD_FINALIZERS.contains(&name.as_str()));
            if !self.metadata.finalizers.is_empty() {
                metadata.insert("finalizers".to_owned(), json!(self.metadata.finalizers));
            }
        }
        self.object.into()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.origin, self.kind, self.metadata.key())
    }
}
