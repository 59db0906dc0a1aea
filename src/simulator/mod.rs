//! A seeded simulation of the real engine, and of the real requests behind its tasks, against models of API servers.
//!
//! `SEEDS=1-500` chooses other seeds. A single one, as in `SEEDS=7`, also prints all that happens.

mod actions;
mod episodes;
mod health;
mod preview;
mod process;
mod referee;
mod rest;
mod rollouts;
mod rules;
mod scene;
mod server;
mod watch;
mod wire;
mod workloads;
mod world;

use std::{ops::RangeInclusive, panic};

use self::{
    episodes::{EPISODES, storm},
    world::World,
};

/// Every episode three times, in about a minute.
const USUAL_SEEDS: RangeInclusive<u64> = 0..=65;

/// Plays a story in a fleet that is at rest.
fn play(seed: u64, is_verbose: bool, story: fn(&mut World, u64)) -> World {
    // The clients set deadlines, which need a runtime. It never runs.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let _context = runtime.enter();
    let mut world = World::new(seed, is_verbose);
    world.come_to_rest();
    story(&mut world, seed);
    world
}

fn episode_and_storm(world: &mut World, seed: u64) {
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

fn seeds(usual: RangeInclusive<u64>) -> RangeInclusive<u64> {
    let Ok(text) = std::env::var("SEEDS") else {
        return usual;
    };
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let number = |text: &str| {
        text.parse()
            .expect("SEEDS is a number, or a range such as 1-500")
    };
    number(first)..=number(last)
}

#[test]
fn no_rule_is_broken_and_the_fleet_comes_to_rest_as_previewed() {
    play_all(seeds(USUAL_SEEDS), "no_rule", episode_and_storm);
}

#[test]
fn rollouts_keep_to_their_stages_whatever_happens() {
    play_all(seeds(0..=11), "rollouts", |world, _| rollouts::storm(world));
}

fn play_all(seeds: RangeInclusive<u64>, test: &str, story: fn(&mut World, u64)) {
    let is_verbose = seeds.start() == seeds.end();
    let (mut operations, mut actions, mut failed) = (0, 0, Vec::new());
    for seed in seeds {
        match panic::catch_unwind(|| play(seed, is_verbose, story).tally) {
            Ok(tally) => {
                operations += tally.operations;
                actions += tally.actions;
            }
            Err(_) => {
                println!(
                    "seed {seed} failed; replay it with SEEDS={seed} cargo test --lib simulator::{test}"
                );
                failed.push(seed);
            }
        }
    }
    println!("{operations} operations passed, {actions} of them users' actions and faults");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] =
        [1, 1, 17].map(|seed| play(seed, false, episode_and_storm).fingerprint());
    assert_eq!(first, again);
    assert_ne!(first, other);
}
