//! Whether the controller fails over by itself.
//!
//! It makes the Move once the source has been silent for long enough. It asks the fence only when that Move's checks
//! have passed, so that no member is turned off in vain, and then consents.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{
    action::{
        Action, Next, after, failover_name, is_recorded, new_move, record, retry_time, spec_of,
    },
    route::Route,
    situation::Situation,
};
use crate::{
    api::{
        code::Reason,
        condition::Condition,
        duration::GoDuration,
        moves::{DataChoice, Failure, Move, Phase},
        standby::{AUTOMATIC_FAILOVER, Attempt, AutomaticFailover, StandbyPolicy, StandbyStatus},
    },
    plan::{
        providers::{Call, Outcome, Request},
        short_digest::short_digest,
    },
};

const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// One policy that asks for automatic failover, and may have its standby.
pub struct Automatic<'a> {
    pub policy: &'a StandbyPolicy,
    pub terms: &'a AutomaticFailover,
    pub route: &'a Route,
    pub situation: &'a Situation<'a>,
    pub now: Timestamp,
}

/// The condition `AutomaticFailover`, and what to do.
pub struct Verdict {
    pub condition: Condition,
    pub next: Next,
}

/// An outage that calls for a failover.
struct Loss {
    lost_since: Timestamp,
    silent_since: Timestamp,
}

/// Why no failover is due, and until when at most.
struct NotDue {
    condition: Box<Condition>,
    until: Option<Timestamp>,
}

impl NotDue {
    fn new(is_possible: bool, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            condition: Box::new(condition(is_possible, reason, message)),
            until: None,
        }
    }

    fn until(self, time: Timestamp) -> Self {
        Self {
            until: Some(time),
            ..self
        }
    }
}

pub fn condition(is_possible: bool, reason: Reason, message: impl Into<String>) -> Condition {
    Condition::new(AUTOMATIC_FAILOVER, is_possible, reason, message)
}

/// Notes how the policy's failover has ended. An abort counts at once, since its Move may be gone in a moment.
pub fn take_in(last: &mut Option<Attempt>, stored: &Move, now: Timestamp) {
    let status = stored.status.as_ref();
    let failure = status.and_then(|status| status.failure.clone());
    match stored.phase() {
        Phase::Moved => {
            // It was too late to call it off.
            last.take_if(|last| last.failure.is_some());
            record(last, stored, None, now);
        }
        _ if stored.is_called_off() => {
            let aborted = Failure::new(Reason::Aborted, "someone has aborted it");
            record(last, stored, Some(aborted), now);
        }
        Phase::Failed => record(last, stored, Some(failure.unwrap_or_default()), now),
        _ => {}
    }
}

/// Takes back a failover that has yet to begin. One that has begun is left to end.
pub fn withdraw(
    last: &mut Option<Attempt>,
    stored: Option<&Move>,
    failure: Failure,
    now: Timestamp,
) -> Next {
    match stored.filter(|stored| has_yet_to_begin(stored)) {
        Some(stored) => {
            record(last, stored, Some(failure), now);
            Next::deleting(stored)
        }
        None => Next::default(),
    }
}

fn has_yet_to_begin(stored: &Move) -> bool {
    matches!(stored.phase(), Phase::Checking | Phase::WaitingForConsent)
}

