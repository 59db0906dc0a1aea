//! What a diff found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::host_changes::HostChange;
use crate::{
    api::{ObjectKey, Resource, code::Code},
    client::compare::{Comparison, Finding, Gap, State},
    plan::preview::{FieldChange, Planned},
};

/// What would change, in the host and in each member. It holds no Secret value.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub basis: Basis,
    pub host: Vec<HostChange>,
    /// By name. A member that none of the objects concerns is absent.
    pub members: BTreeMap<String, MemberDiff>,
    pub later: Vec<LaterStep>,
    pub gaps: Vec<Gap>,
}

/// What the wanted copies were compared with.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Basis {
    #[default]
    LiveCopies,
    OldPlans,
}

/// What would change in one member.
#[derive(Default, Serialize)]
pub struct MemberDiff {
    /// How many copies are in each state.
    pub counts: BTreeMap<State, usize>,
    /// Those of which there is more to tell than that they are in sync, or lie in a gap.
    pub copies: Vec<CopyDiff>,
}

/// What would become of one copy.
#[derive(Serialize)]
pub struct CopyDiff {
    pub kind: Resource,
    pub key: ObjectKey,
    pub state: State,
    /// What the change would wait for.
    pub hold: Option<Code>,
    pub notes: Vec<String>,
    pub fields: Vec<FieldChange>,
    /// The hunks of a unified diff.
    pub diff: String,
}

/// What follows once an object's replacements are ready.
#[derive(Serialize)]
pub struct LaterStep {
    pub object: String,
    pub step: String,
}

impl Diff {
    pub(super) fn new(basis: Basis, comparison: Comparison, plans: &[Planned]) -> Self {
        let mut diff = Self {
            basis,
            gaps: comparison.gaps,
            ..Self::default()
        };
        for finding in comparison.findings {
            let member = diff.members.entry(finding.member.to_owned()).or_default();
            *member.counts.entry(finding.state).or_default() += 1;
            if is_telling(&finding) {
                member.copies.push(CopyDiff {
                    kind: finding.kind.target.clone(),
                    key: finding.key,
                    state: finding.state,
                    hold: finding.hold.map(|hold| hold.code()),
                    notes: finding.notes,
                    fields: finding.fields,
                    diff: finding.diff,
                });
            }
        }
        for planned in plans {
            diff.later
                .extend(planned.later_steps().map(|step| LaterStep {
                    object: planned.title(),
                    step,
                }));
        }
        diff
    }

    /// Whether anything is known to differ.
    pub fn differs(&self) -> bool {
        let differences = [
            State::Missing,
            State::Drifted,
            State::ToDelete,
            State::Conflicting,
        ];
        self.host.iter().any(HostChange::is_a_write)
            || differences.into_iter().any(|state| self.has(state))
    }

    /// Whether everything could be compared.
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty() && !self.has(State::Unknown)
    }

    fn has(&self, state: State) -> bool {
        self.members
            .values()
            .any(|member| member.counts.contains_key(&state))
    }
}

/// A copy that is in sync is of interest only while a rollout keeps it from the latest content.
fn is_telling(finding: &Finding) -> bool {
    if finding.state != State::InSync {
        return !finding.is_in_gap;
    }
    let is_staged = finding
        .owner
        .is_some_and(|planned| planned.plan.due(finding.member).is_some());
    is_staged && !finding.notes.is_empty()
}
