//! Looking at a name in an open folder, without following a link.

use std::{ffi::OsStr, fs::File, io, os::fd::AsFd};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

/// What the kernel says of a file, in types that are the same on every processor.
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
        Ok(rustix::fs::fstat(file)?.into())
    }

    pub fn at(folder: &File, name: &OsStr) -> io::Result<Self> {
        Ok(rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the types differ by processor")]
    fn from(stat: rustix::fs::Stat) -> Self {
        Self {
            file_type: FileType::from_raw_mode(stat.st_mode),
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            links: stat.st_nlink as u64,
            owner: stat.st_uid,
            group: stat.st_gid,
            mode: stat.st_mode & 0o7777,
            size: stat.st_size as u64,
            stored_bytes: (stat.st_size as u64).min((stat.st_blocks as u64).saturating_mul(512)),
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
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
