//! Releases under checks and windows, while Providers fail, controllers restart and the host is restored.

use serde_json::{Value, json};

use crate::{
    api::names,
    simulator::{
        actions::rollouts::Steer,
        providers::{ERRORS, Service},
        referee::{
            gates::{Gates, OPEN_SECONDS},
            stages::{SOAK_SECONDS, release_in},
        },
        scene::{self, API_REPLICAS, CLUSTERS, HOST, MEMBERS, federated, listing, rollout_policy},
        server::Server,
        world::World,
    },
};

/// Each seed of the scripted story plays one.
pub const SCRIPTS: [fn(&mut World); 6] = [
    restarts_lose_no_failure,
    restarts_repeat_no_soak,
    silence_halts_and_rolls_nothing_back,
    a_freeze_holds_nothing_but_releases,
    a_host_that_has_lost_everything_takes_nothing_for_proven,
    a_skipped_member_takes_no_release_in_a_freeze,
];

pub fn play_script(world: &mut World, seed: u64) {
    world.come_to_rest();
    world.providers.service = Service::Up;
    SCRIPTS[seed as usize % SCRIPTS.len()](world);
}

/// Each member is a stage. A patch goes to the policy's spec.
fn gate(world: &mut World, soak_seconds: u64, failure_limit: u32, patch: Value) {
    let errors = json!({"provider": "metrics", "query": ERRORS, "max": 0.01});
    let checks = json!([
        {"name": "errors", "prometheus": errors, "intervalSeconds": 4, "failureLimit": failure_limit},
        {"name": "smoke", "webhook": {"provider": "tests"}, "intervalSeconds": 10},
    ]);
    let stages = MEMBERS.map(|member| {
        let clusters = &listing(&[member])["clusters"];
        json!({"name": member, "clusters": clusters, "soakSeconds": soak_seconds, "checks": checks})
    });
    let mut spec = json!({
        "resourceSelectors": [{"kind": "FederatedDeployment", "name": "api"}],
        "stages": stages,
        "progressDeadlineSeconds": 30,
        "onFailure": "Rollback",
        "notify": [{"provider": "chat", "events": ["Halted", "RolledBack", "Complete"]}],
    });
    json_patch::merge(&mut spec, &patch);
    (world.host()).apply(&rollout_policy(), &json!({"spec": spec}));
    world.come_to_rest();
}

fn status(world: &World) -> Value {
    let policy = world.clusters[HOST].get(&rollout_policy());
    policy.map_or(Value::Null, |policy| policy["status"].clone())
}

fn releases(world: &World) -> [u64; 3] {
    let release = |member| release_in(&world.clusters, member, "api");
    MEMBERS.map(|member| release(member).map_or(0, |(number, _)| number))
}

fn ship(world: &mut World, release: u64) {
    if let Some(gates) = &mut world.referee.gates {
        (gates.shipped_at).insert(release, world.now.date.as_second());
    }
    world.release("api", &format!("app:{release}"), "v1");
}

#[track_caller]
fn reach(world: &mut World, phase: &str, revision: u64) {
    let is_there = |world: &mut World| {
        let policy = world.clusters[HOST].get(&rollout_policy()).unwrap();
        policy["status"]["phase"] == phase && policy["status"]["revision"] == revision
    };
    assert!(world.run_until(200.0, is_there), "{}", status(world));
}

#[track_caller]
fn succeed(world: &mut World, steer: Steer) {
    world.start(steer);
    world.finish_commands(|_| ());
    assert!(world.last_failure.is_none(), "{:?}", world.last_failure);
}

/// No controller lives long enough to see three samples.
fn restarts_lose_no_failure(world: &mut World) {
    gate(world, 60, 2, json!({}));
    world.providers.faulty.insert(2);
    ship(world, 2);
    for _ in 0..8 {
        world.run(7.0);
        assert_eq!(releases(world)[1..], [1, 1]);
        world.restart();
    }
    reach(world, "RolledBack", 2);
    world.go_quiet();
    assert_eq!(releases(world), [1, 1, 1]);
    assert_eq!(status(world)["clusters"][0]["checks"][0]["failures"], 3);
    let told = &world.providers.notifications;
    let cause = "a: check errors failed: 0.1 is above 0.01";
    assert!(told.iter().any(|told| told.message == cause), "{told:?}");
}

fn restarts_repeat_no_soak(world: &mut World) {
    gate(world, 40, 0, json!({}));
    ship(world, 2);
    let soaks = |world: &mut World| status(world)["clusters"][0]["state"] == "Soaking";
    assert!(world.run_until(60.0, soaks));
    for _ in 0..5 {
        world.run(7.0);
        world.restart();
    }
    assert_eq!(releases(world), [2, 1, 1]);
    world.run(10.0);
    assert_eq!(releases(world), [2, 2, 1], "{}", status(world));
}

