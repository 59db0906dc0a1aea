//! Files that have several names.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

use anyhow::{Result, ensure};

use super::{records::Name, stat::Stat};

/// They take about 60 bytes each.
const MOST_OPEN: usize = 400_000;

/// The files of a walk, not all of whose names have come yet.
pub struct Links {
    /// By device and inode. An inode's number alone may recur, as it does in each subvolume of Btrfs.
    open: BTreeMap<(u64, u64), First>,
    /// The first names, which may be long, are kept on the disk.
    names: File,
    end: u64,
}

/// Where a file's first name is kept, and how many more it has.
struct First {
    start: u64,
    length: u32,
    more: u32,
}

impl Links {
    pub fn new(cache: &Path) -> io::Result<Self> {
        Ok(Self {
            open: BTreeMap::new(),
            names: tempfile::tempfile_in(cache)?,
            end: 0,
        })
    }

    /// The name under which the same file came earlier.
    pub fn first_name(&mut self, file: &Stat) -> io::Result<Option<Name>> {
        let key = (file.device, file.inode);
        let Some(first) = self.open.get_mut(&key) else {
            return Ok(None);
        };
        // The number may have gone to a new file meanwhile.
        if file.links < 2 {
            return Ok(None);
        }
        let mut name = vec![0; first.length as usize];
        self.names.read_exact_at(&mut name, first.start)?;
        first.more -= 1;
        if first.more == 0 {
            self.open.remove(&key);
        }
        Ok(Some(Name::of(Path::new(OsStr::from_bytes(&name)))))
    }

    pub fn add(&mut self, name: &Path, file: &Stat) -> Result<()> {
        if file.links < 2 {
            return Ok(());
        }
        ensure!(
            self.open.len() < MOST_OPEN,
            "more than {MOST_OPEN} files have hard links in other places"
        );
        let name = name.as_os_str().as_bytes();
        self.names.write_all_at(name, self.end)?;
        let first = First {
            start: self.end,
            length: name.len().try_into()?,
            more: (file.links - 1).try_into()?,
        };
        self.open.insert((file.device, file.inode), first);
        self.end += name.len() as u64;
        Ok(())
    }
}
