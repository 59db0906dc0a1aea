//! Which members take part in a preference's division.

use std::time::Duration;

use super::{Evaluation, Situation, Usage, written};
use crate::{
    api::{
        code::Reason, federated::FederatedSpec, member::Member, names, preference::weight_of,
        selector::Placement,
    },
    plan::{
        outage::Outage,
        scheduling::{case::Flag, handover::count},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Open,
    /// It is cordoned, or cannot be seen or written to just now, and keeps this share.
    Frozen(i64),
    /// It is drained or deselected, and gives up this share as the others become ready.
    Leaving(i64),
}

pub(super) struct Role<'a> {
    pub member: &'a Member,
    pub part: Part,
    pub usage: Usage,
    /// What the target last gave it, or else what it runs.
    pub share: i64,
}

impl<'a> Role<'a> {
    pub fn name(&self) -> &'a str {
        &self.member.metadata.name
    }
}

/// Nothing moves while a member that the target lists is only missing.
pub(super) fn require_listed(situation: &Situation, spec: &FederatedSpec) -> Result<(), Flag> {
    let is_member = |name: &str| {
        situation
            .members
            .iter()
            .any(|(member, _)| member.metadata.name == name)
    };
    let has_replicas = |name: &str| written(spec, name).is_some_and(|share| share > 0);
    let listed = spec
        .placement
        .iter()
        .flat_map(|it| it.clusters.iter().flatten());
    let mut holders = listed
        .map(|it| it.name.as_str())
        .filter(|name| has_replicas(name));
    match holders.find(|name| !is_member(name) && situation.absences.awaits(name)) {
        Some(name) => Err(Flag::member_missing(name)),
        None => Ok(()),
    }
}

/// The members that take part, by name; an error if none can be given replicas.
pub(super) fn assign<'a>(
    situation: &Situation<'a>,
    spec: &FederatedSpec,
    evaluation: &mut Evaluation,
) -> Result<Vec<Role<'a>>, Flag> {
    let selectors = selectors(situation, spec)?;
    let (mut roles, mut newcomers, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for &(member, usage) in situation.members {
        let name = &member.metadata.name;
        let recorded = situation
            .preference
            .status
            .iter()
            .flat_map(|it| &it.clusters)
            .find(|it| it.name == *name);
        let share = written(spec, name).or(recorded.map(|share| count(share.replicas)));
        let delay = delay_left(situation, member);
        let running = delay.filter(|left| !left.is_zero());
        evaluation.recheck_in = evaluation.recheck_in.into_iter().chain(running).min();
        let part = if !selectors.iter().all(|selects| selects(member)) {
            let serving = usage.map_or(0, |usage| usage.ready.min(share.unwrap_or(usage.asked)));
            (serving > 0)
                .then_some(Part::Leaving(serving))
                .ok_or("outside the selectors")
        } else if !member.is_ready() {
            share
                .filter(|_| delay != Some(Duration::ZERO))
                .map(Part::Frozen)
                .ok_or("not ready")
        } else if member.metadata.paused().is_some() {
            share.map(Part::Frozen).ok_or("paused")
        } else if member.metadata.flag(names::UNSCHEDULABLE) {
            share
                .or(usage.map(|usage| usage.asked))
                .map(Part::Leaving)
                .ok_or("drained")
        } else if member.metadata.flag(names::CORDONED) {
            share.map(Part::Frozen).ok_or("cordoned")
        } else {
            Ok(share
                .filter(|_| usage.is_none())
                .map_or(Part::Open, Part::Frozen))
        };
        // An edit of the preference counts every ready member at once.
        let serves = usage.is_some_and(|usage| usage.ready > 0);
        let is_early = running.is_some() && share.is_none() && !serves && situation.is_settled();
        let usage = usage.unwrap_or_default();
        match part.map(|part| Role {
            member,
            part,
            usage,
            share: share.unwrap_or(usage.asked),
        }) {
            Ok(role) if is_early && role.part == Part::Open => newcomers.push(role),
            Ok(role) => roles.push(role),
            Err(why) => left_out.push(format!("{name}: {why}")),
        }
    }
    let any_open = |roles: &[Role]| roles.iter().any(|role| role.part == Part::Open);
    if !any_open(&roles) {
        roles.append(&mut newcomers);
    }
    if !any_open(&roles) {
        let why = |role: &Role| {
            if matches!(role.part, Part::Leaving(_)) {
                "drained or deselected"
            } else {
                "paused, cordoned or out of reach"
            }
        };
        left_out.extend(
            roles
                .iter()
                .map(|role| format!("{}: {}", role.name(), why(role))),
        );
        let reasons = if left_out.is_empty() {
            "none has joined".to_owned()
        } else {
            left_out.join("; ")
        };
        return Err(Flag::new(
            Reason::NoEligibleMember,
            format!("no member is eligible, so nothing is written ({reasons})"),
        ));
    }
    let weights = &situation.preference.spec.clusters;
    let is_named = |role: &Role| {
        !matches!(role.part, Part::Leaving(_)) && weight_of(weights, role.name()).is_some()
    };
    if !weights.is_empty() && !roles.iter().any(is_named) {
        let message =
            "spec.clusters names no member that can take replicas, so the last split stands";
        return Err(Flag::new(Reason::NoEligibleMember, message));
    }
    left_out.extend(
        newcomers
            .iter()
            .map(|role| format!("{}: ready for less than availableDelay", role.name())),
    );
    evaluation.explanation.extend(left_out);
    roles.sort_by_key(Role::name);
    Ok(roles)
}

