//! Making a cluster a member, and removing it again.

mod account;
mod changes;
mod copies;
mod forecast;
mod join;
mod namespace;
mod naming;
mod registration;
mod step;
mod unjoin;

pub use join::{
    Existing, JoinOptions, JoinOutcome, JoinReport, join, manifests, unjoined_contexts,
    wait_until_ready,
};
pub use naming::{ClusterName, valid_name};
pub use registration::LEAVING;
pub use step::{Target, abridged};
pub use unjoin::{CopiesOutcome, UnjoinOptions, UnjoinReport, unjoin};
