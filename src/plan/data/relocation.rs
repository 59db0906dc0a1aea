//! The edits of federated objects that take them from one member to another.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    claims::Classes,
    edit::{Edit, Phase},
    object_name::ObjectName,
};
use crate::{
    api::{
        ObjectKey, Resource,
        federated::{FederatedObject, Patch},
        kinds, names,
    },
    plan::{
        Why,
        held_data::HeldData,
        preview::{Planned, Snapshot},
        scheduling::{dependencies, is_workload},
    },
};

/// A move, as far as the host's objects are concerned. It is stored in the move's record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relocation {
    pub from: String,
    pub to: String,
    /// Those that have claims.
    pub workloads: Vec<ObjectName>,
    pub edits: Vec<Edit>,
}

impl Relocation {
    /// Of what already waits for its data. `None` if nothing does.
    pub fn pending(chosen: &[&Planned], from: Option<&str>) -> Result<Option<Self>> {
        let is_source = |member: &str| from.is_none_or(|from| from == member);
        let mut waiting = chosen.to_vec();
        waiting.retain(|planned| planned.plan.data_sources().any(is_source));
        if waiting.is_empty() {
            return Ok(None);
        }
        let sources = waiting
            .iter()
            .flat_map(|planned| planned.plan.data_sources());
        let destinations = waiting
            .iter()
            .flat_map(|planned| &planned.plan.data)
            .flat_map(|data| &data.status.waiting);
        let to = the_one(destinations.map(String::as_str)).map_err(|all| {
            anyhow!(
                "data is awaited in {all}, and goes to one member at a time; choose it with --to"
            )
        })?;
        Ok(Some(Self {
            from: source(from, sources)?,
            to,
            workloads: waiting.into_iter().map(ObjectName::of).collect(),
            edits: Vec::new(),
        }))
    }

    /// Of a move that `--to` asks for. `None` if all is there already.
    pub fn to(chosen: &[&Planned], from: Option<&str>, to: &str) -> Result<Option<Self>> {
        let mut leaders = chosen.to_vec();
        if chosen.iter().any(|planned| planned.plan.mounts_claims) {
            leaders.retain(|planned| planned.plan.mounts_claims);
        } else {
            leaders.retain(|planned| is_workload(planned.kind, &planned.object));
        }
        ensure!(
            !leaders.is_empty(),
            "no workload is chosen; to move other objects, edit their spec.placement"
        );
        let elsewhere: BTreeSet<_> = leaders
            .iter()
            .flat_map(|leader| homes(leader))
            .filter(|home| *home != to)
            .collect();
        if from.map_or(elsewhere.is_empty(), |from| !elsewhere.contains(from)) {
            let astray = leaders.iter().find(|leader| !homes(leader).contains(to));
            return match astray {
                Some(leader) => bail!(
                    "{} does not run in {}; see `kubefedctl explain`",
                    leader.title(),
                    from.unwrap_or("any member")
                ),
                None => Ok(None),
            };
        }
        let from = source(from, elsewhere.into_iter())?;
        let mut relocation = Self {
            from,
            to: to.to_owned(),
            workloads: Vec::new(),
            edits: Vec::new(),
        };
        for planned in chosen {
            relocation.take(planned).with_context(|| planned.title())?;
        }
        Ok(Some(relocation))
    }

    fn take(&mut self, planned: &Planned) -> Result<()> {
        let plan = &planned.plan;
        let homes = homes(planned);
        let follows = plan
            .members
            .get(&self.from)
            .is_some_and(|verdict| matches!(verdict.why(), Why::Dependency | Why::FollowsWorkload));
        if !homes.contains(self.from.as_str()) || follows {
            return Ok(());
        }
        if homes.contains(self.to.as_str()) {
            ensure!(
                !plan.mounts_claims,
                "it runs in {} already, with data of its own there; take that member out of its placement first",
                self.to
            );
            return Ok(());
        }
        ensure!(
            !plan.has_preference,
            "a ReplicaSchedulingPreference places it; change that instead"
        );
        let last = self.members_of(planned, must_stay(planned));
        let (during, after) = if plan.mounts_claims {
            self.workloads.push(ObjectName::of(planned));
            (Some(last), None)
        } else if is_workload(planned.kind, &planned.object) {
            // It would not find its database in the destination yet.
            (None, Some(last))
        } else {
            (Some(self.members_of(planned, true)), Some(last))
        };
        self.edits.push(Edit {
            during,
            after,
            ..Edit::of(planned)
        });
        Ok(())
    }

