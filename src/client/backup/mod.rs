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
