//! Deleting from a volume.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result};
use rustix::io::Errno;

use super::{
    attributes::open_up,
    index,
    stat::{Stat, unless_gone},
    survey::inspect,
    volume::{PROBE, Volume, shown},
};
use crate::mover::Summary;

/// Deletes all but what is left alone, and the folders that lead there.
pub fn clear(volume: &Volume) -> Result<Summary> {
    index::forget(volume)?;
    remove(volume, Path::new(PROBE))?;
    empty(volume, Path::new(""))?;
    inspect(volume)
}

/// Says whether it is gone, which it is not if it holds something that is left alone.
///
/// Unlike `remove_dir_all`, it copes with folders that are read-only.
pub fn remove(volume: &Volume, name: &Path) -> Result<bool> {
    let path = volume.root.join(name);
    let about = || format!("cannot delete {}", shown(name));
    match unless_gone(fs::symlink_metadata(&path)).with_context(about)? {
        None => {}
        Some(found) if found.is_dir() => {
            open_up(&path, found.mode(), 0o700).with_context(about)?;
            if !empty(volume, name)? {
                return Ok(false);
            }
            fs::remove_dir(&path).with_context(about)?;
        }
        Some(_) => fs::remove_file(&path).with_context(about)?,
    }
    Ok(true)
}

fn empty(volume: &Volume, folder: &Path) -> Result<bool> {
    let about = || format!("cannot list {}", shown(folder));
    let mut is_empty = true;
    for entry in fs::read_dir(volume.root.join(folder)).with_context(about)? {
        let name = folder.join(entry.with_context(about)?.file_name());
        is_empty &= !volume.leaves_alone(&name) && remove(volume, &name)?;
    }
    Ok(is_empty)
}

/// Makes a folder one whose attributes the mover may set. The caller has seen that it is no link.
pub fn take_over_folder(volume: &Volume, path: &Path, found: &Stat) -> io::Result<()> {
    if found.owner == volume.rights.user {
        return Ok(());
    }
    match fs::set_permissions(path, Permissions::from_mode(found.mode | 0o700)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::PERM) => replace_folder(path),
        changed => changed,
    }
}

/// Puts a folder of the mover's own in the place of one that the kubelet made, with all that it holds.
fn replace_folder(path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    let own = tempfile::Builder::new()
        .prefix(".kubefed-")
        .tempdir_in(parent)?
        .keep();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        fs::rename(entry.path(), own.join(entry.file_name()))?;
    }
    fs::rename(own, path)
}
