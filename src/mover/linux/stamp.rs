//! When a file is unchanged.
//!
//! A write through a memory map sets the ctime only if it finds the page clean, and a clock ticks coarsely. So a stamp
//! vouches for a file only if the file was flushed, and then read, well after its last change. From then on, any write
//! gives it another ctime.

use std::{
    collections::BTreeMap,
    fs::File,
    time::{Duration, SystemTime},
};

use super::{records::Stamp, stat::Stat};

pub const REST: Duration = Duration::from_secs(2);
/// ext4, XFS, Btrfs and F2FS. Others, such as NFS, FUSE and tmpfs, may take a write without a new ctime.
const TRUSTED_TYPES: [u32; 4] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010];

/// The flushes of one walk. By device: the latest ctime that it vouches for, if any.
#[derive(Default)]
pub struct Flushes(BTreeMap<u64, Option<(i64, i64)>>);

impl Flushes {
    /// Flushes every file of a folder's device, unless that has been done. One call costs far less than one for each.
    pub fn enter(&mut self, folder: &File, device: u64) {
        self.0.entry(device).or_insert_with(|| flush(folder));
    }

    /// `None` for a file that must be read now, and again the next time.
    pub fn stamp(&self, file: &Stat) -> Option<Stamp> {
        let latest = (*self.0.get(&file.device)?)?;
        (file.changed <= latest).then_some(Stamp {
            inode: file.inode,
            size: file.size,
            changed: file.changed,
        })
    }
}

fn flush(folder: &File) -> Option<(i64, i64)> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    let latest = now.ok()?.checked_sub(REST)?;
    rustix::fs::syncfs(folder).ok()?;
    is_trusted(folder).then_some((latest.as_secs() as i64, latest.subsec_nanos().into()))
}

/// Whether the files of a folder's device get stamps.
pub fn is_trusted(folder: &File) -> bool {
    rustix::fs::fstatfs(folder).is_ok_and(|found| TRUSTED_TYPES.contains(&(found.f_type as u32)))
}
