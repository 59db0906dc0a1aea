//! What the team does about its standby, and what befalls that.

use jiff::Timestamp;
use serde_json::Value;

use super::team::Team;
use crate::simulator::{
    actions::{
        data::Move,
        failovers::{Failover, Flag},
    },
    node::{CLAIMS, SNAPSHOTS, is_made_from_a_snapshot, is_mover},
    referee::data::{is_a_failover, is_a_pass, moves},
    scene::{self, HOST, MEMBERS, cluster_named},
    server::items,
    world::World,
};

/// In seconds: some intervals, and the delay after a pass that has failed.
pub const TIME_FOR_A_COPY: f64 = 150.0;
/// How many things the team may have to do, one after the other, before there is a copy again.
const MOST_REMEDIES: usize = 4;

impl World {
    pub fn standby_status(&self) -> &Value {
        let policy = self.clusters[HOST].get(&scene::standby_policy());
        policy.map_or(&Value::Null, |policy| &policy["status"])
    }

    pub fn standby_condition(&self, name: &str) -> &Value {
        let mut conditions = items(&self.standby_status()["conditions"]);
        let found = conditions.find(|condition| condition["type"] == name);
        found.unwrap_or(&Value::Null)
    }

    pub fn is_unprotected(&self) -> bool {
        self.standby_condition("Ready")["reason"] == "Unprotected"
    }

    /// Where the policy says that the standby lies.
    pub fn standby_member(&self) -> &'static str {
        cluster_named(self.standby_status()["standby"].as_str().unwrap_or("b"))
    }

    /// The date of the copy that a failover to this member would find.
    pub fn copy_in(&self, member: &str) -> Option<Timestamp> {
        let referee = self.referee.data.as_ref().unwrap();
        referee.standbys.copy_in(member, &self.clusters)
    }

    /// The same for the standby, once the policy says so too.
    fn reported_copy(&self) -> Option<Timestamp> {
        let date = self.copy_in(self.standby_member())?;
        let is_told = |workload: &Value| {
            let told = workload["copyAsOf"].as_str();
            told.is_some_and(|told| told.parse::<Timestamp>().unwrap() == date)
        };
        let is_ready = self.standby_condition("Ready")["status"] == "True";
        let mut workloads = items(&self.standby_status()["workloads"]);
        (is_ready && workloads.all(is_told)).then_some(date)
    }

    pub fn has_a_pass_in(&self, phase: &str) -> bool {
        moves(&self.clusters).any(|stored| is_a_pass(stored) && stored["status"]["phase"] == phase)
    }

    /// The movers and the snapshots in a member.
    pub fn leftovers_in(&self, member: &str) -> Vec<String> {
        let server = &self.clusters[member];
        let all = [
            server.ids_of("pods", is_mover),
            server.ids_of(SNAPSHOTS, |_| true),
            server.ids_of(CLAIMS, is_made_from_a_snapshot),
        ];
        all.iter().flatten().map(ToString::to_string).collect()
    }
}