    fn members_of(&self, planned: &Planned, keeps_source: bool) -> Vec<String> {
        let mut members =
            listed(planned).unwrap_or_else(|| planned.plan.selected().map(str::to_owned).collect());
        members.retain(|member| {
            *member != self.to
                && (keeps_source || *member != self.from)
                && !planned.plan.waits_for_data(member)
        });
        members.push(self.to.clone());
        members
    }

    /// Overrides the classes that the workloads and their federated claims state, so that later claims get them too.
    pub fn map_classes(&mut self, plans: &[Planned], classes: &Classes) -> Result<()> {
        for workload in self.workloads.clone() {
            let workload = workload.find(plans)?;
            let named = dependencies(&workload.kind.target, &copy_in(workload, &self.to)?);
            let claims = named
                .iter()
                .filter(|(kind, _)| kind.is(&kinds::PERSISTENT_VOLUME_CLAIM));
            let claims = claims.filter_map(|(kind, name)| beside(workload, plans, kind, name));
            for planned in claims.chain([workload]) {
                let overrides = class_overrides(&copy_in(planned, &self.to)?, classes);
                let name = ObjectName::of(planned);
                match self.edits.iter_mut().find(|edit| edit.object == name) {
                    Some(edit) => edit.overrides = overrides,
                    None if overrides.is_empty() => {}
                    None => self.edits.push(Edit {
                        overrides,
                        ..Edit::of(planned)
                    }),
                }
            }
        }
        Ok(())
    }

    /// The host as it will be.
    pub fn applied_to(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        let mut snapshot = snapshot.clone();
        for edit in &self.edits {
            for phase in [Phase::During, Phase::After] {
                patch_in(&mut snapshot, &edit.object, |object| {
                    edit.patch(phase, &self.to, object)
                })?;
            }
        }
        for workload in &self.workloads {
            patch_in(&mut snapshot, workload, |_| Ok(guarding()))?;
        }
        Ok(snapshot)
    }

    /// Refuses a move after which a workload could not run, going by the plans of the host as it will be.
    pub fn check(&self, plans: &[Planned]) -> Result<()> {
        let names: BTreeSet<_> = self
            .edits
            .iter()
            .map(|edit| &edit.object)
            .chain(&self.workloads)
            .collect();
        for planned in plans {
            if names.contains(&ObjectName::of(planned)) {
                check_destination(planned, plans, &self.from, &self.to)
                    .with_context(|| planned.title())?;
            }
        }
        Ok(())
    }
}

