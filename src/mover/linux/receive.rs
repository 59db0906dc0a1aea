//! The destination's side of a pass.
//!
//! Nothing in a stream can reach outside the volume: a name is taken only if its parent is a folder that the stream has
//! just made or found, and no link is ever followed.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Write},
    path::Path,
    sync::atomic::Ordering,
};

use anyhow::{Context, Result, bail, ensure};
use lz4_flex::frame::FrameDecoder;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};

use super::{
    attributes::{self, open_up},
    background::while_settling,
    index,
    patch::Patch,
    records::{self, Change, Digest, Entry, Kind, Name},
    remove::{remove, take_over_folder},
    stat::{Stat, open_at, open_folder, unless_gone},
    volume::{STAGING, Volume, plain, shown},
    xattrs::Holder,
};
use crate::mover::Summary;

/// Writes the digest of its index, and the index itself if the source asks for it. Then it takes the changes.
pub fn receive(volume: &Volume, input: &mut dyn Read, output: &mut dyn Write) -> Result<Summary> {
    // An index that was made for a standby leaves that folder out.
    if volume.has(Path::new(STAGING)) {
        index::mark_as_outdated(volume)?;
    }
    let (digest, records) = index::current(volume)?;
    records::write(output, &digest)?;
    output.flush()?;
    let is_index_wanted: bool = records::read(input)?;
    if is_index_wanted {
        index::write_out(records, output)?;
    }
    take_changes(volume, &mut FrameDecoder::new(input))
}

/// Applies the changes, and then judges the result by reading it back.
pub fn take_changes(volume: &Volume, changes: &mut dyn Read) -> Result<Summary> {
    write_and_verify(volume, |receiver| receiver.apply_all(changes))
}

/// `write` returns the digest that the volume should then have.
pub fn write_and_verify(
    volume: &Volume,
    write: impl FnOnce(&mut Receiver) -> Result<Digest>,
) -> Result<Summary> {
    index::mark_as_outdated(volume)?;
    // Opened first, since a flush reports only the failures to write that came later.
    let root = volume.open()?;
    let mut receiver = Receiver::new(volume);
    let expected = while_settling(volume, || write(&mut receiver))?;
    // A full disk may show only now, and what is verified must outlast a crash of the node.
    rustix::fs::syncfs(&root).context("cannot flush the volume")?;
    let (summary, digest) = index::update(volume)?;
    Ok(Summary {
        received_bytes: volume.bytes_written.load(Ordering::Relaxed),
        is_verified: digest == expected,
        ..summary
    })
}

/// Writes changes into a volume.
pub struct Receiver<'a> {
    volume: &'a Volume,
    /// From the root down to the last folder. They get their attributes when they are left.
    folders: Vec<(Entry, File)>,
    file: Option<(Entry, Patch)>,
}

impl<'a> Receiver<'a> {
    pub fn new(volume: &'a Volume) -> Self {
        Self {
            volume,
            folders: Vec::new(),
            file: None,
        }
    }

    fn apply_all(&mut self, changes: &mut dyn Read) -> Result<Digest> {
        loop {
            let change = records::read(changes).context("the stream ended early")?;
            if let Some(digest) = self.apply(change)? {
                return Ok(digest);
            }
        }
    }

    /// Returns the source's digest, if that was the last one.
    pub fn apply(&mut self, change: Change) -> Result<Option<Digest>> {
        match change {
            Change::Update(entry) if entry.name.is_root() && self.folders.is_empty() => {
                let root = self.volume.open()?;
                // It may be another's, and open all the same.
                open_up(&self.volume.root, Stat::of(&root)?.mode, 0o700).ok();
                self.folders.push((entry, root));
            }
            Change::Remove(name) => {
                self.reach(&name)?;
                self.remove(&name).with_context(|| shown(name.path()))?;
            }
            Change::Create(entry) => {
                let name = entry.name.clone();
                let last_part = self.reach(&name)?;
                self.create(entry, last_part)
                    .with_context(|| shown(name.path()))?;
            }
            Change::Update(entry) => {
                let name = entry.name.clone();
                let last_part = self.reach(&name)?;
                self.update(entry, last_part)
                    .with_context(|| shown(name.path()))?;
            }
            Change::Block(number, block) => {
                let (entry, file) = self.file.as_mut().context("a block belongs to no file")?;
                let brought = &self.volume.bytes_written;
                brought.fetch_add(block.len() as u64, Ordering::Relaxed);
                let written = file.write_block(number, &block);
                written.with_context(|| shown(entry.name.path()))?;
            }
            Change::End(digest) => {
                self.leave_until(None)?;
                return Ok(Some(digest));
            }
        }
        Ok(None)
    }

    /// Of a block of the last entry, whose other pages stay as they are.
    pub fn write_page(&mut self, number: u64, start: usize, page: &[u8]) -> Result<()> {
        let (entry, file) = self.file.as_mut().context("a page belongs to no file")?;
        let brought = &self.volume.bytes_written;
        brought.fetch_add(page.len() as u64, Ordering::Relaxed);
        let written = file.write_page(number, start, page);
        written.with_context(|| shown(entry.name.path()))
    }

