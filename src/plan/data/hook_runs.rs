//! Which hooks have run on some data. Their Jobs may be deleted, and their statuses lost, while the data stays.

use std::collections::BTreeMap;

use super::{case::Case, sight::Reading};
use crate::api::{
    data::{HookRun, Location},
    federated::FederatedObject,
};

/// What a hook's record is to say, once its data is at these locations.
pub(super) fn to_record(
    case: &Case,
    hook: &FederatedObject,
    locations: &[Location],
) -> Vec<HookRun> {
    let run_on = |location: &Location| {
        let entry = hook.status.entry(&location.member);
        match entry.filter(|entry| !entry.finished.is_empty()) {
            Some(entry) if entry.failure.is_empty() => Some(HookRun {
                id: location.id.clone(),
                generation: location.generation,
                digest: entry.finished.clone(),
            }),
            Some(_) => None,
            None => recorded_on(case, location).cloned(),
        }
    };
    locations.iter().filter_map(run_on).collect()
}

/// By member: the digest of the copy that has run on the claims which are there now.
pub(super) fn by_member(case: &Case, locations: &[Location]) -> BTreeMap<String, String> {
    let run_at = |location: &Location| {
        let run = recorded_on(case, location)?;
        let sight = &case.sides.get(location.member.as_str())?.sight;
        let mut marks = sight.marks();
        let is_there = sight.reading == Reading::NotAsked || marks.any(|mark| mark.id == run.id);
        is_there.then(|| (location.member.clone(), run.digest.clone()))
    };
    locations.iter().filter_map(run_at).collect()
}

/// A run counts for every later generation that was carried from it.
fn recorded_on<'a>(case: &'a Case, location: &Location) -> Option<&'a HookRun> {
    let mut runs = case.record?.hook_runs.iter();
    runs.find(|run| {
        let was_carried = run.generation < location.generation && !location.without_data;
        run.id == location.id && (run.generation == location.generation || was_carried)
    })
}
