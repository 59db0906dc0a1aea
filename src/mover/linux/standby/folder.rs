//! The staging folder of a standby's volume.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Read, Seek, Write},
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::mover::linux::{
    attributes::open_up,
    records::{self, Digest},
    remove::remove,
    stat::{Stat, unless_gone},
    volume::{PROBE, STAGING, Volume},
};

/// Begins the seal of each saved file, so that one of another format counts as none.
const FORMAT: &[u8] = b"kubefed standby 1";
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

/// What the folder may hold.
#[derive(Clone, Copy)]
pub enum Part {
    /// The listing of the last round, until its pass is applied or dropped.
    Staged,
    /// What the volume lacks of that listing.
    Blocks,
    /// Holds the room that applying it takes.
    Room,
    /// The listing that was applied last.
    Copy,
    /// The index of the standby's own files, for its next mover.
    Index,
    /// A file that is being saved.
    Unfinished,
    Probe,
}

impl Part {
    const ALL: [Self; 7] = [
        Self::Staged,
        Self::Blocks,
        Self::Room,
        Self::Copy,
        Self::Index,
        Self::Unfinished,
        Self::Probe,
    ];

    /// In the volume. No file is deleted here but these, so a workload's own folder of the same name loses nothing.
    pub fn name(self) -> PathBuf {
        let stem = match self {
            Self::Staged => "staged",
            Self::Blocks => "blocks",
            Self::Room => "room",
            Self::Copy => "copy",
            Self::Index => "index",
            Self::Unfinished => "unfinished",
            Self::Probe => "probe",
        };
        Path::new(STAGING).join(stem).with_extension("kubefed")
    }
}

/// The folder, which need not exist, and the sole right to use it.
pub struct Folder<'a> {
    volume: &'a Volume,
    /// Locked.
    root: File,
}

impl<'a> Folder<'a> {
    /// Waits for any other mover on this node, such as one whose Pod is still ending.
    pub fn of(volume: &'a Volume) -> Result<Self> {
        let root = volume.open()?;
        let began = Instant::now();
        // Not every file system can lock a folder.
        while let Err(TryLockError::WouldBlock) = root.try_lock() {
            ensure!(
                began.elapsed() < LOCK_PATIENCE,
                "another mover is at work on it"
            );
            thread::sleep(Duration::from_millis(20));
        }
        Ok(Self { volume, root })
    }

    /// A link of that name is not followed.
    pub fn exists(&self) -> bool {
        let found = self.volume.root.join(STAGING).symlink_metadata();
        found.is_ok_and(|found| found.is_dir())
    }

    pub fn make(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let made = self.in_the_root(|path| DirBuilder::new().mode(0o700).create(path));
        made.with_context(|| format!("cannot make the folder \"/{STAGING}\""))
    }

    pub fn remove(&self) -> Result<()> {
        for part in Part::ALL {
            self.delete(part)?;
        }
        remove(self.volume, Path::new(PROBE))?;
        if !self.exists() {
            return Ok(());
        }
        match self.in_the_root(|path| fs::remove_dir(path)) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed.with_context(|| format!("cannot delete \"/{STAGING}\"")),
        }
    }

    pub fn path(&self, part: Part) -> PathBuf {
        self.volume.root.join(part.name())
    }

    pub fn delete(&self, part: Part) -> Result<()> {
        if self.exists() {
            remove(self.volume, &part.name())?;
        }
        Ok(())
    }

    /// Replaces a part whole or not at all, whenever the node may crash.
    pub fn save(&self, part: Part, content: impl Read) -> Result<()> {
        if let Err(error) = write_sealed(&self.path(Part::Unfinished), content) {
            self.delete(Part::Unfinished)?;
            return Err(error.into());
        }
        self.rename(Part::Unfinished, part)
    }

    /// What was saved, at its first byte. One that is damaged counts as none.
    pub fn load(&self, part: Part) -> Result<Option<File>> {
        if !self.exists() {
            return Ok(None);
        }
        let Some(mut file) = unless_gone(File::open(self.path(part)))? else {
            return Ok(None);
        };
        if file.metadata()?.len() < size_of::<Digest>() as u64 {
            return Ok(None);
        }
        let seal: Digest = records::read(&mut file)?;
        Ok((seal == seal_of(&mut file)?).then_some(file))
    }

    pub fn rename(&self, from: Part, to: Part) -> Result<()> {
        fs::rename(self.path(from), self.path(to))?;
        let folder = File::open(self.volume.root.join(STAGING))?;
        flush_names(&folder).context("cannot flush the volume")
    }

    /// Changes the volume's own folder, which may be read-only, and leaves it its mode and time if it may.
    fn in_the_root(&self, change: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let before = self.root.metadata()?;
        open_up(&self.volume.root, Stat::of(&self.root)?.mode, 0o700).ok();
        let changed = change(&self.volume.root.join(STAGING));
        if self.root.metadata()?.permissions() != before.permissions() {
            self.root.set_permissions(before.permissions())?;
        }
        self.root.set_modified(before.modified()?).ok();
        changed?;
        flush_names(&self.root)
    }
}

/// Some network file systems refuse this, since their server has the names already.
fn flush_names(folder: &File) -> io::Result<()> {
    match folder.sync_all() {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        flushed => flushed,
    }
}

/// The file begins with the digest of the rest.
fn write_sealed(path: &Path, mut content: impl Read) -> io::Result<()> {
    let mut file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(true)
        .open(path)?;
    file.write_all(&Digest::default())?;
    io::copy(&mut content, &mut file)?;
    file.seek(io::SeekFrom::Start(size_of::<Digest>() as u64))?;
    let seal = seal_of(&mut file)?;
    file.write_all_at(&seal, 0)?;
    file.sync_all()
}

/// Of the rest of a file, which stays where it is.
fn seal_of(file: &mut File) -> io::Result<Digest> {
    let start = file.stream_position()?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(FORMAT).update_reader(&mut *file)?;
    file.seek(io::SeekFrom::Start(start))?;
    Ok(hasher.finalize().into())
}
