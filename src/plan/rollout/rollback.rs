//! The way back to an earlier revision. It is over only once that revision is ready again.

use jiff::Timestamp;

use super::{
    ledger::{Given, Ledger, Position, State, after},
    situation::{MemberCondition, MemberView},
};
use crate::api::{
    kinds,
    rollout::{MemberState, Phase, RolloutSpec},
};

/// A copy keeps the failure of the revision that was taken back until its own controller has caught up.
const OLD_FAILURE_LASTS_SECONDS: i64 = 10;

/// Gives every member an older revision at once, and makes that the stable one.
pub fn go_back(ledger: &mut Ledger, number: u64, message: String) {
    let gap = gap_in(ledger, number);
    let state = &mut ledger.state;
    for (member, position) in &mut state.members {
        let mut carried = state.carried.get(member).into_iter().flatten();
        // For one that has missed the revision, it would be a release.
        if position.revision < number.min(state.stable) {
            continue;
        }
        if position.revision != number {
            *position = Position {
                revision: number,
                state: MemberState::RollingBack,
                went_back: true,
                ..Position::default()
            };
        } else if position.went_back || carried.any(|(_, given)| given.revision != number) {
            *position = Position {
                revision: number,
                state: MemberState::RollingBack,
                went_back: position.went_back,
                ..Position::default()
            };
        }
    }
    let carried = state.carried.values_mut().flat_map(|all| all.values_mut());
    for given in carried.filter(|given| given.revision != number) {
        *given = Given {
            revision: number,
            went_back: true,
        };
    }
    for (object, tombstone) in &mut state.pruned {
        tombstone.is_revived |= ledger
            .revisions
            .get(&number)
            .is_some_and(|revision| revision.get(object).is_some());
    }
    state.stable = number;
    match gap {
        None => state.enter(Phase::RollingBack, message),
        Some(gap) => state.enter(
            Phase::Halted,
            format!("{message}; it cannot go back, since {gap}, so apply the earlier manifests"),
        ),
    }
}

/// What is not known of a revision, of all that going back to it would change.
fn gap_in(ledger: &Ledger, number: u64) -> Option<String> {
    if ledger.has_lost(number) {
        return Some(format!("revision {number} is no longer stored"));
    }
    let jobs = kinds::JOB.to_string();
    let mut forgotten = ledger.state.forgotten.iter();
    let (object, _) =
        forgotten.find(|(object, last)| number <= **last && object.parts().0 != jobs)?;
    Some(format!("what {object} was before is not stored"))
}

/// Takes in how the members are doing with the revision that they were given back. One that has failed may yet recover.
pub fn verify(state: &mut State, spec: &RolloutSpec, members: &[MemberView], now: Timestamp) {
    for member in members {
        if is_on_its_way(state, member)
            && let Some(position) = state.members.get_mut(&member.metadata.name)
        {
            position.follow_back(&member.condition, spec, now);
        }
    }
    if !members.iter().any(|member| is_on_its_way(state, member)) {
        let message = state.message.clone();
        state.enter(Phase::RolledBack, message);
    }
}

/// The first member that is not back, with the cause. One that has failed goes before the others.
pub fn obstacle(state: &State, members: &[MemberView]) -> Option<String> {
    let has_failed =
        |member: &MemberView| state.position(&member.metadata.name).state == MemberState::Failed;
    let on_their_way = members.iter().filter(|member| is_on_its_way(state, member));
    let member = on_their_way.min_by_key(|member| !has_failed(member))?;
    let cause = match &member.condition {
        MemberCondition::Unavailable(why) => Some(why.as_str()),
        MemberCondition::Copies(health) => health.cause(),
        MemberCondition::Absent | MemberCondition::Idle | MemberCondition::Unknown => None,
    };
    Some(format!(
        "revision {} is not ready again in {}: {}",
        state.stable,
        member.metadata.name,
        cause.unwrap_or("it has yet to be looked at")
    ))
}

fn is_on_its_way(state: &State, member: &MemberView) -> bool {
    matches!(
        state.position(&member.metadata.name).state,
        MemberState::RollingBack | MemberState::Failed
    )
}

impl Position {
    fn follow_back(&mut self, condition: &MemberCondition, spec: &RolloutSpec, now: Timestamp) {
        let is_failing = match condition {
            MemberCondition::Copies(health) if health.cause().is_some() => health.has_failed(),
            MemberCondition::Unavailable(_) | MemberCondition::Unknown => false,
            MemberCondition::Copies(_) | MemberCondition::Absent | MemberCondition::Idle => {
                *self = Self {
                    revision: self.revision,
                    state: MemberState::RolledBack,
                    went_back: self.went_back,
                    ..Self::default()
                };
                return;
            }
        };
        self.failing_since = is_failing.then(|| self.failing_since.unwrap_or(now));
        self.deadline = self.deadline.or(after(now, spec.progress_deadline_seconds));
        let settled =
            (self.failing_since).and_then(|since| after(since, OLD_FAILURE_LASTS_SECONDS));
        let mut ends = self.deadline.into_iter().chain(settled);
        if ends.any(|end| end <= now) {
            self.state = MemberState::Failed;
        }
    }
}
