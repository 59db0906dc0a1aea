//! Looking at a name in an open folder, without following a link.

use std::{ffi::OsStr, fs::File, io, os::fd::AsFd};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, StatxFlags},
    io::Errno,
};

/// What the kernel says of a file.
#[derive(Clone, Copy)]
pub struct Stat {
    pub file_type: FileType,
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    pub owner: u32,
    pub group: u32,
    pub mode: u32,
    pub size: u64,
    /// Without its holes.
    pub stored_bytes: u64,
    /// In seconds and nanoseconds.
    pub modified: (i64, i64),
    /// The ctime, which no program can set.
    pub changed: (i64, i64),
}

impl Stat {
    pub fn of(file: &File) -> io::Result<Self> {
        Self::ask(file, OsStr::new(""), AtFlags::EMPTY_PATH)
    }

    /// Asks the server of a network file system. This node's cache may not know what another node has appended.
    pub fn at(folder: &File, name: &OsStr) -> io::Result<Self> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT | AtFlags::STATX_FORCE_SYNC;
        Self::ask(folder, name, flags)
    }

    fn ask(file: &File, name: &OsStr, flags: AtFlags) -> io::Result<Self> {
        let stat = rustix::fs::statx(file, name, flags, StatxFlags::BASIC_STATS)?;
        Ok(Self {
            file_type: FileType::from_raw_mode(stat.stx_mode.into()),
            device: rustix::fs::makedev(stat.stx_dev_major, stat.stx_dev_minor),
            inode: stat.stx_ino,
            links: stat.stx_nlink.into(),
            owner: stat.stx_uid,
            group: stat.stx_gid,
            mode: u32::from(stat.stx_mode) & 0o7777,
            size: stat.stx_size,
            stored_bytes: stat.stx_size.min(stat.stx_blocks.saturating_mul(512)),
            modified: (stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec.into()),
            changed: (stat.stx_ctime.tv_sec, stat.stx_ctime.tv_nsec.into()),
        })
    }
}

/// It may have become a link or a pipe since it was seen, so this neither follows nor waits.
pub fn open_at(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}

pub fn open_folder(folder: &File, name: &OsStr) -> io::Result<File> {
    open_at(folder, name, OFlags::DIRECTORY)
}

/// `None` if it has gone or been replaced, as files are while the workload runs.
pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => Ok(None),
            _ => Err(error),
        },
    }
}
