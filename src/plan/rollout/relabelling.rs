//! When a member's new label is an edit of the unit.

use super::{
    ledger::State,
    situation::{Part, Situation},
};
use crate::{
    api::Meta,
    plan::{verdict::Verdict, why::Why},
};

/// Takes in the labels of members that the unit has reached, and forgets those of members that it has left.
pub fn follow_members(state: &mut State, situation: &Situation) {
    // Another cluster may join under the same name.
    let members = situation.members;
    let is_a_member = |name: &str| members.iter().any(|member| member.metadata.name == name);
    state.labels.retain_members(is_a_member);
    let parts = labelled_parts(situation);
    if parts.is_empty() {
        return;
    }
    for member in members {
        let name = &member.metadata.name;
        if parts.iter().any(|part| concerns(part, name)) {
            state.labels.admit(member.metadata);
        } else {
            state.labels.forget(name);
        }
    }
}

/// The members whose labels have changed their variants or variables since the latest revision.
pub fn relabelled<'a>(state: &State, situation: &'a Situation) -> Vec<&'a str> {
    // A new revision would release again what has failed, or was undone. The label waits for an edit or a retry.
    let may_release = !state.phase.has_stopped();
    if !may_release || state.labels.is_empty() {
        return Vec::new();
    }
    let parts = labelled_parts(situation);
    let is_relabelled = |member: &&Meta| {
        let Some(recorded) = state.labels.at(&member.name, state.latest) else {
            return false;
        };
        let is_changed =
            |part: &&Part| part.staging.label_use.tells_apart(recorded, &member.labels);
        *recorded != member.labels
            && parts.iter().any(|part| concerns(part, &member.name))
            && parts.iter().any(is_changed)
    };
    let members = situation.members.iter().map(|member| member.metadata);
    let relabelled = members.filter(is_relabelled);
    relabelled.map(|member| member.name.as_str()).collect()
}

fn labelled_parts<'a>(situation: &'a Situation) -> Vec<&'a Part<'a>> {
    let uses_labels = |part: &&Part| !part.staging.label_use.is_none() && !part.is_leaving();
    situation.parts.iter().filter(uses_labels).collect()
}

/// Whether the member may have a copy, or would with another variant.
fn concerns(part: &Part, member: &str) -> bool {
    match part.plan.members.get(member) {
        Some(Verdict::Excluded(Why::NotChosenByPolicy)) => part.plan.lacks(member),
        Some(Verdict::Excluded(why)) => why.is_of_content(),
        verdict => verdict.is_some(),
    }
}
