//! What can be learnt of a volume without reading what its files hold.

use std::{collections::BTreeSet, io};

use anyhow::{Result, anyhow, ensure};

use super::{
    records::{self, Attributes, Entry, Kind, Name, Xattr},
    volume::Volume,
    walk::walk,
};
use crate::mover::Summary;

/// What the samples leave out, the first pass finds, which also comes before the stop.
const MOST_SAMPLES: usize = 200;
const MOST_SAMPLE_BYTES: usize = 128 * 1024;
const MOST_GROUPS: usize = 32;

pub fn inspect(volume: &Volume) -> Result<Summary> {
    walk(volume, None, &mut |_| Ok(()))
}

/// Finds the first owner that is not root, and the groups of that user's files, as far as the mover can look.
pub fn owner(volume: &Volume) -> Summary {
    let mut user = None;
    let mut groups = Vec::new();
    // It ends at a folder that is closed to the mover. A survey reports whatever else is wrong.
    let _ = walk(volume, None, &mut |found| {
        let stat = &found.stat;
        // The volume's own folder may belong to whoever provisioned it, unless it is closed to all others.
        let is_telling = !found.name.as_os_str().is_empty() || stat.mode & 0o005 == 0;
        let is_the_users =
            is_telling && stat.owner != 0 && *user.get_or_insert(stat.owner) == stat.owner;
        if is_the_users && !groups.contains(&stat.group) && groups.len() < MOST_GROUPS {
            groups.push(stat.group);
        }
        Ok(())
    });
    let is_another = |user: &u32| {
        groups
            .iter()
            .any(|group| !volume.rights.may_own(*user, *group))
    };
    Summary {
        owner: user.filter(is_another).map(|user| (user, groups)),
        ..Summary::default()
    }
}

/// Fails on the first file that cannot be read here, or given its owner on the other side.
pub fn survey(volume: &Volume) -> Result<Summary> {
    let user = volume.rights.user;
    let mut samples = Samples::default();
    let walked = walk(volume, None, &mut |found| {
        let Some((entry, _)) = found.read(volume)? else {
            return Ok(());
        };
        if entry.name.is_root() {
            return Ok(());
        }
        let Attributes { owner, group, .. } = entry.attributes;
        let is_a_link = matches!(entry.kind, Kind::HardLink { .. });
        ensure!(
            volume.no_owners || is_a_link || volume.rights.may_own(owner, group),
            "it belongs to {owner}:{group}, and the mover runs as user {user}; try --run-as UID:GID or --as-root, or leave it out with --exclude"
        );
        samples.add(entry)?;
        Ok(())
    });
    match walked {
        Ok(summary) => Ok(Summary {
            samples: samples.encoded,
            ..summary
        }),
        Err(error) if is_denied(&error) => Err(anyhow!(
            "{error:#}; the mover runs as user {user}, so try --run-as UID:GID or --as-root, or leave it out with --exclude"
        )),
        Err(error) => Err(error),
    }
}

fn is_denied(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

/// One entry of each sort.
#[derive(Default)]
pub struct Samples {
    sorts: BTreeSet<Vec<u8>>,
    pub encoded: Vec<u8>,
}

impl Samples {
    pub fn add(&mut self, mut entry: Entry) -> io::Result<()> {
        if self.sorts.len() >= MOST_SAMPLES || self.encoded.len() >= MOST_SAMPLE_BYTES {
            return Ok(());
        }
        match &mut entry.kind {
            Kind::File { size } => *size = 0,
            Kind::Symlink { target } => {
                // XFS takes no target of 1024 bytes, and ext4 does.
                let length = target.path().as_os_str().len() / 256 * 256;
                *target = Name::of("0".repeat(length.max(1)).as_ref());
            }
            Kind::HardLink { first } => *first = Name::of("0".as_ref()),
            Kind::Folder | Kind::Pipe => {}
        }
        let Attributes {
            owner,
            group,
            mode,
            modified: (seconds, _),
            extended,
        } = &entry.attributes;
        // File systems differ in how long a value may be, and in how far from today a time.
        let sized = |xattr: &Xattr| (xattr.name.clone(), xattr.value.len() as u64 / 1024);
        let names: Vec<_> = extended.iter().map(sized).collect();
        let era = seconds >> 31;
        let sort = borsh::to_vec(&(&entry.kind, owner, group, mode, names, era))?;
        if self.sorts.insert(sort) {
            records::write(&mut self.encoded, &entry)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Attributes, Entry, Kind, Name, Samples, records};

    #[test]
    fn a_link_with_a_long_target_is_a_sort_of_its_own() {
        let link = |letter: &str, length| Entry {
            name: Name::of("link".as_ref()),
            kind: Kind::Symlink {
                target: Name::of(letter.repeat(length).as_ref()),
            },
            attributes: Attributes::default(),
        };
        let mut samples = Samples::default();
        for length in [3, 200, 1030] {
            samples.add(link("x", length)).unwrap();
        }
        let mut expected = Vec::new();
        for length in [1, 1024] {
            records::write(&mut expected, &link("0", length)).unwrap();
        }
        assert_eq!(samples.encoded, expected);
    }
}
