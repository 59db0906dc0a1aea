//! Whether a mover with this user's rights can carry a volume.

use std::fs;

use anyhow::{Result, ensure};
use rustix::{
    process::{getegid, geteuid, getgroups},
    thread::{CapabilitySet, capabilities},
};

use super::{
    Summary,
    records::Kind,
    volume::{Volume, unless_gone},
};

/// Fails on the first file that cannot be read here, or given its owner on the other side.
pub fn survey(volume: &Volume) -> Result<Summary> {
    let needed = CapabilitySet::CHOWN | CapabilitySet::FOWNER | CapabilitySet::DAC_OVERRIDE;
    let may_own_any = capabilities(None)?.effective.contains(needed);
    let user = geteuid().as_raw();
    let groups: Vec<_> = getgroups()?
        .into_iter()
        .chain([getegid()])
        .map(|group| group.as_raw())
        .collect();
    volume.walk(|found| {
        let owner = found.entry.attributes.owner;
        let group = found.entry.attributes.group;
        ensure!(
            may_own_any || found.entry.name.is_root() || (owner == user && groups.contains(&group)),
            "it belongs to {owner}:{group}, and the mover runs as user {user}"
        );
        match found.entry.kind {
            Kind::File { .. } => drop(found.open()?),
            Kind::Folder => drop(unless_gone(fs::read_dir(&found.path))?),
            _ => {}
        }
        Ok(())
    })
}
