//! What a user can ask or do, with no terminal: plain options in, reports out.
//!
//! Every workflow takes a [`Session`], which has the way to the clusters and the [`Audience`] that hears how it goes.

pub mod applications;
mod audience;
pub mod backup;
mod connector;
pub mod host;
pub mod inspect;
pub mod install;
pub mod look;
pub mod members;
pub mod membership;
pub mod migrate;
pub mod moving;
pub mod operate;
pub mod rollout;
pub mod selection;
pub mod session;
pub mod status;
pub mod steps;
pub mod types;
pub mod waiting;

pub use audience::{Audience, Progress, interruptible};
pub use connector::{Connector, Network};
pub use session::{Options, Session};
