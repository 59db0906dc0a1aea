//! What the host stores, and what each change of it touches.

mod contents;
mod kinds;
mod objects;
mod policies;
mod policy_change;
mod touched;

pub use contents::{Host, Terms, revived_objects};
pub use objects::{Stored, fingerprint, revision};
pub use policy_change::{PolicyChange, Reach};
pub use touched::{Gone, Source, Touched};
