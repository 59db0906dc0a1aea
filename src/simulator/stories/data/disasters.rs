//! The member with the data is lost, and the application goes on from its standby.

use serde_json::{Value, json};

use super::{
    script::{move_to, play_with, protected_by},
    team::Team,
};
use crate::{
    plan::application::Pruning,
    simulator::{
        actions::{
            backups::{Restore, Save},
            data::{Evacuate, Ship},
            failovers::{Failover, Flag},
            members::Unjoin,
        },
        application,
        node::{CLAIMS, SNAPSHOTS, Writes},
        providers::Service,
        referee::data::is_a_failover,
        scene::{self, HOST, SHOP},
        server::{Id, uid},
        stateful::{Consistency, DB, Layout, MIGRATE, Placing},
        workloads::image,
        world::World,
    },
};

impl Team<'_> {
    fn database_in(&self, member: &str) -> Writes {
        let server = &self.world.clusters[member];
        let claim = server.get(&Id::new(CLAIMS, SHOP, "data-db-0")).unwrap();
        server.disks.volume(uid(claim)).clone()
    }

    fn ship_and_wait(&mut self) {
        self.succeed(Ship {
            pruning: Pruning::AllButData,
            wait: true,
            ..self.shipment()
        });
    }

    /// They place nothing in the standby, leave nothing in the source, and stop that only under `Stop`.
    fn check_that_passes_have_only_copied(&mut self) {
        assert!(self.wait(30.0, |world| world.leftovers_in("a").is_empty()));
        let consistency = self.layout.standby.unwrap().consistency;
        let source = &self.world.clusters["a"];
        for plural in ["statefulsets", "cronjobs"] {
            assert!(self.world.clusters["b"].log(plural).is_empty(), "{plural}");
        }
        let copies = source.log(DB.plural).iter();
        let mut copies = copies.filter_map(|(_, after)| after.as_ref());
        let has_stopped = copies.any(|copy| copy["spec"]["replicas"] == 0);
        assert_eq!(has_stopped, consistency == Consistency::Stop);
        let has_snapshots = !source.log(SNAPSHOTS).is_empty();
        assert_eq!(has_snapshots, consistency == Consistency::Snapshot);
        assert!(source.disks.holds.is_empty());
    }

    /// Returns the reason that the policy gives.
    fn check_that_nothing_fails_over(&mut self) -> Value {
        self.wait(100.0, |_| false);
        assert!(self.world.clusters["b"].log(DB.plural).is_empty());
        self.world.standby_condition("AutomaticFailover")["reason"].clone()
    }
}

fn runs_in(world: &World, member: &str) -> bool {
    let mounts = &world.clusters[member].disks.mounts;
    mounts.iter().any(|mount| mount.is_ready)
}

fn automatic() -> Layout {
    let mut layout = protected_by(Consistency::Snapshot);
    layout.standby.as_mut().unwrap().is_automatic = true;
    layout
}

/// From the first copy to the way back.
fn there_and_back(team: &mut Team) {
    team.world.action("== two copies are made");
    let spec = team.world.host().get(&DB.owner()).unwrap()["spec"].clone();
    team.wait_for_a_new_copy();
    let copy_as_of = team.wait_for_a_new_copy();
    team.check_that_passes_have_only_copied();

    team.world.action("== a is lost, and the application waits");
    team.wait(5.0, |_| false);
    team.lose("a");
    team.check_that_nothing_fails_over();

    team.world.action("== the failover");
    team.succeed(Failover::default());
    for lineage in &team.referee().lineages {
        assert_eq!(lineage.holder, Some("b"));
        assert!(lineage.last_copy_as_of >= Some(copy_as_of));
    }
    assert_eq!(team.world.host().get(&DB.owner()).unwrap()["spec"], spec);
    team.succeed(Failover::default());
    assert_eq!(team.home(), "b");

    team.world
        .action("== a returns, stops, and keeps its writes");
    team.world.heal();
    assert!(team.wait(40.0, |world| world.clusters["a"].disks.mounts.is_empty()));
    let left_behind = team.database_in("a");
    assert!(!team.database_in("b").contains(&left_behind));
    assert!(team.wait(60.0, World::is_unprotected));
    team.check_that_the_copy_stays("a");
    let refusal = team.fail(move_to("a"));
    assert!(refusal.contains("--give-up-claims-in a"), "{refusal}");
    assert_eq!(team.database_in("a"), left_behind);

    team.world.action("== a release reaches b");
    team.next_release();
    team.ship_and_wait();
    let copy = team.world.clusters["b"].get(&DB.copy()).unwrap();
    assert_eq!(image(copy), "db:2");

    team.world.action("== the old claims are given up");
    team.give_up_claims_in("a");
    team.finish_commands();
    assert!(team.world.last_failure.is_none());
    team.wait_for_a_new_copy();
    assert_eq!(team.world.standby_member(), "a");

    team.world.action("== the way back");
    team.succeed(move_to("a"));
    assert_eq!(team.home(), "a");
    team.wait_for_a_new_copy();
    assert_eq!(team.world.standby_member(), "b");
    team.end_the_protection();
}

