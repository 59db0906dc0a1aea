//! `controller --once`: each preference acts one time, before any copy is written.

use std::collections::BTreeSet;

use super::{
    cache::{HostCache, Unknown},
    catalog::Catalog,
    request::{PassError, TargetVersion},
};
use crate::{
    api::{ObjectKey, error::Error},
    plan::key::Key,
};

/// Why a single run propagates nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unapplied {
    #[error("the preferences have yet to act")]
    Pending,
    #[error("ReplicaSchedulingPreferences cannot be evaluated")]
    Unreadable(#[source] Error),
    #[error("ReplicaSchedulingPreference {0}")]
    Failed(ObjectKey, #[source] PassError),
}

/// How far the preferences of a single run are.
#[derive(Default)]
pub struct SingleRun {
    finished: BTreeSet<ObjectKey>,
    /// Specs that were replaced. Propagating from a cache that still has one would write the undivided count.
    replaced: Vec<(Key, TargetVersion)>,
    /// The first. It stops no other preference.
    failure: Option<Unapplied>,
    is_over: bool,
}

impl SingleRun {
    pub fn has_finished(&self, preference: &ObjectKey) -> bool {
        self.finished.contains(preference)
    }

    pub fn finish(&mut self, preference: ObjectKey, replaced: Option<(Key, TargetVersion)>) {
        self.finished.insert(preference);
        self.replaced.extend(replaced);
    }

    pub fn fail(&mut self, preference: ObjectKey, error: PassError) {
        self.finished.insert(preference.clone());
        self.failure
            .get_or_insert(Unapplied::Failed(preference, error));
    }

    /// A type that is not served has no objects, which is no failure.
    pub fn cannot_read(&mut self, error: Error) {
        if !error.is_not_found() {
            self.failure.get_or_insert(Unapplied::Unreadable(error));
        }
    }

    /// Ends the run if nothing is left to wait for. No pass may be under way.
    pub fn try_to_end(&mut self, catalog: &Catalog, host: &dyn HostCache) {
        let have_acted = match catalog.require_current() {
            Ok(()) => {
                let mut readable = catalog.keys().filter(|key| catalog.get(key).is_some());
                readable.all(|key| self.finished.contains(key))
            }
            Err(Unknown::Loading) => false,
            Err(Unknown::Unreadable(error)) => {
                self.cannot_read(error);
                true
            }
        };
        if have_acted {
            self.replaced.retain(|(key, old)| {
                let cached = host.stored(key);
                cached.is_some_and(|target| old.is(&target.metadata))
            });
            self.is_over = self.replaced.is_empty() || self.failure.is_some();
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn unapplied(&self) -> Option<&Unapplied> {
        if self.is_over {
            self.failure.as_ref()
        } else {
            Some(&Unapplied::Pending)
        }
    }
}
