//! A seeded simulation of the real engine and the real commands, down to their requests, against models of API servers.
//!
//! `SEEDS=1-500` chooses other seeds. A single one, as in `SEEDS=7`, also prints all that happens.

mod actions;
mod application;
mod clock;
mod command;
mod controller;
mod network;
mod node;
mod observer;
mod pairs;
mod preview;
mod referee;
mod rest;
mod runs;
mod scene;
mod server;
mod stateful;
mod stories;
mod tally;
mod wire;
mod workloads;
mod world;

use self::{
    pairs::Pair,
    runs::{Run, Story, chosen_seeds, cores},
    stories::{data, episodes, operations, rollouts},
};

const EPISODES: Story = Story {
    test: "no_rule",
    scene: scene::federation,
    play: episodes::play,
};

const ROLLOUTS: Story = Story {
    test: "rollouts",
    scene: scene::federation,
    play: rollouts::play,
};

const OPERATIONS: Story = Story {
    test: "commands",
    scene: scene::unjoined,
    play: operations::play,
};

const DATA: Story = Story {
    test: "data",
    scene: scene::with_storage,
    play: data::play,
};

#[test]
fn no_rule_is_broken_and_the_fleet_comes_to_rest_as_previewed() {
    // Every episode three times.
    EPISODES.play_all(0..66, &[]);
}

#[test]
fn rollouts_keep_to_their_stages_whatever_happens() {
    ROLLOUTS.play_all(0..12, &rollouts::ACTIONS);
}

#[test]
fn commands_keep_their_promises_though_they_overlap_and_are_killed() {
    let choices = operations::CHOICES.iter();
    let actions: Vec<_> = choices.flat_map(|choice| choice.actions).copied().collect();
    // Every drill once.
    OPERATIONS.play_all(0..8, &actions);
}

/// It plays only the seeds that are for a pair which has yet to occur, unless `OPERATIONS` asks for more.
#[test]
fn data_is_neither_lost_nor_forked_whatever_meets() {
    if DATA.play_chosen().is_some() {
        return;
    }
    let run = match std::env::var("OPERATIONS") {
        Ok(text) => {
            let operations: u64 = text.parse().expect("OPERATIONS is a number");
            let goes_on = |run: &Run| run.total.operations < operations && run.failed.len() < 100;
            let mut seeds = 0..;
            DATA.play_while(cores(), |run| seeds.next().filter(|_| goes_on(run)))
        }
        Err(_) => {
            let mut seeds = 0..5 * data::SEEDS_IN_A_CYCLE;
            DATA.play_while(1, |run| {
                let is_needed = |seed: &u64| !run.total.missing(data::scheduled(*seed)).is_empty();
                seeds.find(is_needed)
            })
        }
    };
    let missing = run.total.missing(Pair::all());
    assert!(missing.is_empty(), "these never occurred: {missing:?}");
    run.check_successes(&data::ACTIONS);
}

#[test]
fn seeds_that_once_lost_data_pass() {
    if chosen_seeds().is_none() {
        DATA.play_all(data::FAILED_ONCE.iter().copied(), &[]);
    }
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] = [1, 1, 17].map(|seed| EPISODES.play_one(seed, false).1);
    assert_eq!(first, again);
    assert_ne!(first, other);
    let [first, again] = [7, 7].map(|seed| OPERATIONS.play_one(seed, false).1);
    assert_eq!(first, again);
    let [first, again] = [1, 1].map(|seed| DATA.play_one(seed, false).1);
    assert_eq!(first, again);
}
