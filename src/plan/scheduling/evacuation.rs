//! What is still in a drained member, and whether it is on its way out.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail};

use super::{
    Evaluation, driving,
    handover::goal,
    workload::{in_template, is_scalable, pod_spec_pointer},
};
use crate::{
    api::{
        code::Reason,
        federated::{FederatedObject, Share},
        member::Member,
        names,
        type_config::FederatedType,
    },
    plan::{
        Verdict, Why,
        preview::{Goal, Planned, Sightings, Snapshot},
        removal::{Evidence, Fate},
    },
};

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

#[derive(Debug, Default)]
pub struct Evacuation {
    /// By title, such as `FederatedDeployment shop/web`.
    pub workloads: BTreeMap<String, Progress>,
    /// The titles of the objects that have data in the member.
    pub volumes: Vec<String>,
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
            if let Some(cause) = collection
                .unlisted
                .as_ref()
                .filter(|_| snapshot.propagates(kind))
            {
                bail!(
                    "what {name} holds cannot be told without the {}: {cause}",
                    kind.federated
                );
            }
            let frozen = collection
                .objects
                .iter()
                .filter(|_| !snapshot.propagates(kind));
            for (key, _) in
                frozen.filter(|(_, it)| it.status.entry(name).is_some() && is_workload(kind, it))
            {
                let stays = Progress::Stays(format!("{} is not enabled", kind.target));
                evacuation
                    .workloads
                    .insert(format!("{} {key}", kind.federated.kind), stays);
            }
        }
        for planned in snapshot
            .plans(&Sightings::default())
            .iter()
            .filter(|planned| planned.concerns(name))
        {
            if has_data(planned) {
                evacuation.volumes.push(planned.title());
            }
            let progress = is_workload(planned.kind, &planned.object)
                .then(|| progress(planned, member))
                .flatten();
            evacuation
                .workloads
                .extend(progress.map(|progress| (planned.title(), progress)));
        }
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

pub fn is_workload(kind: &FederatedType, object: &FederatedObject) -> bool {
    let containers = format!("{}/containers", pod_spec_pointer(&kind.target));
    is_scalable(&kind.target)
        || object.read_spec().is_ok_and(|spec| {
            in_template(&spec, &containers)
                .or(in_template(&spec, "/replicas"))
                .is_some()
        })
}

fn has_data(planned: &Planned) -> bool {
    let target = &planned.kind.target;
    (target.group.is_empty() && target.kind.starts_with("PersistentVolume"))
        || planned.plan.mounts_claims
}

/// `None` once it runs nothing in the member.
fn progress(planned: &Planned, member: &Member) -> Option<Progress> {
    let (name, snapshot) = (&member.metadata.name, planned.snapshot);
    let status = &planned.object.status;
    let emptied = |share: &Share| share.name == *name && share.replicas == Some(0);
    // The plan only guesses at what is ready; the controller's record says whether the member has let go.
    let preference =
        driving(&snapshot.preferences, &planned.object).and_then(|it| it.status.as_ref());
    let recorded = preference
        .map(|it| &it.clusters)
        .or(status.scheduling.as_ref().map(|it| &it.clusters));
    let idle = status.observed_generation == planned.object.metadata.generation
        && recorded.into_iter().flatten().any(emptied);
    if status
        .entry(name)
        .is_some_and(|entry| !entry.finished.is_empty() || (idle && entry.is_ok()))
    {
        return None;
    }
    if let Some(pause) = planned.pause(member) {
        return Some(Progress::Stays(pause.to_string()));
    }
    if planned.plan.data_sources().any(|it| it == name) {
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
    let others = shares
        .iter()
        .filter(|share| share.name != *name && !share.leaving);
    let show = |share: &Share| {
        share.replicas.map_or(share.name.clone(), |_| {
            format!("{} ({})", share.name, goal(share))
        })
    };
    Some(
        if planned.plan.selects(name)
            || recorded
                .into_iter()
                .flatten()
                .any(|share| share.name == *name)
        {
            let others: Vec<_> = others.map(show).collect();
            Progress::Moving(format!(
                "waiting for ready replicas in {}",
                if others.is_empty() {
                    "other members".to_owned()
                } else {
                    others.join(", ")
                }
            ))
        } else if member.is_ready() {
            Progress::Moving("waiting for its copy to be deleted".to_owned())
        } else {
            Progress::Stays(format!("its copy is deleted when {name} is ready again"))
        },
    )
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
