//! The arithmetic of the policies' strategies. Each function returns a count for each slot, in the order given.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use super::planner::{self, Slot, tie_break};
use crate::api::preference::Weight;

/// A total divided by these weights alone, in the order of their names.
pub(in crate::plan) fn apportion(weights: &BTreeMap<String, i64>, total: i64) -> Vec<i64> {
    let slots = weights
        .iter()
        .map(|(name, weight)| Slot::new(name, Weight::default(), *weight));
    by_weight(&Vec::from_iter(slots), total.clamp(0, i32::MAX.into()), "")
}

/// Minimums first, then by weight. Members keep what they have, as far as the total and their bounds allow.
pub(super) fn by_weight(slots: &[Slot], total: i64, key: &str) -> Vec<i64> {
    let slots = within(slots, total);
    let fresh = slots.iter().all(|slot| slot.current == 0);
    let even = slots
        .windows(2)
        .all(|pair| pair[0].weight == pair[1].weight);
    // The planner rounds every share up, which would turn an even 2, 1, 1 into 2, 2, 0.
    if fresh && !even {
        let unlimited: Vec<_> = slots
            .iter()
            .map(|slot| Slot {
                capacity: i64::MAX,
                ..*slot
            })
            .collect();
        return planner::plan(&unlimited, total, true, key)
            .iter()
            .map(|plan| plan.replicas)
            .collect();
    }
    let held = held(&slots);
    if held.iter().sum::<i64>() <= total {
        return fill(&slots, held, total, key);
    }
    let mut capped: Vec<_> = slots
        .iter()
        .zip(held)
        .map(|(slot, held)| Slot { max: held, ..*slot })
        .collect();
    let shrunk = fill(
        &capped,
        slots.iter().map(|slot| slot.min).collect(),
        total,
        key,
    );
    // Members without weight are the first to shrink, but only as far as needed.
    capped.iter_mut().for_each(|slot| slot.weight = 1);
    fill(&capped, shrunk, total, key)
}

/// Fills the first slots and empties the last. What fits nowhere waits in the first that may take it.
pub(super) fn packed(slots: &[Slot], total: i64) -> Vec<i64> {
    let slots = within(slots, total);
    let mut counts: Vec<_> = slots.iter().map(|slot| slot.min).collect();
    let mut left = total - counts.iter().sum::<i64>();
    let limits: [fn(&Slot) -> i64; 3] =
        [|slot| slot.current, |slot| slot.capacity, |slot| slot.max];
    for limit in limits {
        for (slot, count) in slots.iter().zip(&mut counts) {
            let more = (limit(slot).min(slot.max) - *count).clamp(0, left);
            *count += more;
            left -= more;
        }
    }
    counts
}

/// Bounds that can be met: a maximum beats a minimum, and minimums that exceed the total become maximums.
fn within<'a>(slots: &[Slot<'a>], total: i64) -> Vec<Slot<'a>> {
    let bounded = slots.iter().map(|slot| Slot {
        min: slot.min.min(slot.max),
        ..*slot
    });
    if bounded.clone().map(|slot| slot.min).sum::<i64>() <= total {
        return bounded.collect();
    }
    bounded
        .map(|slot| Slot {
            min: 0,
            max: slot.min,
            weight: slot.weight.max(1),
            ..slot
        })
        .collect()
}

fn held(slots: &[Slot]) -> Vec<i64> {
    slots
        .iter()
        .map(|slot| slot.current.clamp(slot.min, slot.max))
        .collect()
}

/// Raises `floors` to the total, each replica going to the member that is furthest below its weight.
fn fill(slots: &[Slot], floors: Vec<i64>, total: i64, key: &str) -> Vec<i64> {
    // A bisection on replicas per unit of weight does all but the ties, however large the total.
    let at = |level: f64| {
        let share = move |slot: &Slot| {
            slot.min + (level * slot.weight as f64).round().min(total as f64 + 1.0) as i64
        };
        slots
            .iter()
            .zip(&floors)
            .map(move |(slot, floor)| share(slot).clamp(*floor, slot.max))
    };
    let mut low = 0.0;
    let mut high = total as f64 + 1.0;
    for _ in 0..100 {
        let middle = (low + high) / 2.0;
        if at(middle).sum::<i64>() <= total {
            low = middle
        } else {
            high = middle
        }
    }
    let mut counts: Vec<_> = at(low).collect();
    let claim = |index: usize, count: i64| {
        let slot = &slots[index];
        let per_weight = ((count - slot.min) as f64 + 0.5) / slot.weight as f64;
        // Positive numbers are in the order of their bits.
        let rank = (per_weight.to_bits(), tie_break(slot.name, key), slot.name);
        (slot.weight > 0 && count < slot.max).then_some(Reverse((rank, index)))
    };
    let claims = counts.iter().enumerate();
    let mut claims: BinaryHeap<_> = claims
        .filter_map(|(index, count)| claim(index, *count))
        .collect();
    for _ in counts.iter().sum::<i64>()..total {
        let Some(Reverse((_, index))) = claims.pop() else {
            break;
        };
        counts[index] += 1;
        claims.extend(claim(index, counts[index]));
    }
    counts
}
