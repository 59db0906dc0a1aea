//! No claim with data is deleted, and none with the only copy of a write is overwritten.

use std::collections::{BTreeMap, BTreeSet};

use super::sight::{is_under_way, moves};
use crate::simulator::{
    node::{CLAIMS, Writes, is_made_from_a_snapshot},
    scene::MEMBERS,
    server::{Clusters, is_terminating, items, uid},
    stateful::Layout,
};

/// The claims that are there, and those that the user has agreed to lose.
#[derive(Default)]
pub struct Losses {
    /// By member: the length of its log of claims, and the name of each claim by its UID.
    claims: BTreeMap<&'static str, (usize, BTreeMap<String, String>)>,
    /// `--delete-data` was given.
    pub may_delete_all: bool,
    /// What the claims held that have gone with the user's consent.
    given_up: Vec<Writes>,
    /// The UIDs of the claims that `failover --give-up-claims-in` has named, until they are the current ones again.
    pub given_up_claims: BTreeSet<String>,
}

impl Losses {
    /// Returns the name and the content of each claim that has gone with the user's consent.
    pub fn check_deletions(
        &mut self,
        clusters: &Clusters,
        layout: &Layout,
    ) -> Vec<(String, Writes)> {
        let mut deleted = Vec::new();
        for member in MEMBERS {
            let server = &clusters[member];
            let (seen, known) = self.claims.entry(member).or_default();
            let logged = server.log(CLAIMS).len();
            if std::mem::replace(seen, logged) == logged {
                continue;
            }
            let staying = server
                .list(CLAIMS)
                .filter(|(_, claim)| !is_terminating(claim) && !is_made_from_a_snapshot(claim));
            let staying = staying.map(|(id, claim)| (uid(claim).to_owned(), id.name.clone()));
            for (claim_uid, name) in std::mem::replace(known, staying.collect()) {
                let writes = server.disks.volume(&claim_uid);
                if known.contains_key(&claim_uid) || writes.is_empty() {
                    continue;
                }
                // A user's own smaller `replicas` keeps its meaning.
                let is_scaled_away =
                    layout.is_scaled && layout.when_scaled == "Delete" && name.ends_with("-db-1");
                assert!(
                    self.may_delete_all || is_scaled_away,
                    "the claim {name} in {member} is deleted with its data"
                );
                self.given_up.push(writes.clone());
                deleted.push((name, writes.clone()));
            }
        }
        deleted
    }

    pub fn is_there(&self, member: &str, claim_uid: &str) -> bool {
        self.claims[member].1.contains_key(claim_uid)
    }

    /// The user deletes it by hand.
    pub fn excuse(&mut self, claim_uid: &str) {
        for (_, known) in self.claims.values_mut() {
            known.remove(claim_uid);
        }
    }

    /// The member and the content of each claim.
    pub fn volumes<'a>(&self, clusters: &'a Clusters) -> Vec<(&'static str, &'a Writes)> {
        let mut volumes = Vec::new();
        for (member, (_, known)) in &self.claims {
            let disks = &clusters[member].disks;
            volumes.extend(
                known
                    .keys()
                    .map(|claim_uid| (*member, disks.volume(claim_uid))),
            );
        }
        volumes
    }

    pub fn has_given_up(&self, writes: &Writes) -> bool {
        self.given_up.iter().any(|gone| gone.contains(writes))
    }

    pub fn has_a_copy_of(&self, writes: &Writes, clusters: &Clusters) -> bool {
        let volumes = self.volumes(clusters);
        volumes.iter().any(|(_, volume)| volume.contains(writes))
    }
}

/// Whether a Move that has not ended names the claim as one to overwrite.
pub fn has_consent(claim_uid: &str, clusters: &Clusters) -> bool {
    moves(clusters)
        .filter(|stored| is_under_way(stored))
        .flat_map(|stored| items(&stored["spec"]["consent"]["overwrite"]))
        .any(|claim| claim["uid"] == claim_uid)
}
