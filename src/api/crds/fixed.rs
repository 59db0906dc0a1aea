//! The CRDs that do not depend on which types are enabled.

use super::{CustomResourceDefinition, control_plane, dns, moves, policies, standby};

/// `stored_gates` are the feature gates already in use, which stay valid even if they are a fork's.
pub fn fixed(stored_gates: &[String]) -> Vec<CustomResourceDefinition> {
    let mut all = control_plane::all(stored_gates);
    all.extend(policies::all());
    all.push(moves::definition());
    all.push(standby::definition());
    all.extend(dns::all());
    all
}
