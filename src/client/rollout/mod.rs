//! `rollout`: following and steering a RolloutPolicy, and restarting a workload's Pods.

mod policy;
pub mod requests;
pub mod restart;
pub mod status;

pub use policy::PolicyName;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session, &PolicyName, &restart::Options) =
    |session, policy, workload| {
        fn is_send(_: impl Send) {}
        is_send(requests::approve(session, policy, Default::default(), ""));
        is_send(requests::undo(session, policy, None, ""));
        is_send(requests::retry(session, policy, ""));
        is_send(status::look(session, policy));
        is_send(status::follow(session, policy, &mut |_| Ok(())));
        is_send(restart::restart(session, workload));
    };
