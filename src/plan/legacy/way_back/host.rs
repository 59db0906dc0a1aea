//! The way back for a whole host.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    carried::{Carried, carry},
    loss::{self, Loss},
};
use crate::{
    api::{Meta, Resource, federated::FederatedObject},
    plan::preview::{Collection, Planned, Snapshot, Usages},
};

/// All that a return to KubeFed would change, and lose.
#[derive(Default)]
pub struct WayBack {
    /// In the order in which to make them.
    pub edits: Vec<Edit>,
    /// What each loss concerns.
    pub losses: BTreeMap<Loss, Vec<String>>,
}

/// A change of one object in the host.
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
        let mut way = Self::default();
        let all = snapshot.all_plans(&Usages::default());
        let (plans, limits): (Vec<_>, Vec<_>) = all.into_iter().partition(Planned::is_propagated);
        let (going, staying): (Vec<_>, Vec<_>) = plans
            .iter()
            .partition(|planned| planned.object.metadata.is_terminating());
        for planned in staying {
            let object = &planned.object;
            match object.read_spec() {
                Ok(spec) => {
                    let carried = carry(&planned.world(), &planned.subject(&spec), &planned.plan);
                    way.add(&planned.kind.federated, object, carried);
                }
                Err(error) => way.lose(
                    Loss::NotWritten,
                    &object.kind,
                    &object.metadata,
                    &error.to_string(),
                ),
            }
        }
        for planned in going {
            let object = &planned.object;
            for member in &snapshot.members {
                let name = &member.metadata.name;
                if object.status.entry(name).is_some() && planned.pause(member).is_some() {
                    let detail = format!("whose deletion from {name} is paused");
                    way.lose(Loss::KeptCopy, &object.kind, &object.metadata, &detail);
                }
            }
        }
        for planned in limits {
            let key = planned.key();
            if key.name == key.namespace
                && let Ok(spec) = planned.object.read_spec()
            {
                let carried = carry(&planned.world(), &planned.subject(&spec), &planned.plan);
                way.add(&planned.kind.federated, &planned.object, carried);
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
            for loss in loss::of_preference(preference) {
                way.lose(loss, &preference.kind, &preference.metadata, "");
            }
        }
        for policy in &snapshot.policies.propagation {
            way.lose(Loss::Policy, &policy.kind, &policy.metadata, "");
        }
        for policy in &snapshot.policies.overrides {
            way.lose(Loss::Policy, &policy.kind, &policy.metadata, "");
        }
        for policy in &snapshot.rollouts.policies {
            way.lose(Loss::Policy, &policy.kind, &policy.metadata, "");
        }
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
            self.edits.push(Edit {
                resource: resource.clone(),
                metadata: object.metadata.clone(),
                patch,
                summary: carried.to_string(),
            });
        }
    }

    /// The objects that are not propagated themselves.
    fn add_unplanned(&mut self, snapshot: &Snapshot, collection: &Collection) {
        let Collection {
            kind,
            objects,
            unlisted,
        } = collection;
        let propagates = snapshot.propagates(kind);
        if propagates && let Some(cause) = unlisted {
            self.losses
                .entry(Loss::NotWritten)
                .or_default()
                .push(format!("{}: {cause}", kind.federated));
        }
        for (key, object) in objects {
            let only_limits = kind.is_namespaces() && key.name == key.namespace;
            if !only_limits && !propagates && object.status.scheduling.is_some() {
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
