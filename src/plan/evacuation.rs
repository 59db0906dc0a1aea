//! What is still in a drained member, and whether it is on its way out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, bail};

use crate::{
    api::{code::Reason, federated::Share, kinds, member::Member, moves::ObjectName, names},
    plan::{
        data::{claims::Claims, relocation::copy_in},
        doing::has_ended,
        preview::{Goal, Planned, Snapshot, Usages},
        removal::{Evidence, Fate},
        scheduling::{Evaluation, driving, goal, is_workload},
        verdict::Verdict,
        why::Why,
    },
};

/// How it stands with one workload in a drained member.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// With what it waits for.
    Moving(String),
    /// With the reason.
    Stays(String),
    /// It goes to every member by design.
    AddOn(String),
    /// Its replacement waits for `move`.
    AwaitsData,
}

/// What a drained member still holds.
#[derive(Debug, Default)]
pub struct Evacuation {
    /// By title, such as `FederatedDeployment shop/web`.
    pub workloads: BTreeMap<String, Progress>,
    /// The titles of the objects that have data in the member.
    pub volumes: Vec<String>,
    /// The titles of those whose current data is in the member, and is awaited nowhere: workloads that leave or have
    /// left without it, and claims that no workload mounts.
    pub uncarried: BTreeSet<String>,
}

impl Evacuation {
    /// Takes the member as drained, whether or not it is yet.
    pub fn of(mut snapshot: Snapshot, name: &str) -> Result<Self> {
        for member in snapshot
            .members
            .iter_mut()
            .filter(|member| member.metadata.name == name)
        {
            Arc::make_mut(member)
                .metadata
                .annotations
                .insert(names::UNSCHEDULABLE.to_owned(), "true".to_owned());
        }
        let Some(member) = snapshot.member(name) else {
            let names: Vec<_> = snapshot
                .members
                .iter()
                .map(|member| member.metadata.name.as_str())
                .collect();
            bail!(
                "there is no member {name:?}; check the name (members: {})",
                names.join(", ")
            );
        };
        let mut evacuation = Self::default();
        for collection in &snapshot.collections {
            let kind = &collection.kind;
            let is_propagated = snapshot.propagates(kind);
            if is_propagated && let Some(cause) = &collection.unlisted {
                bail!(
                    "what {name} holds cannot be told without the {}: {cause}",
                    kind.federated
                );
            }
            if is_propagated {
                continue;
            }
            for (key, object) in &collection.objects {
                if object.status.entry(name).is_some() && is_workload(kind, object) {
                    let title = format!("{} {key}", kind.federated.kind);
                    let stays = Progress::Stays(format!("{} is not enabled", kind.target));
                    evacuation.workloads.insert(title, stays);
                }
            }
        }
        let plans = snapshot.plans(&Usages::default());
        for planned in &plans {
            let has_current_data = holds_data(planned, name);
            if has_current_data || (planned.concerns(name) && is_volume(planned)) {
                evacuation.volumes.push(planned.title());
            }
            let mut standing = None;
            if planned.concerns(name) && is_workload(planned.kind, &planned.object) {
                standing = progress(planned, member);
            }
            let leaves = matches!(standing, None | Some(Progress::Moving(_)));
            if (has_current_data && leaves) || is_unused_claim(planned, &plans, name) {
                evacuation.uncarried.insert(planned.title());
            }
            if let Some(standing) = standing {
                evacuation.workloads.insert(planned.title(), standing);
            }
        }
        let pruned = recorded_in(&snapshot, name).filter(|workload| workload.find(&plans).is_err());
        for workload in pruned {
            evacuation.volumes.push(workload.to_string());
            evacuation.uncarried.insert(workload.to_string());
        }
        drop(plans);
        Ok(evacuation)
    }

    pub fn moving(&self) -> impl Iterator<Item = (&String, &String)> {
        self.workloads
            .iter()
            .filter_map(|(title, progress)| match progress {
                Progress::Moving(detail) => Some((title, detail)),
                _ => None,
            })
    }
}

fn holds_data(planned: &Planned, member: &str) -> bool {
    if planned.plan.data.is_none() {
        return false;
    }
    let name = ObjectName::of(planned);
    let mut recorded = recorded_in(planned.snapshot, member);
    planned.plan.data_homes().any(|home| home == member)
        || recorded.any(|workload| *workload == name)
}

/// The workloads whose current data lies in the member, whether they run there, have left, or have been pruned.
pub fn recorded_in<'a>(
    snapshot: &'a Snapshot,
    member: &'a str,
) -> impl Iterator<Item = &'a ObjectName> {
    let records = snapshot.data_records.iter().map(|record| &record.spec);
    let holding = records.filter(move |record| {
        let mut locations = record.locations.iter();
        locations.any(|location| location.member == member)
    });
    holding.map(|record| &record.workload)
}

fn is_volume(planned: &Planned) -> bool {
    let target = &planned.kind.target;
    target.group.is_empty() && target.kind.starts_with("PersistentVolume")
}

/// A move takes claims along with their workload, so nothing carries such a one.
fn is_unused_claim(claim: &Planned, plans: &[Planned], member: &str) -> bool {
    let key = claim.copy_key();
    let mounts_it = |workload: &Planned| {
        workload.plan.mounts_claims
            && workload.object.metadata.namespace == key.namespace
            && copy_in(workload, member)
                .is_ok_and(|copy| Claims::of(&workload.kind.target, &copy).has(&key.name))
    };
    claim.kind.target.is(&kinds::PERSISTENT_VOLUME_CLAIM)
        && claim.concerns(member)
        && !plans.iter().any(mounts_it)
}

