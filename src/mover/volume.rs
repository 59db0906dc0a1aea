//! Reading a volume: its entries in one fixed order, and the blocks of a file.

use std::{
    collections::{BinaryHeap, HashMap},
    ffi::{OsStr, OsString},
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::{
    fs::{Mode, OFlags, SeekFrom},
    io::Errno,
};

use super::{
    Summary,
    records::{Attributes, BLOCK, Digest, Entry, Kind, Name, Stamp},
};

/// A larger folder is listed several times, so that memory does not grow with it.
const NAMES_AT_ONCE: usize = if cfg!(test) { 3 } else { 100_000 };
/// Files with several names, not all of which have come yet.
const MOST_OPEN_LINKS: usize = 200_000;
const DEEPEST: usize = 256;
pub static ZEROS: [u8; BLOCK] = [0; BLOCK];

pub struct Volume {
    pub root: PathBuf,
    /// For whoever reports progress.
    pub bytes_read: AtomicU64,
}

/// An entry, as a walk found it.
pub struct Found {
    pub entry: Entry,
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Found {
    pub fn stamp(&self) -> Stamp {
        (
            self.metadata.ino(),
            self.metadata.ctime(),
            self.metadata.ctime_nsec(),
        )
    }

    /// `None` if it has gone, as files do while the workload runs.
    pub fn open(&self) -> io::Result<Option<File>> {
        // It may have become a link or a pipe since it was seen.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        unless_gone(
            rustix::fs::open(&self.path, flags, Mode::empty())
                .map(File::from)
                .map_err(Into::into),
        )
    }

    fn stored_bytes(&self) -> u64 {
        self.metadata.len().min(self.metadata.blocks() * 512)
    }
}

impl Volume {
    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self {
            root: root
                .canonicalize()
                .with_context(|| format!("there is no volume at {root:?}"))?,
            bytes_read: AtomicU64::new(0),
        })
    }

    /// Visits each folder and then what it holds, by name. Sockets and `lost+found` are left out.
    pub fn walk(&self, visit: impl FnMut(&Found) -> Result<()>) -> Result<Summary> {
        let mut walk = Walk {
            root: &self.root,
            visit,
            links: HashMap::new(),
            summary: Summary::default(),
        };
        walk.enter(Path::new(""), 0)?;
        let room = rustix::fs::statvfs(&self.root)?;
        Ok(Summary {
            free_bytes: room.f_bavail.saturating_mul(room.f_frsize),
            ..walk.summary
        })
    }

    /// Hands over each block that is not all zeros, with its number and its digest.
    pub fn read_blocks(
        &self,
        found: &Found,
        file: &File,
        mut each: impl FnMut(u64, &[u8], Digest) -> Result<()>,
    ) -> Result<()> {
        let size = found.metadata.len();
        let is_sparse = found.stored_bytes() < size;
        let mut buffer = vec![0; block_length(size, 0)];
        let mut number = 0;
        while block_length(size, number) > 0 {
            if is_sparse {
                match rustix::fs::seek(file, SeekFrom::Data(number * BLOCK as u64)) {
                    Err(Errno::NXIO) => break,
                    data => number = data? / BLOCK as u64,
                }
            }
            let block = &mut buffer[..block_length(size, number)];
            match file.read_exact_at(block, number * BLOCK as u64) {
                // It has shrunk, which the next pass will find.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                read => read?,
            }
            self.bytes_read
                .fetch_add(block.len() as u64, Ordering::Relaxed);
            if *block != ZEROS[..block.len()] {
                each(number, block, blake3::hash(block).into())?;
            }
            number += 1;
        }
        Ok(())
    }
}

/// 0 for a block beyond the end of the file.
pub fn block_length(size: u64, number: u64) -> usize {
    size.saturating_sub(number.saturating_mul(BLOCK as u64))
        .min(BLOCK as u64) as usize
}

