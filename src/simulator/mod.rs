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
mod providers;
mod referee;
mod regional;
mod rest;
mod runs;
mod scene;
mod server;
mod stateful;
mod stories;
mod tally;
mod trace;
mod wire;
mod workloads;
mod world;

use self::{
    pairs::Pair,
    runs::Story,
    stories::{data, episodes, operations, rollouts, variants},
    trace::Trace,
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

const RELEASES: Story = Story {
    test: "releases",
    scene: scene::unjoined,
    play: stories::releases::play,
};

const OPERATIONS: Story = Story {
    test: "commands",
    scene: scene::unjoined,
    play: operations::play,
};

const VARIANTS: Story = Story {
    test: "variants",
    scene: scene::unjoined,
    play: variants::play,
};

const HOOKS: Story = Story {
    test: "hooks",
    scene: scene::unjoined,
    play: stories::hooks::play,
};

const DATA: Story = Story {
    test: "data",
    scene: scene::with_storage,
    play: data::play,
};

const STANDBYS: Story = Story {
    test: "standbys",
    scene: scene::with_storage,
    play: data::play_with_a_standby,
};

const CUTS: Story = Story {
    test: "a_pass_is_cut",
    scene: scene::with_storage,
    play: data::cuts::play,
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
fn gates_let_no_member_pass_unproven_whatever_happens() {
    let story = Story {
        test: "gates_let",
        scene: scene::federation,
        play: stories::gates::play,
    };
    story.play_all(0..6, &["rollout approve --now"]);
}

#[test]
fn gates_keep_their_word_through_restarts_silence_and_a_freeze() {
    let story = Story {
        test: "gates_keep",
        scene: scene::federation,
        play: stories::gates::play_script,
    };
    story.play_all(0..stories::gates::SCRIPTS.len() as u64, &[]);
}

#[test]
fn releases_are_whole_and_held_whatever_is_late_killed_or_lost() {
    RELEASES.play_all(0..stories::releases::STORIES.len() as u64, &[]);
}

#[test]
fn going_back_revives_a_setting_that_had_no_copy_when_it_was_deleted() {
    let story = Story {
        test: "going_back",
        scene: scene::federation,
        play: stories::releases::play_with_dependencies,
    };
    story.play_all(0..1, &["rollout undo"]);
}

#[test]
fn commands_keep_their_promises_though_they_overlap_and_are_killed() {
    let choices = operations::CHOICES.iter();
    let actions: Vec<_> = choices.flat_map(|choice| choice.actions).copied().collect();
    // Every drill once.
    OPERATIONS.play_all(0..8, &actions);
}

#[test]
fn variants_follow_their_members_labels_stage_by_stage() {
    VARIANTS.play_all(0..6, &variants::ACTIONS);
}

#[test]
fn hooks_run_once_and_in_order_whatever_befalls_the_controller() {
    HOOKS.play_all(0..2, &stories::hooks::ACTIONS);
}

#[test]
fn data_is_neither_lost_nor_forked_whatever_meets() {
    let pairs = Pair::without_standbys();
    play_pairs(&DATA, &pairs, data::usual_seeds(), &data::ACTIONS);
}

#[test]
fn standbys_leave_behind_only_what_came_after_their_copy_whatever_meets() {
    let pairs = Pair::with_standbys();
    let seeds = data::usual_seeds_with_a_standby();
    play_pairs(&STANDBYS, &pairs, seeds, &data::ACTIONS_WITH_A_STANDBY);
}

#[test]
fn a_pass_is_cut_anywhere_and_a_failover_finds_a_whole_copy() {
    CUTS.play_all(data::cuts::usual_seeds(), &["failover"]);
}

/// `OPERATIONS=10000000` asks for a long run, which also fails unless every pair occurs.
fn play_pairs(
    story: &Story,
    pairs: &[Pair],
    usual_seeds: impl Iterator<Item = u64> + Send,
    actions: &[&str],
) {
    let Ok(operations) = std::env::var("OPERATIONS") else {
        return story.play_all(usual_seeds, actions);
    };
    let operations: u64 = operations.parse().expect("OPERATIONS is a number");
    let mut seeds = 0_u64..;
    let mut last_seed = None;
    let run = story.play_while(|run| {
        if run.failed.len() >= 100 {
            return None;
        }
        if run.total.operations < operations {
            return seeds.next();
        }
        let is_needed = |seed: &u64| !run.total.missing(data::scheduled(pairs, *seed)).is_empty();
        // Only the seeds for a pair that is missing, for a few more cycles.
        let last = *last_seed.get_or_insert(seeds.start + 5 * data::seeds_in_a_cycle(pairs));
        seeds
            .by_ref()
            .take_while(|seed| *seed < last)
            .find(is_needed)
    });
    let missing = run.total.missing(pairs.to_vec());
    assert!(missing.is_empty(), "these never occurred: {missing:?}");
    run.check_successes(actions);
}

#[test]
fn a_seed_replays_exactly() {
    let [first, again, other] = [1, 1, 17].map(|seed| EPISODES.play_one(seed, Trace::Nowhere).1);
    assert_eq!(first, again);
    assert_ne!(first, other);
    let [first, again] = [7, 7].map(|seed| OPERATIONS.play_one(seed, Trace::Nowhere).1);
    assert_eq!(first, again);
    let [first, again] = [1, 1].map(|seed| DATA.play_one(seed, Trace::Nowhere).1);
    assert_eq!(first, again);
    let [first, again] = [0, 0].map(|seed| CUTS.play_one(seed, Trace::Nowhere).1);
    assert_eq!(first, again);
}
