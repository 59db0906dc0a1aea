//! Giving a copy its owner, extended attributes, mode and time.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown, lchown},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::{records::Attributes, stat::Stat, volume::Volume, xattrs::Holder};

/// In this order, since a new owner clears capabilities and the setuid bit, and an ACL changes the mode.
pub fn set(volume: &Volume, holder: Holder, wanted: &Attributes) -> Result<()> {
    let (owners, mode) = owners_and_mode(holder)?;
    let needs_owners = !volume.no_owners && owners != (wanted.owner, wanted.group);
    if needs_owners {
        set_owners(holder, wanted).with_context(|| {
            format!(
                "the mover runs as user {}, and cannot give it to {}:{}; try --run-as or --as-root, or --no-owners if the storage forces its own",
                volume.rights.user, wanted.owner, wanted.group
            )
        })?;
    }
    let had_other_xattrs = holder.replace(&wanted.extended)?;
    if mode.is_some_and(|mode| mode != wanted.mode || needs_owners || had_other_xattrs) {
        set_mode(holder, wanted.mode).context("cannot set its mode")?;
    }
    set_time(holder, wanted).context("cannot set its time")
}

/// The volume's own folder may belong to whoever provisioned it, so only its extended attributes must arrive.
pub fn set_on_root(volume: &Volume, root: &File, wanted: &Attributes) -> Result<()> {
    let holder = Holder::Open(root);
    if !volume.no_owners {
        set_owners(holder, wanted).ok();
    }
    holder.add(&wanted.extended, &holder.read()?)?;
    let present = holder.read()?;
    ensure!(
        wanted.extended.iter().all(|xattr| present.contains(xattr)),
        "its file system does not keep extended attributes"
    );
    // With the mode of another owner's folder, the workload could be locked out of its volume.
    if volume.no_owners || Stat::of(root)?.owner == wanted.owner {
        set_mode(holder, wanted.mode).ok();
    }
    set_time(holder, wanted).ok();
    Ok(())
}

/// A symbolic link has no mode of its own.
fn owners_and_mode(holder: Holder) -> io::Result<((u32, u32), Option<u32>)> {
    let found = match holder {
        Holder::Open(file) => file.metadata()?,
        Holder::Named(path) => fs::symlink_metadata(path)?,
    };
    let mode = (!found.is_symlink()).then_some(found.mode() & 0o7777);
    Ok(((found.uid(), found.gid()), mode))
}

fn set_owners(holder: Holder, wanted: &Attributes) -> io::Result<()> {
    match holder {
        Holder::Open(file) => fchown(file, Some(wanted.owner), Some(wanted.group)),
        Holder::Named(path) => lchown(path, Some(wanted.owner), Some(wanted.group)),
    }
}

fn set_mode(holder: Holder, mode: u32) -> io::Result<()> {
    let permissions = Permissions::from_mode(mode);
    match holder {
        Holder::Open(file) => file.set_permissions(permissions),
        Holder::Named(path) => fs::set_permissions(path, permissions),
    }
}

fn set_time(holder: Holder, wanted: &Attributes) -> rustix::io::Result<()> {
    let (tv_sec, tv_nsec) = wanted.modified;
    let time = Timespec { tv_sec, tv_nsec };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    match holder {
        Holder::Open(file) => rustix::fs::futimens(file, &times),
        Holder::Named(path) => rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW),
    }
}

/// Lets the owner change a file or a folder. The caller has seen that it is no link.
pub fn open_up(path: &Path, mode: u32, needed: u32) -> io::Result<()> {
    if mode & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode | needed))
}
