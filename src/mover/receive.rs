//! The destination's side of a pass.
//!
//! Nothing in a stream can reach outside the volume: a name is taken only if its parent is a folder that the stream has
//! just made or found, and no link is ever followed.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
    panic::resume_unwind,
    path::{Component, Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::{
    Summary, index,
    patch::Patch,
    records::{self, Attributes, Change, Digest, Entry, Kind, Name},
    volume::{Volume, is_left_alone, unless_gone},
};

/// Applies the changes, and then judges the result by reading it back.
pub fn receive(volume: &Volume, changes: impl Read, index: &Path) -> Result<Summary> {
    let mut receiver = Receiver {
        root: &volume.root,
        folders: Vec::new(),
        file: None,
        received_bytes: 0,
    };
    let expected = receiver.apply_all(changes)?;
    // The one waits for the disk, and the other reads what is still in memory.
    let (flushed, indexed) = thread::scope(|scope| {
        let flushing = scope.spawn(|| flush(&volume.root));
        let indexed = index::update(volume, index);
        (flushing.join(), indexed)
    });
    flushed.unwrap_or_else(|panic| resume_unwind(panic))?;
    let (summary, digest) = indexed?;
    Ok(Summary {
        received_bytes: receiver.received_bytes,
        is_verified: digest == expected,
        ..summary
    })
}

pub fn clear(volume: &Volume) -> Result<Summary> {
    for entry in fs::read_dir(&volume.root)? {
        let entry = entry?;
        if !is_left_alone(entry.file_name().as_ref()) {
            remove(&entry.path()).with_context(|| format!("{:?}", entry.file_name()))?;
        }
    }
    volume.walk(|_| Ok(()))
}

struct Receiver<'a> {
    root: &'a Path,
    /// From the root down to the last folder. They get their attributes when they are left.
    folders: Vec<Entry>,
    file: Option<(Entry, Patch)>,
    received_bytes: u64,
}

impl Receiver<'_> {
    fn apply_all(&mut self, mut changes: impl Read) -> Result<Digest> {
        loop {
            let (name, applied) = match records::read(&mut changes)
                .context("the stream ended early")?
            {
                Change::Remove(name) => {
                    let removed = self.reach(&name).and_then(|path| Ok(remove(&path)?));
                    (name, removed)
                }
                Change::Create(entry) => (entry.name.clone(), self.create(entry)),
                Change::Update(entry) => (entry.name.clone(), self.update(entry)),
                Change::Block(number, block) => {
                    let (entry, file) = self.file.as_mut().context("a block belongs to no file")?;
                    self.received_bytes += block.len() as u64;
                    (entry.name.clone(), file.write_block(number, &block))
                }
                Change::End(digest) => {
                    self.leave_until(None)?;
                    return Ok(digest);
                }
            };
            applied.with_context(|| format!("{:?}", Path::new("/").join(name.path())))?;
        }
    }

    fn create(&mut self, entry: Entry) -> Result<()> {
        let path = self.reach(&entry.name)?;
        remove(&path)?;
        match &entry.kind {
            Kind::Folder => fs::create_dir(&path)?,
            Kind::File { size } => {
                let file = Patch::of_new_file(&path, *size)?;
                self.file = Some((entry, file));
                return Ok(());
            }
            Kind::Symlink { target } => symlink(target.path(), &path)?,
            Kind::Pipe => make_pipe(&path)?,
            Kind::HardLink { first } => {
                // While the workload runs, the first name may have gone before it was read.
                unless_gone(self.link(first, &path))?;
                return Ok(());
            }
        }
        self.settle(entry, &path)
    }

    fn update(&mut self, entry: Entry) -> Result<()> {
        if entry.name.is_root() && entry.kind == Kind::Folder && self.folders.is_empty() {
            self.folders.push(entry);
            return Ok(());
        }
        let path = self.reach(&entry.name)?;
        let found = fs::symlink_metadata(&path)?;
        match entry.kind {
            // It shares all with its first name.
            Kind::HardLink { .. } => Ok(()),
            Kind::File { size } if found.is_file() => {
                fs::set_permissions(&path, Permissions::from_mode(0o600))?;
                self.file = Some((entry, Patch::of_old_file(&path, size)?));
                Ok(())
            }
            Kind::Folder if found.is_dir() => {
                fs::set_permissions(&path, Permissions::from_mode(0o700))?;
                self.settle(entry, &path)
            }
            Kind::Symlink { .. } | Kind::Pipe if !found.is_dir() => self.settle(entry, &path),
            _ => bail!("something else is changing the volume"),
        }
    }

    fn settle(&mut self, entry: Entry, path: &Path) -> Result<()> {
        if entry.kind == Kind::Folder {
            self.folders.push(entry);
            return Ok(());
        }
        Ok(set_attributes(path, &entry.attributes)?)
    }

    fn link(&self, first: &Name, path: &Path) -> io::Result<()> {
        let outside = || io::Error::other("its other name is outside the volume");
        let (folder, name) = split(first).ok_or_else(outside)?;
        let folder = self.root.join(folder).canonicalize()?;
        if !folder.starts_with(self.root) {
            return Err(outside());
        }
        Ok(rustix::fs::linkat(
            CWD,
            folder.join(name),
            CWD,
            path,
            AtFlags::empty(),
        )?)
    }

    /// Finishes all that came before this name, and returns its place on the disk.
    fn reach(&mut self, name: &Name) -> Result<PathBuf> {
        let (parent, _) = split(name).context("it is not a name inside the volume")?;
        self.leave_until(Some(parent))?;
        ensure!(
            !self.folders.is_empty(),
            "it is not in a folder of the volume"
        );
        Ok(self.root.join(name.path()))
    }

    fn leave_until(&mut self, folder: Option<&Path>) -> Result<()> {
        let finish = |(entry, file): (Entry, Patch)| {
            file.finish()
                .with_context(|| format!("cannot set the size of {:?}", entry.name.path()))?;
            anyhow::Ok(entry)
        };
        let file = self.file.take().map(finish).transpose()?;
        let left = std::iter::from_fn(|| {
            self.folders
                .pop_if(|entered| Some(entered.name.path()) != folder)
        });
        for entry in file.into_iter().chain(left) {
            let set = set_attributes(&self.root.join(entry.name.path()), &entry.attributes);
            // The volume's own folder may belong to whoever provisioned it.
            if !entry.name.is_root() {
                set.with_context(|| {
                    format!(
                        "cannot set the owner, mode and time of {:?}",
                        entry.name.path()
                    )
                })?;
            }
        }
        Ok(())
    }
}

