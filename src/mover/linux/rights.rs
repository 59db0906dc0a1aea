//! What the mover's own user may do.

use std::io;

use rustix::{
    fs::FileType,
    process::{getegid, geteuid, getgroups},
    thread::{CapabilitySet, capabilities},
};

use super::stat::Stat;

pub struct Rights {
    pub user: u32,
    pub group: u32,
    other_groups: Vec<u32>,
    may_own_any: bool,
}

impl Rights {
    pub fn of_process() -> io::Result<Self> {
        let needed = CapabilitySet::CHOWN | CapabilitySet::FOWNER | CapabilitySet::DAC_OVERRIDE;
        Ok(Self {
            user: geteuid().as_raw(),
            group: getegid().as_raw(),
            other_groups: getgroups()?.iter().map(|group| group.as_raw()).collect(),
            may_own_any: capabilities(None)?.effective.contains(needed),
        })
    }

    /// Whether it could make a file of this owner and group.
    pub fn may_own(&self, owner: u32, group: u32) -> bool {
        self.may_own_any || (owner == self.user && self.is_in(group))
    }

    /// The owner and group that a copy is to have.
    ///
    /// The kubelet makes the folder of a `subPath` as root, and open to the Pod's user. Only root could do the same, so
    /// any other mover takes such a folder for its own.
    pub fn owners_of(&self, found: &Stat) -> (u32, u32) {
        let is_in_group = self.is_in(found.group);
        let allowed = if is_in_group {
            found.mode >> 3
        } else {
            found.mode
        };
        let is_kubelets =
            found.file_type == FileType::Directory && found.owner == 0 && allowed & 0o7 == 0o7;
        if self.may_own_any || !is_kubelets {
            return (found.owner, found.group);
        }
        (
            self.user,
            if is_in_group { found.group } else { self.group },
        )
    }

    fn is_in(&self, group: u32) -> bool {
        group == self.group || self.other_groups.contains(&group)
    }
}
