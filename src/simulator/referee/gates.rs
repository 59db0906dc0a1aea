//! A release keeps to the checks and the windows of its rollout, and its end is told.
//!
//! The stages are the members in the order of their names, and each has the same checks. A release is the number in the
//! image of `api`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::stages::{SOAK_SECONDS, release_in};
use crate::simulator::{
    scene::{HOST, MEMBERS, rollout_policy},
    server::Clusters,
};

pub const CHECKS: [&str; 2] = ["errors", "smoke"];
/// A window allows releases for this long at the start of every second minute.
pub const OPEN_SECONDS: i64 = 50;
const CYCLE_SECONDS: i64 = 120;

/// What has been shipped, sampled and let through. All times are seconds of the date.
#[derive(Default)]
pub struct Gates {
    pub shipped_at: BTreeMap<u64, i64>,
    /// The releases that the newest revision may have had when a user ran `rollout approve --now`.
    pub let_through: BTreeSet<u64>,
    /// Each revision with each phase in which the policy's status has shown it to end.
    pub ends: BTreeSet<(u64, String)>,
    /// When each member was first seen to run each release, ready.
    ready_at: BTreeMap<(&'static str, u64), i64>,
    /// When each check first had a good sample of a member that had soaked each release.
    proven_at: BTreeMap<(&'static str, u64, String), i64>,
    arrived: BTreeSet<(&'static str, u64)>,
}

fn was_open(from: i64, to: i64) -> bool {
    from % CYCLE_SECONDS <= OPEN_SECONDS || from / CYCLE_SECONDS < to / CYCLE_SECONDS
}

impl Gates {
    pub fn note_good_sample(
        &mut self,
        member: &'static str,
        check: &str,
        clusters: &Clusters,
        now: Timestamp,
    ) {
        let Some((release, _)) = release_in(clusters, member, "api") else {
            return;
        };
        let now = now.as_second();
        let ready_at = self.ready_at.get(&(member, release));
        if ready_at.is_some_and(|ready_at| ready_at + SOAK_SECONDS as i64 <= now) {
            let key = (member, release, check.to_owned());
            self.proven_at.entry(key).or_insert(now);
        }
    }

    pub fn watch(&mut self, clusters: &Clusters, now: Timestamp) {
        let now = now.as_second();
        for (stage, member) in MEMBERS.into_iter().enumerate() {
            let Some((release, is_ready)) = release_in(clusters, member, "api") else {
                continue;
            };
            if is_ready {
                self.ready_at.entry((member, release)).or_insert(now);
            }
            if release > 1 && self.arrived.insert((member, release)) {
                self.check_arrival(stage, release, now);
            }
        }
        if let Some(policy) = clusters[HOST].get(&rollout_policy())
            && let Some(phase @ ("Halted" | "RolledBack" | "Complete")) =
                policy["status"]["phase"].as_str()
            && let Some(revision @ 2..) = policy["status"]["revision"].as_u64()
        {
            self.ends.insert((revision, phase.to_owned()));
        }
    }

    fn check_arrival(&self, stage: usize, release: u64, now: i64) {
        let member = MEMBERS[stage];
        let mut could_begin_at = self.shipped_at[&release];
        for before in &MEMBERS[..stage] {
            for check in CHECKS {
                let proven_at = self.proven_at.get(&(*before, release, check.to_owned()));
                let Some(proven_at) = proven_at else {
                    panic!(
                        "{member} runs release {release}, of which {before} has no good sample of {check}"
                    );
                };
                could_begin_at = could_begin_at.max(*proven_at);
            }
        }
        assert!(
            was_open(could_begin_at, now) || self.let_through.contains(&release),
            "{member} has got release {release} in a freeze"
        );
    }
}
