//! An inventory of the fleet, with what has drifted and who changed it.

mod clusters;
mod findings;
pub mod formats;
mod observe;
mod owners;
pub mod report;
mod since;
mod unused;

pub use observe::{AuditOptions, audit};
