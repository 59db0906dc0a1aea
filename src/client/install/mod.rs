//! The control plane itself: installing it, upgrading it, taking it over from KubeFed, and removing it.

pub mod fence;
mod helm;
mod init;
pub mod installation;
pub mod inventory;
pub mod kubefed;
pub mod part;
mod passes;
pub mod serving;
pub mod stored;
mod takeover;
mod uninstall;

pub use init::{InitOptions, InitOutcome, InitStep, Rehearsal, init, manifests};
pub use takeover::{TakeoverAction, TakeoverReport};
pub use uninstall::{UninstallOutcome, uninstall};

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    is_send(init(session, &InitOptions::default(), &mut |_| Ok(())));
    is_send(uninstall(session, true, &mut |_| Ok(())));
};
