//! What runs in the members, as far as a preview knows: seen there, or else as the host last recorded it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::snapshot::Snapshot;
use crate::{
    api::{
        ObjectKey, Resource,
        code::Code,
        data::ClaimNames,
        federated::{FederatedObject, Share},
        member::Member,
        preference::Preference,
        selector::Placement,
        type_config::FederatedType,
    },
    plan::{
        data::sight::{Reading, SeenClaim, Sight},
        host::Stored,
        planner::{MemberFacts, Observer, Presence},
        removal::replacements::Running,
        scheduling::{Answer, Capacity, Evaluation, Situation, Usage, evaluate_preference},
    },
};

/// What a look at the members found. The default has looked at none.
#[derive(Default)]
pub struct Usages {
    /// By target type and object, then by member. A member that is absent could not be asked.
    pub usage: HashMap<(Resource, ObjectKey), BTreeMap<String, Usage>>,
    pub capacity: BTreeMap<String, Capacity>,
    /// By member, and then by namespace.
    pub claims: BTreeMap<String, BTreeMap<String, Vec<Arc<SeenClaim>>>>,
}

/// That, with the statuses to fall back on.
#[derive(Clone, Copy)]
pub(super) struct Looking<'a> {
    pub snapshot: &'a Snapshot,
    pub usages: &'a Usages,
}

impl<'a> Looking<'a> {
    fn seen(
        self,
        kind: &FederatedType,
        object: &FederatedObject,
    ) -> Option<&'a BTreeMap<String, Usage>> {
        if self.usages.usage.is_empty() {
            return None;
        }
        self.usages
            .usage
            .get(&(kind.target.clone(), object.metadata.key()))
    }

    /// `recorded` is the member's share in the last division.
    fn usage(
        self,
        kind: &FederatedType,
        object: &FederatedObject,
        member: &str,
        recorded: Option<&Share>,
    ) -> Option<Usage> {
        if let Some(seen) = self.seen(kind, object) {
            return seen.get(member).copied();
        }
        let asked = recorded.and_then(|share| share.replicas).unwrap_or(0);
        let all_ready = object.status.ready_replicas >= object.status.replicas;
        Some(Usage {
            asked,
            ready: if all_ready { asked } else { 0 },
            unschedulable: 0,
        })
    }

    pub fn evaluate(
        self,
        preference: &Preference,
        kind: &FederatedType,
        object: &FederatedObject,
    ) -> Evaluation {
        let snapshot = self.snapshot;
        let shares = preference.status.iter().flat_map(|status| &status.clusters);
        let recorded: BTreeMap<_, _> = shares.map(|share| (&share.name, share)).collect();
        let members: Vec<_> = snapshot
            .members
            .iter()
            .map(|member| {
                let name = &member.metadata.name;
                (
                    &**member,
                    self.usage(kind, object, name, recorded.get(name).copied()),
                )
            })
            .collect();
        let of_namespace = snapshot
            .namespace_of(object)
            .and_then(|namespace| namespace.read_spec().ok())
            .map(|spec| spec.placement.unwrap_or_default());
        let assumed = snapshot.partial.then(|| Placement {
            clusters: None,
            cluster_selector: Some(Default::default()),
        });
        evaluate_preference(&Situation {
            preference,
            preferences: &[],
            objects: Some(&[object]),
            namespace: of_namespace.or(assumed).as_ref(),
            members: &members,
            absences: &snapshot.absences,
            delays: Some(&snapshot.config.controller_duration),
            now: snapshot.taken,
        })
    }
}

impl Observer for Looking<'_> {
    fn now(&self) -> Timestamp {
        self.snapshot.taken
    }

    fn facts(&self, stored: Stored, member: &Member) -> MemberFacts<'_> {
        let name = &member.metadata.name;
        let status = &stored.object.status;
        let recorded = status
            .scheduling
            .as_ref()
            .and_then(|decision| decision.share(name));
        let usage = self.usage(stored.kind, stored.object, name, recorded);
        let asked = usage.map(|usage| usage.asked);
        MemberFacts {
            is_ready: member.is_ready(),
            is_unheard: false,
            asked_replicas: asked.filter(|asked| *asked > 0 || status.entry(name).is_some()),
            ready_replicas: usage.map(|usage| usage.ready),
            capacity: self.usages.capacity.get(name),
        }
    }

    /// Unless it was seen, a copy is taken to serve if it has an entry and any replica is ready.
    fn running(&self, stored: Stored, member: &str) -> Running {
        let status = &stored.object.status;
        let entry = status.entry(member);
        match self
            .seen(stored.kind, stored.object)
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
                let ready = status.ready_replicas.unwrap_or(0).min(1);
                Running::Copy {
                    asked: ready,
                    ready,
                }
            }
        }
    }

    fn sight(&self, stored: Stored, member: &Member, names: &ClaimNames) -> Sight {
        let name = &member.metadata.name;
        let listed = self.usages.claims.get(name);
        let in_namespace = listed.and_then(|claims| claims.get(&*stored.key.namespace));
        let claims = in_namespace.into_iter().flatten();
        let entry = stored.object.status.entry(name);
        Sight {
            reading: match listed {
                Some(_) => Reading::Current,
                None if member.lost_since().is_some() => Reading::Down,
                None => Reading::NotAsked,
            },
            claims: claims
                .filter(|claim| names.has(&claim.key.name))
                .cloned()
                .collect(),
            has_copy: Some(entry.is_some_and(|entry| {
                !matches!(entry.status, Code::WaitingForData | Code::CreationFailed)
            })),
        }
    }

    fn presence(&self, _: Stored, _: &str) -> Presence {
        Presence::Unknown { was_written: false }
    }

    fn is_listing(&self, _: &str) -> bool {
        false
    }

    /// A preview asks no scheduler.
    fn answer(&self, _: Stored) -> Option<&Answer> {
        None
    }
}
