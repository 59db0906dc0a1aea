//! What happens to a world, from its start to its last rest.

pub mod data;
mod drills;
pub mod episodes;
pub mod gates;
pub mod hooks;
pub mod operations;
pub mod releases;
pub mod rollouts;
mod team;
pub mod variants;
