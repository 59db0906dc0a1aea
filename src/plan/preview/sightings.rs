//! What runs in the members, as scheduling needs to know it: seen there, or else as the host last recorded it.

use std::collections::{BTreeMap, HashMap};

use super::Snapshot;
use crate::{
    api::{
        ObjectKey, Resource,
        federated::{FederatedObject, Share},
        preference::Preference,
        type_config::FederatedType,
    },
    plan::{
        Observed,
        outage::Outage,
        removal::replacements::Running,
        scheduling::{Capacity, Evaluation, Situation, Usage, evaluate_preference},
    },
};

#[derive(Default)]
pub struct Sightings {
    /// By target type and object, then by member. A member that is absent could not be asked.
    pub usage: HashMap<(Resource, ObjectKey), BTreeMap<String, Usage>>,
    pub capacity: BTreeMap<String, Capacity>,
}

impl Sightings {
    fn usage(
        &self,
        kind: &FederatedType,
        object: &FederatedObject,
        member: &str,
        recorded: &[Share],
    ) -> Option<Usage> {
        if let Some(seen) = self
            .usage
            .get(&(kind.target.clone(), object.metadata.key()))
        {
            return seen.get(member).copied();
        }
        let asked = recorded
            .iter()
            .find(|share| share.name == member)
            .and_then(|share| share.replicas)
            .unwrap_or(0);
        let all_ready = object.status.ready_replicas >= object.status.replicas;
        Some(Usage {
            asked,
            ready: if all_ready { asked } else { 0 },
            unschedulable: 0,
        })
    }

    /// Unless it was seen, a copy is taken to serve if it has an entry and any replica is ready.
    pub(super) fn running(
        &self,
        kind: &FederatedType,
        object: &FederatedObject,
        member: &str,
    ) -> Running {
        let entry = object.status.entry(member);
        match self
            .usage
            .get(&(kind.target.clone(), object.metadata.key()))
            .map(|seen| seen.get(member))
        {
            Some(None) => Running::Unknown,
            Some(Some(usage)) if usage.asked == 0 && entry.is_none() => Running::Nothing,
            Some(Some(usage)) => Running::Copy {
                asked: usage.asked,
                ready: usage.ready,
            },
            None if entry.is_none_or(|entry| entry.arriving || entry.without_data) => {
                Running::Nothing
            }
            None => {
                let ready = object.status.ready_replicas.unwrap_or(0).min(1);
                Running::Copy {
                    asked: ready,
                    ready,
                }
            }
        }
    }

    pub(super) fn observed<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        kind: &FederatedType,
        object: &FederatedObject,
    ) -> Observed<'a> {
        let recorded = object
            .status
            .scheduling
            .as_ref()
            .map_or(&[][..], |decision| &decision.clusters);
        let capacity = self
            .capacity
            .iter()
            .map(|(member, room)| (member.as_str(), room))
            .collect();
        let mut observed = Observed {
            capacity,
            ..Observed::default()
        };
        for member in &snapshot.members {
            let name = member.metadata.name.as_str();
            if !member.is_ready() {
                observed
                    .outages
                    .insert(name, Outage::of(member, snapshot.taken));
            }
            if let Some(usage) = self.usage(kind, object, name, recorded) {
                observed.ready_replicas.insert(name, usage.ready);
                if usage.asked > 0 || object.status.entry(name).is_some() {
                    observed.asked_replicas.insert(name, usage.asked);
                }
            }
        }
        observed
    }

    pub(super) fn evaluate(
        &self,
        snapshot: &Snapshot,
        preference: &Preference,
        kind: &FederatedType,
        object: &FederatedObject,
    ) -> Evaluation {
        let recorded = preference
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.clusters);
        let members = snapshot.members.iter();
        let members: Vec<_> = members
            .map(|it| (&**it, self.usage(kind, object, &it.metadata.name, recorded)))
            .collect();
        let namespace = snapshot
            .namespace_of(object)
            .and_then(|namespace| namespace.read_spec().ok());
        let assumed = snapshot.partial.then(|| crate::api::selector::Placement {
            clusters: None,
            cluster_selector: Some(Default::default()),
        });
        evaluate_preference(&Situation {
            preference,
            preferences: &[],
            objects: Some(&[object]),
            namespace: namespace
                .map(|spec| spec.placement.unwrap_or_default())
                .or(assumed)
                .as_ref(),
            members: &members,
            absences: &snapshot.absences,
            delays: Some(&snapshot.config.controller_duration),
            now: snapshot.taken,
        })
    }
}
