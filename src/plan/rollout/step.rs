//! From one ledger to the next.

use super::{
    authorship,
    content::ObjectRef,
    latecomers,
    ledger::{Ledger, State},
    membership,
    notifications::Milestone,
    relabelling, rollback,
    samples::{self, Answer},
    situation::{Part, Situation},
    stages, succession,
};
use crate::api::{
    moves,
    rollout::{Phase, Request, RolloutPolicy},
};

/// What a step comes to.
pub struct Next {
    /// `None` once the unit is over. It need not be stored unless its state differs.
    pub ledger: Option<Ledger>,
    pub edit: Option<EditWait>,
}

/// What an edit waits for before it becomes a revision.
#[derive(PartialEq)]
pub enum EditWait {
    TheRestOfItsApply,
    APause,
    /// Each type has its own watch, so some objects of the same apply may not have been heard of. A list of these
    /// applications tells.
    AList {
        content: String,
        applications: Vec<String>,
    },
}

/// `answers` are those to the ledger's requests for samples that have come so far.
pub fn step(situation: &Situation, answers: &[Answer]) -> Next {
    let mut next = Next {
        ledger: situation.ledger().cloned(),
        edit: None,
    };
    match (situation.policy(), &mut next.ledger) {
        (None, None) => {}
        (None, Some(ledger)) => {
            if !is_still_needed(ledger, situation) {
                next.ledger = None;
            }
        }
        (Some(policy), own) => match (succession::inherit(policy, situation), own) {
            (Some(inherited), own) => *own = Some(inherited),
            (None, Some(ledger)) => next.edit = follow(ledger, policy, situation, answers),
            (None, own) => *own = Some(succession::first(policy, situation)),
        },
    }
    if let Some(ledger) = &mut next.ledger {
        follow_moves(&mut ledger.state, situation);
        relabelling::follow_members(&mut ledger.state, situation);
    }
    next
}

/// Lets go of all that a ledger without a policy need not hold. Says whether anything is left.
fn is_still_needed(ledger: &mut Ledger, situation: &Situation) -> bool {
    let is_ours = |part: &Part| part.staging.unit == *situation.unit;
    // A policy that is deleted and made again goes on with the whole history, unless something happens in between.
    if situation.awaits_successor
        && situation.parts.iter().any(is_ours)
        && !membership::is_edited(ledger, situation)
    {
        return true;
    }
    latecomers::release(&mut ledger.state);
    membership::release(ledger, situation);
    let is_held = |object: &&ObjectRef| {
        !ledger.state.pruned.contains_key(object)
            && ledger.claims(object)
            && ledger.holds_back(object)
    };
    let mut ours = situation.parts.iter().filter(|part| is_ours(part));
    ledger.objects().iter().any(is_held)
        || ours.any(|part| part.staging.selected_by.is_some() && ledger.claims(part.reference()))
}

/// Notes the revision that each Move brings to its destination, so that the end of the Move changes nothing there.
fn follow_moves(state: &mut State, situation: &Situation) {
    for part in situation.parts {
        let Some(moving) = part.plan.moving.as_ref().map(|part| &part.of) else {
            continue;
        };
        let object = part.reference();
        if let Some(carried) = state.carried.get_mut(&moving.to) {
            carried.remove(object);
        }
        let arrives =
            moving.phase != moves::Phase::Aborting && !moving.from.is_empty() && !moving.is_pass();
        if arrives && !state.has_carried(object, &moving.from, &moving.to) {
            let given = state.given(&moving.from, object);
            let carried = state.carried.entry(moving.to.clone()).or_default();
            carried.insert(object.clone(), given);
        }
    }
    state.carried.retain(|_, carried| !carried.is_empty());
}

