//! Where a federated object belongs, and why.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    autoscaling::{self, Division, Following},
    data,
    held_data::HeldData,
    ids::PerMember,
    label_set::LabelSet,
    rollout::{self, Due},
    scheduling::{self, Candidate, Request, Ruling},
    services,
    subject::{Observed, Subject},
    verdict::{Plan, Problem, Verdict},
    wanted,
    why::Why,
    world::World,
};
use crate::{
    api::{
        ObjectKey,
        code::{Code, Reason},
        config::Scope,
        decode,
        federated::{Decision, FederatedSpec},
        kinds,
        member::Member,
        names,
        selector::{LabelSelector, Placement},
        type_config::FederatedType,
    },
    plan::short_digest::short_digest,
};

/// Whether a configured type is propagated. No namespaced one is unless FederatedNamespaces are configured too.
pub fn is_propagated(kind: &FederatedType, scope: Scope, has_namespaces: bool) -> bool {
    kind.enabled
        && if kind.target.namespaced {
            has_namespaces
        } else {
            scope == Scope::Cluster
        }
}

/// Whether the object is propagated at all. Some FederatedNamespaces only limit the placement of their contents.
pub fn is_synced(kind: &FederatedType, key: &ObjectKey, system_namespace: &str) -> bool {
    let reserved = ["default", "kube-system", "kube-public", system_namespace];
    !kind.is_namespaces() || (key.name == key.namespace && !reserved.contains(&key.name.as_str()))
}

pub fn plan(world: &World, subject: &Subject, observed: &Observed) -> Plan {
    let Subject { kind, spec, .. } = *subject;
    let mut placed = match Following::of(&kind.target, subject.object) {
        Some(following) => place_autoscaler(world, subject, &following),
        None => place(world, subject, observed),
    };
    let staging = rollout::stage(world, subject).map(Box::new);
    if let Some(staging) = &staging {
        placed.members = placed
            .members
            .map(|member, verdict| match staging.members.get(member) {
                Some(Due::Withdrawn) if verdict.is_selected() => {
                    Verdict::Excluded(Why::NotInRevision)
                }
                _ => verdict.clone(),
            });
    }
    let own = spec.placement.as_ref();
    let names_members = |own: &Placement| {
        own.clusters
            .as_ref()
            .map_or(own.cluster_selector.is_some(), |list| !list.is_empty())
    };
    let pod_labels = spec
        .template
        .as_ref()
        .and_then(|template| scheduling::pod_labels(&kind.target, template));
    let mut plan = Plan {
        asks_for_members: placed.ruling.decision.is_some() || own.is_some_and(names_members),
        placement_digest: own
            .filter(|own| narrows(own))
            .map(short_digest)
            .unwrap_or_default(),
        takes_along_under: takes_along_under(world, subject, placed.ruling.decision.as_ref()),
        may_follow: scheduling::can_follow(&kind.target) && !spec.lists_members(),
        mounts_claims: scheduling::mounts_claims(&kind.target, spec),
        has_preference: subject.has_preference,
        pod_labels: LabelSet::of(pod_labels),
        pod_selector: pod_selector(kind, spec),
        scale_selector: scale_selector(spec).unwrap_or_default().into(),
        is_autoscaled: subject.autoscaled_from.is_some(),
        retains_in_vain: spec.retain_replicas
            && subject.autoscaled_from.is_none()
            && placed.is_divided(),
        staging,
        ..placed
    };
    data::guard(subject.object, &mut plan);
    plan
}

fn scale_selector(spec: &FederatedSpec) -> Option<String> {
    let workload = spec.template.as_ref()?.get("spec")?;
    let selector: LabelSelector =
        decode(workload.get("template").and(workload.get("selector"))?).ok()?;
    Some(selector.to_string())
}

