//! What a user can ask or do, with no terminal: plain options in, reports out.
//!
//! Every workflow takes a [`Session`], which has the way to the clusters and the [`Audience`] that hears how it goes.

mod advice;
pub mod applications;
mod audience;
pub mod audit;
mod author;
pub mod backup;
mod claims;
pub mod compare;
mod connector;
pub mod control_plane;
pub mod diff;
pub mod explain;
pub mod federate;
pub mod files;
pub mod host;
pub mod install;
pub mod look;
pub mod members;
pub mod membership;
pub mod migrate;
pub mod moving;
pub mod operate;
pub mod orphaning;
pub mod render;
pub mod rendering;
mod requests;
pub mod rollout;
pub mod selection;
#[cfg(test)]
mod send_tests;
pub mod session;
mod standbys;
pub mod status;
pub mod steps;
pub mod storing;
pub mod types;
mod usage;

pub use advice::Advice;
pub use audience::{Audience, Progress, interruptible};
pub use connector::{Connector, Network};
pub use session::{Options, Session};
