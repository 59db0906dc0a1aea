//! The loops and calls that scheduling needs beside the planner.

mod capacity;
mod collection;
mod job;
mod observed;
mod preferences;
mod scheduler;

pub use capacity::capacity;
pub use job::usage;
pub use preferences::{run_preferences, settle_preferences};
pub use scheduler::ask;
