//! The input of one apply, made ready for the host.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    annotations::{annotate, lift_annotations},
    hooks::{Hook, Occasion, Timing, timing},
    inventory::{Inventory, Stored, outline},
    merge::merge,
    notes::{Notes, PlacedBy, Turn},
    placement::{Stated, dependencies, for_policies, is_taken_along},
};
use crate::{
    api::{
        Meta, ObjectKey, Resource,
        application::{Application, Memory, Record, Stage},
        decode, kinds, names,
        type_config::FederatedType,
    },
    plan::{
        autoscaling::Following,
        digest,
        scheduling::{Policies, can_follow, mounts_claims},
        waves::{self, Order, Place},
        wrapping::{InputObject, ObjectId, everywhere, labels, same_content},
    },
};

/// All that a release is worked out from.
pub struct Request<'a> {
    pub record: &'a Record,
    pub stated: &'a Stated,
    pub objects: &'a [InputObject],
    /// Those that are enabled, and those that will be.
    pub types: &'a [FederatedType],
    pub inventory: &'a Inventory,
    /// As they are once this apply is done.
    pub policies: &'a Policies,
    pub sees_all_policies: bool,
    /// None if the user may not list them.
    pub members: &'a [Meta],
}

/// The objects of one apply with their labels, waves and placements.
pub struct Release {
    app: Application,
    /// In the order of their turns.
    pub objects: Vec<InputObject>,
    notes: BTreeMap<ObjectId, Notes>,
    /// The objects that are left out, each with the reason.
    pub skipped: Vec<(String, &'static str)>,
    /// What is wrong with objects of the input.
    pub faults: Vec<anyhow::Error>,
    /// Whether some workload mounts claims.
    pub has_claims: bool,
    /// What the record says once all is written.
    pub memory: Memory,
}

impl Release {
    pub fn plan(request: &Request) -> Self {
        let memory = &request.record.memory;
        if memory.stage != Stage::Upgraded {
            let install = Self::on(Occasion::Install, request);
            // The first input, applied again, is no upgrade.
            let is_repeated = || {
                install.memory.deferred_hooks == memory.deferred_hooks
                    && install.changes_nothing(request.inventory)
            };
            if memory.stage == Stage::Installing || is_repeated() {
                return install;
            }
        }
        Self::on(Occasion::Upgrade, request)
    }

    /// What to store. It has no resourceVersion if it is to be created, as a pruned object is that comes back.
    pub fn merge(&self, object: &InputObject, stored: Option<&Value>) -> Result<Value> {
        let notes = self
            .notes
            .get(&object.id())
            .context("it is not part of the release")?;
        merge(&self.app, object, notes, stored)
    }

    pub fn turn(&self, object: &InputObject) -> Turn {
        self.notes
            .get(&object.id())
            .map_or(Turn::Containers, |notes| notes.turn)
    }

    /// Whether an object that has left the input would hold some of it back, as a migration that failed would for ever.
    pub fn would_wait_for(&self, leftover: &Stored) -> bool {
        let Some(Turn::Wave(highest, _)) = self.objects.last().map(|object| self.turn(object))
        else {
            return false;
        };
        leftover.is_federated()
            && Order::of(&leftover.metadata).is_some_and(|order| order.wave < highest)
    }

    /// Whether every object has the content that it is stored with. Moving it, or running a failed hook again, is no
    /// change of that.
    fn changes_nothing(&self, inventory: &Inventory) -> bool {
        self.objects.iter().all(|object| {
            let Some(stored) = inventory.get(object) else {
                return false;
            };
            let mut unfailed = stored.clone();
            unfailed["status"] = Value::Null;
            self.merge(object, Some(&unfailed)).is_ok_and(|merged| {
                if object.is_federated() {
                    merged["spec"]["template"] == stored["spec"]["template"]
                } else {
                    same_content(&merged, stored)
                }
            })
        })
    }

    fn on(occasion: Occasion, request: &Request) -> Self {
        let placement = request.stated.or_remembered(request.record);
        let stage = match occasion {
            Occasion::Install => Stage::Installed,
            Occasion::Upgrade => Stage::Upgraded,
        };
        let mut release = Self {
            app: request.record.app.clone(),
            objects: Vec::new(),
            notes: BTreeMap::new(),
            skipped: Vec::new(),
            faults: Vec::new(),
            has_claims: false,
            memory: Memory {
                placement,
                stage,
                deferred_hooks: String::new(),
                ..request.record.memory.clone()
            },
        };
        for object in request.objects {
            if let Err(fault) = release.take(object.clone(), occasion, request) {
                release.faults.push(fault.context(object.location()));
            }
        }
        let mut objects = std::mem::take(&mut release.objects);
        objects.sort_by_cached_key(|object| release.turn(object));
        release.objects = objects;
        release.place(request);
        release.pair_with_data(request);
        release.order(request.types);
        release
    }

