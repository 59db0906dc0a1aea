//! Looking after members: `pause`, `resume`, `confirm`, `cordon`, `drain` and `uncordon`.

mod acknowledgement;
pub mod confirm;
pub mod cordon;
pub mod drain;
pub mod pause;
mod targets;

pub use targets::Targets;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let targets = Targets::default();
    is_send(pause::pause(session, &targets, None, &mut |_| Ok(())));
    is_send(pause::resume(session, &targets, &mut |_| Ok(())));
    is_send(confirm::confirm(session, &[], &mut |_| Ok(())));
    is_send(cordon::cordon(session, ""));
    is_send(cordon::uncordon(session, ""));
    is_send(drain::drain(session, &Default::default(), &mut |_| Ok(())));
};
