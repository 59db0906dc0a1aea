//! The input of one apply, made ready for the host.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    hooks::{Occasion, Role, Timing, timing},
    inventory::{Inventory, Stored, outline},
    placement::{Stated, is_taken_along, left_to_policies, named_by},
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

/// These speak to the controller, so they move from a plain manifest to its federated object.
const OUR_ANNOTATIONS: [&str; 9] = [
    names::WAVE,
    names::MOVE_DATA,
    names::RESTART_ON_CHANGE,
    names::FOLLOW_WORKLOAD,
    names::REPLACE,
    names::IGNORE_FIELDS,
    names::KEEP_WHEN_DESELECTED,
    names::ORPHAN,
    names::DELETE_OPTIONS,
];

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
}

pub struct Release {
    pub(super) app: Application,
    /// In the order of their turns.
    pub objects: Vec<InputObject>,
    pub(super) notes: BTreeMap<ObjectId, Notes>,
    /// The objects that are left out, each with the reason.
    pub skipped: Vec<(String, &'static str)>,
    /// What is wrong with objects of the input.
    pub faults: Vec<anyhow::Error>,
    /// What the record says once all is written.
    pub memory: Memory,
}

/// What is known of one object beside its manifest.
pub(super) struct Notes {
    pub turn: Turn,
    pub role: Role,
    pub is_job: bool,
    pub placed_by: PlacedBy,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlacedBy {
    /// Its manifest, or the flags of this apply.
    Statement,
    /// The flags of an earlier apply, a policy, or nothing.
    Default,
}

/// The objects of one turn are all stored before any of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// A new one must learn what runs before that changes.
    Rollouts,
    /// Namespaces and CRDs.
    Containers,
    /// They come before what they place.
    Policies,
    /// With its number, and whether it is past what Pods name.
    Wave(i64, bool),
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

    pub fn turn(&self, object: &InputObject) -> Turn {
        self.notes
            .get(&object.id())
            .map_or(Turn::Containers, |notes| notes.turn)
    }

    /// Whether an object that has left the input would hold some of it back, as a migration that failed would for ever.
    pub fn would_wait_for(&self, leftover: &Stored) -> bool {
        let last = self.objects.last().map(|object| self.turn(object));
        let order = Order::of(&leftover.metadata).filter(|_| leftover.is_federated());
        matches!((last, order), (Some(Turn::Wave(highest, _)), Some(order)) if order.wave < highest)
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
            self.merge(object, Some(&unfailed))
                .is_ok_and(|merged| match object.is_federated() {
                    true => merged["spec"]["template"] == stored["spec"]["template"],
                    false => same_content(&merged, stored),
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
        let Timing { wave, role } = timing(&manifest, occasion).map_err(anyhow::Error::msg)?;
        if let Some(reason) = left_out(role, occasion, request.inventory.get(&object).is_some()) {
            // A digest of a Secret would let whoever reads the record test guesses.
            if occasion == Occasion::Install && target != Some(kinds::SECRET) {
                self.memory.deferred_hooks =
                    digest::of(&(&self.memory.deferred_hooks, &object.body));
            }
            self.skipped.push((object.location(), reason));
            return Ok(());
        }

        let is_job = target.as_ref().is_some_and(|it| it.is(&kinds::JOB));
        if object.wrapped_as.is_some() {
            lift_annotations(&mut object.body, &manifest);
        }
        if object.is_federated() {
            labels::copy(&mut object.body);
            let wave = (wave != 0).then(|| wave.to_string());
            annotate(&mut object.body, names::WAVE, wave);
        }
        if target.as_ref().is_some_and(|it| it.is(&kinds::AUTOSCALER))
            && scales_a_part(&object, &manifest, request)
        {
            annotate(
                &mut object.body,
                names::FOLLOW_WORKLOAD,
                Some("true".into()),
            );
        }
        if let Some(target) = &target
            && manifest.annotation(names::MOVE_DATA).is_none()
            && decode(&object.body["spec"]).is_ok_and(|spec| mounts_claims(target, &spec))
        {
            annotate(&mut object.body, names::MOVE_DATA, Some("true".into()));
        }
        if is_job && role != Role::Ordinary {
            annotate(&mut object.body, names::REPLACE, Some("true".into()));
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
                role,
                is_job,
                placed_by,
            },
        );
        self.objects.push(object);
        Ok(())
    }

    /// Gives a placement to each federated object that has none and is not left to a policy.
    fn place(&mut self, request: &Request) {
        let federated = self
            .objects
            .iter()
            .filter_map(|it| Some((it, target_of(it, request.types)?)));
        let named: BTreeSet<_> = federated.clone().flat_map(named_by).collect();
        let left = left_to_policies(federated, request.policies);
        for object in &mut self.objects {
            let Some(target) = target_of(object, request.types) else {
                continue;
            };
            let id = (target.to_string(), object.key());
            let stored = request.inventory.get(object);
            let may_have_hidden_policy = !request.sees_all_policies
                && stored.is_some_and(|it| it["spec"]["placement"].is_null());
            let serves_only_others = !named.contains(&id) && stored.is_some_and(is_taken_along);
            let is_left = left.contains(&id) || may_have_hidden_policy || serves_only_others;
            let placement = match &self.memory.placement {
                _ if !object.body["spec"]["placement"].is_null() => continue,
                Some(placement) => json!(placement),
                None if is_left => continue,
                None => everywhere(),
            };
            object.body["spec"]["placement"] = placement;
        }
    }

    /// Tells each object where the lower waves are, so that the controller can make sure that it knows them.
    fn order(&mut self, types: &[FederatedType]) {
        let (mut below, mut beside, mut current) = (BTreeSet::new(), BTreeSet::new(), i64::MIN);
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
                Some(after).filter(|it| !it.is_empty()),
            );
        }
    }
}

