//! Members that were away while a revision passed their stage. Under windows they keep what they ran, since they may be
//! back in a freeze.

use jiff::Timestamp;

use super::{
    ledger::{Position, State},
    situation::MemberView,
    stages::{self, Delay},
};
use crate::api::rollout::{MemberState, Phase, RolloutSpec};

/// Gives the stable revision to those that may have it now. It is for a rollout that is not under way.
pub fn follow(state: &mut State, spec: &RolloutSpec, members: &[MemberView], now: Timestamp) {
    let late = state.latecomers();
    let mut away = Vec::new();
    let mut held = None;
    for name in late {
        let member = members.iter().find(|member| member.metadata.name == name);
        let is_let_through = state.ignores_windows && state.stable == state.latest;
        let delay = member.and_then(|member| stages::delay(spec, member, now));
        match delay.filter(|_| !is_let_through) {
            None => catch_up(state, &name),
            Some(Delay::Away) => away.push(name),
            Some(Delay::Frozen(freeze)) => held = held.or(Some((name, freeze))),
            // The status of every policy names that.
            Some(Delay::FaultyWindow) => {}
        }
    }
    state.opens_at = held.as_ref().and_then(|(_, freeze)| freeze.until);
    // Any other message says why the rollout has stopped.
    if state.phase != Phase::Complete {
        return;
    }
    state.stage.clear();
    state.message.clear();
    if let Some((name, freeze)) = held {
        let has_it = |member: &&MemberView| member.metadata.name == name;
        let mut stages = stages::assign(spec, members).into_iter();
        let own = stages.find(|(_, members)| members.iter().any(has_it));
        state.stage = own.map(|(stage, _)| stage.name).unwrap_or_default();
        state.message = format!(
            "{name} was skipped and waits, since {freeze}; `kubefedctl rollout approve --now` lets it through"
        );
    } else if !away.is_empty() {
        state.message = format!(
            "it reaches {} once that is back and a window is open",
            away.join(", ")
        );
    }
}

/// Without a policy there are no windows.
pub fn release(state: &mut State) {
    for name in state.latecomers() {
        catch_up(state, &name);
    }
}

fn catch_up(state: &mut State, member: &str) {
    let stable = state.stable;
    if let Some(position) = state.members.get_mut(member)
        && position.revision < stable
    {
        *position = Position {
            revision: stable,
            state: MemberState::Skipped,
            ..Position::default()
        };
    }
    if let Some(carried) = state.carried.get_mut(member) {
        carried.retain(|_, given| given.revision > stable);
    }
}
