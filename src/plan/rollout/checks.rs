//! What a member's stored samples come to. A restart changes nothing of that.

use jiff::Timestamp;

use super::ledger::{CheckRecord, Position, State, after};
use crate::{
    api::{
        Meta,
        gates::{Check, CheckStatus, SampleResult},
        rollout::{MemberState, Stage},
    },
    plan::{providers::fill_query, short_digest::short_digest},
};

/// How a member stands with the checks of its stage.
pub enum Judgement {
    /// Each has a good sample from the end of the soak.
    Passed,
    Open,
    /// One has more bad samples than it may.
    Failed(String),
    /// One still has no good sample at the deadline.
    Overdue(String),
}

/// The times that one member's samples go by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Soak {
    pub start: Timestamp,
    /// Only a sample from then on lets the member pass.
    pub end: Timestamp,
    /// A sample from then on that is not good halts the rollout.
    pub deadline: Timestamp,
}

impl Soak {
    /// `None` unless the member is soaking.
    pub fn of(position: &Position, stage: &Stage) -> Option<Self> {
        if position.state != MemberState::Soaking {
            return None;
        }
        let start = position.ready_since?;
        // What Prometheus knows at the first moment is about the revision before.
        let queries = (stage.checks.iter()).filter(|check| check.prometheus.is_some());
        let longest_interval = queries.map(|check| check.interval_seconds).max();
        let seconds = match stage.soak_seconds {
            0 => longest_interval.unwrap_or_default(),
            stated => stated,
        };
        let end = after(start, seconds)?;
        Some(Self {
            start,
            end,
            deadline: end.max(position.deadline?),
        })
    }
}

/// As it is sent for this member. `None` for a webhook.
pub fn query(check: &Check, member: &Meta) -> Option<Result<String, String>> {
    let template = &check.prometheus.as_ref()?.query;
    Some(fill_query(template, &member.name, &member.labels))
}

/// Tells what a sample was an answer to, so that none counts for a check that has been edited since.
pub fn digest(check: &Check, member: &Meta) -> String {
    short_digest(&(&check.prometheus, &check.webhook, query(check, member)))
}

pub fn record<'a>(state: &'a State, member: &Meta, check: &Check) -> Option<&'a CheckRecord> {
    state.checks.get(&member.name)?.get(&check.name)
}

pub fn judge(state: &State, stage: &Stage, member: &Meta) -> Judgement {
    let soak = Soak::of(&state.position(&member.name), stage);
    let mut is_open = false;
    let mut overdue = None;
    for check in &stage.checks {
        let Some(record) = record(state, member, check) else {
            is_open = true;
            continue;
        };
        let CheckStatus { failures, last, .. } = &record.status;
        if *failures > check.failure_limit {
            let cause = match last.result {
                SampleResult::Bad => last.message.clone(),
                _ => format!("{failures} of its samples were bad"),
            };
            return Judgement::Failed(format!("check {} failed: {cause}", check.name));
        }
        match soak {
            Some(_) if record.digest != digest(check, member) => is_open = true,
            Some(soak) if last.result == SampleResult::Good && soak.end <= last.at => {}
            Some(soak) if soak.deadline <= last.at => {
                overdue.get_or_insert(format!(
                    "check {} has no good sample by its deadline: {}",
                    check.name, last.message
                ));
            }
            _ => is_open = true,
        }
    }
    match overdue {
        Some(cause) => Judgement::Overdue(cause),
        None if is_open => Judgement::Open,
        None => Judgement::Passed,
    }
}

/// The member's checks that have a sample, in the order of the stage.
pub fn statuses<'a>(state: &'a State, stage: &Stage, member: &Meta) -> Vec<&'a CheckStatus> {
    let checks = stage.checks.iter();
    let records = checks.filter_map(|check| record(state, member, check));
    records.map(|record| &record.status).collect()
}

/// The first check of a soaking member whose last sample says nothing, with the cause.
pub fn doubt(state: &State, stage: &Stage, member: &Meta) -> Option<String> {
    let mut checks = statuses(state, stage, member).into_iter();
    let check = checks.find(|check| check.last.result == SampleResult::Inconclusive)?;
    let is_soaking = state.position(&member.name).state == MemberState::Soaking;
    is_soaking.then(|| format!("check {} waits: {}", check.name, check.last.message))
}
