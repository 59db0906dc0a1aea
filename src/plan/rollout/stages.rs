//! A revision's way through the stages.

use jiff::{SignedDuration, Timestamp};

use super::{
    checks::{self, Judgement},
    ledger::{Ledger, Position, State, after},
    rollback::go_back,
    situation::{MemberCondition, MemberView},
    windows::{self, Freeze},
};
use crate::{
    api::{
        Meta,
        rollout::{MemberState, OnFailure, Phase, RolloutSpec, Stage},
    },
    plan::health::State as Health,
};

/// A Deployment that gets a new template keeps the failure of its old one for a moment.
const FAILURE_SETTLES: SignedDuration = SignedDuration::from_secs(2);
/// The stage of the members that no other matches. No stage of a policy can have this name.
const LAST_STAGE: &str = "(others)";

/// Each stage with its members.
pub fn assign<'a>(
    spec: &RolloutSpec,
    members: &'a [MemberView<'a>],
) -> Vec<(Stage, Vec<&'a MemberView<'a>>)> {
    let last = Stage {
        name: LAST_STAGE.into(),
        ..Stage::default()
    };
    let mut left: Vec<_> = members.iter().collect();
    let stages = spec.stages.iter().cloned().chain([last]).map(|stage| {
        let own = left
            .extract_if(.., |member| {
                stage.members.selects(member.metadata) != Some(false)
            })
            .collect();
        (stage, own)
    });
    stages.collect()
}

/// Says that the first stage matches none of these members, if it does not. It would then prove nothing.
pub fn lacks_a_canary<'a>(
    spec: &RolloutSpec,
    mut members: impl Iterator<Item = &'a Meta>,
) -> Option<String> {
    let first = spec.stages.first()?;
    let is_empty = members.all(|member| first.members.selects(member) == Some(false));
    is_empty.then(|| {
        format!(
            "stage {} matches no member, which holds every release; correct the stage, or the members' labels",
            first.name
        )
    })
}

/// Starts the latest revision at the first stage. Each member keeps what it has until its turn.
pub fn begin(state: &mut State) {
    let content = state.digests.get(&state.latest);
    let is_proven = content.is_some() && state.digests.get(&state.stable) == content;
    for (member, position) in &mut state.members {
        let Position {
            revision,
            went_back,
            ..
        } = *position;
        let has_it = state.digests.get(&revision) == content
            && state.labels.at(member, revision) == state.labels.at(member, state.latest);
        *position = if is_proven && has_it {
            Position {
                revision: state.latest,
                state: MemberState::Ready,
                ..Position::default()
            }
        } else {
            Position {
                revision,
                went_back,
                ..Position::default()
            }
        };
    }
    state.passed.clear();
    state.approved.clear();
    state.ignores_windows = false;
    state.checks.clear();
    state.enter(Phase::Progressing, "");
}

/// Takes a rollout that is under way as far as the members allow.
pub fn advance(ledger: &mut Ledger, spec: &RolloutSpec, members: &[MemberView], now: Timestamp) {
    let stages = assign(spec, members);
    ledger.state.opens_at = None;
    let mut overdue = None;
    for (stage, members) in &stages {
        for member in members {
            let name = &member.metadata.name;
            match follow_member(&mut ledger.state, member, stage, spec, now) {
                Judgement::Failed(cause) => {
                    ledger.state.stage.clone_from(&stage.name);
                    return fail(ledger, spec, format!("{name}: {cause}"));
                }
                Judgement::Overdue(cause) => {
                    overdue.get_or_insert((&stage.name, format!("{name}: {cause}")));
                }
                Judgement::Passed | Judgement::Open => {}
            }
        }
    }
    // Nothing speaks against the revision, so nothing goes back.
    if let Some((stage, cause)) = overdue {
        ledger.state.stage.clone_from(stage);
        return ledger.state.enter(Phase::Halted, cause);
    }

    let latest = ledger.revisions.get(&ledger.state.latest);
    let only_deletes = latest.is_some_and(|revision| revision.objects().next().is_none());
    let state = &mut ledger.state;
    let is_absent = |member: &MemberView| member.condition == MemberCondition::Absent;
    if members.iter().all(is_absent) && !only_deletes {
        return state.enter(
            Phase::Progressing,
            "no member can verify it, since nothing of it is placed in any",
        );
    }
    let needs_a_turn = |member: &MemberView| {
        !is_absent(member) && state.position(&member.metadata.name).state != MemberState::Ready
    };
    if let Some(why) = lacks_a_canary(spec, members.iter().map(|member| member.metadata))
        && state.passed.is_empty()
        && members.iter().any(needs_a_turn)
    {
        state.stage.clone_from(&stages[0].0.name);
        return state.enter(Phase::Progressing, why);
    }
    for (index, (stage, members)) in stages.iter().enumerate() {
        let is_last = stages[index + 1..]
            .iter()
            .flat_map(|(_, later)| later)
            .all(|member| member.condition == MemberCondition::Absent);
        if !state.passed.contains(&stage.name)
            && let Some((phase, message)) = work_on(state, stage, members, is_last, spec, now)
        {
            state.stage.clone_from(&stage.name);
            return state.enter(phase, message);
        }
        state.passed.insert(stage.name.clone());
        for member in members {
            pass_over(state, member, spec, now);
        }
    }
    state
        .members
        .retain(|name, _| members.iter().any(|member| member.metadata.name == *name));
    state.carried.retain(|name, _| {
        let position = state.members.get(name);
        position.is_some_and(|position| position.revision != state.latest)
    });
    state.stable = state.latest;
    state.stage.clear();
    state.enter(Phase::Complete, "");
}

