//! The engine's hands: it turns watches and replies into inputs, and effects into requests.

mod data;
mod driver;
mod hooks;
mod ledgers;
pub mod perform;
mod policies;
mod preferences;
mod records;
mod removal;
mod rollouts;
mod scheduler;
mod standbys;
mod stopping;
mod visit;
mod visitor;

pub use driver::run;
