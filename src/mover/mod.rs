//! The mover: what runs in a Pod beside a volume while a move carries its files.
//!
//! Each side keeps an index of its volume: every entry, and the digest of every block. In a pass the source compares
//! its files with the destination's index, and sends what differs. The destination writes that, flushes it, reads it
//! back, and compares the digest of its whole volume with the source's. An index also spares a later pass the files that
//! are unchanged. It is only a cache: without it, everything is read.
//!
//! A pass for a standby is not written in place, but staged beside the files and applied once it is committed.
//!
//! The streams are not tar archives, since those can neither delete a file nor change a part of one.

mod job;
#[cfg(target_os = "linux")]
mod linux;

pub use job::{Job, PROTOCOL, Rules, Staging, Summary};
#[cfg(target_os = "linux")]
pub use linux::run;

#[cfg(not(target_os = "linux"))]
pub fn run(
    _: Job,
    _: &std::path::Path,
    _: &std::path::Path,
    _: Rules,
    _: &Staging,
) -> anyhow::Result<()> {
    anyhow::bail!("the mover runs only in a Linux Pod; `kubefedctl move` starts it there")
}