/// Why a hook is not written at all. One of the other occasion stays once it is there.
fn left_out(role: Role, occasion: Occasion, is_stored: bool) -> Option<&'static str> {
    match (role, occasion) {
        (Role::IdleHook, _) => Some("it is a hook that no apply runs"),
        (Role::OtherHook, Occasion::Install) if !is_stored => Some("it is a hook for upgrades"),
        (Role::OtherHook, Occasion::Upgrade) if !is_stored => {
            Some("it is a hook for the first install")
        }
        _ => None,
    }
}

/// Whether an autoscaler scales a workload of the same input, and does not say itself whether it follows that.
fn scales_a_part(autoscaler: &InputObject, manifest: &Meta, request: &Request) -> bool {
    let Some(following) = Following::of_template(&autoscaler.body["spec"]["template"]) else {
        return false;
    };
    let key = ObjectKey::new(&autoscaler.key().namespace, &following.name);
    let is_its_workload = |it: &InputObject| {
        it.key() == key && target_of(it, request.types).is_some_and(|it| following.is_of_type(it))
    };
    manifest.annotation(names::FOLLOW_WORKLOAD).is_none()
        && request.objects.iter().any(is_its_workload)
}

/// The type of a federated object's copies.
fn target_of<'a>(object: &InputObject, types: &'a [FederatedType]) -> Option<&'a Resource> {
    let kind = types
        .iter()
        .find(|kind| kind.federated.is(&object.resource))?;
    Some(&kind.target)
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

fn lift_annotations(wrapped: &mut Value, manifest: &Meta) {
    for name in OUR_ANNOTATIONS {
        if let Some(value) = manifest.annotation(name) {
            annotate(&mut wrapped["spec"]["template"], name, None);
            annotate(wrapped, name, Some(value.to_owned()));
        }
    }
}

/// Sets or removes an annotation, and leaves no empty map behind, as a server leaves none.
pub(super) fn annotate(object: &mut Value, name: &str, value: Option<String>) {
    json_patch::merge(object, &json!({"metadata": {"annotations": {name: value}}}));
    if object["metadata"]["annotations"] == json!({}) {
        json_patch::merge(object, &json!({"metadata": {"annotations": null}}));
    }
}
