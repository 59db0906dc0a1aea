//! From manifests to objects in the host: what `federate` and `apply` share, and `diff` previews.

mod convert;
mod doubtful_placement;
mod faults;
mod flags;
mod groundwork;
mod input;
mod known_types;
mod store;

pub use convert::{Converter, namesake};
pub use faults::Faults;
pub use flags::{PlacementFlags, check_namespace_flag};
pub use groundwork::Groundwork;
pub use input::Input;
pub use known_types::{Types, by_default};
pub use store::{Outcome, Store, Write, in_parallel, last_of_each};
