//! Which objects a unit speaks for, and the revisions that record them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    content::{ObjectRef, Revision},
    ledger::Ledger,
    relabelling::relabelled,
    secrets::{LARGEST_REVISION, pack},
    situation::{Part, Situation},
    tombstone::Tombstone,
};
use crate::api::{
    ObjectKey, names,
    rollout::{HistoryEntry, Phase},
};

/// How many changed objects the history names for each revision.
const MOST_CHANGES: usize = 8;

/// Lets go of the objects that are no longer selected, unless that would release held content that nobody has edited.
/// A unit that is deleted whole holds no deletion back, but a prune is a release like any other.
pub fn release(ledger: &mut Ledger, situation: &Situation) {
    let has_live_objects = situation
        .parts
        .iter()
        .any(|part| situation.is_selected(part) && !part.object.metadata.is_terminating());
    for part in situation
        .parts
        .iter()
        .filter(|part| !Tombstone::is_stand_in(part.object))
    {
        let object = part.reference();
        let is_untouched = ledger.digest_in(ledger.state.latest, object)
            == Some(&part.staging.digest)
            && !part.is_leaving();
        let stays = match &part.staging.selected_by {
            Some(unit) if unit == situation.unit => {
                has_live_objects || part.object.metadata.flag(names::PRUNED)
            }
            _ if part.staging.unit != *situation.unit => false,
            Some(heir) => !part.is_leaving() || is_about_to_inherit(heir, situation),
            None => is_untouched && ledger.holds_back(object),
        };
        if !stays {
            ledger.state.forgotten.remove(object);
        }
        if !stays && ledger.claims(object) {
            ledger
                .state
                .valid_from
                .insert(object.clone(), ledger.state.latest + 1);
        }
    }
}

/// Only a policy that takes the whole ledger over takes in what is leaving.
fn is_about_to_inherit(heir: &ObjectKey, situation: &Situation) -> bool {
    let ledger = situation.rollouts.ledgers.get(heir);
    heir.namespace == situation.unit.namespace && ledger.is_none_or(|own| own.claims_nothing())
}

/// The objects that a revision made now would record.
fn recorded<'a>(ledger: &Ledger, situation: &'a Situation) -> Vec<&'a Part<'a>> {
    let is_in = |part: &&Part| {
        !part.is_leaving() && (situation.is_selected(part) || ledger.claims(part.reference()))
    };
    situation.parts.iter().filter(is_in).collect()
}

/// Whether an object has been edited, added or deleted since the latest revision. One that has merely vanished, as in a
/// restore, is no edit.
pub fn is_edited(ledger: &Ledger, situation: &Situation) -> bool {
    let in_latest = |part: &Part| {
        ledger
            .digest_in(ledger.state.latest, part.reference())
            .map(str::to_owned)
    };
    let is_forgotten =
        |part: &Part| ledger.state.forgotten.get(part.reference()) == Some(&ledger.state.latest);
    let was_deleted =
        |part: &Part| part.is_leaving() && (in_latest(part).is_some() || is_forgotten(part));
    let differs = |part: &&Part| in_latest(part).as_ref() != Some(&part.staging.digest);
    situation.parts.iter().any(was_deleted)
        || recorded(ledger, situation).iter().any(differs)
        || !relabelled(&ledger.state, situation).is_empty()
}

/// An object of the latest revision that has vanished.
pub fn missing(ledger: &Ledger, situation: &Situation) -> Option<ObjectRef> {
    let latest = ledger.state.latest;
    let present: BTreeSet<_> = situation.parts.iter().map(Part::reference).collect();
    let mut named = ledger.revisions.get(&latest)?.objects();
    named
        .find(|object| !present.contains(object) && ledger.digest_in(latest, object).is_some())
        .cloned()
}

/// Tells one state of the unit's content from another, without building a revision.
pub fn digest(ledger: &Ledger, situation: &Situation) -> String {
    let parts = recorded(ledger, situation).into_iter();
    crate::plan::digest::of(&BTreeMap::from_iter(
        parts.map(|part| (part.reference(), &part.staging.digest)),
    ))
}

/// The IDs of the applications whose objects differ from the latest revision.
pub fn edited_applications(ledger: &Ledger, situation: &Situation) -> Vec<String> {
    let is_changed = |part: &&Part| {
        let own = (!part.is_leaving()).then_some(part.staging.digest.as_str());
        ledger.digest_in(ledger.state.latest, part.reference()) != own
    };
    let changed = situation.parts.iter().filter(is_changed);
    let ids = changed.filter_map(|part| part.object.metadata.labels.get(names::PART_OF));
    BTreeSet::from_iter(ids).into_iter().cloned().collect()
}

