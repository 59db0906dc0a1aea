//! Where one workload's data is now, before anything is decided.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    case::{Ask, Case, Recording, Side},
    locations::{Basis, Entry, Locations},
    sight::{Reading, SeenClaim},
};
use crate::{
    api::{
        data::Location,
        mark::{Home, Mark},
    },
    plan::short_digest::short_digest,
};

pub fn locate(case: &Case) -> Locations {
    let mut locations = Locations::recorded(case.record, &case.other_records);
    follow_renamed_members(case, &mut locations);
    let mut sides: Vec<_> = case.sides.iter().collect();
    sides.sort_by_key(|(_, side)| side.sight.has_copy != Some(true));
    locations.add_marks(
        sides
            .into_iter()
            .flat_map(|(member, side)| side.sight.marks().map(|mark| (*member, mark))),
    );
    locations.retain(|entry| !is_on_no_claim(case, &entry.location));
    if case.record.is_none() {
        adopt(case, &mut locations);
    }
    forget_what_is_gone(case, &mut locations);
    let has_one_home = locations.home == Some(Home::One);
    // Another workload's claim of the same name is no substitute for its own data.
    let is_elsewhere = |entry: &Entry| {
        entry.is_own && !entry.location.idle && !case.is_wanted(&entry.location.member)
    };
    let may_share = !has_one_home || !locations.iter().any(is_elsewhere);
    for entry in locations.iter_mut() {
        let member = entry.location.member.as_str();
        entry.is_own |= may_share && case.is_wanted(member);
        if case.recording == Recording::Impossible && !has_one_home {
            // Nothing else remembers that a member was given up.
            let side = case.sides.get(member);
            let is_unused = |side: &Side| !side.is_wanted() && side.sight.has_copy == Some(false);
            entry.location.idle = side.is_some_and(is_unused);
        }
    }
    locations
}

/// Workloads that share a claim may each begin an ID at the same moment, and the claim gets only one of them. In an
/// older record, another would stay behind when the data moves, and pass for data that is still there.
fn is_on_no_claim(case: &Case, location: &Location) -> bool {
    let Some(Side { sight, .. }) = case.sides.get(location.member.as_str()) else {
        return false;
    };
    let is_marked = |claim: &Arc<SeenClaim>| claim.mark.is_some() && !claim.is_reserved();
    let mut marks = case.sides.values().flat_map(|side| side.sight.marks());
    !location.starting
        && sight.reading == Reading::Current
        && !sight.claims.is_empty()
        && sight.claims.iter().all(is_marked)
        && marks.all(|mark| mark.id != location.id)
}

/// A cluster that has left, and has joined again under another name, still has the current claims.
fn follow_renamed_members(case: &Case, locations: &mut Locations) {
    for Entry { location, .. } in locations.iter_mut() {
        if case.sides.contains_key(location.member.as_str()) {
            continue;
        }
        let is_its = |mark: &Mark| {
            mark.id == location.id && mark.generation == location.generation && !mark.superseded
        };
        let mut sides = case.sides.iter();
        if let Some((member, _)) = sides.find(|(_, side)| side.sight.marks().any(is_its)) {
            location.copies.remove(*member);
            location.member = (*member).to_owned();
        }
    }
}

/// The home of data that begins now, in this many members.
pub fn first_home(case: &Case, members: usize) -> Home {
    if case.asks_for_one_member && members <= 1 {
        Home::One
    } else {
        Home::EachMember
    }
}

/// A location for data that is new, or has had no ID so far.
pub fn begin(case: &Case, member: &str, generation: u64) -> Location {
    Location {
        id: short_digest(&(case.seed, member, generation)),
        generation,
        member: member.to_owned(),
        starting: true,
        ..Location::default()
    }
}

/// Takes in the data that a workload had before it had a record: under KubeFed, or an earlier version.
fn adopt(case: &Case, locations: &mut Locations) {
    let holders = unmarked_holders(case, locations);
    if holders.is_empty() {
        return;
    }
    let remembered = &case.remembered;
    let wanted = case.sides.values().filter(|side| side.is_wanted());
    let home = locations.home.or(remembered.home);
    let home = home.unwrap_or_else(|| first_home(case, wanted.count()));
    locations.home = Some(home);
    let mut copies = BTreeSet::new();
    if holders.len() == 1 {
        copies.clone_from(&remembered.left_behind);
    }
    // One lower is left for the claims that were left behind.
    let generation = if copies.is_empty() { 1 } else { 2 };
    for member in holders {
        copies.remove(member);
        let location = Location {
            copies: copies.clone(),
            ..begin(case, member, generation)
        };
        locations.add(location, Basis::Running, true);
    }
}