    /// Labels an object and gives it its wave, or leaves it out.
    fn take(
        &mut self,
        mut object: InputObject,
        occasion: Occasion,
        request: &Request,
    ) -> Result<()> {
        let target = target_of(&object, request.types).cloned();
        let manifest = manifest_metadata(&object)?;
        let Timing { wave, hook } = timing(&manifest, occasion).map_err(anyhow::Error::msg)?;
        if let Some(reason) = left_out(hook, occasion, request.inventory.get(&object).is_some()) {
            // A digest of a Secret would let whoever reads the record test guesses.
            if occasion == Occasion::Install && target != Some(kinds::SECRET) {
                self.memory.deferred_hooks =
                    digest::of(&(&self.memory.deferred_hooks, &object.body));
            }
            self.skipped.push((object.location(), reason));
            return Ok(());
        }

        let is_job = target.as_ref().is_some_and(|target| target.is(&kinds::JOB));
        if object.wrapped_as.is_some() {
            lift_annotations(&mut object.body, &manifest);
        }
        if object.is_federated() {
            labels::copy(&mut object.body);
            let wave = (wave != 0).then(|| wave.to_string());
            annotate(&mut object.body, names::WAVE, wave);
        }
        if let Some(target) = &target {
            for annotation in implied_annotations(&object, target, &manifest, hook, request) {
                annotate(&mut object.body, annotation, Some("true".into()));
            }
        }
        json_patch::merge(
            &mut object.body,
            &json!({"metadata": {"labels": self.app.labels()}}),
        );

        let turn = match &target {
            None if object.is_rollout_policy() => Turn::Rollouts,
            None => Turn::Policies,
            Some(target) if !waves::waits(target) => Turn::Containers,
            Some(target) => Turn::Wave(wave, !can_follow(target)),
        };
        let states_its_own =
            object.wrapped_as.is_none() && !object.body["spec"]["placement"].is_null();
        let placed_by = match request.stated {
            Stated::Nothing if !states_its_own => PlacedBy::Default,
            _ => PlacedBy::Statement,
        };
        if object.wrapped_as.is_some() {
            json_patch::merge(&mut object.body, &json!({"spec": {"placement": null}}));
        }
        self.notes.insert(
            object.id(),
            Notes {
                turn,
                hook,
                is_job,
                placed_by,
                beside: None,
            },
        );
        self.objects.push(object);
        Ok(())
    }

    /// Gives a placement to each federated object that has none and is not left to a policy.
    fn place(&mut self, request: &Request) {
        let left = self.left_to_policies(request);
        for object in &mut self.objects {
            let Some(target) = target_of(object, request.types) else {
                continue;
            };
            let stored = request.inventory.get(object);
            let may_have_hidden_policy = !request.sees_all_policies
                && stored.is_some_and(|stored| stored["spec"]["placement"].is_null());
            let is_left =
                left.contains(&(target.to_string(), object.key())) || may_have_hidden_policy;
            let placement = match &self.memory.placement {
                _ if !object.body["spec"]["placement"].is_null() => continue,
                Some(placement) => json!(placement),
                None if is_left => continue,
                None => everywhere(),
            };
            object.body["spec"]["placement"] = placement;
        }
    }

    /// The objects that a policy places, and those that workloads take along; each by its target's kind and its key.
    fn left_to_policies(&self, request: &Request) -> BTreeSet<ObjectId> {
        let federated: Vec<_> = self
            .objects
            .iter()
            .filter_map(|object| Some((object, type_of(object, request.types)?)))
            .collect();
        let id =
            |object: &InputObject, kind: &FederatedType| (kind.target.to_string(), object.key());
        let mut serving_only_others: BTreeSet<_> = federated
            .iter()
            .filter(|(object, _)| request.inventory.get(object).is_some_and(is_taken_along))
            .map(|(object, kind)| id(object, kind))
            .collect();
        let mut left = BTreeSet::new();
        for (object, kind) in federated {
            let policy = request
                .policies
                .governing(&for_policies(kind, &object.body));
            if policy.is_some() {
                left.insert(id(object, kind));
            }
            let takes_along = policy.is_some_and(|policy| policy.spec.propagate_dependencies);
            if !takes_along && serving_only_others.is_empty() {
                continue;
            }
            // The overrides that others have given it stay, and count. An object that cannot be merged is refused later.
            let Ok(merged) = self.merge(object, request.inventory.get(object)) else {
                continue;
            };
            let named = dependencies(kind, &merged, request.members, request.policies);
            serving_only_others.retain(|id| !named.contains(id));
            if takes_along {
                left.extend(named);
            }
        }
        left.extend(serving_only_others);
        left
    }

