//! Where KubeFed's result is probably not what the preference's author meant.

use std::collections::BTreeSet;

use super::{situation::Situation, split::Split};
use crate::api::{federated::FederatedSpec, member::Member};

pub(super) fn warnings(
    situation: &Situation,
    target: &FederatedSpec,
    split: &Split,
) -> Vec<String> {
    let mut warnings = about_members(situation, target, split);
    warnings.extend(about_numbers(
        situation.preference.spec.total_replicas,
        split,
    ));
    if target.retain_replicas {
        warnings
            .push("the target's retainReplicas has no effect: the preference's counts replace the members' own".into());
    }
    warnings
}

fn about_members(situation: &Situation, target: &FederatedSpec, split: &Split) -> Vec<String> {
    let weights = &situation.preference.spec.clusters;
    let members = || situation.members.iter().map(|(member, _)| *member);
    let joined: BTreeSet<_> = members().map(|member| &member.metadata.name).collect();
    let sharing: BTreeSet<_> = split.shares.iter().map(|share| &share.name).collect();
    let placed = |test: &dyn Fn(&Member) -> bool| {
        let names: Vec<_> = members()
            .filter(|member| sharing.contains(&member.metadata.name) && test(member))
            .map(|member| member.metadata.name.as_str())
            .collect();
        (!names.is_empty()).then(|| names.join(", "))
    };
    let strangers = weights
        .keys()
        .filter(|name| *name != "*" && !joined.contains(name));
    let mut warnings: Vec<_> = strangers
        .map(|name| format!("spec.clusters names {name:?}, which is not a member"))
        .collect();

    if let Some(selector) = target
        .placement
        .as_ref()
        .and_then(|placement| placement.cluster_selector.as_ref())
        && let Some(names) = placed(&|member| !selector.matches(&member.metadata.labels))
    {
        warnings.push(format!(
            "it also places the target in {names}, outside the target's clusterSelector; set intersectWithClusterSelector to stay within that"
        ));
    }
    if let Some(namespace) = situation.namespace
        && let Some(names) = placed(&|member| namespace.selects(&member.metadata) != Some(true))
    {
        warnings.push(format!(
            "the FederatedNamespace does not select {names}, so replicas given there may not run"
        ));
    }
    warnings
}

fn about_numbers(total: i64, split: &Split) -> Vec<String> {
    let mut warnings = Vec::new();
    let minimums: i64 = split.planned.iter().map(|(slot, _)| slot.min).sum();
    if minimums > total {
        warnings.push(format!(
            "the minimums add up to {minimums}, more than the total of {total}, so some are not met"
        ));
    }
    if split.unplaced > 0 {
        warnings.push(format!(
            "{} replicas have no place; raise a weight or a maxReplicas",
            split.unplaced
        ));
    }
    let weights: f64 = split
        .planned
        .iter()
        .map(|(slot, _)| slot.weight as f64)
        .sum();
    let others_kept = split.planned.iter().any(|(_, plan)| plan.kept > 0);
    for (slot, plan) in &split.planned {
        let name = slot.name;
        if slot.min > slot.max {
            warnings.push(format!(
                "for {name}, minReplicas {} is above maxReplicas {}",
                slot.min, slot.max
            ));
        }
        if plan.overflow > 0 {
            warnings.push(format!(
                "{name} is asked for {} more than it can schedule, so the sum may exceed the total",
                plan.overflow
            ));
        }
        let deserves_one = total as f64 * slot.weight as f64 >= weights
            && slot.weight.min(slot.max).min(slot.capacity) > 0;
        if plan.replicas == 0 && deserves_one && others_kept {
            warnings.push(format!(
                "{name} gets no replicas, since the others keep theirs; set rebalance to follow the weights"
            ));
        }
    }
    warnings
}
