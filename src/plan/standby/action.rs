//! The Moves that are made for a policy, and what is done about them.

use std::time::Duration;

use jiff::Timestamp;

use super::{route::Route, situation::Situation};
use crate::{
    api::{
        Meta,
        consistency::Consistency,
        kinds,
        moves::{Consent, DataChoice, Failure, Move, MoveSpec, StandbyRequest},
        names,
        standby::{Attempt, StandbyPolicy},
    },
    plan::{providers::Call, short_digest::short_digest},
};

/// Leaves room for a Move's name in a label.
const LONGEST_STEM: usize = 36;
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// Each can be repeated, since a policy's Moves have fixed names.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Box<Move>),
    Delete(Box<Meta>),
    Consent(Box<Meta>, Consent),
    /// Asks the fence, for the Move with this UID.
    Fence(String, Call),
}

/// What is to be done for the passes, or for the failover.
#[derive(Default)]
pub struct Next {
    pub action: Option<Action>,
    /// When time alone changes that.
    pub look_again: Option<Timestamp>,
}

impl Next {
    pub fn now(action: Action) -> Self {
        Self {
            action: Some(action),
            look_again: None,
        }
    }

    pub fn at(time: Timestamp) -> Self {
        Self {
            action: None,
            look_again: Some(time),
        }
    }

    pub fn deleting(stored: &Move) -> Self {
        if stored.metadata.is_terminating() {
            return Self::default();
        }
        Self::now(Action::Delete(Box::new(stored.metadata.clone())))
    }
}

pub fn pass_name(policy: &Meta) -> String {
    name_of("standby", policy)
}

pub fn failover_name(policy: &Meta) -> String {
    name_of("failover", policy)
}

fn name_of(purpose: &str, policy: &Meta) -> String {
    let stem: String = policy.name.chars().take(LONGEST_STEM).collect();
    let stem = stem.trim_end_matches(['.', '-']);
    format!("{purpose}-{stem}-{}", &short_digest(&policy.name)[..8])
}

/// A pass or a failover of all that the policy selects.
pub fn spec_of(
    data: DataChoice,
    policy: &StandbyPolicy,
    route: &Route,
    situation: &Situation,
) -> MoveSpec {
    let spec = &policy.spec;
    let objects = if spec.app.is_empty() {
        situation.objects.clone()
    } else {
        Vec::new()
    };
    MoveSpec {
        app: spec.app.clone(),
        objects,
        from: route.source.clone(),
        to: route.standby.clone(),
        data,
        standby: Some(StandbyRequest {
            policy: policy.metadata.name.clone(),
            consistency: spec.consistency,
            command: spec.command.clone(),
            container: spec.container.clone(),
        }),
        storage_classes: spec.storage_classes.clone(),
        mover: spec.mover.clone(),
        timeout_seconds: spec.timeout_seconds,
        ..MoveSpec::default()
    }
}

/// A Move to create. `basis` is a digest of what it is made for.
pub fn new_move(policy: &Meta, name: &str, basis: &str, spec: MoveSpec) -> Move {
    let metadata = Meta {
        annotations: [(names::STANDBY_BASIS.to_owned(), basis.to_owned())].into(),
        ..Meta::named(&policy.namespace, name)
    };
    Move::new(&kinds::MOVE, metadata, spec)
}

pub fn basis_of(stored: &Move) -> &str {
    let basis = stored.metadata.annotation(names::STANDBY_BASIS);
    basis.unwrap_or_default()
}

/// Notes how a Move has ended, unless that is noted already.
pub fn record(last: &mut Option<Attempt>, ended: &Move, failure: Option<Failure>, now: Timestamp) {
    if is_recorded(last.as_ref(), ended) {
        return;
    }
    let basis = basis_of(ended).to_owned();
    let before = last.as_ref().filter(|before| before.basis == basis);
    let failures = match &failure {
        Some(_) => before.map_or(0, |before| before.failures).saturating_add(1),
        None => 0,
    };
    *last = Some(Attempt {
        uid: ended.metadata.uid.clone(),
        basis,
        started_at: ended.metadata.creation_timestamp.unwrap_or(now),
        ended_at: now,
        failure,
        has_interrupted: has_interrupted(ended),
        failures,
    });
}

/// A hold leaves no trace, so any pass with one counts that has got as far as its claims.
fn has_interrupted(ended: &Move) -> bool {
    let asked = ended.spec.standby.as_ref();
    let holds = asked.is_some_and(|asked| asked.consistency == Consistency::Hold);
    ended.status.as_ref().is_some_and(|status| {
        status.memory.stopped_at.is_some() || (holds && !status.memory.filled.is_empty())
    })
}

pub fn is_recorded(last: Option<&Attempt>, stored: &Move) -> bool {
    last.is_some_and(|last| last.uid == stored.metadata.uid)
}

/// When to try again. The wait doubles with each failure, up to `longest`.
pub fn retry_time(last: &Attempt, longest: Duration) -> Timestamp {
    let factor = 2_u32.saturating_pow(last.failures.saturating_sub(1));
    let wait = FIRST_RETRY.saturating_mul(factor).min(longest);
    after(last.ended_at, wait)
}

pub fn after(time: Timestamp, wait: Duration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}