/// Where it is seen to run counts before where its status says, since a restore may have brought back an old one.
fn unmarked_holders<'a>(case: &'a Case, locations: &Locations) -> Vec<&'a str> {
    let remembered = &case.remembered;
    let holders = locations.by_member();
    let with_copies = locations.with_copies();
    let is_unmarked = |member: &str| {
        let side = case.sides.get(member);
        !holders.contains_key(member)
            && !with_copies.contains(member)
            && side.is_none_or(|side| side.sight.marks().next().is_none())
    };
    let runs = |member: &str, side: &Side| {
        let has_claims = !side.sight.claims.is_empty();
        side.sight.has_copy == Some(true)
            && side.sight.reading != Reading::NotAsked
            && (side.ask != Ask::NoReplicas || has_claims)
            && !remembered.left_behind.contains(member)
            && !remembered.waiting.contains(member)
    };
    let running = case
        .sides
        .iter()
        .filter(|(member, side)| runs(member, side));
    let mut found: BTreeSet<_> = running.map(|(member, _)| *member).collect();
    let is_seen_elsewhere = !found.is_empty() || !locations.is_empty();
    let has_one_home = locations.home.or(remembered.home) == Some(Home::One);
    for member in &remembered.members {
        let side = case.sides.get(member.as_str());
        let may_run = side.is_some_and(|side| side.sight.reading != Reading::Current);
        if (!is_seen_elsewhere || (may_run && !has_one_home)) && !case.is_empty(member) {
            found.insert(member.as_str());
        }
    }
    found.retain(|member| is_unmarked(member));
    found.into_iter().collect()
}

/// Once no member has a claim of some data, the workload may begin anew.
fn forget_what_is_gone(case: &Case, locations: &mut Locations) {
    for entry in locations.iter_mut() {
        entry
            .location
            .copies
            .retain(|member| !case.is_empty(member));
    }
    // The record may be older than a move to a member that cannot be read now.
    let mut unread = case.sides.iter().filter(|(_, side)| side.sight.is_unread());
    let may_have_moved = unread.any(|(member, _)| locations.could_have_gone_to(member));
    locations.retain(|entry| {
        let copies = &entry.location.copies;
        let has_older = copies
            .iter()
            .any(|member| case.sides.contains_key(member.as_str()));
        let has_older = has_older || case.standby(Some(&entry.location.id)).is_some();
        has_older || !is_lost(case, entry) || (may_have_moved && !entry.location.starting)
    });
    if locations.is_empty() {
        locations.home = None;
    }
}

/// Whether its current claims are gone, and not merely about to be made.
pub fn is_lost(case: &Case, Entry { location, .. }: &Entry) -> bool {
    let is_coming =
        location.starting && (case.is_wanted(&location.member) || case.freeze.is_some());
    (case.is_empty(&location.member) && !is_coming)
        || is_only_in_a_standby(case, location)
        || is_only_in_older_claims(case, location)
}

/// A member that has just come back may still have a copy, for all that is known. Writing one would make new claims.
fn is_only_in_older_claims(case: &Case, location: &Location) -> bool {
    let sight_in = |member: &str| case.sides.get(member).map(|side| &side.sight);
    let seems_empty = sight_in(&location.member).is_some_and(|sight| {
        sight.reading == Reading::Current && sight.claims.is_empty() && sight.has_copy.is_none()
    });
    let others = location.copies.iter().filter_map(|member| sight_in(member));
    let mut older = others.flat_map(|sight| sight.marks());
    !location.starting && seems_empty && older.any(|mark| mark.id == location.id)
}

/// Whether its member has lost the claims. It may still have a copy, or new claims, on which the workload would be empty.
fn is_only_in_a_standby(case: &Case, location: &Location) -> bool {
    let Some(Side { sight, .. }) = case.sides.get(location.member.as_str()) else {
        return false;
    };
    !location.starting
        && sight.reading == Reading::Current
        && sight.marks().all(|mark| mark.id != location.id)
        && case.standby(Some(&location.id)).is_some()
}
