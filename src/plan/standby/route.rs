//! From which member to which a policy's data is copied, and what forbids that.

use std::collections::BTreeSet;

use super::{
    selection::app_of,
    situation::{Situation, Workload},
};
use crate::{
    api::{
        code::Reason,
        moves::{Failure, MoveSpec},
        standby::{StandbyPolicy, StandbyStatus},
    },
    plan::data::mover_pod,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub source: String,
    pub standby: String,
}

impl Route {
    /// `stored` is the policy's last status, which remembers where the data came from.
    pub fn of(
        policy: &StandbyPolicy,
        stored: &StandbyStatus,
        situation: &Situation,
    ) -> Result<Self, Failure> {
        check_privileges(policy, situation.system_namespace)?;
        if situation.workloads.is_empty() {
            let message = "it selects no workload that has started with claims";
            return Err(Failure::new(Reason::NothingMatched, message));
        }
        let source = source(stored, &situation.workloads)?;
        let standby = standby(policy, stored, &situation.workloads, &source)?;
        Ok(Self { source, standby })
    }

    pub fn members(&self) -> [&str; 2] {
        [&self.source, &self.standby]
    }

    /// Refuses a standby that the policy may not have.
    pub fn check(&self, situation: &Situation) -> Result<(), Failure> {
        let standby = &self.standby;
        if !situation.members.contains_key(standby) {
            return Err(refused(format!(
                "{standby} is not a member; name one in spec.cluster"
            )));
        }
        for workload in &situation.workloads {
            if let Some(other) = &workload.taken_by {
                return Err(refused(format!(
                    "{} has its standby by the StandbyPolicy {other}; select it in only one",
                    workload.title()
                )));
            }
            let side = workload.sides.get(standby);
            if !side.is_some_and(|side| side.has_the_namespace) {
                return Err(refused(format!(
                    "the namespace {} is not placed in {standby}; an administrator can add that member to its FederatedNamespace",
                    workload.name.namespace
                )));
            }
        }
        Ok(())
    }
}

/// Its Moves would be refused for the same, one after another.
fn check_privileges(policy: &StandbyPolicy, system_namespace: &str) -> Result<(), Failure> {
    let own = &policy.metadata.namespace;
    let is_trusted = own == system_namespace;
    let asked = MoveSpec {
        app: app_of(policy).unwrap_or_default().to_string(),
        mover: policy.spec.mover.clone(),
        ..MoveSpec::default()
    };
    if !is_trusted && let Some(privilege) = asked.privilege_needed(own) {
        return Err(refused(format!(
            "only a StandbyPolicy in the namespace {system_namespace} may {privilege}"
        )));
    }
    mover_pod::check_spec(&asked.mover, is_trusted).map_err(|error| refused(format!("{error:#}")))
}

/// A source that has lost its claims stays the source, so that the standby's copy goes on counting.
fn source(stored: &StandbyStatus, workloads: &[Workload]) -> Result<String, Failure> {
    let homes = workloads.iter().flat_map(|workload| &workload.homes);
    let homes = BTreeSet::from_iter(homes.map(String::as_str));
    let has_a_standby = |member: &str| {
        let claims = workloads
            .iter()
            .filter_map(|workload| workload.claims_in(member));
        let mut marks = claims.flatten().flat_map(|claim| &claim.mark);
        marks.any(|mark| mark.standby)
    };
    // A restored status may be from before the data changed sides.
    let is_reversed = || {
        !stored.standby.is_empty()
            && has_a_standby(&stored.source)
            && !has_a_standby(&stored.standby)
    };
    match Vec::from_iter(homes).as_slice() {
        [only] => Ok((*only).to_owned()),
        [] if is_reversed() => Ok(stored.standby.clone()),
        [] if !stored.source.is_empty() => Ok(stored.source.clone()),
        [] => Err(Failure::new(
            Reason::WaitingForCopy,
            "no member has the current data; see `kubefedctl status`",
        )),
        several => Err(refused(format!(
            "its workloads have data in {}, and a standby is of one member's data",
            several.join(" and ")
        ))),
    }
}

fn standby(
    policy: &StandbyPolicy,
    stored: &StandbyStatus,
    workloads: &[Workload],
    source: &str,
) -> Result<String, Failure> {
    if policy.spec.cluster != source {
        return Ok(policy.spec.cluster.clone());
    }
    let left = workloads.iter().flat_map(|workload| &workload.left_behind);
    let left = BTreeSet::from_iter(left);
    let mut former = vec![&stored.source, &stored.standby];
    if left.len() == 1 {
        former.extend(left);
    }
    let is_another = |member: &&String| !member.is_empty() && *member != source;
    former.into_iter().find(is_another).cloned().ok_or_else(|| {
        refused(format!(
            "the data is in {source} itself; name another member in spec.cluster"
        ))
    })
}

fn refused(message: String) -> Failure {
    Failure::new(Reason::Refused, message)
}
