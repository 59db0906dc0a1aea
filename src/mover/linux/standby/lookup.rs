//! Finding an entry of a volume by its name, without following a link.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use rustix::fs::FileType;

use crate::mover::linux::{
    found::Found,
    records::Kind,
    stamp::Flushes,
    stat::{Stat, open_folder, unless_gone},
    volume::{Volume, plain, shown},
};

pub struct Lookup<'a> {
    volume: &'a Volume,
    root: Arc<File>,
    /// With these, what is found has a stamp if it is at rest.
    flushes: Option<Flushes>,
    /// The folder of the last name, which most often is that of the next.
    last: Option<(PathBuf, Arc<File>)>,
}

impl<'a> Lookup<'a> {
    /// `root` is the volume's own folder, or that of the live volume behind a snapshot.
    pub fn new(volume: &'a Volume, root: File, flushes: Option<Flushes>) -> Self {
        Self {
            volume,
            root: Arc::new(root),
            flushes,
            last: None,
        }
    }

    /// `None` unless it is a file or a folder.
    pub fn find(&mut self, name: &Path) -> Result<Option<Found>> {
        let (Some(parent), Some(last_part)) = (name.parent(), name.file_name()) else {
            return Ok(None);
        };
        let is_left_alone = name
            .ancestors()
            .any(|path| self.volume.leaves_alone(path) && path != Path::new(""));
        ensure!(
            plain(name).as_os_str() == name.as_os_str() && !is_left_alone,
            "{} is not a name inside the volume",
            shown(name)
        );
        let Some(folder) = unless_gone(self.folder(parent))? else {
            return Ok(None);
        };
        let Some(stat) = unless_gone(Stat::at(&folder, last_part))? else {
            return Ok(None);
        };
        let kind = match stat.file_type {
            FileType::RegularFile => Kind::File { size: stat.size },
            FileType::Directory => Kind::Folder,
            _ => return Ok(None),
        };
        Ok(Some(Found {
            name: name.to_owned(),
            kind,
            stat,
            stamp: self
                .flushes
                .as_ref()
                .and_then(|flushes| flushes.stamp(&stat)),
            folder,
        }))
    }

    fn folder(&mut self, path: &Path) -> io::Result<Arc<File>> {
        if let Some((last, folder)) = &self.last
            && last.as_os_str() == path.as_os_str()
        {
            return Ok(folder.clone());
        }
        let mut folder = self.root.clone();
        for part in path {
            folder = Arc::new(open_folder(&folder, part)?);
        }
        if let Some(flushes) = &mut self.flushes {
            flushes.enter(&folder, Stat::of(&folder)?.device);
        }
        self.last = Some((path.to_owned(), folder.clone()));
        Ok(folder)
    }
}
