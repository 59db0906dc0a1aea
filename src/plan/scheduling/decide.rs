//! From a propagation policy to a decision: which members may take part, and what stands when nothing can be decided.

use super::{
    case::{Case, Decided, Flag},
    divided,
    handover::{self, Goals},
    preference::written::Written,
    request::{Candidate, Request, Ruling},
    undivided, workload,
};
use crate::{
    api::{
        code::Reason,
        federated::{Decision, FederatedSpec, Share},
        names,
        policy::{PropagationPolicy, PropagationSpec, Strategy},
    },
    plan::short_digest::short_digest,
};

pub fn decide(request: &Request) -> Ruling {
    let mut ruling = Ruling::default();
    ruling.decision = match request.policy {
        Some(policy) => governed(request, policy, &mut ruling),
        None => abandoned(request),
    };
    if let Some(decision) = &ruling.decision {
        ruling
            .explanation
            .extend(handover::explain(&decision.clusters));
        let left_out = std::mem::take(&mut ruling.left_out);
        let why = |name: &str| {
            left_out
                .get(name)
                .cloned()
                .unwrap_or_else(|| "not in the last decision".to_owned())
        };
        let names = request.candidates.iter().map(Candidate::name);
        let absent = names.filter(|name| decision.share(name).is_none());
        ruling.left_out = absent.map(|name| (name.to_owned(), why(name))).collect();
    }
    ruling
}

fn governed(
    request: &Request,
    policy: &PropagationPolicy,
    ruling: &mut Ruling,
) -> Option<Decision> {
    let own_list = request
        .spec
        .placement
        .as_ref()
        .and_then(|own| own.clusters.as_ref());
    if own_list.is_some_and(Vec::is_empty) {
        return None;
    }
    let (mut decision, flag) = match schedule(request, &policy.spec, ruling) {
        Ok(Decided {
            clusters,
            basis,
            flag,
        }) => (
            Decision {
                clusters,
                basis,
                dependencies: policy.spec.propagate_dependencies,
                ..Decision::default()
            },
            flag,
        ),
        Err(flag) => (standing(request).unwrap_or_default(), Some(flag)),
    };
    decision.policy = title(policy);
    decision.placement = match request.previous {
        _ if !policy.metadata.flag(names::PRUNED) => short_digest(&request.spec.placement),
        // The apply that prunes the policy gives the object a placement first. That must count as an edit afterwards.
        Some(previous) => previous.placement.clone(),
        None => String::new(),
    };
    if let Some(flag) = flag {
        decision.reason = flag.reason;
        decision.message = flag.message;
    } else {
        decision.reason = Reason::None;
        decision.message.clear();
    }
    Some(decision)
}

/// `Kind/name`.
pub fn title(policy: &PropagationPolicy) -> String {
    format!("{}/{}", policy.kind, policy.metadata.name)
}

/// Without a policy, its last decision holds until the object's own placement is edited.
fn abandoned(request: &Request) -> Option<Decision> {
    let last =
        standing(request).filter(|last| last.placement == short_digest(&request.spec.placement))?;
    if request.spec.lists_members()
        && !last.dependencies
        && last.clusters.iter().all(|share| share.replicas.is_none())
    {
        return None;
    }
    let message = format!(
        "{} is gone or no longer matches, so its last decision stands; edit spec.placement, or let a policy match",
        last.policy
    );
    Some(Decision {
        reason: Reason::PolicyGone,
        message,
        ..last
    })
}

/// The last decision, while a preference has yet to replace it: the object's own placement may be nowhere or everywhere.
pub fn until_preference_acts(
    previous: Option<&Decision>,
    spec: &FederatedSpec,
) -> Option<Decision> {
    let last = previous?;
    let stands = !last.basis.is_empty() && last.placement == short_digest(&spec.placement);
    (stands && !Written::of(spec).covers_its_members()).then(|| last.clone())
}

/// The last decision. A move that it began goes on, but nothing is given up for want of a place.
fn standing(request: &Request) -> Option<Decision> {
    let mut last = request
        .previous
        .filter(|last| !last.basis.is_empty())?
        .clone();
    let candidates = request.candidates.iter();
    let serving: Goals = candidates
        .map(|member| (member.name(), member.serving()))
        .collect();
    let ready = |share: &Share, wanted: i64| {
        serving
            .get(share.name.as_str())
            .is_some_and(|serving| *serving >= wanted)
    };
    let total = workload::replicas(request.target, request.spec)
        .ok()
        .flatten()
        .unwrap_or(0);
    let wanted = |share: &Share| {
        if share.replicas.is_some() {
            handover::goal(share)
        } else {
            total
        }
    };
    let staying = || last.clusters.iter().filter(|share| !share.leaving);
    if staying().map(wanted).sum::<i64>() >= total
        && staying().any(|share| share.arriving)
        && staying().all(|share| !share.arriving || ready(share, wanted(share)))
    {
        let finish = |share: &Share| Share {
            name: share.name.clone(),
            replicas: share.target.or(share.replicas),
            ..Share::default()
        };
        last.clusters = staying().map(finish).collect();
    }
    Some(last)
}

fn schedule(
    request: &Request,
    policy: &PropagationSpec,
    ruling: &mut Ruling,
) -> Result<Decided, Flag> {
    let case = Case::new(request, policy, ruling)?;
    ruling.recheck_in = case
        .selected
        .iter()
        .filter_map(|member| case.toleration_left(member))
        .filter(|left| !left.is_zero())
        .min();
    let total = workload::replicas(request.target, request.spec)
        .map_err(|cause| Flag::new(Reason::InvalidReplicas, cause))?;
    let divides = policy.distribution.scheduler.is_some()
        || policy.distribution.strategy != Strategy::Duplicated;
    let evicted = case
        .selected
        .iter()
        .filter(|member| case.eviction(member).is_some());
    ruling.evicted = evicted.map(|member| member.name().to_owned()).collect();
    if policy
        .failover
        .is_some_and(|failover| failover.without_data)
    {
        let lost = case.selected.iter().filter(|member| case.is_lost(member));
        ruling.failed_over = lost.map(|member| member.name().to_owned()).collect();
    }
    if (divides && total.is_some()) || case.max_clusters().is_some() {
        case.require_every_member(ruling)?;
    }
    match total {
        Some(total) if divides => divided::decide(&case, total, ruling),
        _ => undivided::decide(&case, total, ruling),
    }
}
