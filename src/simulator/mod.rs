//! A seeded simulation of the real engine and the real commands, down to their requests, against models of API servers.
//!
//! `SEEDS=1-500` chooses other seeds. A single one, as in `SEEDS=7`, also prints all that happens.

mod actions;
mod application;
mod clock;
mod command;
mod controller;
mod network;
mod preview;
mod referee;
mod rest;
mod scene;
mod server;
mod stories;
mod wire;
mod workloads;
mod world;

use std::{ops::RangeInclusive, panic};

use self::{
    clock::Clock,
    server::Clusters,
    stories::{episodes, operations, rollouts},
    world::{Tally, World},
};

/// What a test plays.
struct Story {
    /// How the test's name starts.
    test: &'static str,
    usual_seeds: RangeInclusive<u64>,
    scene: fn() -> Clusters,
    play: fn(&mut World, u64),
}

const EPISODES: Story = Story {
    test: "no_rule",
    // Every episode three times.
    usual_seeds: 0..=65,
    scene: scene::federation,
    play: episodes::play,
};

const ROLLOUTS: Story = Story {
    test: "rollouts",
    usual_seeds: 0..=11,
    scene: scene::federation,
    play: rollouts::play,
};

const OPERATIONS: Story = Story {
    test: "commands",
    // Every drill once.
    usual_seeds: 0..=7,
    scene: scene::unjoined,
    play: operations::play,
};

#[test]
fn no_rule_is_broken_and_the_fleet_comes_to_rest_as_previewed() {
    EPISODES.play_all(&[]);
}

#[test]
fn rollouts_keep_to_their_stages_whatever_happens() {
    ROLLOUTS.play_all(&rollouts::ACTIONS);
}

#[test]
fn commands_keep_their_promises_though_they_overlap_and_are_killed() {
    let choices = operations::CHOICES.iter();
    let actions: Vec<_> = choices.flat_map(|choice| choice.actions).copied().collect();
    OPERATIONS.play_all(&actions);
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] = [1, 1, 17].map(|seed| EPISODES.play_one(seed, false).1);
    assert_eq!(first, again);
    assert_ne!(first, other);
    let [first, again] = [7, 7].map(|seed| OPERATIONS.play_one(seed, false).1);
    assert_eq!(first, again);
}

impl Story {
    /// Returns what happened, and its fingerprint.
    fn play_one(&self, seed: u64, is_verbose: bool) -> (Tally, u64) {
        Clock::with(|clock| {
            let mut world = World::new(clock, (self.scene)(), seed, is_verbose);
            (self.play)(&mut world, seed);
            (world.tally.clone(), world.fingerprint())
        })
    }

    /// With the usual seeds, each of these actions must succeed at least once, or its checks would be hollow.
    fn play_all(&self, actions: &[&str]) {
        let seeds = chosen_seeds().unwrap_or(self.usual_seeds.clone());
        let is_verbose = seeds.start() == seeds.end();
        let mut total = Tally::default();
        let mut failed = Vec::new();
        for seed in seeds {
            let Ok((tally, _)) = panic::catch_unwind(|| self.play_one(seed, is_verbose)) else {
                println!(
                    "seed {seed} failed; replay it with SEEDS={seed} cargo test --lib simulator::{}",
                    self.test
                );
                failed.push(seed);
                continue;
            };
            total.operations += tally.operations;
            total.actions += tally.actions;
            for (name, count) in tally.successes {
                *total.successes.entry(name).or_default() += count;
            }
        }
        println!(
            "{} operations passed, {} of them users' actions and faults; commands that succeeded: {:?}",
            total.operations, total.actions, total.successes
        );
        assert!(failed.is_empty(), "these seeds failed: {failed:?}");
        if chosen_seeds().is_none() {
            for action in actions {
                assert!(
                    total.successes.contains_key(action),
                    "{action} never succeeded"
                );
            }
        }
    }
}

fn chosen_seeds() -> Option<RangeInclusive<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let (first, last) = text.split_once('-').unwrap_or((&text, &text));
    let number = |text: &str| {
        text.parse()
            .expect("SEEDS is a number, or a range such as 1-500")
    };
    Some(number(first)..=number(last))
}
