//! What one step of a rollout is worked out from.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    content::{Content, ObjectRef},
    ledger::Ledger,
    selection::Rollouts,
    staging::{Due, Staging, is_being_applied, is_leaving},
    tombstone::Tombstone,
};
use crate::{
    api::{
        Meta, ObjectKey,
        federated::FederatedObject,
        rollout::{Phase, RolloutPolicy},
    },
    plan::{
        health::State,
        pause::Pause,
        scheduling::Policies,
        verdict::{Plan, Verdict},
        waves::Order,
        why::Why,
    },
};

/// One unit at one moment.
pub struct Situation<'a> {
    pub unit: &'a ObjectKey,
    pub policies: &'a Policies,
    pub rollouts: &'a Rollouts,
    /// The objects that the policy selects, and those that the ledger names.
    pub parts: &'a [Part<'a>],
    pub members: &'a [MemberView<'a>],
    /// Whether the edits have paused, so that what they left can be taken for a whole.
    pub is_quiet: bool,
    /// The digest of the content that a fresh list of the host has last shown to lack nothing.
    pub confirmed: Option<&'a str>,
    /// Whether the policy has gone so lately that another may yet take its place.
    pub awaits_successor: bool,
    pub now: Timestamp,
}

impl Situation<'_> {
    pub(super) fn policy(&self) -> Option<&RolloutPolicy> {
        self.rollouts.policy(self.unit)
    }

    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.rollouts.ledgers.get(self.unit).map(Arc::as_ref)
    }

    pub(super) fn is_selected(&self, part: &Part) -> bool {
        part.staging.selected_by.as_ref() == Some(self.unit)
    }

    /// The objects that the policy selects, and that another unit's ledger still speaks for.
    pub(super) fn newcomers(&self) -> impl Iterator<Item = &Part<'_>> {
        let all = self.parts.iter();
        all.filter(|part| self.is_selected(part) && part.staging.unit != *self.unit)
    }

    /// Whether what is stored may be only a part of one apply.
    pub(super) fn has_unfinished_apply(&self) -> bool {
        self.parts.iter().any(|part| {
            let overriding = self.policies.overriding(part.object);
            let mut shaping = overriding.into_iter().map(|policy| &policy.metadata);
            is_being_applied(&part.object.metadata) || shaping.any(is_being_applied)
        })
    }
}

/// One object of a unit.
pub struct Part<'a> {
    pub object: &'a FederatedObject,
    pub plan: &'a Plan,
    pub staging: &'a Staging,
    /// Whether it is known to have no copy in any member.
    pub is_new: bool,
    /// Whether some member may hold a copy that was not written from what it is due. It is only asked of a unit that has no
    /// ledger, where that is the object's own content.
    pub differs_somewhere: bool,
}

impl Part<'_> {
    pub(super) fn reference(&self) -> &ObjectRef {
        &self.staging.object
    }

    pub(super) fn is_leaving(&self) -> bool {
        is_leaving(&self.object.metadata)
    }

    pub(super) fn content(&self, situation: &Situation) -> Content {
        let spec = self.object.read_spec().unwrap_or_default();
        Content::of(self.object, &spec, situation.policies, situation.unit)
    }

    pub(super) fn tombstone(&self) -> Tombstone {
        let members = self.plan.members.iter();
        let placed: Vec<_> = members
            .filter(|(member, _)| !self.plan.lacks_data_in(member))
            .filter_map(|(member, verdict)| match verdict {
                Verdict::Selected { replicas, .. } => Some((member.as_str(), *replicas)),
                _ => None,
            })
            .collect();
        let spec = self.object.read_spec().unwrap_or_default();
        let is_by_workloads = |(member, _): &(&str, _)| {
            let verdict = self.plan.members.get(member);
            verdict.is_some_and(|verdict| verdict.why() == Why::Dependency)
        };
        let follows = self.plan.may_follow && placed.iter().all(is_by_workloads);
        Tombstone::of(self.object, &spec, &placed, follows)
    }
}

/// One member, as a rollout sees it.
pub struct MemberView<'a> {
    pub metadata: &'a Meta,
    pub condition: MemberCondition,
}

impl MemberView<'_> {
    pub(super) fn is_ready(&self) -> bool {
        self.condition == MemberCondition::Copies(State::Ready)
    }
}

/// How the unit stands in one member, at the revision that the member is due.
#[derive(Clone, Debug, PartialEq)]
pub enum MemberCondition {
    /// Nothing of the unit is placed there.
    Absent,
    /// It has no share of the divided replicas, so it can prove nothing.
    Idle,
    /// It is down, paused or a side of a move, in these words.
    Unavailable(String),
    /// It has yet to be probed or listed.
    Unknown,
    Copies(State),
}

/// What the controller knows of one member's copies.
pub trait Copies {
    /// `None` while it is not known.
    fn state(&self, part: usize) -> Option<State>;
    fn exists(&self, part: usize) -> bool;
    /// Whether a copy that is not wanted is still there, and is not kept on purpose.
    fn lingers(&self, part: usize) -> bool;
    /// The replicas that the member is asked to run.
    fn replicas(&self, part: usize) -> Option<i64>;
}