    fn create(&mut self, entry: Entry, last_part: &OsStr) -> Result<()> {
        let made = match self.make(&entry, last_part) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.remove(&entry.name)?;
                self.make(&entry, last_part)
            }
            made => made,
        };
        let opened = made?;
        self.settle(entry, opened, 0)
    }

    /// Returns it, opened, if it is a file or a folder.
    fn make(&self, entry: &Entry, last_part: &OsStr) -> io::Result<Option<File>> {
        let folder = self.folder();
        match &entry.kind {
            Kind::File { .. } => {
                // Most files so need no second change of their mode.
                let mode = Mode::from_raw_mode(entry.attributes.mode & 0o777 | 0o600);
                let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                return Ok(Some(
                    rustix::fs::openat(folder, last_part, flags, mode)?.into(),
                ));
            }
            Kind::Folder => {
                rustix::fs::mkdirat(folder, last_part, Mode::RWXU)?;
                return open_folder(folder, last_part).map(Some);
            }
            Kind::Symlink { target } => rustix::fs::symlinkat(target.path(), folder, last_part)?,
            Kind::Pipe => rustix::fs::mknodat(folder, last_part, FileType::Fifo, Mode::RUSR, 0)?,
            Kind::HardLink { first } => {
                // While the workload runs, the first name may have gone before it was read.
                unless_gone(self.link(first, last_part))?;
            }
        }
        Ok(None)
    }

    fn update(&mut self, entry: Entry, last_part: &OsStr) -> Result<()> {
        let path = self.volume.root.join(entry.name.path());
        let found = Stat::at(self.folder(), last_part)?;
        let opened = match (&entry.kind, found.file_type) {
            (Kind::File { .. }, FileType::RegularFile) => {
                open_up(&path, found.mode, 0o600)?;
                Some(open_at(self.folder(), last_part, OFlags::RDWR)?)
            }
            (Kind::Folder, FileType::Directory) => {
                open_up(&path, found.mode, 0o700)?;
                Some(self.own_folder(&path, last_part, &found)?)
            }
            (Kind::Symlink { .. }, FileType::Symlink) | (Kind::Pipe, FileType::Fifo) => None,
            (Kind::HardLink { .. }, _) => None,
            _ => bail!("something else is changing the volume"),
        };
        self.settle(entry, opened, found.size)
    }

    /// Opens a folder, as one whose attributes the mover may set.
    fn own_folder(&self, path: &Path, last_part: &OsStr, found: &Stat) -> io::Result<File> {
        take_over_folder(self.volume, path, found)?;
        open_folder(self.folder(), last_part)
    }

    /// Sets the attributes, or leaves that until what it holds has been written.
    fn settle(&mut self, entry: Entry, opened: Option<File>, length: u64) -> Result<()> {
        match (&entry.kind, opened) {
            (Kind::File { size }, Some(file)) => {
                let patch = Patch::new(file, length, *size)?;
                self.file = Some((entry, patch));
            }
            (_, Some(folder)) => self.folders.push((entry, folder)),
            // It shares all with its first name.
            (Kind::HardLink { .. }, None) => {}
            (_, None) => {
                let path = self.volume.root.join(entry.name.path());
                attributes::set(self.volume, Holder::Named(&path), &entry.attributes)?;
            }
        }
        Ok(())
    }

    fn remove(&self, name: &Name) -> Result<()> {
        ensure!(
            remove(self.volume, name.path())?,
            "the source has no such folder, and here it holds a path that is excluded; exclude all of it"
        );
        Ok(())
    }

    fn link(&self, first: &Name, last_part: &OsStr) -> io::Result<()> {
        let outside = || io::Error::other("its other name is outside the volume");
        let (folder, name) = split(first).ok_or_else(outside)?;
        let folder = self.volume.root.join(folder).canonicalize()?;
        if !folder.starts_with(&self.volume.root) {
            return Err(outside());
        }
        let first = folder.join(name);
        Ok(rustix::fs::linkat(
            CWD,
            first,
            self.folder(),
            last_part,
            AtFlags::empty(),
        )?)
    }

    /// The one that the last name has reached.
    fn folder(&self) -> &File {
        let (_, folder) = self
            .folders
            .last()
            .expect("a name is reached before it is used");
        folder
    }

    /// Finishes all that came before this name, and returns its last part.
    fn reach<'n>(&mut self, name: &'n Name) -> Result<&'n OsStr> {
        let outside = || format!("{} is not a name inside the volume", shown(name.path()));
        let (parent, last_part) = split(name).with_context(outside)?;
        self.leave_until(Some(parent))?;
        ensure!(
            !self.folders.is_empty() && !self.volume.leaves_alone(name.path()),
            outside()
        );
        Ok(last_part)
    }

    fn leave_until(&mut self, parent: Option<&Path>) -> Result<()> {
        if let Some((entry, patch)) = self.file.take() {
            let finished = patch.finish().context("cannot set its size");
            finished
                .and_then(|file| {
                    attributes::set(self.volume, Holder::Open(&file), &entry.attributes)
                })
                .with_context(|| shown(entry.name.path()))?;
        }
        let is_left = |(entry, _): &mut (Entry, File)| Some(entry.name.path()) != parent;
        while let Some((entry, folder)) = self.folders.pop_if(is_left) {
            let set = if entry.name.is_root() {
                attributes::set_on_root(self.volume, &folder, &entry.attributes)
            } else {
                attributes::set(self.volume, Holder::Open(&folder), &entry.attributes)
            };
            set.with_context(|| shown(entry.name.path()))?;
        }
        Ok(())
    }
}

/// The parent and the last part of a name that stays inside the volume.
fn split(name: &Name) -> Option<(&Path, &OsStr)> {
    let path = name.path();
    // Compared as bytes, since a slash at the end would have a link followed.
    if plain(path).as_os_str() != path.as_os_str() {
        return None;
    }
    path.parent().zip(path.file_name())
}