impl Team<'_> {
    /// Returns its date, which is after this moment.
    pub fn wait_for_a_new_copy(&mut self) -> Timestamp {
        let since = Some(self.world.now.date);
        let has_come = self.wait(TIME_FOR_A_COPY, |world| world.reported_copy() > since);
        assert!(has_come, "no copy is made: {}", self.world.standby_status());
        self.world.reported_copy().unwrap()
    }

    /// Some passes would be due in that time.
    pub fn check_that_the_copy_stays(&mut self, member: &str) {
        let before = self.world.copy_in(member);
        let has_changed = self.wait(100.0, |world| world.copy_in(member) != before);
        assert!(!has_changed, "the copy in {member} has changed");
    }

    /// In a calm fleet, the policy gets a copy, or says what a person must do first.
    pub fn protect(&mut self) {
        if self.layout.standby.is_none() {
            return;
        }
        for _ in 0..MOST_REMEDIES {
            self.bring_the_workloads_together();
            self.wait(TIME_FOR_A_COPY, |world| {
                world.reported_copy().is_some() || world.is_unprotected()
            });
            if self.world.reported_copy().is_some() {
                return;
            }
            if self.world.is_unprotected() {
                self.give_up_old_claims();
                self.finish_commands();
                self.wait(10.0, |world| !world.is_unprotected());
            }
            let ready = self.world.standby_condition("Ready");
            let failure = self.world.last_failure.as_ref();
            let failure = failure.map(|error| format!("{error:#}"));
            let advice = format!("{ready} {failure:?}");
            if advice.contains("delete") {
                self.delete_claims_left_behind();
            }
        }
        panic!(
            "the standby gets no copy: {}: {:?}",
            self.world.standby_status(),
            self.world.last_failure
        );
    }

    /// One policy copies from one member.
    fn bring_the_workloads_together(&mut self) {
        let home = self.home();
        let lineages = self.referee().lineages.iter();
        let strays = lineages.filter(|lineage| lineage.holder != Some(home));
        for workload in Vec::from_iter(strays.map(|lineage| lineage.workload)) {
            self.start_move(Move {
                workload: Some(workload),
                to: Some(home),
                ..Move::default()
            });
            self.finish_commands();
            let failure = self.world.last_failure.as_ref();
            if failure.is_some_and(|error| format!("{error:#}").contains("--give-up-claims-in")) {
                self.give_up_claims_in(home);
                self.finish_commands();
            }
        }
    }

    /// Once the policy is deleted, nothing of its passes is left but the copy.
    pub fn end_the_protection(&mut self) {
        if self.layout.standby.is_none() {
            return;
        }
        let standby = self.world.standby_member();
        let moment = 30.0 * self.world.random.f64();
        self.wait(moment, |_| false);
        self.world.delete(&scene::standby_policy());
        let leftovers = |world: &World| MEMBERS.map(|member| world.leftovers_in(member)).concat();
        let is_tidy = self.wait(TIME_FOR_A_COPY, |world| {
            !moves(&world.clusters).any(is_a_pass) && leftovers(world).is_empty()
        });
        assert!(is_tidy, "passes have left {:?}", leftovers(self.world));
        assert!(self.world.copy_in(standby).is_some(), "the copy is gone");
    }

    pub fn give_up_claims_in(&mut self, member: &'static str) {
        let referee = self.world.referee.data.as_mut().unwrap();
        referee.give_up_claims_in(member, &self.world.clusters);
        self.world
            .start(Failover::with(Flag::GiveUpClaimsIn(member)));
    }

    pub fn give_up_old_claims(&mut self) {
        self.give_up_claims_in(self.world.standby_member());
    }

    /// Until the controller has given up on it.
    pub fn lose(&mut self, member: &'static str) {
        self.world.cut_off(member);
        assert!(self.wait(30.0, |world| world.observer.away.contains(member)));
    }

    /// Takes away what would keep the next pass from beginning, and waits for it.
    pub fn await_a_pass(&mut self) {
        if !self.world.network.cut.is_empty() && !self.world.is_making_a_pass() {
            self.world.heal();
        }
        self.wait(40.0, |world| {
            world.is_making_a_pass() || world.is_unprotected()
        });
        if self.world.is_unprotected() {
            self.give_up_old_claims();
            self.wait(40.0, World::is_making_a_pass);
        }
    }

    /// Mostly because the source is lost, of which the controller may not know yet.
    pub fn begin_a_failover(&mut self) {
        if self.world.one_in(3) {
            return self.world.start(Failover::default());
        }
        let home = self.home();
        self.world.cut_off(home);
        let is_automatic = self
            .layout
            .standby
            .is_some_and(|standby| standby.is_automatic);
        if is_automatic && self.world.random.bool() {
            self.wait(40.0, |world| moves(&world.clusters).any(is_a_failover));
            return;
        }
        let hesitation = self.world.pick(&[0.0, 0.0, 8.0]);
        self.wait(hesitation, |_| false);
        self.world.start(Failover::default());
    }

    pub fn begin_a_troubled_failover(&mut self) {
        let standby = self.world.standby_member();
        self.begin_a_failover();
        let phase = self.world.pick(&["Preparing", "Stopping", "Starting"]);
        self.wait(30.0, |world| world.has_a_move_in(phase));
        let moment = self.world.pick(&[0.0, 0.1, 1.0, 4.0]) * self.world.random.f64();
        self.world.run(moment);
        match self.world.random.u8(..8) {
            0 | 1 => self.world.start(Failover::with(Flag::Abort)),
            2 => self.world.kill_commands(),
            3 => self.world.kill_the_controller(),
            4 => self.world.start_no_workload_in(standby),
            5 => self.world.evict_movers_in(standby),
            6 => self.world.cut_off(standby),
            _ => self.world.heal(),
        }
    }

    pub fn disturb_a_pass(&mut self) {
        self.wait(30.0, World::is_making_a_pass);
        let moment = 12.0 * self.world.random.f64();
        self.wait(moment, |world| !world.is_making_a_pass());
        let source = self.home();
        let standby = self.world.standby_member();
        let side = self.world.pick(&[source, standby]);
        match self.world.random.u8(..6) {
            0 => self.world.evict_movers_in(side),
            1 => self.world.fill_disks_in(standby),
            2 => self.world.end_holds_in(source),
            3 => self.world.freeze_the_leader(|_| ()),
            4 => self.world.kill_the_controller(),
            _ => self.world.cut_off(side),
        }
    }
}
