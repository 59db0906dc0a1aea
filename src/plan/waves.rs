//! The order within an application: new content reaches a member once the lower waves are ready there.

use std::fmt;

use crate::api::{Meta, Resource, kinds, names};

/// Where one object stands in its application.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub app: AppKey,
    pub wave: i64,
    /// Where `apply` put the lower waves, before it wrote this object.
    pub after: Vec<Place>,
}

/// The two labels that the objects of one application share. Only `apply` sets the second.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AppKey {
    pub name: String,
    id: Option<String>,
}

/// The objects of one type in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The name of the FederatedTypeConfig.
    pub kind: String,
    pub namespace: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.namespace)
    }
}

impl AppKey {
    pub fn of(object: &Meta) -> Option<Self> {
        Some(Self {
            name: object.labels.get(names::APP)?.clone(),
            id: object.labels.get(names::PART_OF).cloned(),
        })
    }
}

impl Order {
    /// `None` outside an application's order. An object whose wave cannot be read gets no copy; see [`wave_of`].
    pub fn of(object: &Meta) -> Option<Self> {
        if object.flag(names::RETIRED) {
            return None;
        }
        let app = AppKey::of(object)?;
        let places = object
            .annotation(names::AFTER)
            .unwrap_or_default()
            .split(',');
        let after = places
            .filter_map(|place| place.split_once('/'))
            .map(|(kind, namespace)| Place {
                kind: kind.to_owned(),
                namespace: namespace.to_owned(),
            });
        Some(Self {
            app,
            wave: wave_of(object).unwrap_or(0),
            after: after.collect(),
        })
    }

    /// Whether a lower wave of this type and namespace counts. Any tenant can copy the labels, and must not hold back
    /// what is in another namespace by that.
    pub fn heeds(&self, own_namespace: &str, kind: &str, namespace: &str) -> bool {
        let is_named = |place: &Place| place.kind == kind && place.namespace == namespace;
        namespace == own_namespace || namespace.is_empty() || self.after.iter().any(is_named)
    }
}

/// An object's wave, or why that cannot be read.
pub fn wave_of(object: &Meta) -> Result<i64, String> {
    let text = object.annotation(names::WAVE).unwrap_or("0");
    text.trim()
        .parse()
        .map_err(|_| format!("{}: {text:?} is not a whole number", names::WAVE))
}

/// Whether copies of this type wait for lower waves. Those that hold others are needed by every wave.
pub fn waits(target: &Resource) -> bool {
    !target.is(&kinds::NAMESPACE) && !target.is(&kinds::CRD)
}
