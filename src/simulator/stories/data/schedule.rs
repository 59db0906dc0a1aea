//! What a seed plays. Each cycle of seeds has every pair once.

use crate::simulator::{
    pairs::{Happening, Pair},
    stateful::{Consistency, Layout, Placing, Standby},
    world::World,
};

const PAIRS_IN_A_SEED: u64 = 3;

pub fn seeds_in_a_cycle(all: &[Pair]) -> u64 {
    all.len() as u64 / PAIRS_IN_A_SEED
}

pub fn scheduled(all: &[Pair], seed: u64) -> Vec<Pair> {
    // A stride that has no factor in common with their number gives a seed other company in each cycle.
    let strides = [1, 31, 47, 59, 83, 101, 127];
    let stride = strides[(seed / seeds_in_a_cycle(all)) as usize % strides.len()];
    let places = seed * PAIRS_IN_A_SEED..(seed + 1) * PAIRS_IN_A_SEED;
    let pair_at = |place: u64| all[(place * stride) as usize % all.len()];
    places.map(pair_at).collect()
}

/// Any layout in which these pairs can occur.
pub fn layout_for(pairs: &[Pair], world: &mut World) -> Layout {
    let has = |happening| {
        pairs
            .iter()
            .any(|pair| pair.happenings().contains(&happening))
    };
    let has_a_standby = Happening::OF_STANDBYS.into_iter().any(has);
    let mut placings = vec![Placing::Policy];
    if !has(Happening::Failover) {
        placings.extend([Placing::Listed, Placing::Listed, Placing::Selected]);
        if !has(Happening::Move) && !has_a_standby {
            placings.push(Placing::Divided);
        }
    }
    let placing = world.pick(&placings);
    let retention = ["Retain", "Delete", "Delete"];
    Layout {
        placing,
        fails_over_without_data: has(Happening::Failover) || world.one_in(4),
        rebalances: world.random.bool(),
        when_deleted: world.pick(&retention),
        when_scaled: world.pick(&retention),
        overrides_retention: world.one_in(4),
        is_scaled: world.one_in(4),
        has_rollout_policy: has(Happening::Rollout) || has(Happening::Rollback) || world.one_in(4),
        standby: has_a_standby.then(|| Standby {
            consistency: world.pick(&Consistency::ALL),
            is_automatic: world.one_in(3),
            has_a_log: world.one_in(3),
        }),
    }
}
