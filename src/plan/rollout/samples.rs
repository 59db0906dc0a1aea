//! Which samples a rollout needs and when, and what the answers say.

use jiff::Timestamp;
use serde_json::json;

use super::{
    checks::{self, Soak},
    ledger::{State, after},
    situation::MemberView,
    stages,
};
use crate::{
    api::{
        Meta,
        gates::{Check, PrometheusCheck, Sample, SampleResult},
        rollout::{RolloutSpec, Stage},
    },
    plan::providers::{Call, Outcome, Request, Series},
};

/// A status has room for this many values of a sample, and this many characters of a series' labels.
const MOST_VALUES: usize = 5;
const LONGEST_LABELS: usize = 200;

/// The next sample of one check in one member. It stays the same until its answer is stored, or the soak is broken off.
#[derive(Clone, Debug, PartialEq)]
pub struct SampleRequest {
    pub member: String,
    pub due: Timestamp,
    /// Or why there can be none.
    pub call: Result<Call, String>,
    check: Check,
    digest: String,
    revision: u64,
    soak: Soak,
    /// The time of the sample before it.
    follows: Option<Timestamp>,
}

/// What a Provider has said, which is not stored yet.
pub struct Answer {
    pub request: SampleRequest,
    pub asked_at: Timestamp,
    pub outcome: Outcome,
}

/// One for each check of each member that soaks.
pub fn requests(state: &State, spec: &RolloutSpec, members: &[MemberView]) -> Vec<SampleRequest> {
    let has_checks = spec.stages.iter().any(|stage| !stage.checks.is_empty());
    if !has_checks || !state.phase.is_under_way() {
        return Vec::new();
    }
    let mut requests = Vec::new();
    for (stage, members) in stages::assign(spec, members) {
        for member in members {
            let next = |check| request(state, &stage, check, member.metadata);
            requests.extend(stage.checks.iter().filter_map(next));
        }
    }
    requests
}

fn request(state: &State, stage: &Stage, check: &Check, member: &Meta) -> Option<SampleRequest> {
    let position = state.position(&member.name);
    let soak = Soak::of(&position, stage)?;
    let digest = checks::digest(check, member);
    let record = checks::record(state, member, check);
    let follows = record
        .filter(|record| record.digest == digest)
        .map(|record| record.status.last.at);
    let request = match checks::query(check, member) {
        Some(query) => query.map(Request::Query),
        None => Ok(Request::Post(json!({
            "kind": "Check",
            "namespace": state.namespace,
            "policy": state.name,
            "revision": position.revision,
            "stage": stage.name,
            "member": member.name,
            "check": check.name,
        }))),
    };
    Some(SampleRequest {
        member: member.name.clone(),
        due: due(check, soak, follows)?,
        call: request.map(|request| Call {
            provider: check.provider().to_owned(),
            namespace: state.namespace.clone(),
            request,
        }),
        check: check.clone(),
        digest,
        revision: position.revision,
        soak,
        follows,
    })
}

/// Samples follow each other at the interval. One is always taken at the end of the soak, and one at the deadline.
fn due(check: &Check, soak: Soak, last: Option<Timestamp>) -> Option<Timestamp> {
    let since = match last {
        Some(last) if soak.start <= last => last,
        // A webhook looks for itself, while metrics of the new revision have yet to be gathered.
        _ if check.webhook.is_some() => return Some(soak.start),
        _ => soak.start,
    };
    let fixed = [soak.end, soak.deadline].into_iter();
    let ahead = fixed.filter(|time| since < *time);
    ahead.chain(after(since, check.interval_seconds)).min()
}

impl SampleRequest {
    /// Only a member that is seen to run its revision, ready, is sampled.
    pub fn may_be_sent(&self, members: &[MemberView], now: Timestamp) -> bool {
        let is_ready =
            |member: &MemberView| member.metadata.name == self.member && member.is_ready();
        self.due <= now && members.iter().any(is_ready)
    }
}

/// Takes in the answers that are still wanted.
pub fn take_in(state: &mut State, spec: &RolloutSpec, members: &[MemberView], answers: &[Answer]) {
    if answers.is_empty() {
        return;
    }
    let wanted = requests(state, spec, members);
    for answer in answers {
        let request = &answer.request;
        if !wanted.contains(request) {
            continue;
        }
        let records = state.checks.entry(request.member.clone()).or_default();
        let record = records.entry(request.check.name.clone()).or_default();
        record.digest.clone_from(&request.digest);
        let status = &mut record.status;
        status.name.clone_from(&request.check.name);
        status.last = sample(answer);
        if status.last.result == SampleResult::Bad {
            status.failures = status.failures.saturating_add(1);
        }
    }
}

fn sample(answer: &Answer) -> Sample {
    let without_values = |result, message: &str| Sample {
        result,
        message: message.to_owned(),
        ..Sample::default()
    };
    let mut sample = match (&answer.outcome, &answer.request.check.prometheus) {
        (Outcome::Series(series), Some(bounds)) => measure(series, bounds),
        (Outcome::Accepted, None) => without_values(SampleResult::Good, ""),
        (Outcome::Rejected(cause), None) => without_values(SampleResult::Bad, cause),
        (Outcome::Rejected(cause) | Outcome::NoAnswer(cause), _) => {
            without_values(SampleResult::Inconclusive, cause)
        }
        (Outcome::Series(_) | Outcome::Accepted, _) => without_values(
            SampleResult::Inconclusive,
            "its Provider is of another type",
        ),
    };
    sample.at = answer.asked_at;
    if let Ok(call) = &answer.request.call
        && let Request::Query(query) = &call.request
    {
        sample.query.clone_from(query);
    }
    sample
}

/// A sample is as good as its worst series.
fn measure(series: &[Series], bounds: &PrometheusCheck) -> Sample {
    let mut judged: Vec<_> = series
        .iter()
        .map(|series| (series, objection(series.value, bounds)))
        .collect();
    judged.sort_by_key(|(series, objection)| (objection.is_none(), series.value.is_nan()));
    let (result, message) = match judged.first() {
        None => (
            SampleResult::Inconclusive,
            "the query gave no data".to_owned(),
        ),
        Some((_, None)) => (SampleResult::Good, String::new()),
        Some((worst, Some((result, why)))) => (*result, format!("{} {why}", shown(worst))),
    };
    let first_few = judged.iter().take(MOST_VALUES);
    let mut values: Vec<_> = first_few.map(|(series, _)| shown(series)).collect();
    if judged.len() > MOST_VALUES {
        values.push(format!("and {} more", judged.len() - MOST_VALUES));
    }
    Sample {
        result,
        values,
        message,
        ..Sample::default()
    }
}

/// `None` for a good value.
fn objection(value: f64, bounds: &PrometheusCheck) -> Option<(SampleResult, String)> {
    if value.is_nan() {
        return Some((SampleResult::Inconclusive, "is no number".to_owned()));
    }
    let why = match (bounds.min, bounds.max) {
        (Some(min), _) if value < min => format!("is below {}", number(min)),
        (_, Some(max)) if value > max => format!("is above {}", number(max)),
        _ => return None,
    };
    Some((SampleResult::Bad, why))
}

/// `0.1`, or `0.1 of {pod="web-0"}`.
fn shown(series: &Series) -> String {
    let value = number(series.value);
    let labels: String = series.name().chars().take(LONGEST_LABELS).collect();
    if labels.is_empty() {
        return value;
    }
    format!("{value} of {labels}")
}

fn number(value: f64) -> String {
    if value == 0.0 || (1e-6..1e15).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}
