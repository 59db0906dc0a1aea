//! Single things that happen around a pass, each with what must come of it.

use serde_json::json;

use super::{
    protection::TIME_FOR_A_COPY,
    script::{move_to, play_with, protected_by},
    team::Team,
};
use crate::simulator::{
    actions::{
        data::{Evacuate, Move, Ship, Way},
        failovers::Failover,
        pauses::{Pause, Target},
    },
    node::{CLAIMS, Pace},
    pairs::Happening,
    scene,
    server::uid,
    stateful::{Consistency, DB},
    world::World,
};

impl Team<'_> {
    fn wait_for_a_pass_in(&mut self, phase: &str) {
        let is_there = self.wait(TIME_FOR_A_COPY, |world| world.has_a_pass_in(phase));
        assert!(is_there, "no pass is ever in {phase}");
    }
}

fn runs_in_the_source(world: &World) -> bool {
    world.clusters["a"].disks.mounts_of(DB.name).count() > 0
}

#[test]
fn a_volume_that_never_rests_gets_no_copy_and_a_snapshot_is_not_used_for_two_claims() {
    for consistency in [Consistency::Rest, Consistency::Snapshot] {
        let mut layout = protected_by(consistency);
        layout.standby.as_mut().unwrap().has_a_log = true;
        play_with(layout, |team| {
            team.world.cluster("a").disks.pace = Pace::Always;
            let names_the_others = team.wait(2.0 * TIME_FOR_A_COPY, |world| {
                let message = world.standby_condition("Ready")["message"].as_str();
                message.is_some_and(|text| text.contains("Stop") && text.contains("Hold"))
            });
            assert!(names_the_others, "{}", team.world.standby_status());
            assert_eq!(team.world.copy_in("b"), None);

            team.world.start(Failover::default());
            let failure = team.failure();
            assert!(failure.contains("copy"), "{failure}");
            assert!(team.world.clusters["b"].log(DB.plural).is_empty());
        });
    }
}

#[test]
fn a_pass_whose_command_exits_early_is_void_and_a_dead_controller_frees_the_workload() {
    play_with(protected_by(Consistency::Hold), |team| {
        let is_held = |world: &World| !world.clusters["a"].disks.holds.is_empty();
        let first = team.wait_for_a_new_copy();
        assert!(team.wait(TIME_FOR_A_COPY, is_held));
        team.world.end_holds_in("a");
        team.wait(20.0, |world| !world.is_making_a_pass());
        assert_eq!(team.world.copy_in("b"), Some(first));

        assert!(team.wait(TIME_FOR_A_COPY, is_held));
        team.world.kill_the_controller();
        assert!(!is_held(team.world));
        team.wait_for_a_new_copy();
    });
}

#[test]
fn a_full_standby_keeps_its_copy_and_says_why() {
    play_with(protected_by(Consistency::Stop), |team| {
        team.wait_for_a_new_copy();
        team.world.fill_disks_in("b");
        team.check_that_the_copy_stays("b");
        let ready = team.world.standby_condition("Ready").to_string();
        assert!(
            ready.contains("CopyOutdated") && ready.contains("no room"),
            "{ready}"
        );
        team.world.heal();
        team.wait_for_a_new_copy();
    });
}

#[test]
fn no_copy_is_made_while_a_hook_runs_and_a_release_does_not_wait_for_a_pass() {
    play_with(protected_by(Consistency::Hold), |team| {
        team.wait_for_a_new_copy();
        team.wait_for_a_pass_in("Preparing");
        team.world.hold_jobs();
        team.release.schema += 1;
        team.next_release();
        team.world.start(team.shipment());
        assert!(team.wait(5.0, |world| world.is_under_way(Happening::Hook)));
        team.check_that_the_copy_stays("b");
        team.world.heal();
        team.finish_commands();
        team.succeed(Ship {
            wait: true,
            ..team.shipment()
        });
        team.wait_for_a_new_copy();
    });
}

#[test]
fn a_paused_workload_is_not_stopped_for_a_pass() {
    play_with(protected_by(Consistency::Stop), |team| {
        team.wait_for_a_new_copy();
        assert!(team.wait(20.0, runs_in_the_source));
        team.succeed(Pause::new(Target::Member("a")));
        assert!(!team.wait(100.0, |world| !runs_in_the_source(world)));
        team.resume();
        team.wait_for_a_new_copy();
    });
}

