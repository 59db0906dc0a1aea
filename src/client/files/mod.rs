//! Manifests as input to a preview: sorting them by what they are, and putting them into a snapshot.

mod documents;
mod sorting;

pub use documents::{Documents, Merged, put_member, put_types};
pub use sorting::Files;
