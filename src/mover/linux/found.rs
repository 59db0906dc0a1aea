//! One entry of a volume, and reading its attributes.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use super::{
    records::{Attributes, Entry, Kind, Name, Stamp},
    stat::{Stat, open_at, unless_gone},
    volume::Volume,
    xattrs::Holder,
};

const SET_IDS: u32 = 0o6000;

/// An entry, as a walk found it.
pub struct Found {
    pub name: PathBuf,
    pub kind: Kind,
    pub stat: Stat,
    /// Only a walk that flushes gives one.
    pub stamp: Option<Stamp>,
    /// The one that it is in. The volume's own folder is in itself.
    pub folder: Arc<File>,
}

impl Found {
    /// Of a file or a folder. `None` if it has gone.
    pub fn open(&self) -> io::Result<Option<File>> {
        let open = |flags| open_at(&*self.folder, last_part(&self.name), flags);
        // A new atime would have to be written. Only the owner may spare that.
        let opened = open(OFlags::NOATIME).or_else(|_| open(OFlags::RDONLY));
        let Some(file) = unless_gone(opened)? else {
            return Ok(None);
        };
        let is_alike = Stat::of(&file)?.file_type == self.stat.file_type;
        Ok(is_alike.then_some(file))
    }

    /// All of it but its content, and the file or folder that it opened for that. `None` if it has gone.
    pub fn read(&self, volume: &Volume) -> Result<Option<(Entry, Option<File>)>> {
        let mut entry = Entry {
            name: Name::of(&self.name),
            kind: self.kind.clone(),
            attributes: Attributes::default(),
        };
        let mut opened = None;
        let extended = match self.kind {
            // It shares all with its first name.
            Kind::HardLink { .. } => return Ok(Some((entry, None))),
            Kind::File { .. } | Kind::Folder => match self.open()? {
                Some(file) => Holder::Open(opened.insert(file)).read(),
                None => return Ok(None),
            },
            Kind::Symlink { .. } | Kind::Pipe => {
                Holder::Named(&volume.root.join(&self.name)).read()
            }
        };
        let Some(extended) = unless_gone(extended).context("cannot read its attributes")? else {
            return Ok(None);
        };
        let attributes = &mut entry.attributes;
        attributes.extended = extended;
        attributes.modified = self.stat.modified;
        attributes.mode = self.stat.mode;
        if !volume.no_owners {
            (attributes.owner, attributes.group) = volume.rights.owners_of(&self.stat);
        } else if self.kind != Kind::Folder {
            // They would lend the rights of whoever owns the copy.
            attributes.mode &= !SET_IDS;
        }
        Ok(Some((entry, opened)))
    }
}

fn last_part(name: &Path) -> &OsStr {
    name.file_name().unwrap_or(OsStr::new("."))
}
