//! The way back for a whole host.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Carried, Loss, carry, loss};
use crate::{
    api::{Meta, Resource, federated::FederatedObject},
    plan::{
        self, Observed, Subject,
        preview::{Collection, Sightings, Snapshot},
    },
};

#[derive(Default)]
pub struct WayBack {
    /// In the order in which to make them.
    pub edits: Vec<Edit>,
    /// What each loss concerns.
    pub losses: BTreeMap<Loss, Vec<String>>,
}

pub struct Edit {
    pub resource: Resource,
    /// Of the object as it was planned.
    pub metadata: Meta,
    /// A JSON merge patch.
    pub patch: Value,
    /// Names no value, since that may be a Secret's.
    pub summary: String,
}

impl Edit {
    pub fn title(&self) -> String {
        format!("{} {}", self.resource.kind, self.metadata.key())
    }
}

impl WayBack {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (mut way, world) = (Self::default(), snapshot.world());
        let plans = snapshot.plans(&Sightings::default());
        for planned in plans
            .iter()
            .filter(|planned| !planned.object.metadata.is_terminating())
        {
            match planned.object.read_spec() {
                Ok(spec) => way.add(
                    &planned.kind.federated,
                    &planned.object,
                    carry(&world, &planned.subject(&spec), &planned.plan),
                ),
                Err(error) => way.lose(
                    Loss::NotWritten,
                    &planned.object.kind,
                    &planned.object.metadata,
                    &error.to_string(),
                ),
            }
        }
        for planned in plans
            .iter()
            .filter(|planned| planned.object.metadata.is_terminating())
        {
            let (object, members) = (&planned.object, snapshot.members.iter());
            let holders =
                members.filter(|member| object.status.entry(&member.metadata.name).is_some());
            for member in holders.filter(|member| planned.pause(member).is_some()) {
                let detail = format!("whose deletion from {} is paused", member.metadata.name);
                way.lose(Loss::KeptCopy, &object.kind, &object.metadata, &detail);
            }
        }
        for collection in &snapshot.collections {
            way.add_unplanned(snapshot, collection);
        }
        // What a namespace's policy keeps in its contents must be marked before the namespace gets a list.
        let namespaces = snapshot
            .namespaces()
            .map(|namespaces| &namespaces.kind.federated);
        way.edits
            .sort_by_key(|edit| Some(&edit.resource) == namespaces);
        for preference in &snapshot.preferences {
            loss::of_preference(preference)
                .for_each(|loss| way.lose(loss, &preference.kind, &preference.metadata, ""));
        }
        let propagation = snapshot
            .policies
            .propagation
            .iter()
            .map(|policy| (&policy.kind, &policy.metadata));
        let overrides = snapshot
            .policies
            .overrides
            .iter()
            .map(|policy| (&policy.kind, &policy.metadata));
        let rollouts = snapshot
            .rollouts
            .policies
            .iter()
            .map(|policy| (&policy.kind, &policy.metadata));
        propagation
            .chain(overrides)
            .chain(rollouts)
            .for_each(|(kind, metadata)| way.lose(Loss::Policy, kind, metadata, ""));
        way
    }

    pub fn lose(&mut self, loss: Loss, kind: &str, object: &Meta, detail: &str) {
        let separator = if detail.is_empty() { "" } else { ", " };
        self.losses
            .entry(loss)
            .or_default()
            .push(format!("{kind} {}{separator}{detail}", object.key()));
    }

    fn add(&mut self, resource: &Resource, object: &FederatedObject, carried: Carried) {
        for (loss, detail) in &carried.losses {
            self.lose(*loss, &resource.kind, &object.metadata, detail);
        }
        if let Some(patch) = carried.patch(object) {
            let (resource, metadata) = (resource.clone(), object.metadata.clone());
            self.edits.push(Edit {
                resource,
                metadata,
                patch,
                summary: carried.to_string(),
            });
        }
    }

    /// The objects that are not propagated themselves.
    fn add_unplanned(
        &mut self,
        snapshot: &Snapshot,
        Collection {
            kind,
            objects,
            unlisted,
        }: &Collection,
    ) {
        let (world, needed_in, propagates) =
            (snapshot.world(), BTreeSet::new(), snapshot.propagates(kind));
        if let Some(cause) = unlisted.as_ref().filter(|_| propagates) {
            self.losses
                .entry(Loss::NotWritten)
                .or_default()
                .push(format!("{}: {cause}", kind.federated));
        }
        for (key, object) in objects {
            let only_limits = kind.is_namespaces()
                && key.name == key.namespace
                && !(propagates && plan::is_synced(kind, key, &snapshot.system_namespace));
            if only_limits && let Ok(spec) = object.read_spec() {
                let subject = Subject {
                    backends: &[],
                    autoscaled_from: None,
                    kind,
                    object,
                    spec: &spec,
                    namespace: None,
                    has_preference: false,
                    needed_in: &needed_in,
                };
                self.add(
                    &kind.federated,
                    object,
                    carry(
                        &world,
                        &subject,
                        &plan::plan(&world, &subject, &Observed::default()),
                    ),
                );
            } else if !propagates && object.status.scheduling.is_some() {
                self.lose(
                    Loss::NotWritten,
                    &object.kind,
                    &object.metadata,
                    "a policy placed it, but its type is disabled",
                );
            }
        }
    }
}
