//! A policy's next status, and the one thing to do once that is stored.

use jiff::Timestamp;

use super::{
    action::{Action, Next, after, basis_of, record},
    automatic::{self, Automatic},
    copies, passes,
    route::Route,
    situation::Situation,
};
use crate::api::{
    code::Reason,
    condition::{Condition, READY, STALLED},
    moves::{DataChoice, Failure, Move},
    standby::{StandbyPolicy, StandbyStatus},
};

#[derive(Debug)]
pub struct Decision {
    pub status: StandbyStatus,
    pub action: Option<Action>,
    /// Once this time has come, or passed, it may be another.
    pub look_again: Option<Timestamp>,
}

/// A decision in the making.
struct Keeper<'a> {
    policy: &'a StandbyPolicy,
    situation: &'a Situation<'a>,
    now: Timestamp,
    status: StandbyStatus,
}

pub fn decide(policy: &StandbyPolicy, situation: &Situation, now: Timestamp) -> Decision {
    let mut status = policy.status.clone().unwrap_or_default();
    let conditions_before = std::mem::take(&mut status.conditions);
    status.observed_generation = policy.metadata.generation;
    let mut keeper = Keeper {
        policy,
        situation,
        now,
        status,
    };
    keeper.note_what_has_ended();
    let route = keeper.find_the_route();
    let for_passes = keeper.keep_the_copy(&route);
    let for_failover = keeper.watch_the_source(&route);

    let mut status = keeper.status;
    let conditions = std::mem::take(&mut status.conditions).into_iter();
    let dated = conditions.map(|condition| condition.since(&conditions_before, now));
    status.conditions = dated.collect();
    let outdated = status.copy_as_of();
    let outdated = outdated.map(|date| after(date, policy.spec.longest_age()));
    let times = [for_passes.look_again, for_failover.look_again, outdated];
    Decision {
        status,
        action: for_failover.action.or(for_passes.action),
        look_again: times
            .into_iter()
            .flatten()
            .filter(|time| *time >= now)
            .min(),
    }
}