/// Without its workload, an autoscaler's bounds are not known, so it stays as it is.
fn place_autoscaler(world: &World, subject: &Subject, following: &Following) -> Plan {
    let Some(workload) = subject
        .backends
        .first()
        .filter(|it| !it.plan.is_undecided())
    else {
        let message = format!(
            "it follows the {} {:?}, which is not federated or cannot be placed",
            following.kind, following.name
        );
        return Plan::failed(world, subject.object, message);
    };
    Plan {
        members: workload
            .plan
            .members
            .map(|_, verdict| autoscaling::follow(verdict)),
        bounds: Division::of(world, workload).map(Box::new),
        ..Plan::default()
    }
}

/// What a Service selects; nothing for any other kind.
pub fn pod_selector(kind: &FederatedType, spec: &FederatedSpec) -> LabelSet {
    if !kind.target.is(&kinds::SERVICE) {
        return LabelSet::default();
    }
    let template = spec.template.as_ref();
    LabelSet::of(template.and_then(|template| template.get("spec")?.get("selector")))
}

/// Whether a placement says more than "leave it to others" or "anywhere".
fn narrows(placement: &Placement) -> bool {
    placement.clusters.is_some()
        || placement
            .cluster_selector
            .as_ref()
            .is_some_and(|it| *it != LabelSelector::default())
}

fn takes_along_under(
    world: &World,
    subject: &Subject,
    decision: Option<&Decision>,
) -> Option<String> {
    match decision {
        Some(decision) => decision.dependencies.then(|| decision.policy.clone()),
        // A preference takes over the placement, but its Pods still need what they name.
        None if subject.has_preference => {
            let policy = world.policies.governing(subject.object)?;
            policy
                .spec
                .propagate_dependencies
                .then(|| scheduling::title(policy))
        }
        None => None,
    }
}

fn place(world: &World, subject: &Subject, observed: &Observed) -> Plan {
    let Subject {
        kind, object, spec, ..
    } = *subject;
    if let Some(Err(cause)) = spec
        .placement
        .as_ref()
        .map(|placement| placement.validate())
    {
        return Plan::failed(world, object, cause);
    }
    if let Some(policy) = world.policies.unreadable_over(object) {
        return Plan::failed(
            world,
            object,
            format!("{policy} cannot be read, and may apply to it"),
        );
    }
    let namespace = subject.namespace;
    let name = &object.metadata.namespace;
    if let Some(problem) = namespace.and_then(|namespace| namespace.problem.as_ref()) {
        return Plan::failed(
            world,
            object,
            format!("FederatedNamespace {name:?}: {}", problem.message),
        );
    }
    if kind.target.namespaced && namespace.is_none() && world.scope == Scope::Cluster {
        return without_namespace(world, subject);
    }
    let limit = |member: &Member| {
        namespace.and_then(|namespace| namespace.members.get(&member.metadata.name))
    };
    let ruling = rule(world, subject, observed, |member| {
        limit(member).is_none_or(Verdict::is_selected)
    });
    if let Some(decision) = ruling
        .decision
        .as_ref()
        .filter(|decision| decision.basis.is_empty())
    {
        let undecided = Plan::failed(
            world,
            object,
            format!("{}: {}", decision.policy, decision.message),
        );
        return Plan {
            ruling,
            ..undecided
        };
    }
    let verdict = |member: &Member| {
        let own = own_verdict(subject, ruling.decision.as_ref(), member);
        match (own, limit(member)) {
            (Verdict::Selected { .. }, Some(Verdict::Kept(Why::NoPlacement))) => {
                Verdict::Kept(Why::OutsideNamespace)
            }
            (Verdict::Excluded(Why::NotChosenByPolicy), Some(Verdict::Kept(Why::NoPlacement))) => {
                Verdict::Kept(Why::OutsideNamespace)
            }
            (Verdict::Selected { .. }, Some(limit)) if !limit.is_selected() => deselected(
                subject,
                member,
                Why::OutsideNamespace,
                ruling.decision.is_some() || is_by_policy(limit),
            ),
            (Verdict::Excluded(why), Some(limit))
                if !limit.is_selected() && object.metadata.flag(names::ORPHAN) =>
            {
                Verdict::Kept(why)
            }
            (Verdict::Excluded(why), _) => {
                deselected(subject, member, why, ruling.decision.is_some())
            }
            (own, _) => own,
        }
    };
    let members = PerMember::new(world.members, verdict);
    Plan {
        members,
        ruling,
        ..Plan::default()
    }
}

