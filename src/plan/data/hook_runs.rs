//! Which hooks have run on some data. Their Jobs may be deleted, and their statuses lost, while the data stays.

use std::collections::BTreeMap;

use super::{case::Case, sight::Reading};
use crate::api::{
    data::{HookRun, Location},
    federated::FederatedObject,
};

/// What a hook's record is to say, once its data is at these locations: its last run in each member.
pub(super) fn to_record(
    case: &Case,
    hook: &FederatedObject,
    locations: &[Location],
) -> Vec<HookRun> {
    let stored = recorded(case).map(|run| (run.member.clone(), run.clone()));
    let mut runs = BTreeMap::from_iter(stored);
    for location in locations {
        let member = &location.member;
        let entry = hook.status.entry(member);
        let Some(entry) = entry.filter(|entry| !entry.finished.is_empty()) else {
            continue;
        };
        let side = case.sides.get(member.as_str());
        if !entry.failure.is_empty() {
            runs.remove(member);
        } else if let Some(claim) = side.and_then(|side| side.sight.claims.first()) {
            let run = HookRun {
                member: member.clone(),
                claim: claim.uid.clone(),
                id: location.id.clone(),
                generation: location.generation,
                digest: entry.finished.clone(),
            };
            runs.insert(member.clone(), run);
        }
    }
    runs.into_values().collect()
}

/// By member: the digest of the copy that has run on the files which are there now. It ran on the data that was
/// carried there or, if none was, on those very claims.
pub(super) fn by_member(case: &Case, locations: &[Location]) -> BTreeMap<String, String> {
    let run_at = |location: &Location| {
        let sight = &case.sides.get(location.member.as_str())?.sight;
        let is_on_this_data = |run: &&HookRun| {
            // A standby's copy may be older than the run.
            let was_carried = run.generation < location.generation
                && !location.without_data
                && location.failed_over_from.is_empty();
            let mut marks = sight.marks();
            run.id == location.id
                && (run.generation == location.generation || was_carried)
                && (sight.reading == Reading::NotAsked || marks.any(|mark| mark.id == run.id))
        };
        let is_on_these_claims =
            |run: &&HookRun| sight.claims.iter().any(|claim| claim.uid == run.claim);
        let on_this_data = recorded(case).filter(is_on_this_data);
        let latest = on_this_data.max_by_key(|run| run.generation);
        let run = latest.or_else(|| recorded(case).find(is_on_these_claims))?;
        Some((location.member.clone(), run.digest.clone()))
    };
    locations.iter().filter_map(run_at).collect()
}

fn recorded<'a>(case: &Case<'a>) -> std::slice::Iter<'a, HookRun> {
    let runs = case.record.map(|record| record.hook_runs.as_slice());
    runs.unwrap_or_default().iter()
}
