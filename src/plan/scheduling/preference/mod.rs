//! A ReplicaSchedulingPreference: KubeFed's division, written into its target's placement and overrides.

mod members;
mod rewrite;
mod split;
mod usage;
mod warnings;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::Value;
pub use usage::{Running, Usage};

use super::{case::Flag, handover, workload};
use crate::{
    api::{
        code::Reason,
        condition::Condition,
        config::ControllerDuration,
        federated::{FederatedObject, FederatedSpec},
        member::Member,
        preference::{Preference, PreferenceStatus, SCHEDULED},
        selector::Placement,
        type_config::FederatedType,
    },
    plan::outage::Absences,
};

const TARGET_KINDS: [&str; 3] = [
    "FederatedDeployment",
    "FederatedReplicaSet",
    "FederatedStatefulSet",
];

pub struct Situation<'a> {
    pub preference: &'a Preference,
    /// At least those of its namespace; it may be among them.
    pub preferences: &'a [Preference],
    /// At least its target, if that exists, and else the others of that kind in its namespace.
    /// `None` if the kind is not enabled.
    pub objects: Option<&'a [&'a FederatedObject]>,
    /// The placement of its FederatedNamespace, if there is one.
    pub namespace: Option<&'a Placement>,
    /// Every member, with what its copy runs: `None` if that cannot be told, the default if it has no copy.
    pub members: &'a [(&'a Member, Option<Usage>)],
    pub absences: &'a Absences,
    /// `None` for a single pass, in which no member loses its share for being down.
    pub delays: Option<&'a ControllerDuration>,
    pub now: Timestamp,
}

#[derive(Debug, Default)]
pub struct Evaluation {
    /// The target's whole new spec, if it differs from the stored one.
    pub spec: Option<Value>,
    /// What the new spec replaces, as JSON, for the annotation that keeps it.
    pub replaced: String,
    /// The split, the warnings, and why nothing is written if nothing can be.
    pub status: PreferenceStatus,
    /// The arithmetic, a line at a time.
    pub explanation: Vec<String>,
    /// When a delay ends.
    pub recheck_in: Option<Duration>,
}

/// The preference that drives an object. Of several, the object's namesake wins, then the lower name.
pub fn driving<'a>(
    preferences: impl IntoIterator<Item = &'a Preference>,
    object: &FederatedObject,
) -> Option<&'a Preference> {
    let aimed = preferences.into_iter().filter(|preference| {
        preference.target_name() == object.metadata.name
            && preference.metadata.namespace == object.metadata.namespace
            && preference.spec.target_kind == object.kind
            && TARGET_KINDS.contains(&object.kind.as_str())
    });
    aimed.min_by_key(|preference| {
        (
            preference.metadata.name != object.metadata.name,
            &preference.metadata.name,
        )
    })
}

/// Whether this is an enabled type that preferences can drive.
pub fn can_be_divided(kind: &FederatedType) -> bool {
    kind.enabled && kind.target.group == "apps" && TARGET_KINDS.contains(&&*kind.federated.kind)
}

pub fn evaluate_preference(situation: &Situation) -> Evaluation {
    let preference = situation.preference;
    let previous = preference.status.clone().unwrap_or_default();
    let mut evaluation = Evaluation::default();
    let verdict = match target(situation) {
        Ok(target) => {
            evaluation.status.clusters = previous.clusters;
            schedule(situation, target, &mut evaluation)
        }
        Err(flag) => Err(flag),
    };
    let holds = verdict.is_ok();
    let (Ok(Flag { reason, message }) | Err(Flag { reason, message })) = verdict;
    if !holds {
        evaluation.explanation.push(message.clone());
    }
    let second = Timestamp::from_second(situation.now.as_second()).unwrap_or(situation.now);
    let condition =
        Condition::new(SCHEDULED, holds, reason, message).since(&previous.conditions, second);
    evaluation.status.conditions = vec![condition];
    evaluation.status.observed_generation = preference.metadata.generation;
    evaluation
}

