//! What a StandbyPolicy calls for.

mod selection;

pub use selection::{governing, only_namespace, selects};
