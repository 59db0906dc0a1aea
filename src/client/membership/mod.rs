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

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let joining = JoinOptions::default();
    is_send(async { wait_until_ready(session, &join(session, &joining).await?).await });
    is_send(manifests(session, &joining));
    is_send(unjoined_contexts(session));
    is_send(unjoin(session, &UnjoinOptions::default()));
};