/// What is left of the delay before a member gains or loses its share; `None` while that has not begun.
fn delay_left(situation: &Situation, member: &Member) -> Option<Duration> {
    let delays = situation.delays?;
    if !member.is_ready() {
        return Outage::of(member, situation.now).left_of(delays.unavailable_delay.0);
    }
    let ready_for = situation
        .now
        .duration_since(member.readiness()?.last_transition_time?);
    Some(
        delays
            .available_delay
            .0
            .saturating_sub(ready_for.try_into().unwrap_or_default()),
    )
}

/// The tests that `intersectWithClusterSelector` sets. Lists are ignored, and an absent selector matches nothing.
fn selectors<'a>(
    situation: &Situation<'a>,
    spec: &'a FederatedSpec,
) -> Result<Vec<impl Fn(&Member) -> bool + use<'a>>, Flag> {
    if !situation.preference.spec.intersect_with_cluster_selector {
        return Ok(Vec::new());
    }
    let needs =
        |what: &str| format!("intersectWithClusterSelector needs {what}, so nothing is written");
    let namespace = situation
        .namespace
        .ok_or_else(|| Flag::new(Reason::NamespaceNotFederated, needs("a FederatedNamespace")))?;
    let test = |(owner, placement): (&str, Option<&'a Placement>)| {
        let selector = placement.and_then(|placement| placement.cluster_selector.as_ref());
        let selector = selector.ok_or_else(|| {
            Flag::new(
                Reason::NoEligibleMember,
                needs(&format!("a clusterSelector on the {owner}")),
            )
        })?;
        selector.validate().map_err(|cause| {
            Flag::new(
                Reason::InvalidPlacement,
                format!("the {owner}'s selector: {cause}"),
            )
        })?;
        Ok(move |member: &Member| selector.matches(&member.metadata.labels))
    };
    [
        ("target", spec.placement.as_ref()),
        ("FederatedNamespace", Some(namespace)),
    ]
    .into_iter()
    .map(test)
    .collect()
}

impl Situation<'_> {
    /// Whether the preference's current spec has been acted on.
    pub(super) fn is_settled(&self) -> bool {
        self.preference
            .verdict()
            .is_some_and(|verdict| verdict.holds())
    }
}
