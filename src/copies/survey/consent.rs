//! The claims that a move is allowed to use, by their UIDs and generations.

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::PersistentVolumeClaim as Claim;

use crate::{
    api::moves::{ClaimVersion, Consent},
    copies::marks::mark_of,
    plan::data::claims::{name_of, uid_of},
};

/// What was agreed to is not what is there.
#[derive(Debug, thiserror::Error)]
#[error("{0} since the move was agreed to; make a new one")]
pub struct Outdated(pub String);

pub fn version_of(claim: &Claim) -> ClaimVersion {
    ClaimVersion {
        namespace: claim.metadata.namespace.clone().unwrap_or_default(),
        name: name_of(claim).to_owned(),
        uid: uid_of(claim).to_owned(),
        generation: mark_of(claim).map_or(0, |mark| mark.generation),
    }
}

impl Consent {
    /// Fails unless it names exactly what was found.
    pub fn check(&self, found: &Consent) -> Result<()> {
        if self.copies != found.copies {
            bail!(Outdated("the standby's copy has changed".to_owned()));
        }
        ClaimVersion::check_all(&self.read, &found.read)?;
        ClaimVersion::check_all(&self.overwrite, &found.overwrite)
    }
}

impl ClaimVersion {
    pub fn check_all(agreed: &[Self], found: &[Self]) -> Result<()> {
        let new = found.iter().filter(|claim| !agreed.contains(claim));
        let mut changed = new.chain(agreed.iter().filter(|claim| !found.contains(claim)));
        match changed.next() {
            Some(claim) => bail!(Outdated(format!(
                "the data of {} has come, gone or moved",
                claim.key()
            ))),
            None => Ok(()),
        }
    }
}
