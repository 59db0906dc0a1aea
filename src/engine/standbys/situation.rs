//! What the rest of the engine knows that bears on a StandbyPolicy.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use crate::{
    api::{
        ObjectKey,
        moves::{Move, ObjectName},
        standby::StandbyPolicy,
    },
    engine::{fleet::Fleet, member::Members},
    plan::{
        Pause,
        data::{records::Listing, sight::Reading, whereabouts::Whereabouts},
        host::{Host, Stored},
        planner::{Phase, Planner},
        standby::{
            Presence, Side, Situation, Workload, failover_name, governing, only_namespace,
            pass_name, selects,
        },
    },
};

/// What all policies have in common, at one moment.
pub struct Surroundings<'a> {
    host: &'a Host<'static>,
    planner: &'a Planner,
    members: &'a Members,
    /// By their namespaces.
    policies: BTreeMap<&'a str, Vec<&'a StandbyPolicy>>,
    /// Without the passes.
    moves_under_way: Vec<&'a Move>,
    now: Instant,
}

impl<'a> Surroundings<'a> {
    pub fn new(
        fleet: &'a Fleet,
        members: &'a Members,
        all_policies: impl Iterator<Item = &'a StandbyPolicy>,
        now: Instant,
    ) -> Self {
        let mut policies = BTreeMap::<_, Vec<_>>::new();
        for policy in all_policies {
            let namespace = policy.metadata.namespace.as_str();
            policies.entry(namespace).or_default().push(policy);
        }
        let moves = fleet.host().stored_moves().values();
        let under_way = moves.filter(|stored| !stored.is_pass() && stored.phase().is_under_way());
        Self {
            host: fleet.host(),
            planner: fleet.planner(),
            members,
            policies,
            moves_under_way: under_way.collect(),
            now,
        }
    }

    /// `None` while a workload could be missing only because something has yet to load. Its copy would be forgotten.
    pub fn of(&self, policy: &StandbyPolicy) -> Option<Situation<'a>> {
        if !self.has_loaded_for(policy) {
            return None;
        }
        let host = self.host;
        let own = |name: String| {
            let key = ObjectKey::new(&policy.metadata.namespace, &name);
            host.stored_moves().get(&key)
        };
        let mut situation = Situation {
            system_namespace: host.system_namespace(),
            pass: own(pass_name(&policy.metadata)),
            failover: own(failover_name(&policy.metadata)),
            ..Situation::default()
        };
        let mut with_claims = Vec::new();
        for stored in self.selected(policy) {
            if self.planner.phase(stored.id) == Phase::Unplanned {
                return None;
            }
            situation.objects.push(name_of(stored));
            let plan = self.planner.plan(stored.id);
            let data = plan.and_then(|plan| plan.data.as_deref());
            with_claims.extend(data.map(|data| (stored, data)));
        }
        if !with_claims.is_empty() && *host.data_records().listing() != Listing::Listed {
            return None;
        }