/// Fails if a revision cannot be stored.
pub fn check_size(revision: &Revision) -> Result<(), String> {
    let size = pack(revision).len();
    if size <= LARGEST_REVISION {
        return Ok(());
    }
    Err(format!(
        "the content is too large for a revision ({} KiB compressed, of at most {}), so none of it rolls; split it over several policies",
        size >> 10,
        LARGEST_REVISION >> 10
    ))
}

/// Makes the unit's content the next revision, or says why it cannot be stored.
pub fn record(ledger: &mut Ledger, situation: &Situation) -> Result<(), String> {
    let before = ledger.state.latest;
    let number = before + 1;
    let mut parts = recorded(ledger, situation);
    parts.retain(|part| ledger.state.forgotten.get(part.reference()) != Some(&number));
    let mut revision = Revision::default();
    for part in &parts {
        let version = &part.staging.api_version;
        revision.add(part.reference().clone(), version, &part.content(situation));
    }
    check_size(&revision)?;

    let mut changes = Vec::new();
    for part in situation.parts.iter().filter(|part| part.is_leaving()) {
        if ledger.digest_in(before, part.reference()).is_some() {
            changes.push(format!("{} (pruned)", part.reference()));
            ledger
                .state
                .pruned
                .insert(part.reference().clone(), part.tombstone());
        }
    }
    let is_the_first = number == ledger.state.stable;
    if !is_the_first {
        changes.extend(admit(ledger, &parts, &revision));
    }
    let relabelled = relabelled(&ledger.state, situation).into_iter();
    changes.extend(relabelled.map(|member| [HistoryEntry::NEW_LABELS, member].concat()));
    for member in situation.members {
        ledger.state.labels.record(member.metadata, number);
    }
    if changes.len() > MOST_CHANGES {
        let more = changes.split_off(MOST_CHANGES - 1).len();
        changes.push(format!("and {more} more"));
    }
    ledger.state.latest = number;
    ledger.state.digests.insert(number, revision.digest());
    ledger.state.history.push(HistoryEntry {
        revision: number,
        created_at: situation.now,
        phase: Phase::Progressing,
        changes,
        actions: Vec::new(),
    });
    ledger.revisions.insert(number, Arc::new(revision));
    Ok(())
}

/// Notes the objects that join the unit with the next revision, and names those that it changes.
fn admit(ledger: &mut Ledger, parts: &[&Part], next: &Revision) -> Vec<String> {
    let latest = ledger.state.latest;
    let known: BTreeSet<_> = ledger.objects().into_iter().cloned().collect();
    let mut changes = Vec::new();
    for part in parts {
        let object = part.reference();
        if ledger.digest_in(latest, object) != next.digest_of(object) {
            changes.push(object.to_string());
        }
        let was_pruned = ledger.state.pruned.remove(object).is_some();
        if was_pruned || known.contains(object) {
            continue;
        }
        if part.is_new {
            ledger.state.introduced.insert(object.clone());
        } else {
            // It was running before it joined, so no earlier revision can say that it should not be there.
            ledger.state.valid_from.insert(object.clone(), latest + 1);
        }
    }
    changes
}

/// Forgets the oldest revisions beyond the limit that no member is due, and what only they knew.
pub fn trim(ledger: &mut Ledger, limit: usize) {
    let state = &mut ledger.state;
    let newest = state
        .history
        .iter()
        .rev()
        .take(limit.max(1))
        .map(|entry| entry.revision);
    let kept: BTreeSet<_> = newest.chain(state.in_use()).collect();
    state.history.retain(|entry| kept.contains(&entry.revision));
    state.digests.retain(|number, _| kept.contains(number));
    state.labels.trim(kept.iter().copied());
    state.forgotten.retain(|_, number| kept.contains(number));
    ledger.revisions.retain(|number, _| kept.contains(number));

    let named: BTreeSet<_> = ledger.objects().into_iter().cloned().collect();
    let state = &mut ledger.state;
    state.valid_from.retain(|object, _| named.contains(object));
    state.introduced.retain(|object| named.contains(object));
    state.pruned.retain(|object, _| named.contains(object));
}