/// Gives the revision to a member whose stage has passed without it, unless the windows are in the way.
fn pass_over(state: &mut State, member: &MemberView, spec: &RolloutSpec, now: Timestamp) {
    let name = &member.metadata.name;
    let mut position = state.position(name);
    let lacks_it = position.revision != state.latest;
    if lacks_it && !state.ignores_windows && delay(spec, member, now).is_some() {
        position.state = MemberState::Skipped;
    } else if lacks_it || position.state == MemberState::Waiting {
        position = Position {
            revision: state.latest,
            state: MemberState::Skipped,
            ..Position::default()
        };
        state.carried.remove(name);
    }
    state.members.insert(name.clone(), position);
}

/// Why the windows keep a revision from a member that needs no turn.
pub enum Delay {
    /// It would take the revision whenever it is back, which may be in a freeze.
    Away,
    Frozen(Freeze),
    FaultyWindow,
}

/// `None` if it may be given the revision now.
pub fn delay(spec: &RolloutSpec, member: &MemberView, now: Timestamp) -> Option<Delay> {
    match member.condition {
        _ if spec.windows.is_empty() => None,
        MemberCondition::Absent => None,
        MemberCondition::Unavailable(_) | MemberCondition::Unknown => Some(Delay::Away),
        MemberCondition::Idle | MemberCondition::Copies(_) => {
            match windows::freeze(&spec.windows, now) {
                Ok(freeze) => freeze.map(Delay::Frozen),
                Err(_) => Some(Delay::FaultyWindow),
            }
        }
    }
}

/// Takes in how a member is doing, and what its samples say.
fn follow_member(
    state: &mut State,
    member: &MemberView,
    stage: &Stage,
    spec: &RolloutSpec,
    now: Timestamp,
) -> Judgement {
    let name = &member.metadata.name;
    let Some(position) = state.members.get_mut(name) else {
        return Judgement::Open;
    };
    let judgement = match position.follow(&member.condition, stage, spec, now) {
        Err(cause) => Judgement::Failed(cause),
        Ok(()) if stage.checks.is_empty() || position.state == MemberState::Ready => {
            Judgement::Open
        }
        Ok(()) => checks::judge(state, stage, member.metadata),
    };
    let reached = match judgement {
        Judgement::Failed(_) => MemberState::Failed,
        Judgement::Passed if member.is_ready() => MemberState::Ready,
        _ => return judgement,
    };
    state.members.entry(name.clone()).or_default().state = reached;
    judgement
}

fn fail(ledger: &mut Ledger, spec: &RolloutSpec, message: String) {
    match spec.on_failure {
        OnFailure::Halt => ledger.state.enter(Phase::Halted, message),
        OnFailure::Rollback => go_back(ledger, ledger.state.stable, message),
    }
}