/// Refuses an object that could not run in `to`, going by the plans of the host as it will be.
pub(super) fn check_destination(
    planned: &Planned,
    plans: &[Planned],
    from: &str,
    to: &str,
) -> Result<()> {
    ensure!(
        planned.plan.selects(to),
        "it cannot go to {to}, since {}; change that first",
        planned.why(to)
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
    for (kind, name) in dependencies(&planned.kind.target, &copy_in(planned, to)?) {
        let Some(needed) = beside(planned, plans, &kind, &name) else {
            continue;
        };
        ensure!(
            needed.plan.selects(to),
            "it needs the {}, which would not be in {to}, since {}; place that there too, or move the whole --app",
            needed.title(),
            needed.why(to)
        );
        ensure!(
            !HeldData::of_kind(&kind).is_any() || !must_stay(needed) || needed.plan.selects(from),
            "the {} would be deleted in {from}; remove its annotation {}",
            needed.title(),
            names::KEEP_WHEN_DESELECTED
        );
    }
    Ok(())
}

/// The merge patch that keeps a workload from starting anywhere without its data.
pub fn guarding() -> Value {
    json!({"metadata": {"annotations": {names::MOVE_DATA: "true"}}})
}

/// What a member would get of an object, whether or not it is selected.
pub fn copy_in(planned: &Planned, member: &str) -> Result<Value> {
    let record = planned
        .snapshot
        .member(member)
        .with_context(|| format!("{member} is no longer a member"))?;
    Ok(planned.wanted(record).map_err(anyhow::Error::msg)?.object)
}

/// The federated object for something that a workload's Pods name.
pub fn beside<'a>(
    workload: &Planned,
    plans: &'a [Planned<'a>],
    kind: &Resource,
    name: &str,
) -> Option<&'a Planned<'a>> {
    let key = ObjectKey::new(&workload.object.metadata.namespace, name);
    plans
        .iter()
        .find(|planned| planned.kind.target.is(kind) && planned.key() == key)
}

fn patch_in(
    snapshot: &mut Snapshot,
    name: &ObjectName,
    patch: impl Fn(&FederatedObject) -> Result<Value>,
) -> Result<()> {
    let collection = snapshot
        .collections
        .iter_mut()
        .find(|collection| collection.kind.name() == name.kind);
    if let Some(object) = collection.and_then(|collection| collection.objects.get_mut(&name.key()))
    {
        let mut json = json!(object);
        json_patch::merge(&mut json, &patch(object)?);
        *object = serde_json::from_str(&json.to_string())?;
    }
    Ok(())
}

/// The members in which it runs, or has its data.
fn homes<'a>(planned: &'a Planned) -> BTreeSet<&'a str> {
    let plan = &planned.plan;
    let running = plan
        .selected()
        .filter(|member| !plan.waits_for_data(member));
    let with_data = plan.data.iter().flat_map(|data| &data.status.members);
    running.chain(with_data.map(String::as_str)).collect()
}

fn listed(planned: &Planned) -> Option<Vec<String>> {
    let clusters = planned.object.read_spec().ok()?.placement?.clusters?;
    Some(clusters.into_iter().map(|member| member.name).collect())
}

/// Whether taking it out of the source would delete data, or other people's objects.
pub(super) fn must_stay(planned: &Planned) -> bool {
    let held = HeldData::of_kind(&planned.kind.target);
    held.is_any() && !held.is_guarded(&planned.object.metadata)
}

fn source<'a>(
    stated: Option<&'a str>,
    candidates: impl Iterator<Item = &'a str>,
) -> Result<String> {
    match stated {
        Some(member) => Ok(member.to_owned()),
        None => the_one(candidates)
            .map_err(|all| anyhow!("it could leave any of {all}; choose one with --from")),
    }
}

/// The only name, or else all of them in words.
fn the_one<'a>(names: impl Iterator<Item = &'a str>) -> Result<String, String> {
    match Vec::from_iter(BTreeSet::from_iter(names)).as_slice() {
        [only] => Ok((*only).to_owned()),
        all => Err(all.join(", ")),
    }
}

fn class_overrides(copy: &Value, classes: &Classes) -> Vec<Patch> {
    let templates = copy["spec"]["volumeClaimTemplates"]
        .as_array()
        .map_or(0, Vec::len);
    let claims = (0..templates)
        .map(|index| format!("/spec/volumeClaimTemplates/{index}"))
        .chain([String::new()]);
    let overriding = |claim: String| {
        let path = claim + "/spec/storageClassName";
        let value = json!(classes.get(copy.pointer(&path)?.as_str()?)?);
        Some(Patch {
            op: String::new(),
            path,
            value,
        })
    };
    claims.filter_map(overriding).collect()
}
