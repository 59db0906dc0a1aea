//! Why a move would change more than where its objects are.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{
    lookup::{beside_in, copy_in, must_stay},
    together::is_hook,
};
use crate::{
    api::{Resource, code::Code, data::ClaimNames, hook::is_a_task, kinds, names},
    plan::{
        Hold, Verdict, Why,
        doing::has_ended,
        held_data::HeldData,
        preview::Planned,
        scheduling::{dependencies, image_versions, is_workload, pod_spec},
    },
};

/// No refusal yet: in a moment it will be known what the source has.
#[derive(Debug, thiserror::Error)]
#[error("its last change has yet to be acted on; try again in a moment")]
pub struct Unobserved;

/// An update or a hook is under way in the source.
#[derive(Debug, thiserror::Error)]
#[error("{0}; move it once that is over")]
pub struct Changing(pub String);

/// Refuses while the source's copy is not what it is due, for the destination would then start something else.
pub fn check_at_rest(planned: &Planned, from: &str) -> Result<()> {
    let object = &planned.object;
    let Some(source) = planned.snapshot.member(from) else {
        return Ok(());
    };
    if !planned.plan.selects(from) || planned.pause(source).is_some() {
        return Ok(());
    }
    ensure!(object.propagation().is_some(), Unobserved);
    let Some(entry) = object.status.entry(from) else {
        bail!(Unobserved);
    };
    let has_data = planned.plan.data_homes().any(|home| home == from);
    let runs_pods = is_workload(planned.kind, object);
    let is_changing = match entry.status {
        Code::WaitingForWave | Code::WaitingForSettings => true,
        Code::UpdateFailed | Code::UpdateTimedOut => runs_pods,
        // The rollout does not know what the member runs.
        Code::WaitingForRollout => has_data && !planned.kind.target.is(&kinds::JOB),
        _ => false,
    };
    ensure!(
        !is_changing,
        Changing(format!("its copy in {from} is changing: {}", entry.message))
    );
    ensure!(
        entry.failure.is_empty() || matches!(planned.hold(source), Some(Hold::Rollout { .. })),
        "it has failed in {from}, and would count as done after the move; run it again, or delete it"
    );
    ensure!(
        !is_hook(planned.kind, object) || !entry.is_ok() || !entry.finished.is_empty(),
        Changing(format!("this hook is still running in {from}"))
    );
    Ok(())
}

/// The same by the source's live copy, whose Pods may be of two versions.
pub fn check_rolled_out(live: &Value, from: &str) -> Result<()> {
    let status = &live["status"];
    let observed = status["observedGeneration"].as_i64();
    ensure!(
        observed.is_none() || observed >= live["metadata"]["generation"].as_i64(),
        Unobserved
    );
    // Kubernetes leaves out a count of 0.
    let counts_updated = matches!(live["kind"].as_str(), Some("Deployment" | "StatefulSet"));
    let pods = status["replicas"].as_i64().unwrap_or(0);
    let updated = status["updatedReplicas"].as_i64().unwrap_or(0);
    ensure!(
        !counts_updated || updated >= pods,
        Changing(format!(
            "its copy in {from} is changing: {updated} of its {pods} Pods are up to date"
        ))
    );
    Ok(())
}

/// Refuses an object that could not run in `to`, going by the plans of the host as it will be.
pub fn check_destination(planned: &Planned, plans: &[Planned], from: &str, to: &str) -> Result<()> {
    if planned.plan.lacks(to) {
        ensure!(
            !planned.plan.mounts_claims || is_dispensable(planned, plans, from, to),
            "it cannot go to {to}, whose variant lacks it; change that first"
        );
        return Ok(());
    }
    ensure!(
        planned.plan.is_placed_in(to) || is_not_needed_in(planned, to),
        "it cannot go to {to}, since {}; change that first",
        why_not_in(planned, to)
    );
    let mut both = [from, to]
        .into_iter()
        .filter_map(|name| planned.snapshot.member(name));
    if let Some(pause) = both.find_map(|member| planned.pause(member)) {
        bail!(
            "{pause}; run `{}` first",
            pause.command().unwrap_or_default()
        );
    }
    let copy = copy_in(planned, to)?;
    if !copy["metadata"]["annotations"][names::RAN_ELSEWHERE].is_null() {
        return Ok(());
    }
    for (kind, name) in dependencies(&planned.kind.target, &copy) {
        let Some(needed) = beside_in(to, planned, plans, &kind, &name) else {
            continue;
        };
        ensure!(
            needed.plan.is_placed_in(to),
            "it needs the {}, which would not be in {to}, since {}; place that there too, or move the whole --app",
            needed.title(),
            why_not_in(needed, to)
        );
        ensure!(
            !HeldData::of_kind(&kind).is_any()
                || !must_stay(needed)
                || needed.plan.is_placed_in(from)
                || !needed.plan.members.contains_key(from),
            "the {} would be deleted in {from}; remove its annotation {}",
            needed.title(),
            names::KEEP_WHEN_DESELECTED
        );
    }
    Ok(())
}

