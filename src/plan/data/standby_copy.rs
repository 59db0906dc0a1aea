//! What a standby's claims hold. It lies in a Secret beside them, so it outlives the host.
//!
//! Writing it is the commit of a pass, for all claims at once. A volume's files are the copy only once the volume has
//! been settled by [`CopiedClaim::digest`].

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{hand_over::Holding, relocation::KeptRevision};
use crate::api::{
    ObjectKey,
    moves::{MoverSpec, ObjectName},
};

/// One whole copy of the claims of some workloads in one namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyCopy {
    /// The UID of the Move that made it.
    pub pass: String,
    /// It has every write that was made before this.
    pub copy_as_of: Timestamp,
    /// The member that it was read in.
    pub from: String,
    pub workloads: Vec<Holding>,
    pub claims: Vec<CopiedClaim>,
    /// How the files were read and written. Whoever may edit the Secret may have changed it.
    pub mover: MoverSpec,
    pub revision: KeptRevision,
}

/// A claim in the standby, and the one that it was filled from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CopiedClaim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub source_uid: String,
    /// Of the data, as the source's mark had it.
    pub id: String,
    pub generation: u64,
    /// Of all its files.
    pub digest: String,
    pub files: u64,
    /// Who its movers run as, where that was learnt from the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl CopiedClaim {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

impl StandbyCopy {
    pub fn is_of(&self, workload: &ObjectName) -> bool {
        self.workloads.iter().any(|held| held.workload == *workload)
    }

    pub fn claim_uids(&self) -> Vec<&str> {
        self.claims.iter().map(|claim| claim.uid.as_str()).collect()
    }

    /// By the UID of the standby's claim.
    pub fn claim(&self, uid: &str) -> Option<&CopiedClaim> {
        self.claims.iter().find(|claim| claim.uid == uid)
    }

    pub fn names_any(&self, claims: &[&str]) -> bool {
        claims.iter().any(|uid| self.claim(uid).is_some())
    }

    /// Whether the commit of that copy would replace any of this one.
    pub fn overlaps(&self, newer: &Self) -> bool {
        let mut workloads = newer.workloads.iter();
        self.names_any(&newer.claim_uids()) || workloads.any(|held| self.is_of(&held.workload))
    }

    /// What stays a copy once these claims, given by their UIDs, and these workloads are taken out: that of the other
    /// workloads, as far as they have none of those claims.
    pub fn without(&self, claims: &[&str], workloads: &[Holding]) -> Option<Self> {
        let mut rest = self.clone();
        rest.workloads.retain(|held| {
            let mut taken = claims.iter().filter_map(|uid| self.claim(uid));
            !taken.any(|claim| held.claims.has(&claim.name))
                && workloads
                    .iter()
                    .all(|other| other.workload != held.workload)
        });
        let holders = &rest.workloads;
        let is_held = |claim: &CopiedClaim| holders.iter().any(|held| held.claims.has(&claim.name));
        rest.claims.retain(is_held);
        (!rest.claims.is_empty()).then_some(rest)
    }
}