#[test]
fn the_movers_of_a_pass_stay_in_a_paused_member_also_if_a_move_is_refused() {
    play_with(protected_by(Consistency::Hold), |team| {
        team.wait_for_a_pass_in("Copying");
        assert!(team.wait(30.0, |world| !world.clusters["a"].disks.holds.is_empty()));
        team.succeed(Pause::new(Target::Member("a")));
        assert!(team.wait(10.0, |world| !world.is_making_a_pass()));
        let movers = team.world.leftovers_in("a");
        assert!(!movers.is_empty());
        let refusal = team.fail(move_to("c"));
        assert!(refusal.contains("paused"), "{refusal}");
        assert_eq!(team.world.leftovers_in("a"), movers);
        team.resume();
        team.wait_for_a_new_copy();
    });
}

#[test]
fn a_source_that_a_pass_has_stopped_runs_again_if_the_standby_or_the_policy_goes() {
    let mishaps: [fn(&mut World); 2] = [
        |world| world.cut_off("b"),
        |world| world.delete(&scene::standby_policy()),
    ];
    for mishap in mishaps {
        play_with(protected_by(Consistency::Stop), |team| {
            team.wait_for_a_pass_in("Verifying");
            mishap(team.world);
            assert!(team.wait(25.0, runs_in_the_source));
        });
    }
}

#[test]
fn a_pass_gives_way_to_a_move_and_to_a_drain_and_the_standby_follows_the_data() {
    play_with(protected_by(Consistency::Stop), |team| {
        team.wait_for_a_pass_in("Verifying");
        team.succeed(move_to("c"));
        team.wait_for_a_new_copy();
        assert_eq!(team.world.standby_status()["source"], "c");

        team.wait_for_a_pass_in("Verifying");
        team.succeed(Evacuate {
            member: "c",
            to: Some("b"),
            with_data: true,
        });
        team.wait_for_a_new_copy();
        assert_eq!(team.world.standby_member(), "c");
    });
}

#[test]
fn a_move_into_the_standby_that_is_aborted_or_loses_its_source_leaves_a_whole_copy() {
    for phase in ["Copying", "Verifying"] {
        play_with(protected_by(Consistency::Snapshot), |team| {
            let first = team.wait_for_a_new_copy();
            team.begin_a_move_and_wait_for(phase);
            team.world.run(0.2);
            team.world.kill_commands();
            team.succeed(Move {
                way: Way::Abort,
                ..Move::default()
            });
            assert!(team.world.copy_in("b") >= Some(first));

            team.wait_for_a_new_copy();
            team.begin_a_move_and_wait_for(phase);
            team.world.run(0.1);
            team.world.kill_commands();
            team.lose("a");
            team.succeed(Failover::default());
            assert_eq!(team.home(), "b");
        });
    }
}

#[test]
fn a_standby_that_has_lost_its_files_is_not_started_and_is_filled_again() {
    play_with(protected_by(Consistency::Snapshot), |team| {
        team.wait_for_a_new_copy();
        team.wait(30.0, |world| !world.is_making_a_pass());
        team.referee().standbys.may_be_damaged = true;
        let standby = team.world.cluster("b");
        for id in standby.ids_of(CLAIMS, |_| true) {
            let claim = standby.stored(&id).unwrap();
            standby.disks.wipe(uid(&claim));
        }
        team.lose("a");
        team.world.start(Failover::default());
        team.failure();
        assert!(team.world.clusters["b"].disks.mounts.is_empty());

        team.world.heal();
        team.wait_for_a_new_copy();
        team.referee().standbys.may_be_damaged = false;
        team.succeed(Failover::default());
    });
}

#[test]
fn a_policy_that_names_another_member_gets_a_copy_there() {
    play_with(protected_by(Consistency::Snapshot), |team| {
        team.wait_for_a_new_copy();
        team.wait_for_a_pass_in("Copying");
        let edit = json!({"spec": {"cluster": "c"}});
        team.world.patch(&scene::standby_policy(), edit);
        team.wait_for_a_new_copy();
        assert_eq!(team.world.standby_member(), "c");
        team.succeed(Failover::default());
        assert_eq!(team.home(), "c");
    });
}
