//! Slips and outages that befall a fleet at rest, each with what must hold throughout. A storm is all of it at once.

use serde_json::json;

use crate::{
    api::names,
    simulator::{
        scene::{self, API_REPLICAS, BAD_IMAGE, MEMBERS, SHOP, federated, listing, matching},
        server::{Id, annotation},
        workloads::image,
        world::World,
    },
};

type Episode = fn(&mut World);

/// Each with its name.
macro_rules! named {
    ($($episode:ident,)*) => {
        [$((stringify!($episode), $episode as Episode)),*]
    };
}

pub const EPISODES: [(&str, Episode); 22] = named![
    a_list_moves_a_workload,
    a_policy_moves_replicas,
    a_bad_release_swaps_its_settings,
    a_namespace_moves,
    a_paused_workload_swaps_its_settings,
    a_restore_meets_slow_members,
    a_label_is_mistyped,
    a_label_stays_wrong,
    a_list_names_nobody,
    the_controller_is_cut_off,
    the_members_records_vanish,
    the_host_is_restored,
    a_crd_is_deleted,
    a_namespace_is_orphaned,
    a_policy_cannot_be_read,
    watches_show_a_state_that_never_was,
    a_copy_is_claimed_as_it_is_being_deleted,
    a_paused_member_has_a_create_in_flight,
    a_leader_dies_or_freezes_in_mid_write,
    a_member_is_paused_in_mid_write,
    a_service_moves_without_its_workload,
    a_lower_wave_is_heard_of_late,
];

/// The seed's episode, some edits that are previewed, and a storm.
pub fn play(world: &mut World, seed: u64) {
    world.come_to_rest();
    let (name, episode) = EPISODES[seed as usize % EPISODES.len()];
    world.action(name);
    episode(world);
    world.come_to_rest();
    for _ in 0..2 {
        world.edit_as_previewed();
        world.come_to_rest();
    }
    storm(world);
    world.come_to_rest();
    world.edit_as_previewed();
}

fn storm(world: &mut World) {
    for _ in 0..30 {
        match world.random.u8(..10) {
            0..6 => world.edit_at_random(),
            6 => world.meddle_at_random(),
            _ => world.any_fault(),
        }
        // Often the next thing happens before the controller has dealt with this one.
        let pause = world.pick(&[0.0, 0.01, 0.03, 0.1, 0.5, 3.0, 12.0]);
        world.run(pause);
    }
}

impl World {
    /// Lets time pass under mild faults, while no app may have fewer ready replicas than it asks for.
    fn run_and_keep_serving(&mut self, seconds: usize) {
        for _ in 0..seconds {
            if self.one_in(5) {
                self.mild_fault();
            }
            self.run_until(1.0, |world| {
                let api = world.serving("api");
                let web = world.serving("web");
                assert!(
                    api >= API_REPLICAS && web >= 2,
                    "only {api} replicas of api serve, and {web} of web"
                );
                false
            });
        }
    }
}

fn a_list_moves_a_workload(world: &mut World) {
    let to = listing(world.pick(&[&["b"][..], &["b", "c"]]));
    world.place(&federated("deployments", "web"), to.clone());
    world.place(&federated("services", "web"), to);
    world.run_and_keep_serving(20);
    world.come_to_rest();
    assert!(
        world
            .cluster("a")
            .get(&Id::new("deployments", SHOP, "web"))
            .is_none(),
        "web never left"
    );
}

fn a_policy_moves_replicas(world: &mut World) {
    if world.random.bool() {
        world.set_weights();
    } else {
        let member = world.pick(&MEMBERS);
        world.annotate(&scene::record(member), names::UNSCHEDULABLE, true);
    }
    world.run_and_keep_serving(20);
    world.come_to_rest();
    assert_eq!(world.serving("api"), API_REPLICAS);
}

fn a_bad_release_swaps_its_settings(world: &mut World) {
    world.release("api", BAD_IMAGE, "v2");
    world.deletes_nothing(|world| world.run_and_keep_serving(30));
    world.release("api", "app:2", "v2");
    world.come_to_rest();
    assert!(
        world
            .cluster("a")
            .get(&Id::new("configmaps", SHOP, "v1"))
            .is_none(),
        "the old settings never left"
    );
}

