//! The control plane itself: installing it, upgrading it, taking it over from KubeFed, and removing it.

pub mod fence;
mod helm;
mod init;
pub mod installation;
pub mod inventory;
pub mod kubefed;
pub mod part;
pub mod serving;
pub mod stored;
mod takeover;
mod uninstall;

pub use init::{InitOptions, InitOutcome, InitStep, Rehearsal, init, manifests};
pub use takeover::{TakeoverAction, TakeoverReport};
pub use uninstall::{UninstallOutcome, uninstall};
