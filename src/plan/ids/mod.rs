//! Numbers in place of names, so that what is kept for each object and each copy is small and quick to find.

mod members;
mod objects;

pub use members::{MemberList, PerMember};
pub use objects::{ObjectId, ObjectIds, ObjectMap};
