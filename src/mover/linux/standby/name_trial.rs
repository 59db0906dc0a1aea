//! Whether a volume takes the new names of a listing, and tells each from all the others in its folder.
//!
//! Storage such as SMB ignores case, or refuses some characters. Its rules are its own, so it is asked.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{
    folder::{Folder, Part},
    listing::Listing,
};
use crate::mover::linux::{
    difference::{self, Step},
    index::{self, Reader},
    records::Change,
    stamp::is_trusted,
    stat::unless_gone,
    volume::{STAGING, Volume, shown},
};

pub fn try_new_names(volume: &Volume, folder: &Folder, listing: &Listing) -> Result<()> {
    let ignores_case = volume.has(Path::new(&STAGING.to_uppercase()));
    if is_trusted(&volume.open()?) && !ignores_case {
        return Ok(());
    }
    folder.delete(Part::Probe)?;
    let trial = folder.path(Part::Probe);
    let tried = try_at(volume, listing, &|name| place_in(&trial, name));
    tried.and(folder.delete(Part::Probe))
}

/// Names that share a folder in the volume share one in the trial.
pub fn place_in(trial: &Path, name: &Path) -> PathBuf {
    let parent = name.parent().unwrap_or(name);
    let parent = blake3::hash(parent.as_os_str().as_bytes()).to_string();
    let last_part = name.file_name().unwrap_or_default();
    trial.join(&parent[..32]).join(last_part)
}

/// Makes a file for each new name, which holds that name. No name of the listing may then lead to another's file.
pub fn try_at(
    volume: &Volume,
    listing: &Listing,
    place_of: &dyn Fn(&Path) -> PathBuf,
) -> Result<()> {
    let cannot_hold = |name: &Path| format!("it cannot hold {}", shown(name));
    let present = Reader::new(index::current(volume)?.1)?;
    difference::between(present, listing.records()?, &mut |step| {
        let Step::Change(Change::Create(entry)) = step else {
            return Ok(());
        };
        let name = entry.name.path();
        make(&place_of(name), name).with_context(|| cannot_hold(name))
    })?;

    let mut records = listing.records()?;
    while let Some((entry, _)) = records.entry_if(|_| true)? {
        if entry.name.is_root() {
            continue;
        }
        let name = entry.name.path();
        let held = unless_gone(fs::read(place_of(name))).with_context(|| cannot_hold(name))?;
        if let Some(held) = held {
            ensure!(
                held == name.as_os_str().as_bytes(),
                "it cannot hold both {} and {}, since its file system takes them for one name; rename or exclude one",
                shown(name),
                shown(Path::new(OsStr::from_bytes(&held)))
            );
        }
    }
    Ok(())
}

fn make(place: &Path, name: &Path) -> io::Result<()> {
    fs::create_dir_all(place.parent().unwrap_or(place))?;
    File::create(place)?.write_all(name.as_os_str().as_bytes())
}