/// Whether a move can do without a workload with claims: it writes no more in the source, and another takes them along.
pub fn is_dispensable(planned: &Planned, plans: &[Planned], from: &str, to: &str) -> bool {
    let shares_them = |other: &Planned| {
        let both = planned.plan.data.as_ref().zip(other.plan.data.as_ref());
        other.key().namespace == planned.key().namespace
            && !other.plan.lacks(from)
            && !other.plan.lacks(to)
            && both.is_some_and(|(own, its)| own.claims.overlaps(&its.claims))
    };
    let is_over = match planned.object.status.entry(from) {
        Some(entry) => is_a_task(&planned.kind.target) && has_ended(entry),
        None => planned.plan.lacks(from),
    };
    is_over && plans.iter().any(shares_them)
}

/// Refuses a move after which none of its workloads would run.
pub fn check_variant<'a>(moved: impl Iterator<Item = &'a Planned<'a>>, to: &str) -> Result<()> {
    let workloads = moved.filter(|planned| is_workload(planned.kind, &planned.object));
    let (lacking, arriving): (Vec<_>, Vec<_>) =
        workloads.partition(|planned| planned.plan.lacks(to));
    if let (Some(first), None) = (lacking.first(), arriving.first()) {
        bail!(
            "{}: it cannot go to {to}, whose variant lacks it; change that first",
            first.title()
        );
    }
    Ok(())
}

/// An autoscaler goes only where its workload does.
fn is_not_needed_in(planned: &Planned, member: &str) -> bool {
    let follows = |verdict: &Verdict| verdict.why() == Why::FollowsWorkload;
    planned.plan.selects(member) && planned.plan.members.any(follows)
}

/// The Move selects the member all the same, where only a policy stands in the way.
fn why_not_in(planned: &Planned, member: &str) -> String {
    let plan = &planned.plan;
    if !plan.selects(member) {
        return planned.why(member);
    }
    let reason = plan.ruling.left_out.get(member).cloned();
    reason.unwrap_or_else(|| "its placement leaves that member out".to_owned())
}

/// Refuses if the destination's variant or overrides would start other versions on the data, or start them with other claims or
/// Secrets. A mirror of the same images, with pull secrets of its own, is no such change.
pub fn check_overrides(planned: &Planned, plans: &[Planned], from: &str, to: &str) -> Result<()> {
    let target = &planned.kind.target;
    if planned.plan.lacks(to) || (planned.plan.lacks(from) && !planned.plan.mounts_claims) {
        return Ok(());
    }
    let new = copy_in(planned, to)?;
    if !new["metadata"]["annotations"][names::RAN_ELSEWHERE].is_null() {
        return Ok(());
    }
    ensure!(
        !planned.plan.lacks(from),
        "the variant of {from} lacks it, so nothing says what runs on its data; give {from} a variant that has it until the move is over"
    );
    let by = if planned.plan.variation.is_some() {
        "variants, variables or overrides"
    } else {
        "overrides"
    };
    let old = copy_in(planned, from)?;
    let advice = "give both members the same, and change it before or after the move";
    let new_versions = image_versions(target, &new);
    for (container, version) in image_versions(target, &old) {
        if let Some(other) = new_versions.get(&container) {
            ensure!(
                *other == version,
                "{by} give its container {container:?} the image tag {version:?} in {from} and {other:?} in {to}; {advice}"
            );
        }
    }
    let name = planned.copy_key().name;
    ensure!(
        ClaimNames::of(target, &name, &old) == ClaimNames::of(target, &name, &new),
        "{by} give it other claims in {to} than in {from}; give both members the same volumes"
    );
    let secrets = secrets_of(target, &old);
    ensure!(
        secrets == secrets_of(target, &new),
        "{by} give it other Secrets in {to} than in {from}; {advice}"
    );
    let federated = secrets.iter();
    for secret in federated.filter_map(|name| beside_in(to, planned, plans, &kinds::SECRET, name)) {
        ensure!(
            values_of(&copy_in(secret, from)?) == values_of(&copy_in(secret, to)?),
            "the {} has other values in {to} than in {from}; {advice}",
            secret.title()
        );
    }
    Ok(())
}

/// Those that its containers read.
fn secrets_of(target: &Resource, copy: &Value) -> BTreeSet<String> {
    let pod = pod_spec(target, copy).unwrap_or(&Value::Null);
    let for_pulling = pod["imagePullSecrets"].as_array().into_iter().flatten();
    let for_pulling = Vec::from_iter(for_pulling.map(|secret| &secret["name"]));
    let named = dependencies(target, copy).into_iter();
    named
        .filter(|(kind, _)| kind.is(&kinds::SECRET))
        .map(|(_, name)| name)
        .filter(|name| for_pulling.iter().all(|other| *other != name))
        .collect()
}

fn values_of(secret: &Value) -> BTreeMap<&'static str, Value> {
    let fields = ["data", "stringData"];
    fields.map(|field| (field, secret[field].clone())).into()
}