fn follow(
    ledger: &mut Ledger,
    policy: &RolloutPolicy,
    situation: &Situation,
    answers: &[Answer],
) -> Option<EditWait> {
    let mut milestone = Milestone::of(&ledger.state);
    membership::release(ledger, situation);
    let edit = follow_edits(ledger, situation);
    // An apply that was killed may never end, and a bad release must be stopped all the same.
    if !matches!(edit, None | Some(EditWait::TheRestOfItsApply)) {
        return edit;
    }
    if edit.is_none() {
        authorship::follow_applies(ledger, situation);
    }

    // The members' conditions are about the stored ledger, so this comes before any request changes it.
    if ledger.state.phase == Phase::RollingBack {
        let state = &mut ledger.state;
        rollback::verify(state, &policy.spec, situation.members, situation.now);
        milestone.follow(state, &policy.spec.notify, situation.members, situation.now);
    }
    for (name, value) in Request::annotations_of(&policy.metadata) {
        let before = ledger.state.handled.insert(name.clone(), value.clone());
        if before.as_ref() != Some(&value)
            && let Some(request) = Request::read(&name, &value)
            && obey(ledger, &request, situation)
        {
            let state = &mut ledger.state;
            authorship::note_request(state, &policy.metadata, &name, request, situation.now);
        }
    }
    if ledger.state.phase.is_under_way() {
        match membership::missing(ledger, situation) {
            // No member can verify it, and a restore may be about to bring it back.
            Some(object) => {
                ledger.state.message = format!(
                    "it waits for {object}, which the host has lost; an edit starts a revision without it"
                )
            }
            None => {
                samples::take_in(&mut ledger.state, &policy.spec, situation.members, answers);
                stages::advance(ledger, &policy.spec, situation.members, situation.now);
            }
        }
    }
    if !ledger.state.phase.is_under_way() {
        latecomers::follow(
            &mut ledger.state,
            &policy.spec,
            situation.members,
            situation.now,
        );
    }
    milestone.follow(
        &mut ledger.state,
        &policy.spec.notify,
        situation.members,
        situation.now,
    );
    if situation
        .ledger()
        .is_some_and(|before| before.state != ledger.state)
    {
        membership::trim(ledger, policy.spec.revision_history_limit);
    }
    edit
}

/// Makes the edits a revision, or says what they wait for.
fn follow_edits(ledger: &mut Ledger, situation: &Situation) -> Option<EditWait> {
    if !membership::is_edited(ledger, situation) {
        if ledger.state.refused.take().is_some() {
            stages::begin(&mut ledger.state);
        }
        return None;
    }
    let content = membership::digest(ledger, situation);
    if ledger.state.refused.as_ref() == Some(&content) {
        return None;
    }
    if situation.has_unfinished_apply() {
        return Some(EditWait::TheRestOfItsApply);
    }
    if !situation.is_quiet {
        return Some(EditWait::APause);
    }
    let applications = membership::edited_applications(ledger, situation);
    if !applications.is_empty() && situation.confirmed != Some(&content) {
        return Some(EditWait::AList {
            content,
            applications,
        });
    }
    take_edit(ledger, situation, content);
    None
}

fn take_edit(ledger: &mut Ledger, situation: &Situation, content: String) {
    let mut stop = succession::why_stopped(ledger, situation, &content);
    let before = ledger.state.latest;
    let has_lost_a_stopped_one = ledger.has_lost(before) && ledger.state.phase.has_stopped();
    if let Err(why) = membership::record(ledger, situation) {
        ledger.state.refused = Some(content);
        return ledger.state.enter(Phase::Halted, why);
    }
    let state = &mut ledger.state;
    if has_lost_a_stopped_one && state.digests.get(&before) == state.digests.get(&state.latest) {
        stop = Some(succession::WAS_HELD.to_owned());
    }
    state.refused = None;
    state.held = None;
    stages::begin(state);
    if let Some(why) = stop {
        state.enter(Phase::Halted, why);
    }
}

/// Says whether it has done anything. A request about another revision than the one at hand does nothing.
fn obey(ledger: &mut Ledger, request: &Request, situation: &Situation) -> bool {
    let state = &mut ledger.state;
    match *request {
        Request::Approve(revision, ref stage) if revision == state.latest => {
            state.approved.insert(stage.clone());
        }
        Request::ApproveNow(revision, ref stage) if revision == state.latest => {
            state.approved.insert(stage.clone());
            state.ignores_windows = true;
        }
        Request::Retry(revision)
            if revision == state.latest && state.phase.has_stopped() && state.refused.is_none() =>
        {
            stages::begin(state)
        }
        Request::Undo(revision)
            if revision < state.latest && state.digests.contains_key(&revision) =>
        {
            // One that has joined since the last rollout goes back too.
            for member in situation.members {
                let name = &member.metadata.name;
                state.members.insert(name.clone(), state.position(name));
            }
            rollback::go_back(ledger, revision, "it was undone".to_owned());
        }
        _ => return false,
    }
    true
}
