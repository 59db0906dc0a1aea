//! All of a federation's state in one file: saving it, and putting it back into a host.

mod file;
mod finish;
mod put_back;
mod request;
mod restore;
mod save;

pub use file::Backup;
pub use finish::finish_restore;
pub use request::{HELD, RestoreOptions, RestoreReport, RestoreStep};
pub use restore::restore;
pub use save::save;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session, Backup) = |session, backup| {
    fn is_send(_: impl Send) {}
    let options = RestoreOptions::default();
    is_send(restore(session, backup, &options, &mut |_| Ok(())));
    is_send(finish_restore(session, &options, &mut |_| Ok(())));
    is_send(save(session, &mut Vec::new()));
};