/// Starts the members whose turn it is. Says what the stage waits for, unless it has passed.
fn work_on(
    state: &mut State,
    stage: &Stage,
    members: &[&MemberView],
    is_last: bool,
    spec: &RolloutSpec,
    now: Timestamp,
) -> Option<(Phase, String)> {
    let name = &stage.name;
    let concerned: Vec<_> = members
        .iter()
        .filter(|member| member.condition != MemberCondition::Absent)
        .collect();
    let state_of = |state: &State, member: &MemberView| state.position(&member.metadata.name).state;
    if stage.approval
        && !state.approved.contains(name)
        && concerned
            .iter()
            .any(|member| state_of(state, member) != MemberState::Ready)
    {
        return Some((
            Phase::WaitingForApproval,
            format!("stage {name} waits for `kubefedctl rollout approve`"),
        ));
    }

    // A stage that passes gives the revision to those that it skips too, and a failover could start it there.
    let mut recipients = members.iter().filter(|member| {
        member.condition != MemberCondition::Absent || (concerned.is_empty() && !is_last)
    });
    let mut freeze = None;
    if !state.ignores_windows && recipients.any(|member| would_change(state, member)) {
        match windows::freeze(&spec.windows, now) {
            Ok(found) => freeze = found,
            Err(fault) => return Some((Phase::Progressing, holds_every_release(&fault))),
        }
    }

    let is_active = |state: &State, member: &MemberView| {
        matches!(
            state_of(state, member),
            MemberState::Updating | MemberState::Soaking
        )
    };
    let mut active = concerned
        .iter()
        .filter(|member| is_active(state, member))
        .count();
    let mut is_awaited = active > 0;
    for member in &concerned {
        if !matches!(
            state_of(state, member),
            MemberState::Waiting | MemberState::Skipped
        ) {
            continue;
        }
        let mut position = state.position(&member.metadata.name);
        match member.condition {
            _ if freeze.is_some() && would_change(state, member) => continue,
            MemberCondition::Copies(_) if stage.max_concurrent.is_none_or(|most| active < most) => {
                let deadline = after(now, spec.progress_deadline_seconds);
                position = Position {
                    revision: state.latest,
                    state: MemberState::Updating,
                    deadline,
                    ..Position::default()
                };
                state.carried.remove(&member.metadata.name);
                active += 1;
                is_awaited = true;
            }
            MemberCondition::Copies(_) | MemberCondition::Unknown => is_awaited = true,
            _ => position.state = MemberState::Skipped,
        }
        state.members.insert(member.metadata.name.clone(), position);
    }
    if is_awaited {
        let doubt = concerned.iter().find_map(|member| {
            let cause = checks::doubt(state, stage, member.metadata)?;
            Some(format!("; {}: {cause}", member.metadata.name))
        });
        let message = format!("stage {name} is under way{}", doubt.unwrap_or_default());
        return Some((Phase::Progressing, message));
    }
    if let Some(freeze) = freeze {
        state.opens_at = freeze.until;
        return Some((
            Phase::WaitingForWindow,
            format!(
                "stage {name} waits, since {freeze}; `kubefedctl rollout approve --now` lets it through"
            ),
        ));
    }

    let is_verified = concerned
        .iter()
        .any(|member| state_of(state, member) == MemberState::Ready);
    // With no stage after it and no replica in it, there is nothing that a proof would protect.
    let needs_no_proof = concerned.is_empty()
        || (is_last
            && concerned
                .iter()
                .all(|member| member.condition == MemberCondition::Idle));
    let stuck = format!(
        "no member of stage {name} can verify it: each is down, paused or without a share of the replicas"
    );
    (!is_verified && !needs_no_proof).then_some((Phase::Progressing, stuck))
}

/// Whether a member's turn would give it anything new.
fn would_change(state: &State, member: &MemberView) -> bool {
    let name = &member.metadata.name;
    let position = state.position(name);
    let awaits_its_turn = matches!(position.state, MemberState::Waiting | MemberState::Skipped);
    position.revision != state.latest || (awaits_its_turn && state.carried.contains_key(name))
}

/// What is said of a window that makes no sense.
pub fn holds_every_release(fault: &str) -> String {
    format!("{fault}, which holds every release; correct the policy")
}

impl Position {
    /// Takes in how the member is doing with the revision that it was given to try. An error is why it has failed.
    fn follow(
        &mut self,
        condition: &MemberCondition,
        stage: &Stage,
        spec: &RolloutSpec,
        now: Timestamp,
    ) -> Result<(), String> {
        // Only a member that was given its turn has a deadline.
        let (Some(deadline), MemberState::Updating | MemberState::Soaking | MemberState::Ready) =
            (self.deadline, self.state)
        else {
            return Ok(());
        };
        let health = match condition {
            MemberCondition::Copies(health) => health,
            MemberCondition::Unknown => return Ok(()),
            _ if self.state == MemberState::Ready => return Ok(()),
            _ => {
                *self = Self {
                    revision: self.revision,
                    state: MemberState::Skipped,
                    ..Self::default()
                };
                return Ok(());
            }
        };
        self.failing_since = health
            .has_failed()
            .then(|| self.failing_since.unwrap_or(now));
        match (health, self.state) {
            (Health::Failed(cause), _)
                if self.failing_since <= now.checked_sub(FAILURE_SETTLES).ok() =>
            {
                return Err(cause.clone());
            }
            (_, MemberState::Ready) => {}
            (Health::Ready, state) => {
                if self.ready_since.is_none() {
                    // A member that is ready only now and then must still come to an end.
                    self.deadline = after(deadline, stage.soak_seconds);
                }
                let since = match self.ready_since {
                    Some(since) if state == MemberState::Soaking => since,
                    _ => now,
                };
                let is_soaked = after(since, stage.soak_seconds).is_some_and(|end| end <= now);
                self.ready_since = Some(since);
                // With checks, it is their samples that end the soak.
                self.state = if is_soaked && stage.checks.is_empty() {
                    MemberState::Ready
                } else {
                    MemberState::Soaking
                };
            }
            (Health::Progressing(cause), _) if deadline <= now => {
                return Err(format!(
                    "not ready within {}s: {cause}",
                    spec.progress_deadline_seconds
                ));
            }
            _ => self.state = MemberState::Updating,
        }
        Ok(())
    }
}
