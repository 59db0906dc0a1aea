//! The marks that a member's claims should have, once it is known where the data is.

use super::{
    case::Case,
    locations::{Basis, Entry, Locations},
    sight::{MarkWrite, Reading, SeenClaim},
};
use crate::api::{data::Location, mark::Mark};

/// What one claim is to the member that it lies in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Worth {
    Unmarked,
    Current,
    /// It is superseded, but the record has been raised for it, so its mark is about to follow.
    Rising,
    Superseded,
}

/// `held` are the member's own entries.
pub fn worth(case: &Case, claim: &SeenClaim, held: &[&Entry]) -> Worth {
    let Some(mark) = &claim.mark else {
        return Worth::Unmarked;
    };
    // A restored record may be about an earlier move than the one that is filling the claim. Its source would tell.
    let is_read = |member: &String| {
        let side = case.sides.get(member.as_str());
        side.is_some_and(|side| !side.sight.is_unread())
    };
    let may_be_half_filled = |location: &Location| {
        mark.is_reserved() && (location.without_data || !mark.copies.iter().all(is_read))
    };
    let rises = |Entry { location, .. }: &&Entry| {
        location.starting
            && location.generation > mark.generation
            && !may_be_half_filled(location)
            && (!location.handed_over_by.is_empty() || location.without_data)
    };
    if !mark.superseded && held.iter().any(|entry| entry.location.id == mark.id) {
        Worth::Current
    } else if held.iter().any(rises) {
        Worth::Rising
    } else {
        Worth::Superseded
    }
}

/// The writes for a member that holds current data.
pub fn of_holder(
    case: &Case,
    locations: &Locations,
    member: &str,
    held: &[&Entry],
) -> Vec<MarkWrite> {
    let Some(newest) = held.iter().max_by_key(|entry| entry.location.generation) else {
        return Vec::new();
    };
    let mut writes = Vec::new();
    for claim in &case.sides[member].sight.claims {
        let old = claim.mark.as_ref();
        let (entry, mut copies) = match (worth(case, claim, held), old) {
            (Worth::Superseded, _) => continue,
            (Worth::Current, Some(mark)) => {
                let entry = locations.get(&mark.id).unwrap_or(newest);
                (entry, mark.copies.clone())
            }
            _ => (*newest, Default::default()),
        };
        if !entry.is_own || entry.basis == Basis::Proposal {
            continue;
        }
        // Judged by this claim alone, so that the workloads which share it agree.
        copies.extend(entry.location.copies.iter().cloned());
        copies.retain(|other| other != member && may_have(case, other, claim));
        writes.extend(claim.marking(Mark {
            id: entry.location.id.clone(),
            generation: entry.location.generation,
            copies,
            failed_over_from: entry.location.failed_over_from.clone(),
            home: locations.home.unwrap_or_default(),
            ..Mark::default()
        }));
    }
    writes
}

fn may_have(case: &Case, member: &str, claim: &SeenClaim) -> bool {
    case.sides.get(member).is_none_or(|side| {
        let sight = &side.sight;
        sight.reading != Reading::Current || sight.claims.iter().any(|its| its.key == claim.key)
    })
}

/// The writes that tell a member's claims that the data has gone on elsewhere.
pub fn of_former(
    case: &Case,
    locations: &Locations,
    member: &str,
    is_holder: bool,
) -> Vec<MarkWrite> {
    let left_by = || {
        locations
            .iter()
            .find(|entry| entry.location.copies.contains(member))
    };
    let mut writes = Vec::new();
    for claim in &case.sides[member].sight.claims {
        let entry = match &claim.mark {
            Some(mark) if mark.superseded => None,
            Some(mark) => locations.get(&mark.id),
            None if is_holder => None,
            None => left_by(),
        };
        let Some(Entry {
            location, basis, ..
        }) = entry
        else {
            continue;
        };
        // A superseded mark that is seen before anything names the holder would pass for the newest.
        if location.member == member || matches!(basis, Basis::Proposal | Basis::Running) {
            continue;
        }
        let mut mark = claim.mark.clone().unwrap_or_else(|| Mark {
            id: location.id.clone(),
            generation: location.generation.saturating_sub(1).max(1),
            replaceable: case.moved.has_copied(member, &claim.uid),
            home: locations.home.unwrap_or_default(),
            ..Mark::default()
        });
        mark.superseded = true;
        mark.copies.insert(location.member.clone());
        writes.extend(claim.marking(mark));
    }
    writes
}
