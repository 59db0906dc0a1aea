//! After every step that changes anything, and as time passes, each container that is ready writes, and the referee looks at what it writes to.

use std::time::Instant;

use super::{
    hooks::{self, Hooks},
    lineage::Lineage,
    losses::{Losses, has_consent},
    sight::{Sight, is_under_way, moves},
    standbys::{Standbys, is_reserved},
};
use crate::simulator::{
    node::{CLAIMS, Incident, Mount, Writes},
    referee::write::Write,
    scene::{HOST, MEMBERS, SHOP},
    server::{Clusters, Id, uid},
    stateful::{DB, Layout, Placing, QUEUE_REPLICAS, SEED, UPLOADS, Workload, users_of},
};

/// The name of a Move that was made again from a saved one.
pub const REPLAYED_MOVE: &str = "replayed";

/// Panics as soon as data is lost or forked.
pub struct DataReferee {
    pub layout: Layout,
    /// None for a workload with data in each member.
    pub lineages: Vec<Lineage>,
    pub losses: Losses,
    pub hooks: Hooks,
    pub standbys: Standbys,
    /// Whether the user has done something that gives replicas of the divided set new claims.
    pub may_divide_anew: bool,
    /// Whether a prune has left no workload with claims, so that the other parts went where they were placed.
    pub has_been_stateless: bool,
    /// Whether a new host has been filled from a backup, whose DataRecords may be old.
    pub may_have_old_records: bool,
}

impl DataReferee {
    pub fn new(layout: Layout, now: Instant) -> Self {
        let fails_over = layout.fails_over_without_data && !layout.is_in_one_member();
        let mut lineages = Vec::new();
        if layout.placing != Placing::Divided {
            let workloads = layout.workloads().iter();
            lineages.extend(workloads.map(|workload| Lineage::new(*workload, fails_over, now)));
        }
        Self {
            layout,
            lineages,
            losses: Losses::default(),
            hooks: Hooks::default(),
            standbys: Standbys::default(),
            may_divide_anew: fails_over,
            has_been_stateless: false,
            may_have_old_records: false,
        }
    }

    /// `--without-data` or `--use-data-in`, for one workload or for all.
    pub fn allow(&mut self, workload: Option<Workload>, member: &'static str, now: Instant) {
        self.hooks.may_run_again = true;
        self.may_divide_anew = true;
        for lineage in &mut self.lineages {
            if workload.is_none_or(|workload| workload == lineage.workload) {
                lineage.allow(member, now);
            }
        }
    }

    /// `failover --give-up-claims-in`.
    pub fn give_up_claims_in(&mut self, member: &str, clusters: &Clusters) {
        let claims = clusters[member].list(CLAIMS);
        let uids = claims.map(|(_, claim)| uid(claim).to_owned());
        self.losses.given_up_claims.extend(uids);
    }

    /// After each write of the leader to its host, by a task that began then.
    pub fn check_write(&self, write: &Write, began: Instant) {
        let standby = self.layout.standby;
        let is_automatic = standby.is_some_and(|standby| standby.is_automatic);
        self.standbys.check_write(write, began, is_automatic);
    }

    pub fn has_a_move_under_way(clusters: &Clusters) -> bool {
        moves(clusters).any(is_under_way)
    }

    pub fn review(&mut self, clusters: &Clusters, sight: &Sight) {
        let mut under_way = moves(clusters).filter(|stored| is_under_way(stored));
        let is_replayed = under_way.any(|stored| stored["metadata"]["name"] == REPLAYED_MOVE);
        assert!(!is_replayed, "an old consent is replayed");
        let is_stored = |id| clusters[HOST].get(&id).is_some();
        let has_none = !is_stored(DB.owner()) && !users_of(UPLOADS).into_iter().any(is_stored);
        self.has_been_stateless |= has_none && !sight.in_hand.is_empty();
        for lineage in &mut self.lineages {
            lineage.review(clusters, sight);
            if self.may_have_old_records && !sight.in_hand.is_empty() {
                self.hooks.may_run_again |= lineage.allow_for_old_records(clusters, sight.now);
            }
        }
        self.standbys.review(clusters, sight, &self.lineages);
        if self.lineages.is_empty() && !self.may_divide_anew {
            let mut volumes = self.losses.volumes(clusters);
            volumes.retain(|(_, volume)| !volume.is_empty());
            assert!(
                volumes.len() <= QUEUE_REPLICAS,
                "a replica of the divided set has started on an empty claim: {volumes:?}"
            );
        }
    }

