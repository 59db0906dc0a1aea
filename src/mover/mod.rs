//! The mover: what runs in a Pod beside a volume while `move` carries its files.
//!
//! The destination keeps an index of what it holds. A pass streams that index to the source, which reads every file and
//! answers with what differs. The destination writes that, reads it back, and compares its digest with the source's.
//!
//! The streams are not tar archives, since those can neither delete a file nor change a part of one.

#[cfg(target_os = "linux")]
mod index;
mod job;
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

pub use job::{Job, PROTOCOL, Rules, Summary};
#[cfg(target_os = "linux")]
pub use program::run;

#[cfg(not(target_os = "linux"))]
pub fn run(_: Job, _: &std::path::Path, _: &std::path::Path) -> anyhow::Result<()> {
    anyhow::bail!("the mover runs only in a Linux Pod; `kubefedctl move` starts it there")
}