fn is_by_policy(verdict: &Verdict) -> bool {
    verdict.why() == Why::NotChosenByPolicy
}

/// Whether a policy, or the last decision of one, has a say. No other plan depends on how the members are doing.
pub fn is_decided_by_policy(world: &World, subject: &Subject) -> bool {
    subject.object.status.scheduling.is_some() || world.policies.governing(subject.object).is_some()
}

fn rule(
    world: &World,
    subject: &Subject,
    observed: &Observed,
    in_namespace: impl Fn(&Member) -> bool,
) -> Ruling {
    let Subject {
        kind, object, spec, ..
    } = *subject;
    let policy = world.policies.governing(object);
    let previous = object.status.scheduling.as_ref();
    if subject.has_preference {
        return Ruling {
            decision: scheduling::until_preference_acts(previous, spec),
            ..Ruling::default()
        };
    }
    if !is_decided_by_policy(world, subject) {
        return Ruling::default();
    }
    let overriding = world.policies.overriding(object);
    let candidates: Vec<_> = (world.members.iter())
        .map(|member| {
            let name = member.metadata.name.as_str();
            Candidate {
                member,
                in_namespace: in_namespace(member),
                outage: observed.outages.get(name).copied(),
                is_unheard: observed.unheard.contains(name),
                asked_replicas: observed.asked_replicas.get(name).copied(),
                pinned: wanted::pinned_replicas(spec, &overriding, member),
                ready_replicas: ready_replicas(subject, observed, previous, name),
                capacity: observed.capacity.get(name).copied(),
            }
        })
        .collect();
    let places_itself = spec.placement.as_ref().is_some_and(narrows);
    let follows = match policy {
        Some(policy) if !places_itself && !subject.backends.is_empty() => {
            services::followed_members(subject.backends, &scheduling::title(policy))
        }
        _ => BTreeSet::new(),
    };
    let counted = subject
        .autoscaled_from
        .map(|least| with_a_count(spec, least));
    scheduling::decide(&Request {
        object,
        spec: counted.as_ref().unwrap_or(spec),
        target: &kind.target,
        policy,
        previous,
        candidates: &candidates,
        absences: world.absences,
        follows: &follows,
        failover: world.failover,
        answer: observed.answer,
    })
}

/// An autoscaler may never ask for a member's whole share, so there all that it does ask for counts as the share.
fn ready_replicas(
    subject: &Subject,
    observed: &Observed,
    previous: Option<&Decision>,
    member: &str,
) -> Option<i64> {
    let ready = *observed.ready_replicas.get(member)?;
    let has_all = ready > 0
        && observed
            .asked_replicas
            .get(member)
            .is_some_and(|asked| ready >= *asked);
    if !has_all || subject.autoscaled_from.is_none() {
        return Some(ready);
    }
    let share = previous.and_then(|decision| decision.share(member)?.replicas);
    Some(share.unwrap_or(ready))
}

/// The spec with this count, unless it has one.
fn with_a_count(spec: &FederatedSpec, count: i64) -> FederatedSpec {
    let mut spec = spec.clone();
    if let Some(Value::Object(workload)) = spec.template.as_mut().and_then(|it| it.get_mut("spec"))
    {
        workload.entry("replicas").or_insert(count.into());
    }
    spec
}

