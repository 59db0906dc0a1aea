//! What a member has that its API does not show.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{hold::Holds, writes::Writes};
use crate::api::clock;

/// In seconds: how often a workload that writes in bursts begins one, and how long that lasts.
const BURSTS_EVERY: i64 = 12;
const BURST: i64 = 2;

static NO_WRITES: LazyLock<Writes> = LazyLock::new(Writes::default);

/// The volumes of one member, and the containers that have them mounted.
#[derive(Clone, Default)]
pub struct Disks {
    /// By the UID of the claim, or of the snapshot.
    volumes: BTreeMap<String, Writes>,
    /// The volumes that have a mover's folder beside their files, each with the journal in it.
    pub(super) folders: BTreeMap<String, Option<Journal>>,
    /// How often movers have read or written here.
    pub operations: u64,
    /// No mover finds room for a journal.
    pub are_full: bool,
    pub pace: Pace,
    pub holds: Holds,
    /// Movers are not among these.
    pub mounts: Vec<Mount>,
    /// Those that the referee has yet to judge.
    pub incidents: Vec<Incident>,
    /// No workload's image can be pulled.
    pub starts_no_workload: bool,
    /// No Job comes to an end.
    pub holds_jobs: bool,
}

/// When the workloads of a member write.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    Always,
    /// With time for the volumes to rest.
    InBursts,
}

/// What a pass has staged beside a volume's files.
#[derive(Clone)]
pub struct Journal {
    pub pass: String,
    /// What the volume holds once it is applied.
    pub content: Writes,
}

/// A claim in a workload's container that has started.
#[derive(Clone)]
pub struct Mount {
    pub workload: String,
    pub claim: String,
    pub claim_uid: String,
    pub pod_uid: String,
    pub image: String,
    /// Only a Pod that is ready acknowledges writes.
    pub is_ready: bool,
}

/// Something that was done to the data, other than by a workload.
#[derive(Clone)]
pub enum Incident {
    /// By a mover.
    Overwritten {
        claim: String,
        claim_uid: String,
        old: Writes,
    },
    JobEnded {
        name: String,
        /// The UIDs of the claims that it mounts.
        claim_uids: Vec<String>,
    },
}

impl Disks {
    pub fn volume(&self, claim_uid: &str) -> &Writes {
        self.volumes.get(claim_uid).unwrap_or(&NO_WRITES)
    }

    pub fn append(&mut self, claim_uid: &str, writer: &str) {
        let volume = self.volumes.entry(claim_uid.to_owned()).or_default();
        volume.append(writer);
    }

    /// The turn of a container that is ready. Its first write never waits, so that each start leaves a trace.
    pub fn let_write(&mut self, mount: &Mount) {
        let is_first = self.volume(&mount.claim_uid).last_writer() != Some(&mount.pod_uid);
        let is_busy = match self.pace {
            Pace::Always => true,
            Pace::InBursts => clock::now().as_second() % BURSTS_EVERY < BURST,
        };
        if is_first || (is_busy && !self.holds.has(&mount.pod_uid)) {
            self.append(&mount.claim_uid, &mount.pod_uid);
        }
    }

    /// As the storage does it, in an instant.
    pub fn duplicate(&mut self, from_uid: &str, to_uid: &str) {
        let content = self.volume(from_uid).clone();
        self.volumes.insert(to_uid.to_owned(), content);
    }

    /// The storage loses all that is on the volume.
    pub fn wipe(&mut self, claim_uid: &str) {
        self.volumes.remove(claim_uid);
        self.folders.remove(claim_uid);
    }

    pub fn has_a_folder(&self, claim_uid: &str) -> bool {
        self.folders.contains_key(claim_uid)
    }

    pub(super) fn journal(&self, claim_uid: &str) -> Option<&Journal> {
        self.folders.get(claim_uid)?.as_ref()
    }

    /// What the volume would hold if it were settled by this digest.
    pub fn settled(&self, claim_uid: &str, digest: &str) -> &Writes {
        let staged = self.journal(claim_uid).map(|journal| &journal.content);
        let committed = staged.filter(|content| content.digest() == digest);
        committed.unwrap_or(self.volume(claim_uid))
    }

    pub fn overwrite(&mut self, claim: &str, claim_uid: &str, new: Writes) {
        let old = self.volumes.insert(claim_uid.to_owned(), new);
        self.incidents.push(Incident::Overwritten {
            claim: claim.to_owned(),
            claim_uid: claim_uid.to_owned(),
            old: old.unwrap_or_default(),
        });
    }

    /// What runs, for whoever reads a trace.
    pub fn describe(&self) -> String {
        let describe = |mount: &Mount| {
            let state = if mount.is_ready { "ready" } else { "started" };
            format!("{} {state} on {}; ", mount.image, mount.claim)
        };
        self.mounts.iter().map(describe).collect()
    }

    pub fn mounts_of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a Mount> {
        let mounts = self.mounts.iter();
        mounts.filter(move |mount| mount.workload == workload)
    }
}
