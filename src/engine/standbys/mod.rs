//! Keeping standbys: each StandbyPolicy is put to `plan::standby`, and what that decides is carried out.
//!
//! The policy's status and its two Moves are all of the state. A status is stored before anything is done on it.

mod machine;
pub mod request;
mod situation;

pub use machine::Standbys;
