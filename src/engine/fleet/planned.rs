//! What is kept of a plan: no more than it takes to recognise the wanted copies.

use std::{sync::Arc, time::Instant};

use crate::{
    engine::key::Name,
    plan::{Plan, Refusal, SpecVersions, WantedDigest},
};

/// Members that get the same copy share its wanted_digest.
pub type Built = Result<Arc<WantedDigest>, Box<Refusal>>;

pub struct Planned {
    pub plan: Plan,
    pub versions: SpecVersions,
    /// For the members that the plan selects, in the order of their names.
    pub digests: Vec<(Name, Built)>,
    /// When time alone may change it.
    pub expires: Option<Instant>,
}

impl Planned {
    pub fn wanted_digest(&self, member: &str) -> Option<Result<&WantedDigest, &Refusal>> {
        let index = self
            .digests
            .binary_search_by(|(name, _)| (**name).cmp(member))
            .ok()?;
        Some(self.digests[index].1.as_deref().map_err(Box::as_ref))
    }

    /// Whether the plan waits for what runs in the members, as replicas that are moving wait for their replacements.
    pub fn follows_readiness(&self) -> bool {
        let ruling = &self.plan.ruling;
        let mut shares = ruling
            .decision
            .iter()
            .flat_map(|decision| &decision.clusters);
        ruling.awaits_members
            || shares.any(|share| share.target.is_some() || share.leaving || share.arriving)
    }
}
