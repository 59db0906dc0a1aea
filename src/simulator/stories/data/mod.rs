//! An application with data lives through every pair of the things that can befall it, and then through a storm.

pub mod cuts;
mod disasters;
mod happenings;
mod mishaps;
mod passes;
mod protection;
mod recovery;
mod releases;
mod rounds;
mod scaling;
mod schedule;
mod script;
mod team;

pub use self::{
    rounds::{play, play_with_a_standby},
    schedule::{scheduled, seeds_in_a_cycle},
};

/// Some that have failed, or all with `FAILED=all`; and some of the second cycle, whose seeds mix all kinds of pairs.
pub fn usual_seeds() -> impl Iterator<Item = u64> {
    let wants_all = std::env::var("FAILED").is_ok_and(|which| which == "all");
    let step = if wants_all { 1 } else { 6 };
    FAILED_ONCE.iter().copied().step_by(step).chain(95..101)
}

/// The names of the actions that it starts, of which each must succeed in some run.
pub const ACTIONS: [&str; 8] = [
    "apply",
    "apply --prune",
    "drain --with-data",
    "move",
    "pause",
    "restore",
    "rollout undo",
    "unjoin",
];

/// Those that have failed in the story with a StandbyPolicy.
pub fn usual_seeds_with_a_standby() -> impl Iterator<Item = u64> {
    [1, 2, 5, 6, 7, 15, 17].into_iter()
}

pub const ACTIONS_WITH_A_STANDBY: [&str; 2] = ["failover", "failover --give-up-claims-in"];

/// Every seed that has failed. A change of the program's requests gives a seed another course, so a fault also needs a
/// test of its own.
const FAILED_ONCE: &[u64] = &[
    0, 1, 2, 3, 24, 25, 31, 33, 50, 59, 63, 82, 94, 106, 122, 138, 156, 170, 196, 211, 233, 250,
    259, 264, 265, 266, 283, 290, 296, 326, 348, 349, 363, 384, 390, 397, 398, 403, 414, 442, 456,
    468, 489, 547, 574, 591, 594, 615, 630, 644, 665, 679, 740, 745, 778, 779, 803, 826, 833, 836,
    849, 901, 903, 923, 966, 968, 976, 1030, 1032, 1069, 1093, 1106, 1121, 1135, 1141, 1180, 1250,
    1276, 1301, 1359, 1371, 1382, 1395, 1398,
];
