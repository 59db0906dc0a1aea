//! The mover: what runs in a Pod beside a volume while `move` carries its files.
//!
//! The destination keeps an index of what it holds. A pass streams that index to the source, which reads every file and
//! answers with what differs. The destination writes that, reads it back, and compares its digest with the source's.
//!
//! The streams are not tar archives, since those can neither delete a file nor change a part of one.

#[cfg(target_os = "linux")]
mod index;
#[cfg(target_os = "linux")]
mod patch;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
mod receive;
#[cfg(target_os = "linux")]
mod records;
#[cfg(target_os = "linux")]
mod send;
#[cfg(target_os = "linux")]
mod survey;
#[cfg(all(test, target_os = "linux"))]
mod tests;
#[cfg(target_os = "linux")]
mod volume;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub use program::run;

/// The version of the streams. Both sides and the command must agree on it.
pub const PROTOCOL: u32 = 1;

/// What a mover is asked to do. It goes on until its input is closed, since an exec stream can lose its tail when the
/// process ends. Meanwhile it writes the bytes that it has read so far to stderr, a number on each line.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Job {
    /// Checks that every file can be read and owned, and prints a [`Summary`].
    Survey,
    /// Makes the index, and prints a [`Summary`].
    Index,
    /// Prints the index.
    List,
    /// Reads the other side's index, and prints what differs.
    Send,
    /// Reads what differs, writes it, and prints a [`Summary`].
    Receive,
    /// Deletes every file, and prints a [`Summary`].
    Clear,
}

/// What a volume holds, as one line of JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub files: u64,
    /// Without the holes of sparse files.
    pub bytes: u64,
    pub free_bytes: u64,
    /// How many bytes a pass brought.
    pub received_bytes: u64,
    /// Whether all that it holds after a pass has the digest of what the source read.
    pub is_verified: bool,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Job, _: &std::path::Path, _: &std::path::Path) -> anyhow::Result<()> {
    anyhow::bail!("the mover runs only in a Linux Pod; `kubefedctl move` starts it there")
}
