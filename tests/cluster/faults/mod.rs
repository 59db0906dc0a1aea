//! Random operations under random faults, and the guards between tenants.

mod chaos;
mod model;
mod tenancy;

use chaos::Chaos;
use model::Model;

/// Operations between two checks of the whole fleet.
const ROUND: usize = 50;

/// `FAULT_SEEDS=1-20 FAULT_OPERATIONS=200` makes this a long run.
#[test]
fn the_fleet_equals_the_plan_after_random_operations_and_faults() {
    let setting = |name, default: &str| std::env::var(name).unwrap_or_else(|_| default.to_owned());
    let (seeds, operations) = (
        setting("FAULT_SEEDS", "1"),
        setting("FAULT_OPERATIONS", "50"),
    );
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let mut chaos = Chaos::start();
    for seed in first.parse::<u64>().unwrap()..=last.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut model = Model::start(&chaos.fed, &mut random);
        for _ in 0..operations.parse::<usize>().unwrap().div_ceil(ROUND) {
            model.check(&mut chaos);
            for _ in 0..ROUND {
                if random.u8(..12) == 0 {
                    chaos.strike(&mut random);
                }
                chaos.replace_ended_controllers();
                model.operate(&chaos, &mut random);
            }
            chaos.heal();
        }
        model.check(&mut chaos);
        model.end(&mut chaos);
        println!("seed {seed} passed");
    }
}
