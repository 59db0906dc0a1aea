//! An object that is ready for the host: a wrapped one, or one of the federation's own.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::labels;
use crate::api::{Meta, ObjectKey, Resource, decode, kinds, rollout, type_config::FederatedType};

/// One object of an input, in the form that the host is to store.
#[derive(Clone)]
pub struct InputObject {
    pub resource: Resource,
    /// The type that it was wrapped as; none if it came in as one of the federation's own objects.
    pub wrapped_as: Option<FederatedType>,
    pub body: Value,
    /// Its file and line, if it came from a file.
    pub origin: Option<String>,
}

/// Names an object of the host: its type as `plural.group`, and its key.
pub type ObjectId = (String, ObjectKey);

impl InputObject {
    pub fn wrapped(kind: &FederatedType, body: Value) -> Self {
        Self {
            resource: kind.federated.clone(),
            wrapped_as: Some(kind.clone()),
            body,
            origin: None,
        }
    }

    pub fn key(&self) -> ObjectKey {
        let field = |name: &str| self.body["metadata"][name].as_str().unwrap_or_default();
        ObjectKey::new(
            if self.resource.namespaced {
                field("namespace")
            } else {
                ""
            },
            field("name"),
        )
    }

    pub fn id(&self) -> ObjectId {
        (self.resource.to_string(), self.key())
    }

    pub fn metadata(&self) -> Result<Meta> {
        decode(&self.body["metadata"])
    }

    pub fn label(&self) -> String {
        format!("{} \"{}\"", self.resource.kind, self.key())
    }

    /// Its label, after its place in the files.
    pub fn location(&self) -> String {
        match &self.origin {
            Some(origin) => format!("{origin}: {}", self.label()),
            None => self.label(),
        }
    }

    /// Whether it is a federated object, and not a policy or the like.
    pub fn is_federated(&self) -> bool {
        self.wrapped_as.is_some() || self.resource.kind.starts_with("Federated")
    }

    pub fn is_policy(&self) -> bool {
        self.resource.group == kinds::PROPAGATED_POLICY.group
            && self.resource.kind.ends_with("Policy")
    }

    pub fn is_rollout_policy(&self) -> bool {
        rollout::kind_in(&self.key().namespace).is(&self.resource)
    }

    pub fn is_namespace(&self) -> bool {
        self.resource.kind == "FederatedNamespace"
    }

    pub fn federates_namespace(&self, name: &str) -> bool {
        self.is_namespace() && self.key().name == name
    }

    pub fn namespaces<'a>(objects: impl Iterator<Item = &'a Self>) -> BTreeSet<String> {
        let namespaces = objects.map(|object| object.key().namespace);
        namespaces
            .filter(|namespace| !namespace.is_empty())
            .collect()
    }

    pub fn copy_labels(&mut self) {
        if self.is_federated() {
            labels::copy(&mut self.body);
        }
    }

    /// What a create sends.
    pub fn as_new(&self) -> Value {
        let mut object = self.body.clone();
        // An export names the object that it was taken from, and owners for whose lack it would be deleted.
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("resourceVersion");
            if metadata.remove("uid").is_some() {
                metadata.remove("ownerReferences");
            }
        }
        object
    }

    /// The stored object with this one's content in place of its own, as a policy is updated.
    pub fn in_place_of(&self, stored: &Value) -> Value {
        let mut updated = stored.clone();
        if let Some(fields) = updated.as_object_mut() {
            fields.retain(|field, _| !is_content(field));
            fields.extend(content(&self.body).map(|(field, value)| (field.clone(), value.clone())));
        }
        updated
    }
}

fn is_content(field: &str) -> bool {
    !["metadata", "status"].contains(&field)
}

/// What is stated beside the metadata: the spec, or for a Domain its own fields.
fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| is_content(field))
}

/// Whether they differ in nothing that a user states.
pub fn same_content(one: &Value, other: &Value) -> bool {
    content(one).eq(content(other))
        && ["labels", "annotations"]
            .iter()
            .all(|map| one["metadata"][map] == other["metadata"][map])
}
