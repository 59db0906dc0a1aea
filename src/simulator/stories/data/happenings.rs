//! How the team, or bad luck, brings each happening about.

use serde_json::json;

use super::team::Team;
use crate::{
    plan::application::{Pruning, Stated},
    simulator::{
        actions::{
            backups::{Restore, Save},
            data::{Evacuate, Move, Ship, Way},
            members::Unjoin,
            pauses::{Pause, Resume, Target},
            rollouts::Steer,
        },
        node::{CLAIMS, is_mover},
        pairs::Happening,
        referee::data::{REPLAYED_MOVE, is_a_pass},
        scene::{HOST, MEMBERS},
        server::{Id, uid},
        stateful::{MIGRATE, REPORT, Release, SEED, UPLOADS},
    },
};

/// What a bad render may drop.
const DROPPED: [&[&str]; 5] = [
    &["db", "queue"],
    &["db", "queue"],
    &["files"],
    &["web"],
    &["db", "queue", "files", UPLOADS, REPORT, SEED, MIGRATE],
];

impl Team<'_> {
    /// Does what must have been done before, if that is to happen.
    pub fn prepare(&mut self, happening: Happening) {
        match happening {
            Happening::Rollback => {
                let since = self.world.now.instant;
                self.next_release();
                self.world.start(self.shipment());
                self.wait(60.0, |world| {
                    let timeline = &world.observer.timeline;
                    timeline.has_ended_since(Happening::Rollout, since)
                });
            }
            Happening::Return => {
                let member = self.likely_home();
                self.world.cut_off(member);
                self.wait(20.0, |world| world.observer.away.contains(member));
                // Long enough for a failover, or not.
                let seconds = self.world.pick(&[0.0, 9.0, 25.0, 25.0]);
                self.wait(seconds, |_| false);
            }
            _ => {}
        }
    }

    /// It goes on as time passes.
    pub fn begin(&mut self, happening: Happening) {
        match happening {
            Happening::Apply | Happening::Rollout => self.apply(),
            Happening::Hook => {
                self.release.schema += 1;
                self.apply();
            }
            Happening::Prune => self.prune(Pruning::AllButData),
            Happening::Rollback => self.world.start_as(happening, Steer::Undo),
            Happening::Move => {
                let command = self.any_move();
                self.start_move(command);
            }
            Happening::Failover => {
                let home = self.home();
                self.world.cut_off(home);
            }
            Happening::Pass => self.await_a_pass(),
            Happening::FailoverToStandby => self.begin_a_failover(),
            Happening::Return => self.bring_a_member_back(),
            Happening::Drain => self.drain(),
            Happening::Pause => {
                let targets = [Target::Member(self.likely_home()), Target::Application];
                let target = self.world.pick(&targets);
                self.world.start(Pause::new(target));
            }
            Happening::Unjoin => {
                self.referee().may_divide_anew = true;
                let unjoin = Unjoin {
                    member: self.likely_home(),
                    delete_copies: self.world.random.bool(),
                };
                if unjoin.delete_copies {
                    self.referee().hooks.forget();
                }
                self.world.start_as(happening, unjoin);
            }
            Happening::RestoreInPlace => {
                self.world.start_as(happening, Restore(self.backup.clone()));
            }
            Happening::RestoreElsewhere => {
                self.referee().may_have_old_records = true;
                let old_controller_lives = !self.world.one_in(3);
                self.world.replace_the_host(old_controller_lives);
                self.world.start_as(happening, Restore(self.backup.clone()));
            }
            Happening::Restart => self.world.kill_the_controller(),
        }
    }

    /// Mostly the member with the data.
    fn likely_home(&mut self) -> &'static str {
        let choices = [self.home(), self.world.pick(&MEMBERS)];
        self.world.pick(&choices)
    }

    pub fn next_release(&mut self) {
        self.release.number += 1;
        if self.layout.is_scaled {
            self.release.db_replicas = self.world.random.usize(1..=2);
        }
    }

    /// The pipeline may still name the first member, or someone has named another.
    fn apply(&mut self) {
        self.next_release();
        let anywhere = self.world.pick(&MEMBERS);
        let placements = [
            Stated::Nothing,
            Stated::Nothing,
            self.placement_in("a"),
            self.placement_in(anywhere),
        ];
        let ship = Ship {
            release: Release {
                is_broken: self.world.one_in(8),
                ..self.release
            },
            placement: self.world.pick(&placements),
            wait: self.world.one_in(4),
            ..self.shipment()
        };
        self.world.start_as(Happening::Apply, ship);
    }

    fn prune(&mut self, pruning: Pruning) {
        self.next_release();
        let ship = Ship {
            release: Release {
                lacks: self.world.pick(&DROPPED),
                ..self.release
            },
            pruning,
            ..self.shipment()
        };
        self.world.start_as(Happening::Prune, ship);
    }

    pub fn prune_with_data(&mut self) {
        let referee = self.referee();
        referee.losses.may_delete_all = true;
        referee.may_divide_anew = true;
        self.prune(Pruning::All);
    }

    fn any_move(&mut self) -> Move {
        let home = self.home();
        let mut command = Move {
            to: Some(self.any_other(home)),
            maps_classes: self.world.one_in(8),
            ..Move::default()
        };
        if self.moves_parts && !self.world.one_in(4) {
            command.workload = Some(self.world.pick(self.layout.workloads()));
        }
        if self.referee().lineages.is_empty() {
            command.from = Some(home);
        }
        match self.world.random.u8(..10) {
            0 => command.way = Way::WithoutData,
            1 => {
                command.way = Way::UseDataIn;
                command.from = None;
            }
            _ => {}
        }
        command
    }

    /// A move is called off at any of its steps, in any of the ways, or its destination never starts.
    pub fn begin_a_troubled_move(&mut self) {
        let command = self.any_move();
        let to = command.to.unwrap();
        self.start_move(command.clone());
        let phase = self
            .world
            .pick(&["Preparing", "Copying", "Stopping", "Verifying", "Starting"]);
        self.wait(40.0, |world| {
            world.has_a_move_in(phase) || world.commands.is_empty()
        });
        let moment = self.world.pick(&[0.0, 0.1, 1.0, 4.0]) * self.world.random.f64();
        self.world.run(moment);
        match self.world.random.u8(..8) {
            0 | 1 => self.start_move(Move {
                workload: command.workload,
                way: Way::Abort,
                ..Move::default()
            }),
            2 => {
                for id in self.world.host().ids_of("moves", |_| true) {
                    self.world.delete(&id);
                }
            }
            3 => {
                self.world.kill_commands();
                if self.world.random.bool() {
                    self.start_move(command);
                }
            }
            4 => self.world.start_no_workload_in(to),
            5 => self.world.freeze_the_leader(|_| ()),
            _ => {
                let sides = [self.home(), to];
                let side = self.world.pick(&sides);
                self.world.cut_off(side);
                // Longer than the Move waits, or not.
                let seconds = self.world.pick(&[3.0, 20.0, 60.0]);
                self.wait(seconds, |_| false);
            }
        }
    }

    /// A tool that restores what it has saved makes a Move again that has long since moved, with its old consent.
    pub fn replay_a_move(&mut self) {
        let log = self.world.clusters[HOST].log("moves").iter();
        let mut saved = log.filter_map(|(_, after)| after.clone());
        let Some(saved) =
            saved.find(|saved| saved["status"]["figures"]["moved"] == true && !is_a_pass(saved))
        else {
            return;
        };
        // Or it would have nothing to do.
        let home = self.home();
        if saved["spec"]["to"] == home {
            let to = Some(self.any_other(home));
            self.start_move(Move {
                to,
                ..Move::default()
            });
            self.wait(40.0, |world| world.commands.is_empty());
        }
        let namespace = saved["metadata"]["namespace"].as_str().unwrap();
        let copy = json!({
            "apiVersion": saved["apiVersion"],
            "kind": saved["kind"],
            "spec": saved["spec"],
        });
        self.world.action("an old Move is made again");
        let id = Id::new("moves", namespace, REPLAYED_MOVE);
        self.world.host().apply(&id, &copy);
    }

    /// The one that was lost, and not one that has only just been cut off.
    fn bring_a_member_back(&mut self) {
        let cut = &self.world.network.cut;
        let lost = self.world.observer.away.intersection(cut).copied();
        let lost: Vec<_> = lost.collect();
        let home = self.home();
        if let Some(member) = lost.into_iter().min_by_key(|member| *member == home) {
            self.world.action(format!("{member} answers again"));
            self.world.network.cut.remove(member);
        }
    }

    fn drain(&mut self) {
        self.referee().may_divide_anew = true;
        let member = self.likely_home();
        let other = self.any_other(member);
        let drain = Evacuate {
            member,
            to: self.layout.is_in_one_member().then_some(other),
            with_data: !self.world.one_in(3),
        };
        self.world.start_as(Happening::Drain, drain);
    }

    pub fn resume(&mut self) {
        for target in self.world.paused_targets() {
            self.world.start(Resume(target));
        }
    }

    pub fn back_up(&mut self) {
        self.world.start(Save(self.backup.clone()));
    }

    /// As the manual tells them to, once the workloads run elsewhere.
    pub fn delete_claims_left_behind(&mut self) {
        let lineages = self.referee().lineages.iter();
        let settled = lineages.filter(|lineage| !lineage.is_in_doubt());
        let homes: Vec<_> = settled
            .map(|lineage| (lineage.workload, lineage.holder))
            .collect();
        for (workload, home) in homes {
            for member in MEMBERS.into_iter().filter(|member| home != Some(*member)) {
                // A Move that has ended while the member was away has warned that its movers are still there.
                let server = self.world.cluster(member);
                for mover in server.ids_of("pods", is_mover) {
                    server.delete(&mover);
                }
                let claims = server.ids_of(CLAIMS, |_| true);
                for id in claims.iter().filter(|id| workload.has_claim(&id.name)) {
                    let claim = self.world.cluster(member).stored(id).unwrap();
                    self.referee().losses.excuse(uid(&claim));
                    self.world
                        .action(format!("someone deletes {id} in {member}"));
                    self.world.cluster(member).delete(id);
                }
            }
        }
    }
}
