//! What a user can ask of `federate`.

use crate::{
    api::selector::Placement,
    plan::wrapping::{Existing, Federating},
};

/// How objects are converted and stored, wherever they come from.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// That of the host's object, or of the manifests that name none.
    pub namespace: Option<String>,
    /// In place of all members.
    pub placement: Option<Placement>,
    /// Whether each federated object gets the labels of its template.
    pub copy_labels: bool,
    /// Whether a type that is not enabled may be.
    pub enable_types: bool,
}

impl Options {
    pub(super) fn federating(&self, existing: Existing) -> Federating {
        Federating {
            existing,
            states_placement: self.placement.is_some(),
            copies_labels: self.copy_labels,
        }
    }
}