fn a_namespace_moves(world: &mut World) {
    world.place(&federated("deployments", "web"), scene::everywhere());
    world.place(&scene::namespace(), listing(&["a"]));
    world.come_to_rest();
    world.place(&scene::namespace(), listing(&["c"]));
    world.run_and_keep_serving(40);
}

fn a_paused_workload_swaps_its_settings(world: &mut World) {
    world.deletes_nothing(|world| {
        world.annotate(&federated("deployments", "api"), names::PAUSED, true);
        world.release("api", "app:2", "v2");
        world.run_and_keep_serving(30);
    });
}

fn a_restore_meets_slow_members(world: &mut World) {
    world.changes_nothing(|world| {
        world.host().edit(&federated("deployments", "api"), |api| {
            api["status"] = json!({})
        });
        world.network.cut.extend(["b", "c"]);
        world.restart();
        world.run(3.0);
    });
}

fn a_label_is_mistyped(world: &mut World) {
    let member = world.pick(&MEMBERS);
    world.deletes_nothing(|world| {
        world.label(member, "env", "prdo");
        world.run(8.0);
        if world.random.bool() {
            world.restart();
        }
        world.run(8.0);
        world.label(member, "env", "prod");
        world.run(1.0);
    });
}

fn a_label_stays_wrong(world: &mut World) {
    world.label("b", "env", "prdo");
    world.run_and_keep_serving(40);
    world.come_to_rest();
    assert!(
        world
            .cluster("b")
            .get(&Id::new("persistentvolumeclaims", SHOP, "data"))
            .is_some(),
        "the claim is gone"
    );
}

fn a_list_names_nobody(world: &mut World) {
    let web = federated("deployments", "web");
    world.changes_nothing(|world| {
        world.place(&web, listing(&["typo"]));
        world.run(10.0);
        let ready = world.host().get(&web).unwrap()["status"]["conditions"][1].clone();
        assert_eq!(ready["reason"], "NoEligibleMember");
        world.place(&web, listing(&["a"]));
    });
}

fn the_controller_is_cut_off(world: &mut World) {
    world.changes_nothing(|world| {
        world.action("no member answers");
        world.network.cut.extend(MEMBERS);
        world.run(100.0);
        let mut members = MEMBERS;
        world.random.shuffle(&mut members);
        for member in members {
            world.network.cut.remove(member);
            world.run(3.0);
        }
    });
}

fn the_members_records_vanish(world: &mut World) {
    world.changes_nothing(|world| {
        for member in MEMBERS {
            world.delete(&scene::record(member));
        }
        for member in MEMBERS {
            world.run(3.0);
            world
                .host()
                .apply(&scene::record(member), &scene::member_record(member));
        }
    });
}

fn the_host_is_restored(world: &mut World) {
    world.deletes_nothing(|world| {
        world.restore_without_status();
        world.run_and_keep_serving(10);
        world.come_to_rest();
    });
}

fn a_crd_is_deleted(world: &mut World) {
    let plural = world.pick(&[
        "federatednamespaces",
        "federateddeployments",
        "federatedconfigmaps",
    ]);
    let definition = scene::definition(plural);
    let spec = world.host().get(&definition).unwrap()["spec"].clone();
    world.deletes_nothing(|world| {
        world.patch(
            &definition,
            json!({"metadata": {"finalizers": ["cleanup"]}}),
        );
        world.delete(&definition);
        for id in world.host().ids_where(|id, _| id.plural == plural) {
            world.delete(&id);
        }
        world.run(10.0);
    });
    world.patch(&definition, json!({"metadata": {"finalizers": null}}));
    world.host().apply(&definition, &json!({"spec": spec}));
    world.create_what_is_missing();
}

fn a_namespace_is_orphaned(world: &mut World) {
    world.deletes_nothing(|world| {
        world.annotate(&scene::namespace(), names::ORPHAN, true);
        world.delete(&scene::namespace());
        world.run_and_keep_serving(10);
        world.come_to_rest();
    });
}

fn a_policy_cannot_be_read(world: &mut World) {
    let policy = world.pick(&[scene::policy(), scene::override_policy()]);
    world.changes_nothing(|world| {
        world.patch(&policy, json!({"spec": {"priority": "of a later release"}}));
        world.restart();
        world.run(60.0);
        world.patch(&policy, json!({"spec": {"priority": null}}));
    });
}