fn silence_halts_and_rolls_nothing_back(world: &mut World) {
    gate(world, SOAK_SECONDS, 0, json!({}));
    ship(world, 2);
    for (service, cause) in [
        (Service::WithoutData, "the query gave no data"),
        (Service::Dead, "does not answer"),
    ] {
        world.providers.service = service;
        world.run(30.0);
        assert_eq!(status(world)["phase"], "Progressing");
        reach(world, "Halted", 2);
        world.go_quiet();
        assert_eq!(releases(world), [2, 1, 1]);
        let status = status(world);
        assert!(
            status["message"].as_str().unwrap().contains(cause),
            "{status}"
        );
        let sample = &status["clusters"][0]["checks"][0]["last"];
        assert_eq!(sample["query"], r#"errors{cluster="a"}"#);
        succeed(world, Steer::Retry);
    }
    // The receiver has been dead too, and hears of the second halt only now.
    world.providers.service = Service::Late;
    reach(world, "Complete", 2);
    world.come_to_rest();
    let told = world.providers.notifications.iter();
    let events = Vec::from_iter(told.map(|told| format!("{:?}", told.event)));
    assert_eq!(events, ["Halted", "Halted", "Complete"]);
}

fn a_freeze_holds_nothing_but_releases(world: &mut World) {
    // The simulation's date begins at eight in the morning.
    let freeze = json!({"kind": "deny", "schedule": "0 8 * * *", "duration": "1h"});
    gate(world, SOAK_SECONDS, 0, json!({"windows": [freeze]}));
    let api = federated("deployments", "api");
    ship(world, 2);
    reach(world, "WaitingForWindow", 2);

    world.cluster("b").delete(&scene::copy_of(&api));
    let replicas = API_REPLICAS + 3;
    let scale = json!({"spec": {"template": {"spec": {"replicas": replicas}}}});
    world.patch(&api, scale);
    world.go_quiet();
    assert_eq!((world.serving("api"), releases(world)), (replicas, [1; 3]));

    world.cut_off("c");
    world.run(90.0);
    let ready_in = |member| {
        let copy = world.managed_copy(member, &scene::copy_of(&api)).unwrap();
        copy["status"]["readyReplicas"].as_i64().unwrap()
    };
    assert_eq!(
        ready_in("a") + ready_in("b"),
        replicas,
        "nothing failed over"
    );
    world.go_quiet();
    assert_eq!(releases(world), [1; 3]);

    succeed(world, Steer::ApproveNow);
    reach(world, "Complete", 2);
    succeed(world, Steer::Undo);
    assert_eq!(releases(world), [1; 3]);

    ship(world, 3);
    reach(world, "WaitingForWindow", 3);
    let message = status(world)["message"].to_string();
    assert!(message.contains("until 2027-01-15T09:00:00Z"), "{message}");
    let left = 3600 - world.now.date.as_second() % 3600;
    world.run(left as f64 - 2.0);
    assert_eq!(releases(world), [1; 3]);
    world.run(5.0);
    assert_eq!(releases(world), [3, 1, 1]);
}

/// It begins a new ledger while no member answers, and so while no replica can be placed.
fn a_host_that_has_lost_everything_takes_nothing_for_proven(world: &mut World) {
    gate(world, SOAK_SECONDS, 0, json!({"onFailure": "Halt"}));
    world.providers.faulty.insert(2);
    ship(world, 2);
    reach(world, "Halted", 2);
    for member in MEMBERS {
        world.cut_off(member);
    }
    world.run(60.0);
    world.cut_off(HOST);
    let is_of_a_rollout = |secret: &Value| secret["metadata"]["labels"][names::ROLLOUT].is_string();
    for secret in world.host().ids_of("secrets", is_of_a_rollout) {
        world.delete(&secret);
    }
    world.restore_without_status();
    world.restart();
    world.network.cut.remove(HOST);
    world.run(60.0);
    world.go_quiet();
    assert_eq!(releases(world), [2, 1, 1], "{}", status(world));
    assert_eq!(status(world)["phase"], "Halted");
}

fn a_skipped_member_takes_no_release_in_a_freeze(world: &mut World) {
    let freeze = |schedule| json!([{"kind": "deny", "schedule": schedule, "duration": "4h"}]);
    let smoke = json!({"name": "smoke", "webhook": {"provider": "tests"}});
    let stages = json!([{"name": "all", "checks": [smoke]}]);
    gate(
        world,
        0,
        0,
        json!({"stages": stages, "windows": freeze("0 20 * * *")}),
    );
    let is_held = |world: &mut World| {
        let api = world.clusters[HOST].get(&federated("deployments", "api"));
        api.unwrap()["status"]["conditions"]
            .to_string()
            .contains("RolloutInProgress")
    };
    world.cut_off("c");
    world.run(90.0);
    ship(world, 2);
    reach(world, "Complete", 2);
    world.run(10.0);
    assert!(!is_held(world), "a member that is down holds the release");

    world.patch(
        &rollout_policy(),
        json!({"spec": {"windows": freeze("0 8 * * *")}}),
    );
    world.restart();
    world.go_quiet();
    reach(world, "WaitingForWindow", 2);
    assert_eq!(releases(world), [2, 2, 1]);
    assert!(is_held(world), "it is ready with the old release in c");

    succeed(world, Steer::ApproveNow);
    world.come_to_rest();
    assert_eq!(releases(world), [2; 3]);
    let status = status(world);
    assert_eq!(status["phase"], "Complete");
    assert_eq!(status["clusters"][2]["state"], "Skipped");
}

/// With an odd seed, what is stored of the rollout is lost too, or set back.
pub fn play(world: &mut World, seed: u64) {
    let loses_ledgers = seed % 2 == 1;
    world.come_to_rest();
    world.providers.service = Service::Up;
    let window =
        json!({"kind": "allow", "schedule": "*/2 * * * *", "duration": format!("{OPEN_SECONDS}s")});
    let on_failure = world.pick(&["Halt", "Rollback"]);
    let failure_limit = world.random.u32(..2);
    let patch = json!({"windows": [window], "onFailure": on_failure});
    gate(world, SOAK_SECONDS, failure_limit, patch);
    world.referee.gates = Some(Gates::default());

    let mut release = 1;
    let mut backup = world.clusters[HOST].clone();
    for _ in 0..50 {
        match world.random.u8(..20) {
            0..4 => {
                release += 1;
                if world.one_in(3) {
                    world.providers.faulty.insert(release);
                }
                ship(world, release);
            }
            4 => world.start(Steer::Retry),
            5 => let_through(world),
            6..9 => {
                use Service::{Dead, Late, Up, WithoutData};
                world.providers.service = world.pick(&[Up, Up, Late, Late, Dead, WithoutData]);
                world.action(format!("the Providers are {:?}", world.providers.service));
            }
            9 => world.restore_without_status(),
            10 => {
                let cluster = world.pick(&CLUSTERS);
                world.cut_off(cluster);
            }
            11..13 => world.heal(),
            13 => world.freeze_the_leader(|_| ()),
            14 if loses_ledgers => world.lose_rollout_secrets(),
            15 if loses_ledgers => set_back(world, &backup),
            16 => world.restart(),
            _ => world.mild_fault(),
        }
        let pause = world.pick(&[0.05, 0.5, 2.0, 8.0, 15.0, 25.0]);
        world.run(pause);
        if world.one_in(4) {
            backup = world.clusters[HOST].clone();
        }
    }

    // Whatever has happened, a good release reaches every member.
    world.heal();
    world.providers.service = Service::Up;
    world.finish_commands(|_| ());
    world.run(60.0);
    ship(world, release + 1);
    let is_everywhere = |world: &mut World| releases(world) == [release + 1; 3];
    assert!(world.run_until(500.0, is_everywhere), "{}", status(world));
    world.come_to_rest();
    assert_eq!(status(world)["phase"], "Complete", "{}", status(world));
    if !loses_ledgers {
        check_that_every_end_was_told(world);
    }
}

/// The approval is for one revision, which has one of the releases so far.
fn let_through(world: &mut World) {
    if status(world)["phase"] == "WaitingForWindow" {
        let gates = world.referee.gates.as_mut().unwrap();
        gates.let_through.extend(gates.shipped_at.keys());
        world.start(Steer::ApproveNow);
        world.run_until(10.0, |world| world.commands.is_empty());
        world.kill_commands();
    }
}

/// The host's database is restored from a snapshot, so numbers of revisions come again with other content.
fn set_back(world: &mut World, backup: &Server) {
    world.action("the host is set back");
    world.kill_commands();
    *world.host() = backup.clone();
    world.restart();
}

fn check_that_every_end_was_told(world: &World) {
    let told = &world.providers.notifications;
    for (revision, phase) in &world.referee.gates.as_ref().unwrap().ends {
        let mut of_revision = told.iter().filter(|told| told.revision == *revision);
        assert!(
            of_revision.any(|told| format!("{:?}", told.event) == *phase),
            "nobody was told that revision {revision} is {phase}: {told:?}"
        );
    }
}
