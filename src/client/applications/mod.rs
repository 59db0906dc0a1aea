//! Whole applications: `apply`, `delete` and `apps`.

pub mod apply;
pub mod delete;
pub mod list;
mod lock;
mod marks;
pub mod relocate;
pub mod report;