/// `None` once it runs nothing in the member.
fn progress(planned: &Planned, member: &Member) -> Option<Progress> {
    let name = &member.metadata.name;
    let status = &planned.object.status;
    // The plan only guesses at what is ready; the controller's record says whether the member has let go.
    let recorded = recorded_shares(planned)
        .iter()
        .find(|share| share.name == *name);
    let is_idle = status.observed_generation == planned.object.metadata.generation
        && recorded.is_some_and(|share| share.replicas == Some(0));
    if status
        .entry(name)
        .is_some_and(|entry| has_ended(entry) || (is_idle && entry.is_ok()))
    {
        return None;
    }
    if let Some(pause) = planned.pause(member) {
        return Some(Progress::Stays(pause.to_string()));
    }
    if planned.plan.data_sources().any(|source| source == name) {
        return Some(Progress::AwaitsData);
    }
    let leaving = match &planned.preference {
        _ if planned.object.metadata.is_terminating() => Ok(Vec::new()),
        Some((_, evaluation)) => by_preference(evaluation),
        None => by_plan(planned, name),
    };
    let shares = match leaving {
        Ok(shares) => shares,
        Err(why) if goes_everywhere(planned) => return Some(Progress::AddOn(why)),
        Err(why) => return Some(Progress::Stays(why)),
    };
    if let Goal::Remove(_, removal) = planned.goal(member) {
        match removal.fate(&Evidence::default()) {
            Fate::Held(hold) if hold.is_lasting() => {
                return Some(Progress::Stays(hold.to_string()));
            }
            Fate::Held(hold) => return Some(Progress::Moving(hold.to_string())),
            Fate::Release(why) => return Some(Progress::Stays(why.to_string())),
            Fate::Delete => {}
        }
    }
    Some(if planned.plan.selects(name) || recorded.is_some() {
        Progress::Moving(format!(
            "waiting for ready replicas in {}",
            destinations(&shares, name)
        ))
    } else if member.is_ready() {
        Progress::Moving("waiting for its copy to be deleted".to_owned())
    } else {
        Progress::Stays(format!("its copy is deleted when {name} is ready again"))
    })
}

/// The split that the controller last stored, for a preference or else for a policy.
fn recorded_shares<'a>(planned: &'a Planned) -> &'a [Share] {
    let preference = driving(&planned.snapshot.preferences, &planned.object);
    let by_preference = preference.and_then(|preference| preference.status.as_ref());
    match (by_preference, &planned.object.status.scheduling) {
        (Some(status), _) => &status.clusters,
        (None, Some(decision)) => &decision.clusters,
        (None, None) => &[],
    }
}

fn destinations(shares: &[Share], drained: &str) -> String {
    let others = shares
        .iter()
        .filter(|share| share.name != drained && !share.leaving);
    let show = |share: &Share| match share.replicas {
        Some(_) => format!("{} ({})", share.name, goal(share)),
        None => share.name.clone(),
    };
    let others: Vec<_> = others.map(show).collect();
    if others.is_empty() {
        "other members".to_owned()
    } else {
        others.join(", ")
    }
}

fn goes_everywhere(planned: &Planned) -> bool {
    let plan = &planned.plan;
    let is_chosen = |verdict: &Verdict| verdict.is_selected() && verdict.why() != Why::Listed;
    !plan.is_divided() && !plan.has_preference && plan.members.values().all(is_chosen)
}

/// Where the replicas go, or why they stay.
fn by_preference(evaluation: &Evaluation) -> Result<Vec<Share>, String> {
    match evaluation
        .status
        .conditions
        .iter()
        .find(|verdict| verdict.reason != Reason::Scheduled)
    {
        Some(verdict) => Err(verdict.message.clone()),
        None => Ok(evaluation.status.clusters.clone()),
    }
}

fn by_plan(planned: &Planned, member: &str) -> Result<Vec<Share>, String> {
    let decision = planned.plan.ruling.decision.as_ref();
    let shares = decision
        .map(|decision| decision.clusters.clone())
        .unwrap_or_default();
    let flagged = decision.filter(|decision| !decision.reason.is_none());
    match (planned.plan.members.get(member), flagged) {
        (Some(Verdict::Excluded(_)), _) => Ok(shares),
        (_, Some(waiting))
            if matches!(
                waiting.reason,
                Reason::WaitingForCapacity | Reason::WaitingForScheduler
            ) =>
        {
            Ok(Vec::new())
        }
        (_, Some(flagged)) => Err(flagged.message.clone()),
        (
            Some(Verdict::Selected {
                why: Why::ChosenByPolicy,
                ..
            }),
            None,
        ) => {
            match shares
                .iter()
                .find(|share| share.name == member && !share.leaving)
            {
                Some(Share { replicas: None, .. }) => {
                    Err("its policy gives the member a whole copy".to_owned())
                }
                Some(share) if goal(share) > 0 => {
                    Err("an override sets its replicas in the member".to_owned())
                }
                _ => Ok(shares),
            }
        }
        (Some(Verdict::Kept(_)), None) => {
            Err(format!("its copy is kept, though {}", planned.why(member)))
        }
        _ => Err(planned.why(member)),
    }
}
