//! The entries of a volume, in one fixed order.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::unix::ffi::OsStrExt,
    panic::resume_unwind,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{SyncSender, sync_channel},
    },
    thread,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::FileType;

use super::{
    found::Found,
    links::Links,
    names::Names,
    records::{Kind, Name},
    stamp::Flushes,
    stat::{Stat, open_folder, unless_gone},
    volume::{Volume, shown},
};
use crate::mover::Summary;

const DEEPEST: usize = 256;
/// Each entry may keep a folder open.
const BATCH: usize = 128;
const BATCHES_AHEAD: usize = 3;

/// Visits each folder and then what it holds, by name. Sockets are left out.
///
/// With `flushes`, each device is flushed before any of its files is looked at. The looking runs a little ahead, on a
/// thread of its own: it is half of the time of a pass in which little has changed.
pub fn walk(
    volume: &Volume,
    flushes: Option<Flushes>,
    visit: &mut dyn FnMut(&Found) -> Result<()>,
) -> Result<Summary> {
    let root = Arc::new(volume.open()?);
    let (batches, arriving) = sync_channel(BATCHES_AHEAD);
    let mut walk = Walk {
        volume,
        flushes,
        links: Links::new(&volume.cache)?,
        name: PathBuf::new(),
        depth: 0,
        held: 0,
        summary: volume.room()?,
        batch: Vec::new(),
        batches,
    };
    thread::scope(|scope| {
        let walking = scope.spawn(move || {
            let walked = walk.enter(&root, OsStr::new("."));
            walk.hand_over().and(walked).map(|()| walk.summary)
        });
        for found in arriving.into_iter().flatten() {
            visit(&found).with_context(|| shown(&found.name))?;
        }
        walking.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

struct Walk<'a> {
    volume: &'a Volume,
    flushes: Option<Flushes>,
    links: Links,
    /// Of the entry that it is at.
    name: PathBuf,
    depth: usize,
    /// The bytes of names that it has listed and not yet left.
    held: usize,
    summary: Summary,
    batch: Vec<Found>,
    batches: SyncSender<Vec<Found>>,
}

impl Walk<'_> {
    fn enter(&mut self, parent: &Arc<File>, last_part: &OsStr) -> Result<()> {
        let looked = self.look(parent, last_part);
        let Some(folder) = looked.with_context(|| shown(&self.name))?.map(Arc::new) else {
            return Ok(());
        };
        let mut last = OsString::new();
        loop {
            let names = unless_gone(Names::after(&folder, &last, self.held));
            let Some(mut names) = names.with_context(|| shown(&self.name))? else {
                return Ok(());
            };
            self.held += names.bytes;
            self.depth += 1;
            for inner in &names.sorted {
                self.name.push(inner);
                if !self.volume.leaves_alone(&self.name) {
                    self.enter(&folder, inner)?;
                }
                self.name.pop();
            }
            self.depth -= 1;
            self.held -= names.bytes;
            if !names.has_more {
                return Ok(());
            }
            last = names.sorted.pop().unwrap_or_default();
        }
    }

    /// Returns it, opened, if it is a folder.
    fn look(&mut self, folder: &Arc<File>, last_part: &OsStr) -> Result<Option<File>> {
        let Some(stat) = unless_gone(Stat::at(folder, last_part))? else {
            return Ok(None);
        };
        let Some(kind) = self.kind_of(&stat, folder, last_part)? else {
            return Ok(None);
        };
        self.count(&kind, &stat);
        if !matches!(kind, Kind::Folder | Kind::HardLink { .. }) {
            self.links.add(&self.name, &stat)?;
        }
        self.batch.push(Found {
            name: self.name.clone(),
            kind,
            stat,
            stamp: self
                .flushes
                .as_ref()
                .and_then(|flushes| flushes.stamp(&stat)),
            folder: folder.clone(),
        });
        if self.batch.len() == BATCH {
            self.hand_over()?;
        }
        if stat.file_type != FileType::Directory {
            return Ok(None);
        }
        self.open_folder(folder, last_part, stat.device)
    }

    fn count(&mut self, kind: &Kind, stat: &Stat) {
        if self.depth == 0 {
            return;
        }
        if self.summary.files == 0 {
            self.summary.example = self.name.to_string_lossy().into_owned();
        }
        self.summary.files += 1;
        if let Kind::File { .. } = kind {
            self.summary.bytes += stat.stored_bytes;
        }
    }

    fn hand_over(&mut self) -> Result<()> {
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH));
        self.batches
            .send(batch)
            .map_err(|_| anyhow!("its visitor has failed"))
    }

    fn open_folder(
        &mut self,
        parent: &File,
        last_part: &OsStr,
        device: u64,
    ) -> Result<Option<File>> {
        ensure!(
            self.depth < DEEPEST,
            "folders are nested more than {DEEPEST} deep"
        );
        let folder = unless_gone(open_folder(parent, last_part))?;
        if let (Some(flushes), Some(folder)) = (&mut self.flushes, &folder) {
            flushes.enter(folder, device);
        }
        Ok(folder)
    }

    fn kind_of(&mut self, stat: &Stat, folder: &File, last_part: &OsStr) -> Result<Option<Kind>> {
        if let Some(first) = self.links.first_name(stat)?
            && stat.file_type != FileType::Directory
        {
            return Ok(Some(Kind::HardLink { first }));
        }
        Ok(match stat.file_type {
            FileType::Directory => Some(Kind::Folder),
            FileType::RegularFile => Some(Kind::File { size: stat.size }),
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(folder, last_part, Vec::new());
                unless_gone(target.map_err(io::Error::from))?.map(|target| Kind::Symlink {
                    target: Name::of(Path::new(OsStr::from_bytes(target.as_bytes()))),
                })
            }
            FileType::Fifo => Some(Kind::Pipe),
            FileType::Socket => None,
            _ => bail!(
                "it is a device, which cannot be carried; remove it, or leave it out with --exclude"
            ),
        })
    }
}