/// The parent and the last part of a name that stays inside the volume.
fn split(name: &Name) -> Option<(&Path, &OsStr)> {
    let path = name.path();
    let plain: PathBuf = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect();
    // Compared as bytes, since a slash at the end would have a link followed.
    let is_plain = plain.as_os_str() == path.as_os_str() && !is_left_alone(path);
    if !is_plain {
        return None;
    }
    path.parent().zip(path.file_name())
}

fn set_attributes(path: &Path, attributes: &Attributes) -> io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    // A new owner clears the setuid bit, so it comes before the mode.
    if (found.uid(), found.gid()) != (attributes.owner, attributes.group) {
        lchown(path, Some(attributes.owner), Some(attributes.group))?;
    }
    if !found.is_symlink() {
        fs::set_permissions(path, Permissions::from_mode(attributes.mode))?;
    }
    let time = Timespec {
        tv_sec: attributes.modified.0,
        tv_nsec: attributes.modified.1,
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    Ok(rustix::fs::utimensat(
        CWD,
        path,
        &times,
        AtFlags::SYMLINK_NOFOLLOW,
    )?)
}

/// Unlike `remove_dir_all`, it copes with folders that are read-only.
fn remove(path: &Path) -> io::Result<()> {
    match unless_gone(fs::symlink_metadata(path))? {
        None => Ok(()),
        Some(found) if found.is_dir() => {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            for entry in fs::read_dir(path)? {
                remove(&entry?.path())?;
            }
            fs::remove_dir(path)
        }
        Some(_) => fs::remove_file(path),
    }
}

fn make_pipe(path: &Path) -> io::Result<()> {
    use rustix::fs::{FileType, Mode};
    Ok(rustix::fs::mknodat(
        CWD,
        path,
        FileType::Fifo,
        Mode::RUSR,
        0,
    )?)
}

/// A full disk may show only now, and what is verified must outlast a crash of the node.
fn flush(root: &Path) -> Result<()> {
    rustix::fs::syncfs(File::open(root)?).context("cannot flush the volume")
}
