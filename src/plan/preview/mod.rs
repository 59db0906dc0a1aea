//! The planner run over a whole host at once, and the differences that the previews print.

mod difference;
mod planned;
mod snapshot;

pub use difference::{Difference, FieldChange, HIDDEN, additions};
pub use planned::{Goal, Planned, Sightings};
pub use snapshot::{Collection, Snapshot};
