//! The way back for one federated object.

use std::{collections::BTreeSet, fmt};

use serde_json::{Value, json};

use super::{
    flatten,
    loss::{self, Loss},
};
use crate::{
    api::{
        federated::{FederatedObject, FederatedSpec, Patch},
        member::Member,
        names,
        selector::Placement,
    },
    plan::{Plan, Subject, Verdict, Why, World},
};

/// What to change in one federated object.
#[derive(Debug, Default, PartialEq)]
pub struct Carried {
    /// The new `spec.placement.clusters`.
    pub members: Option<Vec<String>>,
    /// The whole new `clusterOverrides` of each member for which they change.
    pub overrides: Vec<(String, Vec<Patch>)>,
    /// Whether it must be told to keep copies that so far only a policy's rules keep.
    pub keep: bool,
    /// Whether its variants go, now that the members and the overrides say the same.
    pub drops_variants: bool,
    /// Whether KubeFed must be told to leave the count to the members, as this controller does unasked.
    pub retains_replicas: bool,
    /// Each with a detail, which may be empty.
    pub losses: Vec<(Loss, String)>,
}

pub fn carry(world: &World, subject: &Subject, plan: &Plan) -> Carried {
    let Subject { object, spec, .. } = *subject;
    let mut carried = Carried {
        losses: loss::of_object(subject, plan),
        ..Carried::default()
    };
    // Its plan has both members, and a list of them would let KubeFed start it in each.
    if loss::is_placed_apart_from_its_data(plan) {
        carried.losses.push((Loss::DataElsewhere, String::new()));
        return carried;
    }
    for (member, verdict) in plan.members.iter() {
        if let Verdict::Kept(why) = verdict
            && object.status.entry(member).is_some()
        {
            let cause = plan
                .problem
                .as_ref()
                .map_or_else(|| why.to_string(), |problem| problem.message.clone());
            carried
                .losses
                .push((Loss::KeptCopy, format!("in {member}: {cause}")));
            carried.keep |=
                plan.problem.is_none() && !object.metadata.flag(names::KEEP_WHEN_DESELECTED);
        }
    }
    for member in world.members {
        let name = &member.metadata.name;
        if !plan.selects(name) {
            continue;
        }
        carried.retains_replicas |= leaves_the_count(world, subject, plan, member);
        match flatten::overrides(world, subject, plan, member) {
            Ok(None) => {}
            Ok(Some(patches)) => carried.overrides.push((name.clone(), patches)),
            Err(cause) => carried
                .losses
                .push((Loss::NotWritten, format!("for {name}: {cause}"))),
        }
    }
    if carried
        .losses
        .iter()
        .any(|(loss, _)| *loss == Loss::NotWritten)
    {
        // Half of it would change what a policy divides among the rest.
        carried.overrides.clear();
    } else if plan.problem.is_none() {
        carried.members = members(world, subject, plan);
        carried.drops_variants = !spec.variants.is_empty();
    } else if plan.variation.is_some() {
        let cause = "it cannot be placed, so its variants and variables are not written out";
        carried.losses.push((Loss::NotWritten, cause.to_owned()));
    }
    let own = spec
        .overrides
        .iter()
        .flatten()
        .flat_map(|entry| &entry.cluster_overrides);
    let mut patches = own.chain(carried.overrides.iter().flat_map(|(_, patches)| patches));
    if let Some(patch) = patches.find(|patch| loss::needs_missing_map(spec, patch)) {
        carried.losses.push((Loss::MissingMap, patch.path.clone()));
    }
    carried
}

/// Whether an autoscaler follows the workload in that member, or its manifest has no count.
fn leaves_the_count(world: &World, subject: &Subject, plan: &Plan, member: &Member) -> bool {
    let note = subject.object.metadata.annotation(names::UNSTATED_REPLICAS);
    if subject.spec.retain_replicas || (note.is_none() && !plan.is_autoscaled) {
        return false;
    }
    let wanted = plan.wanted(world, subject, member);
    wanted.is_ok_and(|wanted| wanted.scaler.is_some())
}

/// The list to write, if a policy, a workload or a variant chose the members, and the object's own list does not say the same.
fn members(world: &World, subject: &Subject, plan: &Plan) -> Option<Vec<String>> {
    // A member without overrides would get the bare template.
    let is_chosen = plan.variation.is_some()
        || plan.ruling.decision.is_some()
        || plan
            .members
            .values()
            .any(|verdict| verdict.why() == Why::Dependency);
    let selected: Vec<_> = plan
        .members
        .keys()
        .filter(|member| plan.selects(member))
        .cloned()
        .collect();
    let has_list = subject.spec.lists_members();
    let says_the_same = || {
        let object = without_decision(subject.object);
        let needed_in = BTreeSet::new();
        let spec = FederatedSpec {
            variants: Vec::new(),
            ..subject.spec.clone()
        };
        let alone = Subject {
            object: &object,
            spec: &spec,
            needed_in: &needed_in,
            ..*subject
        };
        let without_policies = World {
            policies: &Default::default(),
            ..*world
        };
        let own = crate::plan::plan(&without_policies, &alone, &Default::default());
        plan.members
            .keys()
            .all(|member| own.selects(member) == plan.selects(member))
    };
    (is_chosen && !(has_list && says_the_same())).then_some(selected)
}

fn without_decision(object: &FederatedObject) -> FederatedObject {
    let mut object = object.clone();
    object.status.scheduling = None;
    object
}

impl Carried {
    /// The JSON merge patch of the object, if anything changes. Other members' overrides stay as they are stored.
    pub fn patch(&self, object: &FederatedObject) -> Option<Value> {
        let mut patch = Value::Null;
        if self.keep {
            patch["metadata"]["annotations"][names::KEEP_WHEN_DESELECTED] = json!("true");
        }
        if let Some(members) = &self.members {
            patch["spec"]["placement"] = json!(Placement::named(members));
        }
        if self.drops_variants {
            patch["spec"]["variants"] = Value::Null;
        }
        if self.retains_replicas {
            patch["spec"]["retainReplicas"] = json!(true);
        }
        if !self.overrides.is_empty() {
            let stored: Value = object
                .spec
                .as_ref()
                .and_then(|spec| serde_json::from_str(spec.get()).ok())
                .unwrap_or_default();
            let mut entries = stored["overrides"].as_array().cloned().unwrap_or_default();
            for (member, patches) in &self.overrides {
                match entries
                    .iter_mut()
                    .find(|entry| entry["clusterName"] == *member)
                {
                    Some(entry) => entry["clusterOverrides"] = json!(patches),
                    None => {
                        entries.push(json!({"clusterName": member, "clusterOverrides": patches}))
                    }
                }
            }
            patch["spec"]["overrides"] = entries.into();
        }
        Some(patch).filter(|patch| !patch.is_null())
    }
}

impl fmt::Display for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let overridden: Vec<_> = self
            .overrides
            .iter()
            .map(|(member, _)| member.as_str())
            .collect();
        let parts = [
            self.members
                .as_ref()
                .map(|members| format!("placement [{}]", members.join(", "))),
            (!overridden.is_empty()).then(|| format!("overrides for {}", overridden.join(", "))),
            self.drops_variants.then(|| "no variants".to_owned()),
            self.retains_replicas.then(|| "retainReplicas".to_owned()),
            self.keep
                .then(|| format!("annotation {}", names::KEEP_WHEN_DESELECTED)),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}
