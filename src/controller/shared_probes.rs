//! The probes of all members, behind a lock.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::plan::outage::Probes;

/// Every prober's results, since one member's answer decides whether another's silence counts.
#[derive(Clone)]
pub struct SharedProbes(Arc<Mutex<Probes>>);

impl SharedProbes {
    pub fn new(probes: Probes) -> Self {
        Self(Arc::new(Mutex::new(probes)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Probes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
