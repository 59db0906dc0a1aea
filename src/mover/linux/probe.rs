//! Whether a volume can hold the files of another. It is tried with an empty one of each sort.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    receive::Receiver,
    records::{self, Attributes, Change, Entry, Kind, Name},
    remove::remove,
    survey::inspect,
    volume::{PROBE, Volume, shown},
    walk::walk,
};
use crate::mover::{Rules, Summary};

pub fn probe(volume: &Volume, samples: &[u8]) -> Result<Summary> {
    try_samples(volume, Path::new(PROBE), samples)?;
    inspect(volume)
}

/// Makes them in a new folder of this name, which it removes again.
pub fn try_samples(volume: &Volume, name: &Path, mut samples: &[u8]) -> Result<()> {
    let mut entries = Vec::new();
    while !samples.is_empty() {
        entries.push(records::read(&mut samples)?);
    }
    if entries.is_empty() {
        entries.push(plain_file(volume, "a file"));
    }
    remove(volume, name)?;
    let folder = volume.root.join(name);
    fs::create_dir(&folder).with_context(|| {
        let user = volume.rights.user;
        format!("the mover runs as user {user}, and cannot write to it")
    })?;
    let rules = Rules {
        no_owners: volume.no_owners,
        exclude: Vec::new(),
    };
    let trial = Volume::at(&folder, &volume.cache, rules)?;
    let tried = entries
        .into_iter()
        .try_for_each(|entry| try_one(&trial, entry));
    let removed = remove(volume, name);
    tried.and(removed).map(drop)
}

/// Makes it as a pass would, under a name of its own, and reads it back.
fn try_one(trial: &Volume, sample: Entry) -> Result<()> {
    const OWN_NAME: &str = "1";
    let title = format!("it cannot hold {}", shown(sample.name.path()));
    let wanted = Entry {
        name: Name::of(OWN_NAME.as_ref()),
        ..sample
    };
    let root = Entry {
        kind: Kind::Folder,
        attributes: Attributes {
            mode: 0o700,
            ..plain_file(trial, "").attributes
        },
        name: Name::default(),
    };
    let mut changes = vec![Change::Update(root)];
    if matches!(wanted.kind, Kind::HardLink { .. }) {
        changes.push(Change::Create(plain_file(trial, "0")));
    }
    changes.extend([Change::Create(wanted.clone()), Change::End([0; 32])]);
    let mut receiver = Receiver::new(trial);
    let made = changes
        .into_iter()
        .try_for_each(|change| receiver.apply(change).map(drop));
    // The first of the causes is only the name that it has here.
    made.map_err(|error| {
        let causes: Vec<_> = error.chain().skip(1).map(ToString::to_string).collect();
        anyhow!("{title}: {}", causes.join(": "))
    })?;

    let mut arrived = None;
    walk(trial, None, &mut |found| {
        if found.name == wanted.name.path() {
            arrived = found.read(trial)?;
        }
        Ok(())
    })?;
    let (arrived, _) = arrived.with_context(|| title.clone())?;
    compare(trial, &wanted, &arrived).context(title)
}

fn compare(trial: &Volume, wanted: &Entry, arrived: &Entry) -> Result<()> {
    ensure!(
        wanted.kind == arrived.kind,
        "its file system has no such links"
    );
    let wanted = &wanted.attributes;
    let arrived = &arrived.attributes;
    ensure!(
        (wanted.owner, wanted.group) == (arrived.owner, arrived.group),
        "its file system makes the owner {}:{} into {}:{}; add --no-owners to accept that",
        wanted.owner,
        wanted.group,
        arrived.owner,
        arrived.group
    );
    ensure!(
        trial.no_owners || wanted.mode == arrived.mode,
        "its file system makes the mode {:o} into {:o}; add --no-owners to accept that",
        wanted.mode,
        arrived.mode
    );
    ensure!(
        wanted.extended == arrived.extended,
        "its file system does not keep extended attributes"
    );
    ensure!(
        wanted.modified.0 == arrived.modified.0,
        "its file system does not keep times"
    );
    Ok(())
}

fn plain_file(volume: &Volume, name: &str) -> Entry {
    let mut attributes = Attributes {
        mode: 0o600,
        modified: (1_000_000_001, 0),
        ..Attributes::default()
    };
    if !volume.no_owners {
        attributes.owner = volume.rights.user;
        attributes.group = volume.rights.group;
    }
    Entry {
        name: Name::of(name.as_ref()),
        kind: Kind::File { size: 0 },
        attributes,
    }
}