        situation.members = self.presences(policy, with_claims.iter().map(|(_, data)| *data));
        for (stored, data) in with_claims {
            let workload = self.workload(policy, stored, data, &situation.members);
            situation.workloads.extend(workload);
        }
        let takes_a_workload = |other: &&Move| {
            let mut workloads = situation.workloads.iter();
            workloads.any(|workload| other.takes(&workload.name))
        };
        let all = self.moves_under_way.iter().copied();
        // A failover overrules a move that is stuck.
        let under_way = all
            .filter(takes_a_workload)
            .max_by_key(|other| other.fails_over());
        situation.under_way = under_way;
        Some(situation)
    }

    fn has_loaded_for(&self, policy: &StandbyPolicy) -> bool {
        let known = || policy.status.iter().flat_map(|status| &status.workloads);
        let mut kinds = self.host.kinds().iter();
        let lacks_a_kind = kinds.any(|kind| {
            known().any(|workload| workload.kind == kind.spec.federated.kind)
                && !self.host.can_plan(&kind.name)
        });
        !self.host.is_loading() && !lacks_a_kind
    }

    fn selected(&self, policy: &StandbyPolicy) -> Vec<Stored<'a>> {
        let host = self.host;
        let system_namespace = host.system_namespace();
        let mut found: Vec<_> = match only_namespace(policy, system_namespace) {
            Some(namespace) => {
                let keys = host.contents_of(&namespace);
                keys.iter().filter_map(|key| host.find(key)).collect()
            }
            None => host.objects().collect(),
        };
        found.retain(|stored| {
            selects(policy, system_namespace, stored.object)
                && host.propagates(*stored)
                && !stored.object.metadata.is_terminating()
        });
        found
    }

    /// Of the members that could be the policy's source or its standby.
    fn presences<'d>(
        &self,
        policy: &StandbyPolicy,
        all_data: impl Iterator<Item = &'d Whereabouts>,
    ) -> BTreeMap<String, Presence> {
        let mut names = BTreeSet::from([policy.spec.cluster.clone()]);
        if let Some(status) = &policy.status {
            names.extend([status.source.clone(), status.standby.clone()]);
        }
        for data in all_data {
            names.extend(data.status.members.union(&data.status.left_behind).cloned());
        }
        let with_presence = |name: String| {
            let member = self.members.get(name.as_str())?;
            let record = member.record();
            let presence = Presence {
                is_ready: member.connection().is_some(),
                pause: Pause::of_member(&record.metadata),
                lost_since: record.lost_since(),
                silent_since: record.silent_since(),
            };
            Some((name, presence))
        };
        names.into_iter().filter_map(with_presence).collect()
    }

    /// `None` before its first start.
    fn workload(
        &self,
        policy: &StandbyPolicy,
        stored: Stored,
        data: &Whereabouts,
        members: &BTreeMap<String, Presence>,
    ) -> Option<Workload> {
        let name = name_of(stored);
        let locations = &self.host.data_records().of(&name)?.spec.locations;
        let system_namespace = self.host.system_namespace();
        let in_reach = [name.namespace.as_str(), system_namespace].into_iter();
        let rivals = in_reach.filter_map(|namespace| self.policies.get(namespace));
        let winner = governing(rivals.flatten().copied(), system_namespace, stored.object);
        let side = |member: &String| (member.clone(), self.side(stored, data, member));
        let generations = locations
            .iter()
            .map(|location| (location.id.clone(), location.generation));
        Some(Workload {
            federated_kind: stored.kind.federated.kind.to_string(),
            arguments: data.arguments.clone(),
            homes: data.status.members.clone(),
            left_behind: data.status.left_behind.clone(),
            failed_over_from: data.status.failed_over_from.clone(),
            generations: generations.collect(),
            pause: Pause::of_object(&stored.object.metadata),
            taken_by: winner
                .map(|winner| winner.metadata.key())
                .filter(|winner| *winner != policy.metadata.key()),
            sides: members.keys().map(side).collect(),
            name,
        })
    }

    fn side(&self, stored: Stored, data: &Whereabouts, member: &str) -> Side {
        let namespace = self.host.namespace_of(stored);
        let placement = namespace.and_then(|namespace| self.planner.plan(namespace.id));
        let ready = self.members.get(member);
        let ready = ready.filter(|member| member.connection().is_some());
        let watch = ready.and_then(|member| member.claims());
        let current = watch.filter(|watch| watch.reading(self.now) == Reading::Current);
        Side {
            has_the_namespace: placement.is_none_or(|plan| plan.selects(member)),
            claims: current.map(|watch| watch.find(&stored.key.namespace, &data.claims)),
        }
    }
}

fn name_of(stored: Stored) -> ObjectName {
    ObjectName {
        kind: stored.key.kind.to_string(),
        namespace: stored.key.namespace.to_string(),
        name: stored.key.name.to_string(),
    }
}
