//! A pass is cut after one of its writes, to a server or to a volume. Then the source is lost, and a failover follows.

use super::{script::protected_by, team::Team};
use crate::simulator::{
    actions::failovers::Failover,
    referee::data::{is_a_pass, moves},
    scene::MEMBERS,
    stateful::Consistency,
    world::World,
};

const CUTS: [fn(&mut World); 7] = [
    |world| world.cut_off("a"),
    |world| world.cut_off("b"),
    World::kill_the_controller,
    |world| world.freeze_the_leader(|_| ()),
    |world| world.evict_movers_in("a"),
    |world| world.evict_movers_in("b"),
    |world| world.fill_disks_in("b"),
];
/// More writes than any pass makes, so the last cuts fall into the next.
const PLACES: u64 = 150;
const SEEDS_FOR_A_PLACE: u64 = (Consistency::ALL.len() * CUTS.len()) as u64;

/// Every kind of cut once, at places all along.
pub fn usual_seeds() -> impl Iterator<Item = u64> {
    let kinds = CUTS.len() as u64;
    let place = move |kind: u64| (kind + 1) * (PLACES - 1) / kinds;
    (0..kinds).map(move |kind| place(kind) * SEEDS_FOR_A_PLACE + kind)
}

fn writes(world: &World) -> u64 {
    let of_movers = MEMBERS.map(|member| world.clusters[member].disks.operations);
    world.tally.writes + of_movers.iter().sum::<u64>()
}

pub fn play(world: &mut World, seed: u64) {
    // The numbers of these two have no factor in common.
    let consistency = Consistency::ALL[seed as usize % Consistency::ALL.len()];
    let cut = CUTS[seed as usize % CUTS.len()];
    let place = seed / SEEDS_FOR_A_PLACE % PLACES;

    let mut team = Team::set_up(world, protected_by(consistency));
    team.protect();
    let first = team.world.copy_in("b");
    team.wait(60.0, |world| !moves(&world.clusters).any(is_a_pass));
    assert!(team.wait(60.0, |world| moves(&world.clusters).any(is_a_pass)));
    let due = writes(team.world) + place;
    assert!(team.wait(600.0, |world| writes(world) >= due));
    if place == PLACES - 1 {
        assert!(team.world.copy_in("b") > first, "no cut follows a commit");
    }

    cut(team.world);
    let meanwhile = team.world.pick(&[0.0, 0.0, 2.0, 10.0, 50.0]);
    let has_lost_it = team.wait(meanwhile, |world| world.copy_in("b") < first);
    assert!(!has_lost_it, "the last copy is gone");
    team.world.network.cut.remove("b");
    team.lose("a");
    team.wait(20.0, |world| world.has_connection_to("b"));
    team.succeed(Failover::default());
    for lineage in &team.referee().lineages {
        assert!(lineage.holder == Some("b") && lineage.last_copy_as_of >= first);
    }
}
