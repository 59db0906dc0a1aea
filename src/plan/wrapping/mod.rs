//! What a type's name means, and how an ordinary object becomes a federated one.

mod built_in;
mod catalog;

pub use catalog::{Catalog, KnownType, Unresolved, split_api_version};