fn watches_show_a_state_that_never_was(world: &mut World) {
    world.changes_nothing(|world| {
        world.delay_watches(40.0, |plural| plural == "kubefedclusters");
        for member in MEMBERS {
            world.label(member, "zone", "one");
        }
        world.place(&federated("configmaps", "notes"), matching("zone", "one"));
    });
}

/// Runs until the leader has sent a request with this method to a member, and returns the member.
fn until_sent(world: &mut World, method: &str) -> &'static str {
    let sent = |world: &World| {
        let mut flights = world.processes[0].unanswered();
        flights
            .find(|flight| flight.request.method == method && flight.cluster != scene::HOST)
            .map(|flight| flight.cluster)
    };
    world.run_until(10.0, |world| sent(world).is_some());
    sent(world).expect("the request")
}

fn a_copy_is_claimed_as_it_is_being_deleted(world: &mut World) {
    let notes = federated("configmaps", "notes");
    world.delete(&notes);
    let member = until_sent(world, "DELETE");
    world.action("someone takes the label off");
    world.cluster(member).merge(
        &scene::copy_of(&notes),
        json!({"metadata": {"labels": {names::MANAGED: null}}}),
    );
}

fn a_paused_member_has_a_create_in_flight(world: &mut World) {
    let service = federated("services", "web");
    world.place(&service, listing(&["a", "b"]));
    let member = until_sent(world, "POST");
    world.network.slow.insert(member);
    world.pause(member, true);
    world.run(0.5);
    world.delete(&service);
    world.run(10.0);
}

fn a_leader_dies_or_freezes_in_mid_write(world: &mut World) {
    let set = |world: &mut World, value: Option<&str>| {
        world.patch(
            &federated("configmaps", "pages"),
            json!({"spec": {"template": {"data": {"extra": value}}}}),
        );
    };
    set(world, Some("1"));
    until_sent(world, "PUT");
    let moment = world.random.f64() / 20.0;
    world.run(moment);
    if world.random.bool() {
        world.restart();
        set(world, None);
    } else {
        world.freeze_the_leader(|world| set(world, None));
    }
}

fn a_member_is_paused_in_mid_write(world: &mut World) {
    world.release("web", "app:2", "pages");
    let member = until_sent(world, "PUT");
    world.network.slow.insert(member);
    world.pause(member, true);
    world.run(0.3);
    world.heal();
    world.run(2.0);
    let record = world.host().get(&scene::record(member)).unwrap();
    assert!(
        annotation(record, names::PAUSE_ACKNOWLEDGED).is_some(),
        "{record}"
    );
}

/// It waits for the workload, until that turns out to be staying.
fn a_service_moves_without_its_workload(world: &mut World) {
    let service = federated("services", "web");
    let is_in_a = |world: &mut World| world.cluster("a").get(&scene::copy_of(&service)).is_some();
    world.place(&service, listing(&["c"]));
    world.run(70.0);
    assert!(is_in_a(world));
    world.place(&federated("deployments", "web"), listing(&["a", "c"]));
    world.run(2.0);
    assert!(!is_in_a(world));
}

fn a_lower_wave_is_heard_of_late(world: &mut World) {
    let pages = federated("configmaps", "pages");
    let web = federated("deployments", "web");
    let join = |world: &mut World, app: Option<&str>| {
        let labels = json!({names::APP: app});
        world.patch(
            &pages,
            json!({"metadata": {"labels": labels, "annotations": {names::WAVE: "-1"}}}),
        );
        let after = json!({names::AFTER: "configmaps/shop"});
        world.patch(
            &web,
            json!({"metadata": {"labels": labels, "annotations": after}}),
        );
    };
    join(world, Some("shop"));
    world.come_to_rest();

    world.delay_watches(5.0, |plural| plural == "federatedconfigmaps");
    world.patch(
        &pages,
        json!({"spec": {"template": {"data": {"key": "2"}}}}),
    );
    world.release("web", "app:2", "pages");
    let has_arrived = world.run_until(20.0, |world| {
        let [pages, web] =
            [&pages, &web].map(|id| world.clusters["a"].get(&scene::copy_of(id)).unwrap());
        let is_released = image(web) == "app:2";
        assert!(
            !is_released || pages["data"]["key"] == "2",
            "web went ahead of its lower wave"
        );
        is_released
    });
    assert!(has_arrived, "web never followed");
    join(world, None);
}