#[test]
fn there_and_back_with_snapshots() {
    play_with(protected_by(Consistency::Snapshot), there_and_back);
}

#[test]
fn there_and_back_with_volumes_that_rest() {
    play_with(protected_by(Consistency::Rest), there_and_back);
}

#[test]
fn there_and_back_with_stop_and_a_rollout_policy() {
    let layout = Layout {
        has_rollout_policy: true,
        ..protected_by(Consistency::Stop)
    };
    play_with(layout, there_and_back);
}

#[test]
fn there_and_back_with_hold_and_a_propagation_policy() {
    let layout = Layout {
        placing: Placing::Policy,
        ..protected_by(Consistency::Hold)
    };
    play_with(layout, there_and_back);
}

#[test]
fn a_failover_starts_the_copys_revision_and_a_later_one_follows_with_its_hook() {
    for has_a_later_one in [false, true] {
        play_with(protected_by(Consistency::Snapshot), |team| {
            team.wait_for_a_new_copy();
            if has_a_later_one {
                // It prunes the ConfigMap without which the copy's revision does not start.
                team.world.fill_disks_in("b");
                team.release.schema += 1;
                team.next_release();
                team.ship_and_wait();
            }
            team.lose("a");
            team.succeed(Failover::default());
            team.wait(60.0, |_| false);

            let standby = &team.world.clusters["b"];
            let made = |plural| {
                let log = standby.log(plural).iter();
                log.filter_map(|(_, after)| after.as_ref())
            };
            let mut images = Vec::from_iter(made(DB.plural).map(|copy| image(copy)));
            images.dedup();
            let has_run = made("jobs").filter(|job| job["status"]["active"] == 1);
            let mut hooks = Vec::from_iter(has_run.map(|job| &job["metadata"]["name"]));
            hooks.dedup();
            if has_a_later_one {
                assert_eq!(images, ["db:1", "db:2"]);
                assert_eq!(hooks, [MIGRATE]);
            } else {
                assert_eq!(images, ["db:1"]);
                assert!(hooks.is_empty(), "{hooks:?}");
            }
        });
    }
}

#[test]
fn a_pipeline_goes_on_while_the_old_member_is_lost_and_once_it_is_unjoined() {
    for (placing, has_rollout_policy) in [
        (Placing::Listed, false),
        (Placing::Listed, true),
        (Placing::Policy, false),
    ] {
        let layout = Layout {
            placing,
            has_rollout_policy,
            ..protected_by(Consistency::Snapshot)
        };
        play_with(layout, |team| {
            let release = |team: &mut Team| {
                team.release.schema += 1;
                team.next_release();
                team.ship_and_wait();
                let standby = &team.world.clusters["b"];
                let copy = standby.get(&DB.copy()).unwrap();
                assert_eq!(image(copy), team.release.image(DB.name));
                assert!(team.world.clusters["c"].log(DB.plural).is_empty());
            };
            team.world.action(format!("== {layout:?}"));
            team.wait_for_a_new_copy();
            team.lose("a");
            team.succeed(Failover::default());
            release(team);
            release(team);
            // Its first stage names only that member.
            if has_rollout_policy {
                return;
            }
            team.world.action("== a is unjoined");
            team.world.heal();
            team.wait(40.0, |_| false);
            team.succeed(Unjoin {
                member: "a",
                delete_copies: false,
            });
            team.wait(30.0, |_| false);
            release(team);
        });
    }
}