/// The verdict before the namespace has its say.
fn own_verdict(subject: &Subject, decision: Option<&Decision>, member: &Member) -> Verdict {
    let name = &member.metadata.name;
    let placement = subject.spec.placement.as_ref();
    let has_list = subject.spec.lists_members();
    let selected = |why| Verdict::Selected {
        why,
        replicas: None,
    };
    let verdict = match (
        decision,
        placement.map(|placement| placement.selects(&member.metadata)),
    ) {
        (Some(decision), _) => match decision.share(name) {
            Some(share) => Verdict::Selected {
                why: Why::ChosenByPolicy,
                replicas: share.replicas,
            },
            None if has_list
                && placement.is_some_and(|own| own.selects(&member.metadata) == Some(false)) =>
            {
                Verdict::Excluded(Why::NotListed)
            }
            None => Verdict::Excluded(Why::NotChosenByPolicy),
        },
        (None, Some(Some(true))) => selected(if has_list { Why::Listed } else { Why::Matches }),
        (None, Some(Some(false))) => Verdict::Excluded(if has_list {
            Why::NotListed
        } else {
            Why::DoesNotMatch
        }),
        (None, Some(None)) => Verdict::Excluded(Why::NothingSelected),
        // An object that only follows workloads leaves with them. Otherwise this is how a restored object looks.
        (None, None) if !subject.needed_in.is_empty() && !held_data(subject).is_any() => {
            Verdict::Excluded(Why::NoPlacement)
        }
        (None, None) => Verdict::Kept(Why::NoPlacement),
    };
    if !verdict.is_selected() && !has_list && subject.needed_in.contains(name) {
        selected(Why::Dependency)
    } else {
        verdict
    }
}

fn deselected(subject: &Subject, member: &Member, why: Why, by_policy: bool) -> Verdict {
    // A claim without a list of its own may have come along with a workload, and that is a policy's doing too.
    let was_needed = subject
        .object
        .status
        .entry(&member.metadata.name)
        .is_some_and(|it| !it.needed_by.is_empty());
    let follows = !subject.spec.lists_members() && (was_needed || !subject.needed_in.is_empty());
    let owner = &subject.object.metadata;
    let leaves_with_namespace = matches!(why, Why::OutsideNamespace | Why::NamespaceNotFederated);
    let held = match held_data(subject) {
        HeldData::Claims if data::has_left(subject.object, &member.metadata.name) => HeldData::None,
        held => held,
    };
    let keep = owner.flag(names::KEEP_WHEN_DESELECTED)
        || (leaves_with_namespace && owner.flag(names::ORPHAN))
        || held.is_guarded(owner)
        || ((by_policy || follows) && held.is_any());
    if keep {
        Verdict::Kept(why)
    } else {
        Verdict::Excluded(why)
    }
}

fn held_data(subject: &Subject) -> HeldData {
    HeldData::of_spec(&subject.kind.target, subject.spec)
}

/// Copies go only from members where this very object put them: a restore may bring it back before its namespace.
fn without_namespace(world: &World, subject: &Subject) -> Plan {
    let object = subject.object;
    let verdict = |member: &Member| match object.status.entry(&member.metadata.name) {
        Some(entry) if !entry.has_code(Code::KeptWhenDeselected) => {
            deselected(subject, member, Why::NamespaceNotFederated, false)
        }
        _ => Verdict::Kept(Why::NamespaceNotFederated),
    };
    let name = &object.metadata.namespace;
    let message = format!(
        "namespace {name:?} has no FederatedNamespace; run `kubefedctl federate namespace {name}`"
    );
    Plan {
        members: PerMember::new(world.members, verdict),
        problem: Some(Problem {
            reason: Reason::NamespaceNotFederated,
            message,
        }),
        ruling: Ruling {
            decision: object.status.scheduling.clone(),
            ..Ruling::default()
        },
        ..Plan::default()
    }
}

#[cfg(test)]
pub(super) mod tests;