impl Keeper<'_> {
    fn note_what_has_ended(&mut self) {
        if let Some(pass) = self.situation.pass
            && let Some(result) = &pass.status
            && result.phase.has_ended()
        {
            let failure = result.failure.clone();
            record(&mut self.status.last_pass, pass, failure, self.now);
            if result.copy_as_of.is_some() {
                self.status.warnings.clone_from(&result.warnings);
            }
        }
        if let Some(failover) = self.situation.failover {
            automatic::take_in(&mut self.status.last_failover, failover, self.now);
        }
    }

    /// Also notes which copies count on that route.
    fn find_the_route(&mut self) -> Result<Route, Failure> {
        let status = &mut self.status;
        // A Move hands its workloads over one by one, and may yet go back.
        if self.situation.under_way.is_some() && !status.source.is_empty() {
            return Ok(Route {
                source: status.source.clone(),
                standby: status.standby.clone(),
            });
        }
        if self.situation.workloads.is_empty() {
            status.workloads.clear();
        }
        let route = Route::of(self.policy, status, self.situation)?;
        status.workloads = copies::known(&status.workloads, &route, self.situation);
        status.source.clone_from(&route.source);
        status.standby.clone_from(&route.standby);
        route.check(self.situation)?;
        Ok(route)
    }

    /// Sets the condition `Ready`.
    fn keep_the_copy(&mut self, route: &Result<Route, Failure>) -> Next {
        let route = match route {
            Ok(route) => route,
            Err(failure) => return self.without_passes(&failure.reason, &failure.message),
        };
        let situation = self.situation;
        let wanted = passes::wanted(self.policy, route, situation);
        if let Some(pass) = situation.pass
            && basis_of(pass) == basis_of(&wanted)
            && let Some(result) = &pass.status
        {
            copies::take_in(&mut self.status.workloads, result, route, situation);
            let failure = result.failure.as_ref();
            if failure.is_some_and(|failure| failure.reason == Reason::NoCopy) {
                copies::forget(&mut self.status.workloads);
            }
        }
        let entries = &self.status.workloads;
        match situation.under_way {
            Some(other) if other.spec.data == DataChoice::UseStandby => {
                let message = format!("the Move {} is under way", other.metadata.key());
                return self.without_passes(&Reason::FailingOver, &message);
            }
            Some(_) => {}
            None => {
                if let Some(message) = copies::unprotected(self.policy, entries, route, situation) {
                    return self.without_passes(&Reason::Unprotected, &message);
                }
            }
        }
        let obstacle = passes::obstacle(route, situation);
        let may_begin = obstacle.is_none();
        let remark = obstacle.or_else(|| self.trouble_with(&wanted));
        let readiness = self.by_age(route, remark);
        self.status.conditions.push(readiness);
        self.next_for_passes(Some(wanted), may_begin)
    }

    fn without_passes(&mut self, reason: &Reason, message: &str) -> Next {
        let conditions = &mut self.status.conditions;
        conditions.push(Condition::new(READY, false, reason.clone(), message));
        if matches!(reason, Reason::Refused | Reason::Unprotected) {
            conditions.push(Condition::new(STALLED, true, reason.clone(), message));
        }
        self.next_for_passes(None, false)
    }

    fn next_for_passes(&self, wanted: Option<Move>, may_begin: bool) -> Next {
        let Self {
            policy,
            status,
            now,
            ..
        } = self;
        passes::next(policy, status, wanted, may_begin, self.situation.pass, *now)
    }

    /// What has gone wrong with passes such as this one.
    fn trouble_with(&self, wanted: &Move) -> Option<String> {
        if let Some(refusal) = self.situation.refusal {
            return Some(format!("the host refuses its Move: {refusal}"));
        }
        let running = self.situation.pass.filter(|pass| !pass.phase().has_ended());
        if let Some(stalled) = running.and_then(|pass| pass.status.as_ref()?.stalled()) {
            return Some(format!("the pass gets no further: {}", stalled.message));
        }
        let last = self.status.last_pass.as_ref()?;
        let failure = last.failure.as_ref()?;
        let is_of_this_pass = last.basis == basis_of(wanted);
        is_of_this_pass.then(|| format!("the last pass has failed: {}", failure.message))
    }

    fn by_age(&self, route: &Route, remark: Option<String>) -> Condition {
        let Route { source, standby } = route;
        let (reason, mut message) = match self.status.copy_as_of() {
            None => (
                Reason::WaitingForCopy,
                format!("{standby} has no whole copy yet"),
            ),
            Some(date) if self.policy.spec.is_outdated(date, self.now) => (
                Reason::CopyOutdated,
                format!("the copy in {standby} is older than two intervals"),
            ),
            Some(_) => (
                Reason::Protected,
                format!("{standby} has a copy of the data in {source}"),
            ),
        };
        message.extend(remark.map(|remark| format!("; {remark}")));
        Condition::new(READY, reason == Reason::Protected, reason, message)
    }

    /// Sets the condition `AutomaticFailover`, if the policy asks for that.
    fn watch_the_source(&mut self, route: &Result<Route, Failure>) -> Next {
        let failure = match (&self.policy.spec.failover, route) {
            (Some(terms), Ok(route)) => {
                let automatic = Automatic {
                    policy: self.policy,
                    terms,
                    route,
                    situation: self.situation,
                    now: self.now,
                };
                let verdict = automatic.decide(&mut self.status);
                self.status.conditions.push(verdict.condition);
                return verdict.next;
            }
            (Some(_), Err(failure)) => {
                let shown = automatic::condition(false, failure.reason.clone(), &failure.message);
                self.status.conditions.push(shown);
                failure.clone()
            }
            (None, _) => Failure::new(Reason::Refused, "the policy no longer asks for it"),
        };
        let last = &mut self.status.last_failover;
        automatic::withdraw(last, self.situation.failover, failure, self.now)
    }
}