pub fn is_left_alone(name: &Path) -> bool {
    name.starts_with("lost+found")
}

pub fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

struct Walk<'a, Visit> {
    root: &'a Path,
    visit: Visit,
    /// By inode: the first name of a file, and how many more it has.
    links: HashMap<u64, (Name, u64)>,
    summary: Summary,
}

impl<Visit: FnMut(&Found) -> Result<()>> Walk<'_, Visit> {
    fn enter(&mut self, name: &Path, depth: usize) -> Result<()> {
        let about = || format!("{:?}", Path::new("/").join(name));
        let Some(found) = self.find(name).with_context(about)? else {
            return Ok(());
        };
        (self.visit)(&found).with_context(about)?;
        self.summary.files += u64::from(depth > 0);
        if let Kind::File { .. } = found.entry.kind {
            self.summary.bytes += found.stored_bytes();
        }
        if found.entry.kind != Kind::Folder {
            return Ok(());
        }
        ensure!(
            depth < DEEPEST,
            "{}: folders are nested more than {DEEPEST} deep",
            about()
        );
        let mut last = OsString::new();
        loop {
            let mut names = names_after(&found.path, &last).with_context(about)?;
            for inner in &names {
                self.enter(&name.join(inner), depth + 1)?;
            }
            if names.len() < NAMES_AT_ONCE {
                return Ok(());
            }
            last = names.pop().unwrap_or_default();
        }
    }

    fn find(&mut self, name: &Path) -> Result<Option<Found>> {
        if is_left_alone(name) {
            return Ok(None);
        }
        let path = self.root.join(name);
        let Some(metadata) = unless_gone(fs::symlink_metadata(&path))? else {
            return Ok(None);
        };
        let file_type = metadata.file_type();
        let kind = if file_type.is_dir() {
            Kind::Folder
        } else if file_type.is_socket() {
            return Ok(None);
        } else if let Some(first) = self.first_name(name, &metadata)? {
            Kind::HardLink { first }
        } else if file_type.is_file() {
            Kind::File {
                size: metadata.len(),
            }
        } else if file_type.is_symlink() {
            let Some(target) = unless_gone(fs::read_link(&path))? else {
                return Ok(None);
            };
            Kind::Symlink {
                target: Name::of(&target),
            }
        } else if file_type.is_fifo() {
            Kind::Pipe
        } else {
            bail!("it is a device, which cannot be carried; remove it from the volume");
        };
        let attributes = Attributes {
            owner: metadata.uid(),
            group: metadata.gid(),
            mode: metadata.mode() & 0o7777,
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        };
        let entry = Entry {
            name: Name::of(name),
            kind,
            attributes,
        };
        Ok(Some(Found {
            entry,
            path,
            metadata,
        }))
    }

    /// The name under which the same file came earlier.
    fn first_name(&mut self, name: &Path, metadata: &Metadata) -> Result<Option<Name>> {
        if metadata.nlink() < 2 {
            return Ok(None);
        }
        let Some((first, more)) = self.links.remove(&metadata.ino()) else {
            ensure!(
                self.links.len() < MOST_OPEN_LINKS,
                "more than {MOST_OPEN_LINKS} files have hard links in other places"
            );
            self.links
                .insert(metadata.ino(), (Name::of(name), metadata.nlink() - 1));
            return Ok(None);
        };
        if more > 1 {
            self.links.insert(metadata.ino(), (first.clone(), more - 1));
        }
        Ok(Some(first))
    }
}

/// The next few names of a folder, in order.
fn names_after(folder: &Path, last: &OsStr) -> io::Result<Vec<OsString>> {
    let mut names = BinaryHeap::new();
    for entry in unless_gone(fs::read_dir(folder))?.into_iter().flatten() {
        let name = entry?.file_name();
        if *name > *last {
            names.push(name);
        }
        if names.len() > NAMES_AT_ONCE {
            names.pop();
        }
    }
    Ok(names.into_sorted_vec())
}
