//! The manual's promises, said again from what the servers really hold. Nothing here uses `plan`.
//!
//! These are about the controller. What a command promises is with its action.

mod autoscaling;
mod calls;
pub mod data;
pub mod deletions;
pub mod exits;
pub mod gates;
pub mod hooks;
mod pauses;
pub mod stages;
pub mod variants;
mod waves;
mod write;

pub use self::{calls::Referee, write::Write};
