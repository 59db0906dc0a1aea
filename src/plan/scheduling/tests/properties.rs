use proptest::{prelude::*, test_runner::RngSeed};

use super::{super::handover::goal, *};
use crate::api::names::{PAUSED, UNSCHEDULABLE};

const MEMBERS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A weight, a minimum and a maximum for each member.
type Terms = Vec<(i64, i64, i64)>;

fn terms() -> impl Strategy<Value = Terms> {
    let bounds = prop_oneof![
        Just((0, 1000)),
        (0..4_i64, 0..20_i64).prop_map(|(min, more)| (min, min + more))
    ];
    prop::collection::vec(
        (1..6_i64, bounds).prop_map(|(weight, (min, max))| (weight, min, max)),
        1..=MEMBERS.len(),
    )
}

fn strategy() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["WeightedDistribution", "DynamicWeight", "Aggregated"][..])
}

fn world(terms: &Terms, strategy: &str, total: i64) -> World {
    let entry =
        |&(weight, min, max)| json!({"weight": weight, "minReplicas": min, "maxReplicas": max});
    let clusters = MEMBERS.into_iter().zip(terms.iter().map(entry)).collect();
    let mut world = World::new(&MEMBERS[..terms.len()], total, weighted(clusters));
    world.edit_policy(json!({"distribution": {"strategy": strategy}}));
    for (seat, (weight, ..)) in world.seats.values_mut().zip(terms) {
        let mut node = node("n", "1", json!({}));
        node.status.as_mut().unwrap().allocatable =
            parse(json!({"pods": (weight * 4).to_string()}));
        seat.capacity.insert(Capacity::default()).add_node(node);
    }
    world
}

fn goals(world: &mut World) -> Vec<i64> {
    world.step();
    let shares = &world.decision.as_ref().unwrap().clusters;
    world
        .seats
        .keys()
        .map(|name| {
            shares
                .iter()
                .find(|share| share.name == *name)
                .map_or(0, goal)
        })
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sums_and_bounds_hold_and_scaling_moves_one_way(
        terms in terms(), strategy in strategy(), totals in prop::collection::vec(0..60_i64, 1..5),
    ) {
        let minimums: i64 = terms.iter().map(|(_, min, _)| min).sum();
        let maximums: i64 = terms.iter().map(|(_, _, max)| max).sum();
        let mut world = world(&terms, strategy, 0);
        let mut last: Option<(i64, Vec<i64>)> = None;
        for total in totals {
            world.scale(total);
            let counts = goals(&mut world);
            prop_assert_eq!(counts.iter().sum::<i64>(), total.min(maximums));
            for (count, (_, min, max)) in counts.iter().zip(&terms) {
                prop_assert!(count <= max && (count >= min || minimums > total), "{counts:?}");
            }
            for (before, after) in last.iter().flat_map(|(_, counts)| counts).zip(&counts) {
                let grows = last.as_ref().is_some_and(|(earlier, _)| total >= *earlier);
                prop_assert!(if grows { after >= before } else { after <= before }, "{last:?} to {counts:?}");
            }
            last = Some((total, counts));
        }
    }

    #[test]
    fn a_scale_down_stays_near_the_weights(weights in prop::collection::vec(1..6_i64, 2..=5), total in 0..30_i64) {
        let sum: i64 = weights.iter().sum();
        let mut world = world(&weights.iter().map(|weight| (*weight, 0, 1000)).collect(), "WeightedDistribution", sum * 20);
        world.step();
        world.scale(total);
        for (count, weight) in goals(&mut world).into_iter().zip(weights) {
            prop_assert!((count as f64 - (total * weight) as f64 / sum as f64).abs() < 1.5);
        }
    }

    #[test]
    fn a_new_member_takes_no_more_than_its_minimum(terms in terms(), strategy in strategy(), total in 15..60_i64) {
        let mut terms = terms;
        terms.insert(0, (1, 0, 1000));
        terms.truncate(MEMBERS.len());
        let mut world = world(&terms, strategy, total);
        let (name, seat) = world.seats.pop_last().unwrap();
        world.step();
        world.seats.insert(name, seat);
        prop_assert_eq!(goals(&mut world).last().copied(), terms.last().map(|(_, min, _)| *min));
    }

    #[test]
    fn the_replicas_asked_for_never_fall_below_the_total(
        weights in prop::collection::vec(1..6_i64, 2..=5), strategy in strategy(), total in 1..30_i64,
        rebalance in any::<bool>(), limit in prop::option::of(1..4), events in prop::collection::vec((0..7, 0..5_usize), 1..12),
    ) {
        let mut world = world(&weights.iter().map(|weight| (*weight, 0, 1000)).collect(), strategy, total);
        world.edit_policy(json!({"distribution": {"rebalance": rebalance}, "placement": {"maxClusters": limit}}));
        world.step();
        world.converge();
        for (event, member) in events {
            let seat = world.seat(MEMBERS[member % weights.len()]);
            match event {
                0 => seat.down_for = Some(Duration::from_secs(1)),
                1 => seat.down_for = Some(Duration::from_secs(60)),
                2 => seat.down_for = None,
                3 => seat.annotate(UNSCHEDULABLE),
                4 => seat.annotate(PAUSED),
                5 => seat.member.metadata.annotations.clear(),
                _ => world.converge(),
            }
            let shown = world.step();
            let decision = world.decision.as_ref().unwrap();
            let in_reach = |share: &&Share| world.seats[&share.name].down_for.is_none_or(|down| down.as_secs() < 30);
            let asked: i64 = decision.clusters.iter().filter(in_reach).filter_map(|share| share.replicas).sum();
            prop_assert!(asked >= total || !decision.reason.is_none(), "{shown}");
            prop_assert!(decision.clusters.iter().filter_map(|share| share.replicas).sum::<i64>() >= total, "{shown}");
        }
    }
}