/// The condition of a member that can be reached, or else with the reason why not.
pub fn observe(
    parts: &[Part],
    ledger: Option<&Ledger>,
    member: &str,
    outage: Option<MemberCondition>,
    copies: &impl Copies,
) -> MemberCondition {
    let placed = || {
        let is_brought_back = |part: &Part| {
            part.staging.going_back.contains(member)
                && matches!(part.staging.members.get(member), Some(Due::Revision(..)))
        };
        let all = parts.iter().enumerate();
        all.filter(move |(_, part)| !part.is_leaving() || is_brought_back(part))
    };
    // A deletion is a change like any other, even in a member that has nothing else of the unit.
    let is_being_removed = |part: &Part| {
        let was_there = |ledger: &Ledger| {
            let state = &ledger.state;
            ledger.digest_in(state.stable, part.reference()).is_some()
                || state.forgotten.contains_key(part.reference())
        };
        part.is_leaving() && part.plan.selects(member) && ledger.is_some_and(was_there)
    };
    let is_changed = |part: &Part| {
        ledger.is_none_or(|ledger| {
            ledger.digest_in(ledger.state.stable, part.reference()) != Some(&part.staging.digest)
        })
    };
    let is_divided = |part: &Part| {
        part.plan.has_preference || part.plan.shares().any(|share| share.replicas > Some(0))
    };
    // Until a move brings the data, the member can verify neither what lacks it nor the waves after that.
    let lacks_data = |part: &Part| part.plan.lacks_data_in(member);
    let wave = |part: &Part| Order::of(&part.object.metadata).map(|order| order.wave);
    let lacking = placed().filter(|(_, part)| lacks_data(part));
    let stuck_wave = lacking.filter_map(|(_, part)| wave(part)).min();
    let waits_for_data =
        |part: &Part| lacks_data(part) || (stuck_wave.is_some() && wave(part) > stuck_wave);
    let is_candidate = |part: &Part| {
        let verdict = part.plan.members.get(member);
        verdict.is_some_and(|verdict| verdict.is_selected() || verdict.why() == Why::NotInRevision)
            || (is_divided(part) && verdict == Some(&Verdict::Excluded(Why::NotChosenByPolicy)))
    };
    // What only a workload takes along has no place until this very rollout brings that workload.
    let takes_along = placed()
        .filter_map(|(_, part)| part.plan.ruling.decision.as_ref())
        .any(|decision| decision.dependencies);
    // This is how an object looks whose namespace or policy has yet to be restored. It may well belong in the member.
    let is_unplaced = |index, part: &Part| {
        let is_adrift = part.plan.members.get(member) == Some(&Verdict::Kept(Why::NoPlacement))
            && copies.exists(index)
            && !(takes_along && part.plan.may_follow);
        part.plan.problem.is_some() || is_adrift
    };
    if let Some((_, part)) =
        placed().find(|(index, part)| is_changed(part) && is_unplaced(*index, part))
    {
        return MemberCondition::Unavailable(format!("{} cannot be placed", part.reference()));
    }
    if let Some((_, part)) = placed().find(|(_, part)| part.plan.move_in(member).is_some()) {
        return MemberCondition::Unavailable(format!("{} is moving", part.reference()));
    }
    // No release waits for the member that a failover has given up.
    let is_away = matches!(outage, Some(MemberCondition::Unavailable(_)));
    let counts = |part: &Part| !is_away || part.plan.successor_of(member).is_none();
    if !placed().any(|(_, part)| is_candidate(part) && !waits_for_data(part) && counts(part))
        && !parts
            .iter()
            .any(|part| is_being_removed(part) && counts(part))
    {
        return MemberCondition::Absent;
    }
    if let Some(outage) = outage {
        return outage;
    }
    if let Some((_, part)) = placed().find(|(_, part)| {
        part.plan.selects(member) && Pause::of_object(&part.object.metadata).is_some()
    }) {
        return MemberCondition::Unavailable(format!("{} is paused", part.reference()));
    }

    // Where the change is to a divided workload, only its Pods prove anything.
    let divided = || placed().filter(|(_, part)| is_divided(part));
    let has_changed_workload = divided().any(|(_, part)| is_changed(part));
    let mut telling = divided()
        .filter(|(_, part)| !has_changed_workload || is_changed(part))
        .peekable();
    let runs = |(index, part): (usize, &Part)| match part.plan.members.get(member) {
        Some(Verdict::Selected { replicas, .. }) => replicas.or(copies.replicas(index)) != Some(0),
        _ => part
            .plan
            .share(member)
            .is_some_and(|share| share.replicas > Some(0)),
    };
    // On the way back nothing is to be proven, but the rest must arrive all the same.
    let is_going_back = ledger.is_some_and(|ledger| ledger.state.phase == Phase::RollingBack);
    if telling.peek().is_some() && !telling.any(runs) && !is_going_back {
        return MemberCondition::Idle;
    }

    let is_withdrawn = |part: &Part| matches!(part.plan.due(member), Some(Due::Withdrawn));
    let lingering = placed().find(|(index, part)| is_withdrawn(part) && copies.lingers(*index));
    let mut condition = MemberCondition::Copies(match lingering {
        Some((_, part)) => State::Progressing(format!("{} has yet to go", part.reference())),
        None => State::Ready,
    });
    for (index, part) in placed().filter(|(_, part)| part.plan.selects(member)) {
        if matches!(part.staging.members.get(member), Some(Due::AsItIs)) || waits_for_data(part) {
            continue;
        }
        let titled = |cause| {
            format!(
                "{} {}: {cause}",
                part.object.kind,
                part.object.metadata.key()
            )
        };
        match copies.state(index) {
            Some(State::Failed(cause)) => {
                return MemberCondition::Copies(State::Failed(titled(cause)));
            }
            None => condition = MemberCondition::Unknown,
            Some(State::Progressing(cause))
                if condition == MemberCondition::Copies(State::Ready) =>
            {
                condition = MemberCondition::Copies(State::Progressing(titled(cause)));
            }
            Some(_) => {}
        }
    }
    condition
}
