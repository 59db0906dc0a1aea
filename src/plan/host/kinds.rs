//! The types that are followed, and whether their objects are known.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::{error::Error, names, type_config::FederatedType},
    plan::{key::Name, removal::departure::hides_workloads},
};

/// All followed types.
#[derive(Default)]
pub struct Kinds {
    all: BTreeMap<Name, Kind>,
    /// Whether the FederatedTypeConfigs have loaded.
    are_configured: bool,
    /// The names of those that are loaded.
    known: Vec<String>,
}

/// One followed type. One that is not `enabled` is followed only for the placement of other objects.
pub struct Kind {
    pub name: Name,
    pub spec: Arc<FederatedType>,
    objects: Listing,
    /// Whether its PropagatedVersions have been listed.
    has_records: bool,
}

enum Listing {
    Loading,
    Loaded,
    Failed(Error),
}

impl Kind {
    pub fn is_loading(&self) -> bool {
        matches!(self.objects, Listing::Loading) || !self.has_records
    }

    pub fn is_loaded(&self) -> bool {
        matches!(self.objects, Listing::Loaded) && self.has_records
    }

    pub fn failure(&self) -> Option<&Error> {
        match &self.objects {
            Listing::Failed(error) => Some(error),
            Listing::Loading | Listing::Loaded => None,
        }
    }

    fn may_hide_workloads(&self) -> bool {
        match self.failure() {
            Some(error) => hides_workloads(&self.spec.target, error),
            None => !self.is_loaded(),
        }
    }
}

impl Kinds {
    pub fn get(&self, name: &str) -> Option<&Kind> {
        self.all.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Kind> {
        self.all.values()
    }

    pub fn loading(&self) -> impl Iterator<Item = &Kind> {
        self.iter().filter(|kind| kind.is_loading())
    }

    pub fn are_configured(&self) -> bool {
        self.are_configured
    }

    pub fn are_loading(&self) -> bool {
        !self.are_configured || self.loading().next().is_some()
    }

    pub fn known(&self) -> &[String] {
        &self.known
    }

    /// A type of workloads whose objects are not known.
    pub fn hidden_workloads(&self) -> Option<&str> {
        let kind = self.iter().find(|kind| kind.may_hide_workloads())?;
        Some(&kind.name)
    }

    /// Whether the FederatedNamespaces are known, be it that the host serves none.
    pub(super) fn have_namespaces(&self) -> bool {
        self.get(names::NAMESPACES_TYPE)
            .is_some_and(|kind| kind.is_loaded() || kind.failure().is_some_and(Error::is_not_found))
    }

    /// Follows these types, and returns the names of those that are gone or have changed.
    pub(super) fn switch_to(&mut self, types: BTreeMap<String, FederatedType>) -> Vec<Name> {
        self.are_configured = true;
        let is_stopped = |name: &Name, kind: &mut Kind| types.get(&**name) != Some(&*kind.spec);
        let stopped = self.all.extract_if(.., is_stopped);
        let stopped = stopped.map(|(name, _)| name).collect();
        for (name, spec) in types {
            let name = Name::from(name);
            self.all.entry(name.clone()).or_insert_with(|| Kind {
                name,
                spec: Arc::new(spec),
                objects: Listing::Loading,
                has_records: false,
            });
        }
        self.note_the_known();
        stopped
    }

    /// Says whether this is the first list.
    pub(super) fn listed(&mut self, name: &str) -> bool {
        let Some(kind) = self.all.get_mut(name) else {
            return false;
        };
        let before = std::mem::replace(&mut kind.objects, Listing::Loaded);
        self.note_the_known();
        !matches!(before, Listing::Loaded)
    }

    /// Says whether that is news. What was loaded stays in use: a copy is still repaired, and a deletion checks with
    /// the host first.
    pub(super) fn failed(&mut self, name: &str, error: Error) -> bool {
        match self.all.get_mut(name) {
            Some(kind) if matches!(kind.objects, Listing::Loading) => {
                kind.objects = Listing::Failed(error);
                true
            }
            _ => false,
        }
    }

    pub(super) fn records_listed(&mut self, name: &str) {
        if let Some(kind) = self.all.get_mut(name) {
            kind.has_records = true;
        }
        self.note_the_known();
    }

    fn note_the_known(&mut self) {
        let loaded = self.iter().filter(|kind| kind.is_loaded());
        self.known = loaded.map(|kind| kind.name.to_string()).collect();
    }
}
