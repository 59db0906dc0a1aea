//! The planner run over a whole host at once, and the differences that the previews print.

mod applied;
mod moves;
mod planned;
mod planning;
mod remarks;
mod removals;
mod shape;
mod sightings;
mod snapshot;

pub use super::difference::{Difference, FieldChange, HIDDEN, additions, masked};
pub use applied::{applied, as_stored};
pub use planned::{Goal, Planned};
pub use shape::unknown_fields;
pub use sightings::Sightings;
pub use snapshot::{Collection, Snapshot};
