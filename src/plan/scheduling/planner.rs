//! KubeFed's replica planner. Its numbers are kept exactly, quirks included, so that a takeover moves nothing.

use std::cmp::Reverse;

use super::handover::count;
use crate::api::preference::Weight;

/// One member's part in a division.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot<'a> {
    pub name: &'a str,
    pub weight: i64,
    pub min: i64,
    pub max: i64,
    pub current: i64,
    /// How many replicas it can run; `i64::MAX` if there is no known limit.
    pub capacity: i64,
}

impl<'a> Slot<'a> {
    /// An empty slot without a known capacity.
    pub fn new(name: &'a str, entry: Weight, default_weight: i64) -> Self {
        Self {
            name,
            weight: entry.weight.unwrap_or(default_weight).max(0),
            min: count(Some(entry.min_replicas)),
            max: entry.max_replicas.unwrap_or(i64::MAX).max(0),
            current: 0,
            capacity: i64::MAX,
        }
    }

    /// Its weight and bounds, in words.
    pub fn terms(&self) -> String {
        let min = if self.min > 0 {
            format!(", at least {}", self.min)
        } else {
            String::new()
        };
        let max = if self.max < i64::MAX {
            format!(", at most {}", self.max)
        } else {
            String::new()
        };
        format!("weight {}{min}{max}", self.weight)
    }
}

/// What one member is given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Planned {
    /// Everything that it can run, of which `minimum` came first and `kept` second.
    pub replicas: i64,
    pub minimum: i64,
    pub kept: i64,
    /// Asked of it beyond its capacity, in case room appears.
    pub overflow: i64,
}

/// Orders members that are otherwise equal, differently for each object: 32-bit FNV-1.
pub(super) fn tie_break(member: &str, key: &str) -> u32 {
    member
        .bytes()
        .chain(key.bytes())
        .fold(2_166_136_261, |hash, byte| {
            hash.wrapping_mul(16_777_619) ^ u32::from(byte)
        })
}

/// The result for each slot, in the order given.
pub(super) fn plan(slots: &[Slot], total: i64, rebalance: bool, key: &str) -> Vec<Planned> {
    let mut plans = vec![Planned::default(); slots.len()];
    let mut ordered: Vec<_> = slots.iter().zip(&mut plans).collect();
    ordered.sort_by_cached_key(|(slot, _)| {
        (Reverse(slot.weight), tie_break(slot.name, key), slot.name)
    });

    let mut left = total;
    for (slot, plan) in &mut ordered {
        plan.minimum = slot.min.min(left).min(slot.capacity);
        plan.replicas = plan.minimum;
        left -= plan.minimum;
    }
    if !rebalance {
        for (slot, plan) in &mut ordered {
            plan.kept = (slot.current.min(slot.max).min(slot.capacity) - plan.replicas)
                .min(left)
                .max(0);
            plan.replicas += plan.kept;
            left -= plan.kept;
        }
    }
    let left = deal(ordered, left);
    if !rebalance {
        plans
            .iter_mut()
            .for_each(|plan| plan.overflow = plan.overflow.min(left).max(0));
    }
    plans
}

/// Deals replicas out by weight, in rounds, and returns how many are left. What a member kept counts towards its share.
fn deal(ordered: Vec<(&Slot, &mut Planned)>, mut left: i64) -> i64 {
    let mut open: Vec<_> = ordered
        .into_iter()
        .map(|(slot, plan)| (slot, plan.kept, plan))
        .collect();
    let mut progress = true;
    while left > 0 && progress {
        let weights: i128 = open.iter().map(|(slot, ..)| i128::from(slot.weight)).sum();
        if weights <= 0 {
            break;
        }
        let round = i128::from(left);
        progress = false;
        open.retain_mut(|(slot, credit, plan)| {
            let share = (round * i128::from(slot.weight) + weights - 1) / weights;
            let share = i64::try_from(share).map_or(left, |share| share.min(left));
            let used = share.min(*credit);
            *credit -= used;
            let wanted = plan.replicas + share - used;
            let allowed = wanted.min(slot.max);
            let given = allowed.min(slot.capacity);
            plan.overflow = allowed - given;
            progress |= used > 0 || given > plan.replicas;
            left -= given - plan.replicas;
            plan.replicas = given;
            given == wanted
        });
    }
    left
}