fn target<'a>(situation: &Situation<'a>) -> Result<&'a FederatedObject, Flag> {
    let preference = situation.preference;
    let (kind, name) = (
        preference.spec.target_kind.as_str(),
        preference.target_name(),
    );
    if !TARGET_KINDS.contains(&kind) {
        let message = format!(
            "spec.targetKind is {kind:?}; use one of {}",
            TARGET_KINDS.join(", ")
        );
        return Err(Flag::new(Reason::UnsupportedKind, message));
    }
    let Some(objects) = situation.objects else {
        let plural = kind.trim_start_matches("Federated").to_lowercase();
        return Err(Flag::new(
            Reason::TypeNotEnabled,
            format!("{kind} is not enabled; run `kubefedctl enable {plural}s.apps`"),
        ));
    };
    let neighbours = objects
        .iter()
        .filter(|it| it.kind == kind && it.metadata.namespace == preference.metadata.namespace);
    let Some(target) = neighbours
        .clone()
        .find(|object| object.metadata.name == name)
    else {
        let likeness = |other: &str| strsim::jaro_winkler(name, other);
        let nearest = neighbours
            .map(|it| &it.metadata.name)
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let advice = nearest.map_or(String::new(), |nearest| {
            format!("; did you mean `targetName: {nearest}`?")
        });
        return Err(Flag::new(
            Reason::TargetNotFound,
            format!("no {kind} {name:?} exists in this namespace{advice}"),
        ));
    };
    match driving(situation.preferences.iter().chain([preference]), target)
        .map(|winner| &winner.metadata.name)
    {
        Some(winner) if *winner != preference.metadata.name => Err(Flag::new(
            Reason::TargetTaken,
            format!("the preference {winner:?} drives {kind} {name:?}; delete one of the two"),
        )),
        _ => Ok(target),
    }
}

/// Gives the verdict: an error if nothing may be written.
fn schedule(
    situation: &Situation,
    target: &FederatedObject,
    evaluation: &mut Evaluation,
) -> Result<Flag, Flag> {
    if target.metadata.paused().is_some() || situation.preference.metadata.paused().is_some() {
        return Err(Flag::new(
            Reason::Paused,
            "it or its target is paused, so no replica moves",
        ));
    }
    if target.metadata.is_terminating() {
        return Err(Flag::new(
            Reason::TargetTerminating,
            "its target is being deleted",
        ));
    }
    let total = situation.preference.spec.total_replicas;
    if handover::count(Some(total)) != total {
        return Err(Flag::new(
            Reason::InvalidReplicas,
            format!("spec.totalReplicas is {total}, which is not a count"),
        ));
    }
    let invalid = |error: anyhow::Error| {
        Flag::new(
            Reason::InvalidTarget,
            format!("its target cannot be read: {error}"),
        )
    };
    let spec = target.read_spec().map_err(invalid)?;
    members::require_listed(situation, &spec)?;
    let roles = members::assign(situation, &spec, evaluation)?;
    let mut split = split::divide(situation, &target.metadata.key().to_string(), &roles);
    if workload::takes_its_volumes(&spec) {
        let names = situation
            .members
            .iter()
            .map(|(member, _)| member.metadata.name.as_str());
        split.keep_copies(
            names.filter(|name| {
                written(&spec, name).is_some() || target.status.entry(name).is_some()
            }),
        );
    }

    let counts: BTreeMap<_, _> = split
        .shares
        .iter()
        .map(|it| (it.name.as_str(), it.replicas.unwrap_or(0)))
        .collect();
    if !rewrite::is_written(&spec, &counts) {
        evaluation.spec = Some(rewrite::rewritten(target, &counts).map_err(invalid)?);
        evaluation.replaced = rewrite::replaced(&spec);
    }
    evaluation.status.warnings = warnings::warnings(situation, &spec, &split);
    evaluation.explanation.splice(0..0, split.explain(total));
    let summary: Vec<_> = counts
        .iter()
        .map(|(name, count)| format!("{name} {count}"))
        .collect();
    let verdict = match split.unplaced {
        0 => Flag::new(Reason::Scheduled, summary.join(", ")),
        unplaced => Flag::new(
            Reason::ReplicasUnplaced,
            format!(
                "{}; {unplaced} of {total} have no place",
                summary.join(", ")
            ),
        ),
    };
    evaluation.status.clusters = split.shares;
    Ok(verdict)
}

/// The replicas that the target's spec gives a member, as a preference writes them.
fn written(spec: &FederatedSpec, member: &str) -> Option<i64> {
    spec.placement
        .as_ref()?
        .clusters
        .as_ref()?
        .iter()
        .find(|listed| listed.name == member)?;
    let items = spec
        .overrides
        .iter()
        .flatten()
        .filter(|item| item.cluster_name == member);
    let patch = items
        .flat_map(|item| &item.cluster_overrides)
        .rfind(|patch| patch.path == rewrite::REPLICAS)?;
    patch
        .value
        .as_i64()
        .filter(|_| patch.op != "remove")
        .map(|count| handover::count(Some(count)))
}

/// Whether the spec lists members and gives each its replicas, as after a preference's write.
pub(super) fn has_written(spec: &FederatedSpec) -> bool {
    let listed = spec
        .placement
        .as_ref()
        .and_then(|placement| placement.clusters.as_ref());
    listed.is_some_and(|listed| {
        listed
            .iter()
            .all(|member| written(spec, &member.name).is_some())
    })
}