    pub fn watch(&mut self, clusters: &mut Clusters, now: Instant) {
        self.hooks.watch(clusters);
        for lineage in &mut self.lineages {
            lineage.follow_failovers(clusters, now);
            // What ran after the copy was made is left behind, and runs again.
            if lineage.failing_over.is_some() {
                self.hooks.forget();
            }
        }
        for (claim, writes) in self.losses.check_deletions(clusters, &self.layout) {
            for lineage in &mut self.lineages {
                lineage.forget(&claim, &writes);
            }
        }
        for member in MEMBERS {
            let disks = &mut clusters.get_mut(member).unwrap().disks;
            let incidents = std::mem::take(&mut disks.incidents);
            let mounts = disks.mounts.clone();
            for incident in incidents {
                self.judge(member, incident, clusters);
            }
            for mount in &mounts {
                // Its user has had it deleted.
                if self.losses.is_there(member, &mount.claim_uid) {
                    self.write(member, mount, clusters, now);
                }
            }
        }
    }

    fn write(
        &mut self,
        member: &'static str,
        mount: &Mount,
        clusters: &mut Clusters,
        now: Instant,
    ) {
        let mut lineages = self.lineages.iter_mut();
        let mut lineage = lineages.find(|lineage| lineage.workload.name == mount.workload);
        if let Some(lineage) = &mut lineage {
            lineage.check(member, mount, clusters, now);
        }
        if !mount.is_ready {
            return;
        }
        let disks = &mut clusters.get_mut(member).unwrap().disks;
        disks.let_write(mount);
        self.standbys.filled.remove(&mount.claim_uid);
        if let Some(lineage) = lineage {
            if lineage.holder == Some(member) && !lineage.is_in_doubt() {
                self.losses.given_up_claims.remove(&mount.claim_uid);
            }
            lineage.acknowledge(member, mount, disks.volume(&mount.claim_uid), now);
        }
    }

    fn judge(&mut self, member: &'static str, incident: Incident, clusters: &mut Clusters) {
        match incident {
            Incident::Overwritten {
                claim,
                claim_uid,
                old,
            } => {
                self.check_overwrite(member, &claim, &claim_uid, &old, clusters);
                self.standbys.filled.insert(claim_uid);
            }
            Incident::JobEnded { name, claim_uids } if name == SEED => {
                let disks = &mut clusters.get_mut(member).unwrap().disks;
                hooks::seed(member, disks, &claim_uids[0]);
            }
            Incident::JobEnded { .. } if self.layout.is_in_one_member() => {
                let holders = self.lineages.iter().filter_map(|lineage| lineage.holder);
                self.hooks.check_migration(member, holders, clusters);
            }
            // It is placed in every member.
            Incident::JobEnded { .. } => {}
        }
    }

    /// Writes that a failover or the user has left behind may go, if the user has agreed to that for this very claim.
    fn check_overwrite(
        &self,
        member: &str,
        claim: &str,
        claim_uid: &str,
        old: &Writes,
        clusters: &Clusters,
    ) {
        let mut mounts = clusters[member].disks.mounts.iter();
        let is_in_use = mounts.any(|mount| mount.claim_uid == claim_uid);
        assert!(
            !is_in_use,
            "{claim} in {member} is overwritten under its Pod"
        );
        if self.losses.has_a_copy_of(old, clusters) || self.losses.has_given_up(old) {
            return;
        }
        let is_current = self.lineages.iter().any(|lineage| {
            lineage.workload.has_claim(claim)
                && lineage.holder == Some(member)
                && !lineage.is_in_doubt()
        });
        // A standby has no writes of its own, and may still hold some that the user has since left behind elsewhere.
        let stored = clusters[member].get(&Id::new(CLAIMS, SHOP, claim));
        let is_an_old_standby = self.standbys.filled.contains(claim_uid)
            && stored.is_some_and(is_reserved)
            && !self
                .lineages
                .iter()
                .any(|lineage| lineage.needs(claim, old));
        let is_agreed = has_consent(claim_uid, clusters)
            || self.losses.given_up_claims.contains(claim_uid)
            || is_an_old_standby;
        assert!(
            is_agreed && !is_current,
            "{claim} in {member} is overwritten, and had the only copy of {old:?}"
        );
    }
}