#[test]
fn a_freeze_holds_no_failover_and_still_holds_a_release_afterwards() {
    let layout = Layout {
        has_rollout_policy: true,
        ..protected_by(Consistency::Snapshot)
    };
    play_with(layout, |team| {
        let set_windows = |world: &mut World, windows: Value| {
            let edit = json!({"spec": {"windows": windows}});
            world.patch(&scene::rollout_policy(), edit);
        };
        let has_the_release = |world: &World| {
            let copy = world.clusters["b"].get(&DB.copy());
            copy.is_some_and(|copy| image(copy) == "db:2")
        };
        team.wait_for_a_new_copy();
        // The simulation's date begins at eight in the morning.
        let freeze = json!({"kind": "deny", "schedule": "0 8 * * *", "duration": "1h"});
        set_windows(team.world, json!([freeze]));
        team.wait(5.0, |_| false);
        team.world.host().edit(&DB.owner(), |db| {
            let pod = &mut db["spec"]["template"]["spec"]["template"]["spec"];
            pod["containers"][0]["image"] = json!("db:2");
        });
        assert!(team.wait(30.0, |world| {
            let policy = world.clusters[HOST].get(&scene::rollout_policy());
            policy.is_some_and(|policy| policy["status"]["phase"] == "WaitingForWindow")
        }));

        team.lose("a");
        team.succeed(Failover::default());
        assert!(!team.wait(100.0, has_the_release));
        assert!(runs_in(team.world, "b"));

        set_windows(team.world, Value::Null);
        assert!(team.wait(200.0, has_the_release));
    });
}

#[test]
fn a_failover_of_one_workload_takes_all_that_was_copied_with_it() {
    play_with(protected_by(Consistency::Snapshot), |team| {
        team.wait_for_a_new_copy();
        team.lose("a");
        team.world.delete(&scene::standby_policy());
        team.succeed(Failover::with(Flag::To("b")).of(DB));
        for lineage in &team.referee().lineages {
            assert_eq!(lineage.holder, Some("b"));
        }
    });
}

#[test]
fn a_failover_goes_on_from_a_source_that_refuses_writes_and_stops_it_later() {
    for plural in [DB.plural, CLAIMS] {
        play_with(protected_by(Consistency::Snapshot), |team| {
            team.wait_for_a_new_copy();
            team.world.cluster("a").refuses_writes_to = Some(plural);
            team.succeed(Failover::default());
            assert!(runs_in(team.world, "b"));
            team.world.cluster("a").refuses_writes_to = None;
            assert!(team.wait(150.0, |world| !runs_in(world, "a")));
        });
    }
}

#[test]
fn a_failover_stops_a_source_that_answers_before_the_standby_starts() {
    play_with(protected_by(Consistency::Hold), |team| {
        team.wait_for_a_new_copy();
        team.world.start(Failover::default());
        let has_two_writers = team.wait(90.0, |world| runs_in(world, "a") && runs_in(world, "b"));
        assert!(!has_two_writers);
        assert_eq!(team.home(), "b");
        assert!(team.world.is_unprotected());
    });
}

#[test]
fn an_aborted_failover_loses_no_write_and_the_standby_serves_a_later_one() {
    for phase in ["Preparing", "Stopping", "Starting"] {
        play_with(protected_by(Consistency::Snapshot), |team| {
            let copy_as_of = team.wait_for_a_new_copy();
            // So that it is never too late.
            team.world.start_no_workload_in("b");
            team.world.start(Failover::default());
            assert!(team.wait(90.0, |world| world.has_a_move_in(phase)));
            team.world.kill_commands();
            let written = team.database_in("a");
            team.succeed(Failover::with(Flag::Abort));
            assert!(team.wait(60.0, |world| runs_in(world, "a")));
            assert!(team.database_in("a").contains(&written));
            assert_eq!(team.home(), "a");

            // The abort may take effect a phase later. Claims that have been handed over are no standby any more.
            let log = team.world.clusters[HOST].log("moves").iter();
            let mut stored = log.filter_map(|(_, after)| after.as_ref());
            if !stored.any(|stored| stored["status"]["phase"] == "Starting") {
                assert!(team.world.copy_in("b") >= Some(copy_as_of));
            }
            team.world.heal();
            team.wait(30.0, |_| false);
            team.protect();
            team.lose("a");
            team.succeed(Failover::default());
            assert_eq!(team.home(), "b");
        });
    }
}

