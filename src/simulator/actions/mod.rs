//! All that can be done to a world: users' commands, their edits with kubectl, and faults.
//!
//! To add a command, implement `Action` for it here, and give it a line in `stories::operations::CHOICES`.

pub mod applications;
pub mod backups;
pub mod data;
mod edits;
pub mod failovers;
mod faults;
pub mod hooks;
pub mod hosts;
pub mod members;
pub mod pauses;
pub mod rollouts;
pub mod variants;
