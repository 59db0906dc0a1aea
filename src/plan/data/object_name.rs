//! How a move's record names a federated object.

use std::fmt;

use anyhow::{Context, Result};

use super::hand_over::Holding;
pub use crate::api::moves::ObjectName;
use crate::{api::ObjectKey, plan::preview::Planned};

impl ObjectName {
    pub fn of(planned: &Planned) -> Self {
        let ObjectKey { namespace, name } = planned.key();
        Self {
            kind: planned.kind.name(),
            namespace,
            name,
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn find<'a>(&self, plans: &'a [Planned<'a>]) -> Result<&'a Planned<'a>> {
        plans
            .iter()
            .find(|planned| Self::of(planned) == *self)
            .with_context(|| format!("{self} is no longer propagated"))
    }
}

impl Holding {
    /// `None` for an object without claims.
    pub fn of(planned: &Planned) -> Option<Self> {
        let data = planned.plan.data.as_ref()?;
        Some(Self {
            workload: ObjectName::of(planned),
            claims: data.claims.clone(),
            home: data.home(),
        })
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}
