//! Looking after members: `pause`, `resume`, `confirm`, `cordon`, `drain` and `uncordon`.

mod acknowledgement;
pub mod confirm;
pub mod cordon;
pub mod drain;
pub mod pause;
mod targets;

pub use targets::Targets;
