//! A release keeps to the stages of its rollout.
//!
//! The stages are the members in the order of their names. Each release has a number, which is in the image of `api`
//! and in the data of `pages`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::simulator::{
    scene::{MEMBERS, SHOP},
    server::{Clusters, Id, is_managed},
    workloads::{image, is_rolled_out},
};

pub const SOAK_SECONDS: u64 = 6;

/// What the stages have proven, and what users have approved.
#[derive(Default)]
pub struct Stages {
    /// When each member was first seen to run each release of each object, ready.
    ready_since: BTreeMap<(&'static str, &'static str, u64), Instant>,
    /// The newest release that existed when a user last approved the stage of `b`.
    pub approved: u64,
    /// Those of the members when it last looked.
    versions: [u64; 3],
}

/// The release of `api` or of `pages` that a member has, and whether it is ready.
pub fn release_in(clusters: &Clusters, member: &str, object: &str) -> Option<(u64, bool)> {
    let copy = |plural| {
        let found = clusters[member].get(&Id::new(plural, SHOP, object));
        found.filter(|copy| is_managed(copy))
    };
    if object == "pages" {
        let release = copy("configmaps")?["data"]["key"].as_str()?;
        return Some((release.parse().ok()?, true));
    }
    let copy = copy("deployments")?;
    let tag = image(copy).rsplit(':').next()?;
    let release = tag.trim_end_matches("-bad").parse().ok()?;
    let is_ready = is_rolled_out(copy) && copy["spec"]["replicas"] != 0;
    Some((release, is_ready))
}

impl Stages {
    pub fn watch(&mut self, clusters: &Clusters, now: Instant) {
        for (stage, member) in MEMBERS.into_iter().enumerate() {
            let version = clusters[member].version();
            if std::mem::replace(&mut self.versions[stage], version) == version {
                continue;
            }
            for object in ["api", "pages"] {
                let Some((release, is_ready)) = release_in(clusters, member, object) else {
                    continue;
                };
                if is_ready {
                    let key = (member, object, release);
                    self.ready_since.entry(key).or_insert(now);
                }
                if release == 1 || stage == 0 {
                    continue;
                }
                assert!(
                    release <= self.approved,
                    "{member} runs release {release} of {object}, which nobody approved"
                );
                // Times are stored in whole seconds.
                let soak = Duration::from_secs(if stage == 1 { SOAK_SECONDS - 1 } else { 0 });
                let before = self.ready_since.get(&(MEMBERS[stage - 1], object, release));
                assert!(
                    before.is_some_and(|since| *since + soak <= now),
                    "{member} runs release {release} of {object}, which the stage before has not proven"
                );
            }
        }
    }
}
