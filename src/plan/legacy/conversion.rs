//! What a conversion has produced, and what every converter does alike.

use std::fmt::Display;

use anyhow::Result;
use serde_json::Value;

use super::{
    fields::Fields,
    input::{Input, OLD_FINALIZERS},
};
use crate::api::{Meta, names};

const OLD_ORPHANS: [&str; 2] = ["federation.k8s.io/orphan", "kubefed.k8s.io/orphan"];

/// The objects in today's forms, and all that was noticed on the way.
#[derive(Default)]
pub struct Conversion {
    /// In an order in which they can be applied. Not to be used if there are errors.
    pub objects: Vec<Value>,
    /// How many of them were not in a legacy form.
    pub passed_through: usize,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

impl Conversion {
    pub(super) fn warn(&mut self, input: &Input, text: impl Display) {
        self.warnings.push(format!("{input}: {text}"));
    }

    /// The value, or else `None` and an error that names the object.
    pub(super) fn check<T>(&mut self, input: &Input, outcome: Result<T>) -> Option<T> {
        outcome
            .map_err(|error| self.errors.push(format!("{input}: {error:#}")))
            .ok()
    }

    pub(super) fn warn_of_rest(&mut self, input: &Input, fields: Fields) {
        for field in fields.rest() {
            self.warn(
                input,
                format!("{field} has no counterpart today, and is left out"),
            );
        }
    }

    /// The object's spec, after a warning of anything unknown beside it.
    pub(super) fn spec_of(&mut self, input: &Input) -> Result<Fields> {
        let mut fields = Fields::root(&input.object);
        fields.discard(&["apiVersion", "kind", "metadata", "status"]);
        let spec = fields.nested("spec")?;
        self.warn_of_rest(input, fields);
        Ok(spec)
    }

    /// In another host, an object whose owner has another UID would be deleted at once.
    pub(super) fn warn_of_owners(&mut self, input: &Input) {
        for owner in &input.metadata.owner_references {
            self.warn(
                input,
                format!(
                    "the reference to its owner, {} {}, is left out",
                    owner.kind, owner.name
                ),
            );
        }
    }

    /// What of the metadata a new object keeps.
    pub(super) fn metadata_of(&mut self, input: &Input) -> Meta {
        let old = &input.metadata;
        for finalizer in &old.finalizers {
            if !OLD_FINALIZERS.contains(&finalizer.as_str()) {
                self.warn(input, format!("the finalizer {finalizer} is left out"));
            }
        }
        self.warn_of_owners(input);
        let mut annotations = input.annotations();
        for old_name in OLD_ORPHANS {
            if let Some(value) = annotations.remove(old_name) {
                annotations.insert(names::ORPHAN.to_owned(), value);
            }
        }
        Meta {
            labels: old.labels.clone(),
            annotations,
            ..Meta::named(&old.namespace, &old.name)
        }
    }
}
