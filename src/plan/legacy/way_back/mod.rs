//! What policies give an object, written as its own placement and overrides, and what cannot be written so.

mod carried;
mod flatten;
mod host;
mod loss;
#[cfg(test)]
mod tests;

pub use host::{Edit, WayBack};
pub use loss::{Loss, of_member};