#[test]
fn a_failover_takes_the_workloads_that_a_propagation_policy_has_sent_to_the_standby() {
    let layout = Layout {
        placing: Placing::Policy,
        fails_over_without_data: true,
        ..protected_by(Consistency::Snapshot)
    };
    play_with(layout, |team| {
        let copy_as_of = team.wait_for_a_new_copy();
        team.lose("a");
        team.wait(30.0, |_| false);
        assert!(!runs_in(team.world, "b"));
        team.succeed(Failover::default());
        for lineage in &team.referee().lineages {
            assert_eq!(lineage.last_copy_as_of, Some(copy_as_of));
        }
    });
}

#[test]
fn a_standby_that_is_drained_still_gets_copies_and_takes_the_failover() {
    for placing in [Placing::Listed, Placing::Policy] {
        let layout = Layout {
            placing,
            ..protected_by(Consistency::Snapshot)
        };
        play_with(layout, |team| {
            team.wait_for_a_new_copy();
            team.succeed(Evacuate {
                member: "b",
                to: None,
                with_data: false,
            });
            team.wait_for_a_new_copy();
            team.lose("a");
            team.succeed(Failover::default());
            team.wait(60.0, |_| false);
            assert!(runs_in(team.world, "b"));
            assert_eq!(team.home(), "b");
        });
    }
}

#[test]
fn a_restore_from_before_the_failover_leaves_the_data_where_it_is() {
    for old_controller_lives in [false, true] {
        play_with(automatic(), |team| {
            team.wait_for_a_new_copy();
            team.succeed(Save(team.backup.clone()));
            team.lose("a");
            assert!(team.wait(90.0, |world| runs_in(world, "b")));
            team.wait(20.0, |_| false);
            team.world.heal();
            assert!(team.wait(60.0, |world| !runs_in(world, "a")));
            let left_behind = team.database_in("a");

            team.world.replace_the_host(old_controller_lives);
            team.succeed(Restore(team.backup.clone()));
            assert!(!team.wait(100.0, |world| runs_in(world, "a")));
            assert!(runs_in(team.world, "b"));
            assert!(team.world.is_unprotected());
            assert_eq!(team.database_in("a"), left_behind);
        });
    }
}

#[test]
fn a_copy_outlives_the_host_and_the_policy_and_the_source_may_be_unjoined() {
    play_with(protected_by(Consistency::Snapshot), |team| {
        team.wait_for_a_new_copy();
        team.world.replace_the_host(false);
        team.world.cut_off("a");
        team.succeed(Restore(team.backup.clone()));
        team.world.delete(&scene::standby_policy());
        team.wait(60.0, |_| false);
        team.succeed(Failover::with(Flag::To("b")));

        team.world.heal();
        team.wait(40.0, |_| false);
        team.succeed(Unjoin {
            member: "a",
            delete_copies: false,
        });
        team.next_release();
        team.ship_and_wait();
        assert_eq!(team.home(), "b");
    });
}

#[test]
fn nothing_flows_from_a_source_that_came_back_empty() {
    play_with(protected_by(Consistency::Snapshot), |team| {
        team.wait_for_a_new_copy();
        team.lose("a");
        for id in team
            .world
            .cluster("a")
            .ids_where(|id, _| id.namespace == SHOP)
        {
            let object = team.world.cluster("a").stored(&id).unwrap();
            team.referee().losses.excuse(uid(&object));
            let source = team.world.cluster("a");
            source.merge(&id, json!({"metadata": {"finalizers": null}}));
            source.delete(&id);
        }
        team.world.cluster("a").disks.mounts.clear();
        team.world.heal();
        team.check_that_the_copy_stays("b");
        assert!(!runs_in(team.world, "a"));
        let status = team.world.host().get(&DB.owner()).unwrap()["status"].to_string();
        assert!(status.contains("kubefedctl failover"), "{status}");

        team.succeed(Failover::default());
        team.protect();
        assert_eq!(team.world.standby_member(), "a");
    });
}

