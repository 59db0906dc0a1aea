//! Which claims must be copied as they were at one moment.

use crate::plan::data::hand_over::Holding;

/// Divides the claims into the smallest sets such that no Pod has claims in two of them.
///
/// A Job that visits a database's claim, as a backup does, does not tie its own claims to that one.
pub fn of_one_moment<'a>(claims: &[&'a str], workloads: &[Holding]) -> Vec<Vec<&'a str>> {
    let is_a_job = |held: &Holding| held.workload.kind.ends_with(".batch");
    let has = |held: &Holding, claim: &str| {
        let is_kept = |other: &Holding| !is_a_job(other) && other.claims.has(claim);
        held.claims.has(claim) && !(is_a_job(held) && workloads.iter().any(is_kept))
    };
    let share_a_pod = |one: &str, other: &str| {
        workloads.iter().any(|held| {
            let named = &held.claims.named;
            has(held, one)
                && has(held, other)
                && (named.contains(one) || named.contains(other) || ordinal(one) == ordinal(other))
        })
    };
    let mut sets: Vec<Vec<&str>> = Vec::new();
    for &claim in claims {
        let is_tied = |set: &mut Vec<&str>| set.iter().any(|other| share_a_pod(claim, other));
        let mut joined = Vec::from_iter(sets.extract_if(.., is_tied).flatten());
        joined.push(claim);
        sets.push(joined);
    }
    sets
}

/// Of a StatefulSet's claim.
fn ordinal(claim: &str) -> Option<&str> {
    claim.rsplit('-').next()
}
