//! The rules of a rollout, said again from what the members really run. They share no code with `plan`.
//!
//! The stages are the members in the order of their names. Each release has a number, which is in the image of `api`
//! and in the data of `pages`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    scene::{Clusters, MEMBERS, SHOP},
    server::{Id, is_managed},
};

pub const SOAK_SECONDS: u64 = 6;

#[derive(Default)]
pub struct Referee {
    /// When each member was first seen to run each release of each object, ready.
    ready_since: BTreeMap<(&'static str, &'static str, u64), Instant>,
    /// The newest release that existed when a user last approved the stage of `b`.
    pub approved: u64,
}

/// The release of `api` or of `pages` that a member has, and whether it is ready.
pub fn release_in(clusters: &Clusters, member: &str, object: &str) -> Option<(u64, bool)> {
    let plural = if object == "api" {
        "deployments"
    } else {
        "configmaps"
    };
    let copy = clusters[member]
        .get(&Id::new(plural, SHOP, object))
        .filter(|it| is_managed(it))?;
    if object == "pages" {
        return Some((copy["data"]["key"].as_str()?.parse().ok()?, true));
    }
    let image = copy["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?;
    let (status, asked) = (&copy["status"], &copy["spec"]["replicas"]);
    let is_ready = status["observedGeneration"] == copy["metadata"]["generation"]
        && status["updatedReplicas"] == *asked
        && *asked != 0;
    Some((
        image
            .rsplit(':')
            .next()?
            .trim_end_matches("-bad")
            .parse()
            .ok()?,
        is_ready,
    ))
}

impl Referee {
    pub fn watch(&mut self, clusters: &Clusters, now: Instant) {
        for (stage, member) in MEMBERS.into_iter().enumerate() {
            for object in ["api", "pages"] {
                let Some((release, is_ready)) = release_in(clusters, member, object) else {
                    continue;
                };
                if is_ready {
                    self.ready_since
                        .entry((member, object, release))
                        .or_insert(now);
                }
                if release == 1 || stage == 0 {
                    continue;
                }
                let what = format!("{member} runs release {release} of {object}");
                assert!(release <= self.approved, "{what}, which nobody approved");
                // Times are stored in whole seconds.
                let soak = Duration::from_secs(if stage == 1 { SOAK_SECONDS - 1 } else { 0 });
                let before = self.ready_since.get(&(MEMBERS[stage - 1], object, release));
                assert!(
                    before.is_some_and(|since| *since + soak <= now),
                    "{what}, which the stage before has not proven"
                );
            }
        }
    }
}
