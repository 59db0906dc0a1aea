//! How a unit's ledger begins: as the heir of another policy's, or from what the members are proven to run.

use std::collections::BTreeMap;

use super::{
    ledger::{Ledger, Position, State},
    membership,
    situation::{Part, Situation},
    staging::Due,
};
use crate::api::{
    ObjectKey,
    rollout::{MemberState, Phase, Request, RolloutPolicy},
};

pub const WAS_HELD: &str = "its earlier revisions are lost, and this content was being held; the members keep what they run until `kubefedctl rollout retry` or the next edit";

/// The ledger of the policy that this one replaces, as its own. `None` if it replaces none, or speaks for objects already.
pub fn inherit(policy: &RolloutPolicy, situation: &Situation) -> Option<Ledger> {
    let mut counts = BTreeMap::<&ObjectKey, usize>::new();
    for part in situation.newcomers() {
        *counts.entry(&part.staging.unit).or_default() += 1;
    }
    let own = situation.ledger();
    if counts.is_empty() || own.is_some_and(|own| !own.claims_nothing()) {
        return None;
    }
    let (predecessor, _) = counts
        .into_iter()
        .filter_map(|(unit, count)| Some((situation.rollouts.ledgers.get(unit)?, count)))
        .filter(|(ledger, _)| may_inherit(situation, ledger))
        .max_by_key(|(_, count)| *count)?;

    let mut ledger = Ledger::clone(predecessor);
    ledger.stored_as = own.map(|own| own.stored_as.clone()).unwrap_or_default();
    let state = &mut ledger.state;
    // What a tenant has approved is not approved for an administrator, nor the reverse.
    if state.namespace != situation.unit.namespace {
        state.approved.clear();
        state.passed.clear();
        state.ignores_windows = false;
        // Nor may one see what the other's Providers have said.
        state.checks.clear();
    }
    state.namespace.clone_from(&situation.unit.namespace);
    state.name.clone_from(&situation.unit.name);
    state.handled = Request::annotations_of(&policy.metadata);
    Some(ledger)
}

/// A tenant must learn nothing of other namespaces. And only the cluster's policies stage the cluster's override policies,
/// so with those the revisions of one kind of policy are wrong for the other.
fn may_inherit(situation: &Situation, predecessor: &Ledger) -> bool {
    let namespace = &situation.unit.namespace;
    if predecessor.state.namespace == *namespace {
        return true;
    }
    let mut named = predecessor.objects().into_iter();
    let is_in_reach =
        namespace.is_empty() || named.all(|object| object.parts().1.namespace == *namespace);
    let parts = situation.parts.iter();
    let mut overriding = parts.flat_map(|part| situation.policies.overriding(part.object));
    is_in_reach && !overriding.any(|policy| policy.metadata.namespace.is_empty())
}

/// What is proven to run is the first revision. The rest is left out of it, and so rolls out as an edit.
pub fn first(policy: &RolloutPolicy, situation: &Situation) -> Ledger {
    // A policy that has a status has had a ledger. No number is used twice, since approvals name them.
    let before = policy.status.as_ref().filter(|status| status.revision > 0);
    let number = before.map_or(0, |status| status.revision) + 1;
    let was_held = before.is_some_and(|status| status.phase != Phase::Complete)
        || (situation.parts.iter()).any(|part| was_being_held(part, situation));

    let doubted = (situation.parts.iter()).filter(|part| is_in_doubt(part, situation));
    let running = Position {
        revision: number,
        state: MemberState::Ready,
        ..Position::default()
    };
    let members = situation.members.iter();
    let state = State {
        namespace: situation.unit.namespace.clone(),
        name: situation.unit.name.clone(),
        latest: number - 1,
        stable: number,
        members: members
            .map(|member| (member.metadata.name.clone(), running.clone()))
            .collect(),
        // Whatever was asked before was about other revisions.
        handled: Request::annotations_of(&policy.metadata),
        forgotten: doubted
            .map(|part| (part.reference().clone(), number))
            .collect(),
        ..State::default()
    };
    let mut ledger = Ledger {
        state,
        ..Ledger::default()
    };
    // What cannot be stored leaves the revision empty, and so every copy as it is.
    if membership::record(&mut ledger, situation).is_err() {
        ledger.state.latest = number;
    }
    if was_held && !ledger.state.forgotten.is_empty() {
        ledger.state.held = Some(membership::digest(&ledger, situation));
    }
    ledger.state.enter(Phase::Complete, "");
    ledger
}

fn was_being_held(part: &Part, situation: &Situation) -> bool {
    part.staging.unit == *situation.unit && part.staging.unproven.is_some()
}

/// Whether some member may run other content than the object's own, or keep an object that is deleted.
fn is_in_doubt(part: &Part, situation: &Situation) -> bool {
    let mut dues = part.staging.members.values();
    let is_held_elsewhere = dues.any(|due| matches!(due, Due::Revision(..) | Due::Withdrawn));
    let differs = !part.is_leaving() && (part.differs_somewhere || is_held_elsewhere);
    differs || was_being_held(part, situation)
}

/// Why content that is about to become a revision must not roll by itself, if it must not: it has been stopped before.
pub fn why_stopped(ledger: &Ledger, situation: &Situation, content: &str) -> Option<String> {
    if ledger.state.held.as_deref() == Some(content) {
        return Some(WAS_HELD.to_owned());
    }
    situation.newcomers().find_map(|part| {
        let old = situation.rollouts.ledgers.get(&part.staging.unit)?;
        let latest = old.digest_in(old.state.latest, part.reference());
        let is_stopped = old.state.phase.has_stopped()
            && latest == Some(&part.staging.digest)
            && old.holds_back(part.reference());
        is_stopped.then(|| {
            format!(
                "{} had stopped {}; `kubefedctl rollout retry` tries it again",
                part.staging.title(),
                part.reference()
            )
        })
    })
}
