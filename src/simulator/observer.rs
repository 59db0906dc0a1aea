//! Tells the referee of data how things stand, and notes in the timeline what is under way.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{
    controller::Process,
    pairs::{Happening, Timeline},
    referee::data::{DataReferee, Sight, has_ended, is_a_failover, is_a_pass, is_at_work, moves},
    scene::{self, HOST, MEMBERS, SHOP},
    server::{Id, flag},
    workloads::is_rolled_out,
    world::World,
};
use crate::api::names;

/// How often it looks at what changes slowly.
const INTERVAL: Duration = Duration::from_millis(100);

/// What it remembers from one look to the next.
#[derive(Default)]
pub struct Observer {
    pub timeline: Timeline,
    /// The members that were lost, until the controller has them in hand again.
    pub away: BTreeSet<&'static str>,
    looked_at: Option<Instant>,
    /// The state of the world at the last write.
    state: u64,
}

impl World {
    /// After every step of a story with data.
    pub fn watch_data(&mut self) {
        let Some(mut data) = self.referee.data.take() else {
            return;
        };
        let now = self.now.instant;
        let looked_at = self.observer.looked_at;
        let is_due = looked_at.is_none_or(|time| time + INTERVAL <= now);
        let state = self.state();
        let mut servers = self.clusters.values();
        let has_incidents = servers.any(|server| !server.disks.incidents.is_empty());
        if std::mem::replace(&mut self.observer.state, state) != state || has_incidents || is_due {
            data.watch(&mut self.clusters, now);
        }
        if is_due {
            self.observer.looked_at = Some(now);
            let sight = self.sight();
            data.review(&self.clusters, &sight);
            self.note_happenings(&mut data, &sight);
        }
        self.referee.data = Some(data);
    }

    /// Whether it has begun, though it may yet come to nothing.
    pub fn is_under_way(&self, happening: Happening) -> bool {
        let mut lineages = self.referee.data.iter().flat_map(|data| &data.lineages);
        let mut commands = self.commands.iter();
        self.observer.timeline.is_under_way(happening)
            || commands.any(|command| command.happening == Some(happening))
            || (happening == Happening::Failover
                && lineages.any(|lineage| lineage.lost_at.is_some()))
            || (happening == Happening::FailoverToStandby && self.is_failing_over())
    }

    fn is_failing_over(&self) -> bool {
        moves(&self.clusters).any(|stored| is_a_failover(stored) && !has_ended(stored))
    }

    /// Passes do not count.
    pub fn has_a_move_in(&self, phase: &str) -> bool {
        let mut moves = self.clusters[HOST].list("moves");
        moves.any(|(_, stored)| stored["status"]["phase"] == phase && !is_a_pass(stored))
    }

    pub fn is_making_a_pass(&self) -> bool {
        moves(&self.clusters).any(|stored| is_a_pass(stored) && is_at_work(stored))
    }

    /// A move that waits for a pass to give way counts too.
    fn is_moving(&self) -> bool {
        let mut all = moves(&self.clusters);
        all.any(|stored| {
            let waits = !has_ended(stored) && self.is_making_a_pass();
            !is_a_pass(stored) && !is_a_failover(stored) && (is_at_work(stored) || waits)
        })
    }

    pub fn leader(&self) -> Option<&Process> {
        let mut processes = self.processes.iter();
        processes.find(|process| process.leads() && process.host == HOST)
    }

    pub fn has_connection_to(&self, member: &str) -> bool {
        self.leader()
            .is_some_and(|leader| leader.members.is_ready(member))
    }

    fn sight(&self) -> Sight {
        let now = self.now.instant;
        let network = &self.network;
        let answers = |name: &str| !network.cut.contains(name) && !network.slow.contains(name);
        let is_prompt =
            |leader: &Process| leader.watches.iter().all(|watch| watch.late_until <= now);
        let can_act = answers(HOST) && !network.is_flaky && self.leader().is_some_and(is_prompt);
        let is_in_hand = |member: &&str| {
            let record = self.clusters[HOST].get(&scene::record(member));
            can_act
                && answers(member)
                && self.has_connection_to(member)
                && record.is_some_and(|record| !flag(record, names::PAUSED))
        };
        let is_lost = |member: &&str| {
            let mut processes = self.processes.iter();
            processes.any(|process| process.members.is_lost(member))
        };
        Sight {
            now,
            lost: MEMBERS.into_iter().filter(is_lost).collect(),
            in_hand: MEMBERS.into_iter().filter(is_in_hand).collect(),
        }
    }

    fn note_happenings(&mut self, data: &mut DataReferee, sight: &Sight) {
        let mut away = std::mem::take(&mut self.observer.away);
        let cut = &self.network.cut;
        away.extend(sight.lost.intersection(cut));
        away.retain(|member| {
            let runs_on = data
                .lineages
                .iter()
                .any(|lineage| lineage.has_replaced(member));
            cut.contains(member) || runs_on || !self.has_connection_to(member)
        });
        let is_restarting = self.observer.timeline.is_under_way(Happening::Restart)
            && !MEMBERS.iter().any(|member| self.has_connection_to(member));
        let states = [
            (Happening::Pass, self.is_making_a_pass()),
            (Happening::Move, self.is_moving()),
            (Happening::Rollout, self.is_rolling_out()),
            (Happening::Rollback, self.is_rolling_back()),
            (Happening::Hook, self.runs_a_hook()),
            (Happening::Pause, self.has_a_pause(data)),
            (Happening::Return, !away.is_subset(cut)),
            (Happening::Restart, is_restarting),
        ];
        self.observer.away = away;
        let timeline = &mut self.observer.timeline;
        for (happening, is_under_way) in states {
            timeline.observe(happening, is_under_way, sight.now);
        }
        for lineage in &mut data.lineages {
            for began in lineage.failovers.drain(..) {
                timeline.add(Happening::Failover, began, sight.now);
            }
            for (failover, ended) in lineage.standby_failovers.drain(..) {
                timeline.add(Happening::FailoverToStandby, failover.began, ended);
            }
        }
    }

    fn rollout_phase(&self) -> Option<&str> {
        self.clusters[HOST].get(&scene::rollout_policy())?["status"]["phase"].as_str()
    }

    fn is_rolling_out(&self) -> bool {
        matches!(
            self.rollout_phase(),
            Some("Progressing" | "WaitingForApproval")
        )
    }

    fn is_rolling_back(&self) -> bool {
        let web = Id::new("deployments", SHOP, "web");
        let mut copies = MEMBERS
            .iter()
            .filter_map(|member| self.managed_copy(member, &web));
        matches!(self.rollout_phase(), Some("RollingBack" | "RolledBack"))
            && !copies.all(is_rolled_out)
    }

    fn runs_a_hook(&self) -> bool {
        let mut jobs = MEMBERS
            .iter()
            .flat_map(|member| self.clusters[member].list("jobs"));
        jobs.any(|(_, job)| job["status"]["active"] == 1)
    }

    fn has_a_pause(&self, data: &DataReferee) -> bool {
        let workloads = data.layout.workloads().iter();
        let owners = workloads.map(|workload| workload.owner());
        owners
            .chain(MEMBERS.map(scene::record))
            .filter_map(|id| self.clusters[HOST].get(&id))
            .any(|object| flag(object, names::PAUSED))
    }
}