impl Automatic<'_> {
    pub fn decide(&self, status: &mut StandbyStatus) -> Verdict {
        let stored = self.situation.failover;
        let copy_as_of = status.copy_as_of();
        let last = &mut status.last_failover;
        let loss = match self.loss(copy_as_of) {
            Ok(loss) => loss,
            Err(NotDue { condition, until }) => {
                let message = format!("it was called off: {}", condition.message);
                let failure = Failure::new(Reason::Refused, message);
                let mut next = withdraw(last, stored, failure, self.now);
                next.look_again = until;
                let condition = *condition;
                return Verdict { condition, next };
            }
        };
        let Some(stored) = stored.filter(|stored| !stored.phase().has_ended()) else {
            return self.begin(&loss, last.as_ref());
        };
        let failure = match last.as_ref().and_then(|last| last.failure.clone()) {
            Some(failure) if is_recorded(last.as_ref(), stored) => failure,
            _ => match self.go_on(&loss, stored) {
                Ok(verdict) => return verdict,
                Err(failure) => failure,
            },
        };
        Verdict {
            condition: failed(&failure),
            next: withdraw(last, Some(stored), failure, self.now),
        }
    }

    fn loss(&self, copy_as_of: Option<Timestamp>) -> Result<Loss, NotDue> {
        let Route { source, standby } = self.route;
        let situation = self.situation;
        let impossible = |reason, message: String| Err(NotDue::new(false, reason, message));
        if let Some(other) = situation.under_way.filter(|other| !self.overrules(other)) {
            let message = format!("the Move {} is under way", other.metadata.key());
            return Err(match other.spec.data {
                DataChoice::UseStandby => NotDue::new(true, Reason::FailingOver, message),
                _ => NotDue::new(false, Reason::Moving, message),
            });
        }
        let Some(copy_as_of) = copy_as_of else {
            return impossible(Reason::NoCopy, format!("{standby} has no whole copy"));
        };
        if let Some(pause) = situation.pause(self.route.members()) {
            return impossible(Reason::Paused, pause);
        }
        if !situation.is_ready(standby) {
            return impossible(Reason::ClusterNotReady, format!("{standby} is not ready"));
        }
        let presence = situation.members.get(source).cloned().unwrap_or_default();
        if presence.is_ready {
            self.check_age(copy_as_of, self.now)?;
            let message = format!("it fails over to {standby} if {source} is lost");
            let armed = NotDue::new(true, Reason::Armed, message);
            return Err(armed.until(self.last_moment(copy_as_of)));
        }
        let Some((lost_since, silent_since)) = presence.lost_since.zip(presence.silent_since)
        else {
            return impossible(
                Reason::SourceNotLost,
                format!(
                    "{source} is not ready, but may be running: it answers, or the fault may be the controller's or a proxy's; `kubefedctl failover` goes on without it"
                ),
            );
        };
        self.check_age(copy_as_of, silent_since)?;
        let toleration = Duration::from_secs(self.terms.toleration_seconds.into());
        let due = after(lost_since.max(silent_since), toleration);
        if due > self.now {
            let time = due.strftime("%FT%TZ");
            let message = format!("{source} is lost, and it fails over to {standby} at {time}");
            return Err(NotDue::new(true, Reason::Tolerating, message).until(due));
        }
        Ok(Loss {
            lost_since,
            silent_since,
        })
    }

    /// A move whose source is lost gets no further. Once it has handed the data over, the standby is not the newest.
    fn overrules(&self, other: &Move) -> bool {
        let status = other.status.as_ref();
        let has_handed_over = status.is_some_and(|status| status.memory.handed_over_at.is_some());
        let mut workloads = self.situation.workloads.iter();
        other.may_be_overruled_by(DataChoice::UseStandby)
            && !has_handed_over
            && other.spec.data == DataChoice::Carry
            && workloads.all(|workload| workload.homes.contains(&self.route.source))
    }

    fn max_data_loss(&self) -> GoDuration {
        let by_default = GoDuration(self.policy.spec.longest_age());
        self.terms.max_data_loss.unwrap_or(by_default)
    }

    /// The last moment at which the source may be lost.
    fn last_moment(&self, copy_as_of: Timestamp) -> Timestamp {
        after(copy_as_of, self.max_data_loss().0)
    }

    fn check_age(&self, copy_as_of: Timestamp, lost_at: Timestamp) -> Result<(), NotDue> {
        if lost_at <= self.last_moment(copy_as_of) {
            return Ok(());
        }
        let message = format!(
            "the copy in {} would lose the writes of more than {}; `kubefedctl failover` uses it all the same",
            self.route.standby,
            self.max_data_loss()
        );
        Err(NotDue::new(false, Reason::CopyTooOld, message))
    }

    /// Makes the Move, unless one for this outage has just failed, or was aborted.
    fn begin(&self, loss: &Loss, last: Option<&Attempt>) -> Verdict {
        let metadata = &self.policy.metadata;
        let basis = short_digest(&(metadata.generation, &self.route.source, loss.lost_since));
        let mut shown = self.failing_over();
        if let Some(last) = last.filter(|last| last.basis == basis)
            && let Some(failure) = &last.failure
        {
            shown = failed(failure);
            let retry = retry_time(last, LONGEST_RETRY);
            let is_aborted = failure.reason == Reason::Aborted;
            if is_aborted || retry > self.now {
                let next = Next {
                    action: None,
                    look_again: (!is_aborted).then_some(retry),
                };
                return Verdict {
                    condition: shown,
                    next,
                };
            }
        }
        let next = match self.situation.failover {
            // It has stayed for people to read, and now its name is needed.
            Some(ended) => Next::deleting(ended),
            None => {
                let data = DataChoice::UseStandby;
                let spec = spec_of(data, self.policy, self.route, self.situation);
                let failover = new_move(metadata, &failover_name(metadata), &basis, spec);
                Next::now(Action::Create(Box::new(failover)))
            }
        };
        Verdict {
            condition: shown,
            next,
        }
    }

    /// Consents to the Move's plan, once there is one and the fence has had its say.
    fn go_on(&self, loss: &Loss, stored: &Move) -> Result<Verdict, Failure> {
        let failing_over = |next| Verdict {
            condition: self.failing_over(),
            next,
        };
        let awaits_consent =
            stored.phase() == Phase::WaitingForConsent && stored.spec.consent.is_none();
        let status = stored.status.as_ref();
        let (true, Some(plan)) = (
            awaits_consent,
            status.and_then(|status| status.plan.as_ref()),
        ) else {
            return Ok(failing_over(Next::default()));
        };
        // The standby itself has the last word on what it holds.
        let copy_as_of = plan.copy_as_of.unwrap_or(Timestamp::MIN);
        if let Err(NotDue { condition, .. }) = self.check_age(copy_as_of, loss.silent_since) {
            return Err(Failure::new(Reason::CopyTooOld, condition.message));
        }
        let uid = &stored.metadata.uid;
        let answer = self.situation.fence;
        let answer = answer.filter(|answer| answer.move_uid == *uid);
        let objection = match (&self.terms.fence, answer.map(|answer| &answer.outcome)) {
            (Some(fence), None) => return Ok(self.fencing(&fence.provider, loss, uid)),
            (Some(_), Some(Outcome::Accepted)) => None,
            (Some(_), Some(Outcome::Rejected(cause) | Outcome::NoAnswer(cause))) => {
                Some(cause.as_str())
            }
            _ => Some("no fence has answered"),
        };
        if let (Some(cause), false) = (objection, self.terms.accept_two_writers) {
            let message = format!("{} is not known to be off: {cause}", self.route.source);
            return Err(Failure::new(Reason::WaitingForFence, message));
        }
        let consent = Action::Consent(Box::new(stored.metadata.clone()), plan.consent.clone());
        Ok(failing_over(Next::now(consent)))
    }

    fn fencing(&self, provider: &str, loss: &Loss, move_uid: &str) -> Verdict {
        let Route { source, standby } = self.route;
        let metadata = &self.policy.metadata;
        let call = Call {
            provider: provider.to_owned(),
            namespace: metadata.namespace.clone(),
            request: Request::Post(json!({
                "kind": "Fence",
                "namespace": metadata.namespace,
                "policy": metadata.name,
                "member": source,
                "standby": standby,
                "lostSince": loss.lost_since,
            })),
        };
        let message = format!("the Provider {provider} is asked to turn {source} off");
        Verdict {
            condition: condition(true, Reason::WaitingForFence, message),
            next: Next::now(Action::Fence(move_uid.to_owned(), call)),
        }
    }

    fn failing_over(&self) -> Condition {
        let Route { source, standby } = self.route;
        let message = format!("{source} is lost, so it fails over to {standby}");
        condition(true, Reason::FailingOver, message)
    }
}

fn failed(failure: &Failure) -> Condition {
    let then = match failure.reason {
        Reason::Aborted => "only `kubefedctl failover` goes on now",
        _ => "it is tried again",
    };
    let message = format!("the last failover has failed: {}; {then}", failure.message);
    condition(false, failure.reason.clone(), message)
}