    /// Tells each object of the workload with claims that is placed as it is. The controller may hear of a new object
    /// first, and could not tell it from a tier that is meant to run elsewhere.
    fn pair_with_data(&mut self, request: &Request) {
        let with_claims = |object: &'_ InputObject| {
            let target = target_of(object, request.types)?;
            let spec = decode(&object.body["spec"]).ok()?;
            (mounts_claims(target, &spec) && !target.is(&kinds::JOB)).then(|| target.to_string())
        };
        let all = self.objects.iter();
        let mut workloads: Vec<_> = all
            .filter_map(|object| Some((object, with_claims(object)?)))
            .collect();
        // One that is new has no data to go by.
        workloads.sort_by_key(|(workload, _)| request.inventory.get(workload).is_none());
        self.has_claims = !workloads.is_empty();
        for object in &self.objects {
            let placement = &object.body["spec"]["placement"];
            let alike = workloads.iter().find(|(workload, _)| {
                workload.key().namespace == object.key().namespace
                    && workload.body["spec"]["placement"] == *placement
            });
            if let Some((workload, kind)) = alike
                && let Some(notes) = self.notes.get_mut(&object.id())
                && matches!(notes.turn, Turn::Wave(..))
                && workload.id() != object.id()
                && !placement.is_null()
                && *placement != everywhere()
            {
                notes.beside = Some(format!("{kind}/{}", workload.key().name));
            }
        }
    }

    /// Tells each object where the lower waves are, so that the controller can make sure that it knows them.
    fn order(&mut self, types: &[FederatedType]) {
        let mut below = BTreeSet::new();
        let mut beside = BTreeSet::new();
        let mut current = i64::MIN;
        for object in &mut self.objects {
            let turn = self.notes.get(&object.id()).map(|notes| notes.turn);
            let (Some(Turn::Wave(wave, _)), Some(target)) = (turn, target_of(object, types)) else {
                continue;
            };
            if wave > current {
                below.append(&mut beside);
                current = wave;
            }
            beside.insert(
                Place {
                    kind: target.to_string(),
                    namespace: object.key().namespace,
                }
                .to_string(),
            );
            let after = Vec::from_iter(below.iter().cloned()).join(",");
            annotate(
                &mut object.body,
                names::AFTER,
                (!after.is_empty()).then_some(after),
            );
        }
    }
}

/// Why a hook is not written at all. One of the other occasion stays once it is there.
fn left_out(hook: Hook, occasion: Occasion, is_stored: bool) -> Option<&'static str> {
    match (hook, occasion) {
        (Hook::Idle, _) => Some("it is a hook that no apply runs"),
        (Hook::OfOtherOccasion, Occasion::Install) if !is_stored => {
            Some("it is a hook for upgrades")
        }
        (Hook::OfOtherOccasion, Occasion::Upgrade) if !is_stored => {
            Some("it is a hook for the first install")
        }
        _ => None,
    }
}

/// The annotations that being part of an application switches on.
fn implied_annotations(
    object: &InputObject,
    target: &Resource,
    manifest: &Meta,
    hook: Hook,
    request: &Request,
) -> Vec<&'static str> {
    let mut implied = Vec::new();
    if target.is(&kinds::AUTOSCALER) && scales_a_part(object, manifest, request) {
        implied.push(names::FOLLOW_WORKLOAD);
    }
    if target.is(&kinds::JOB) && hook != Hook::No {
        implied.push(names::REPLACE);
    }
    implied
}

/// Whether an autoscaler scales a workload of the same input, and does not say itself whether it follows that.
fn scales_a_part(autoscaler: &InputObject, manifest: &Meta, request: &Request) -> bool {
    let Some(following) = Following::of_template(&autoscaler.body["spec"]["template"]) else {
        return false;
    };
    let key = ObjectKey::new(&autoscaler.key().namespace, &following.name);
    let is_its_workload = |object: &InputObject| {
        object.key() == key
            && target_of(object, request.types).is_some_and(|target| following.is_of_type(target))
    };
    manifest.annotation(names::FOLLOW_WORKLOAD).is_none()
        && request.objects.iter().any(is_its_workload)
}

fn type_of<'a>(object: &InputObject, types: &'a [FederatedType]) -> Option<&'a FederatedType> {
    types
        .iter()
        .find(|kind| kind.federated.is(&object.resource))
}

/// The type of a federated object's copies.
fn target_of<'a>(object: &InputObject, types: &'a [FederatedType]) -> Option<&'a Resource> {
    Some(&type_of(object, types)?.target)
}

/// The metadata as its author wrote it. On a federated object, that of the template counts too.
fn manifest_metadata(object: &InputObject) -> Result<Meta> {
    let of_template: Option<Meta> = decode(&object.body["spec"]["template"]["metadata"])?;
    let mut manifest = of_template.unwrap_or_default();
    if object.wrapped_as.is_none() {
        manifest
            .annotations
            .extend(outline(&object.body).metadata.annotations);
    }
    Ok(manifest)
}