#[test]
fn the_controller_fails_over_after_the_toleration_and_never_back() {
    play_with(automatic(), |team| {
        team.wait_for_a_new_copy();
        team.world.cut_off("a");
        assert!(!team.wait(10.0, |world| world.has_a_move_in("Preparing")));
        assert!(team.wait(90.0, |world| runs_in(world, "b")));
        team.world.heal();
        assert!(team.wait(60.0, World::is_unprotected));
        assert!(team.wait(40.0, |world| !runs_in(world, "a")));
        team.lose("b");
        assert!(!team.wait(100.0, |world| runs_in(world, "a")));
    });
}

#[test]
fn the_controller_fails_over_if_the_source_is_lost_during_a_move() {
    for phase in ["Copying", "Verifying"] {
        play_with(automatic(), |team| {
            team.wait_for_a_new_copy();
            team.begin_a_move_and_wait_for(phase);
            team.lose("a");
            assert!(team.wait(200.0, |world| runs_in(world, "b")));
        });
    }
}

#[test]
fn the_controller_fails_over_although_a_move_waits_for_an_answer() {
    play_with(automatic(), |team| {
        team.wait_for_a_new_copy();
        let unanswered = json!({
            "apiVersion": "policy.kubefed.io/v1alpha1", "kind": "Move",
            "spec": {"app": application::NAME, "to": "b"},
        });
        let id = Id::new("moves", SHOP, "unanswered");
        team.world.host().apply(&id, &unanswered);
        assert!(team.wait(30.0, |world| world.has_a_move_in("WaitingForConsent")));
        team.lose("a");
        assert!(team.wait(90.0, |world| runs_in(world, "b")));
        assert!(!team.world.has_a_move_in("WaitingForConsent"));
    });
}

#[test]
fn the_controller_waits_for_the_fence_to_say_yes() {
    play_with(automatic(), |team| {
        let terms = json!({"acceptTwoWriters": null, "fence": {"provider": "power"}});
        let edit = json!({"spec": {"failover": terms}});
        team.world.patch(&scene::standby_policy(), edit);
        team.wait_for_a_new_copy();
        team.lose("a");
        team.check_that_nothing_fails_over();
        team.world.providers.service = Service::Refusing;
        team.check_that_nothing_fails_over();
        let tells_why = team.wait(90.0, |world| {
            let message = world.standby_condition("AutomaticFailover")["message"].as_str();
            message.is_some_and(|text| text.contains("says no"))
        });
        assert!(tells_why, "{}", team.world.standby_status());
        team.world.providers.service = Service::Late;
        assert!(team.wait(150.0, |world| runs_in(world, "b")));
    });
}

#[test]
fn the_controller_does_not_fail_over_to_no_copy_or_to_one_that_is_too_old() {
    for (has_a_copy, reason) in [(false, "NoCopy"), (true, "CopyTooOld")] {
        play_with(automatic(), |team| {
            if has_a_copy {
                team.wait_for_a_new_copy();
            }
            team.world.fill_disks_in("b");
            team.wait(if has_a_copy { 125.0 } else { 0.0 }, |_| false);
            team.lose("a");
            assert_eq!(team.check_that_nothing_fails_over(), reason);
        });
    }
}

#[test]
fn the_controller_does_not_fail_over_for_a_refused_token_or_an_outage_of_its_own() {
    let mishaps: [fn(&mut World); 3] = [
        |world| {
            let source = world.cluster("a");
            let is_a_token = |secret: &Value| secret["data"]["token"].is_string();
            for secret in source.ids_of("secrets", is_a_token) {
                source.delete(&secret);
            }
        },
        |world| {
            world.network.cut.extend(scene::MEMBERS);
            world.run(60.0);
            world.heal();
        },
        |world| {
            world.network.cut.extend(scene::CLUSTERS);
            world.run(60.0);
            world.heal();
        },
    ];
    for mishap in mishaps {
        play_with(automatic(), |team| {
            team.wait_for_a_new_copy();
            mishap(team.world);
            team.check_that_nothing_fails_over();
            let log = team.world.clusters[HOST].log("moves").iter();
            let mut stored = log.filter_map(|(_, after)| after.as_ref());
            assert!(!stored.any(|stored| is_a_failover(stored)));
        });
    }
}
