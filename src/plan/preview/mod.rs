//! A preview: a whole host fed at once into the planner and the holds that the controller uses.

mod applied;
mod outlook;
mod planned;
mod remarks;
mod shape;
mod snapshot;
#[cfg(test)]
mod tests;
mod usages;

pub use super::difference::{Difference, FieldChange, HIDDEN, additions, masked};
pub use applied::{applied, as_stored};
pub use planned::{Goal, Planned};
pub use shape::unknown_fields;
pub use snapshot::{Collection, Snapshot};
pub use usages::Usages;
