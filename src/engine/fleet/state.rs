//! What [`Fleet`] is made of.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use super::{
    brakes::Brakes, dependencies::Dependencies, kinds::Kinds, policies::PolicyCache,
    policy_status::PolicyStatuses, records::Records, tracked::Tracked, units::Units, waves::Waves,
};
use crate::{
    api::{federated::FederatedObject, member::Member},
    engine::{
        agenda::{Agenda, Item, Turns},
        event::RateLimit,
        key::{Key, Name, keys_of},
        queue::Queue,
        settings::{Mode, Settings},
        sighting::RunningType,
    },
    plan::{World, autoscaling::Following, outage::Absences},
};

pub struct Fleet {
    pub(super) settings: Settings,
    pub(super) kinds: Kinds,
    pub(super) members: Vec<Arc<Member>>,
    pub(super) absences: Absences,
    pub(super) policies: PolicyCache,
    pub(super) objects: BTreeMap<Key, Box<Tracked>>,
    /// Records that were listed before their objects.
    pub(super) early_records: BTreeMap<Key, Records>,
    pub(super) dependencies: Dependencies,
    pub(super) brakes: Brakes,
    pub(super) waves: Waves,
    pub(super) units: Units,
    /// The workloads that restart when a ConfigMap or Secret changes.
    pub(super) restarting: BTreeSet<Key>,
    /// The autoscalers that follow a workload.
    pub(super) autoscalers: BTreeMap<Key, Following>,
    /// The namespaces whose FederatedNamespace was seen to go as an orphan.
    pub(super) orphaned_namespaces: BTreeSet<Name>,
    pub(super) writes: HostWrites,
}

/// What waits to be written to the host.
pub(super) struct HostWrites {
    /// Finalizers and statuses.
    pub queue: Queue,
    pub turns: Turns,
    /// Records and Events, oldest first. They wait for a pause in the other work.
    pub backlog: VecDeque<(Instant, Key)>,
    pub backlog_turns: Turns,
    pub policy_statuses: PolicyStatuses,
    /// When other work last started or ended.
    pub busy_at: Instant,
    /// Apart, so that a flood of ordinary Events leaves room for warnings.
    pub events: RateLimit,
    pub warnings: RateLimit,
}

impl Fleet {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            kinds: Kinds::default(),
            members: Vec::new(),
            absences: Absences::default(),
            policies: PolicyCache::default(),
            objects: BTreeMap::new(),
            early_records: BTreeMap::new(),
            dependencies: Dependencies::default(),
            brakes: Brakes::default(),
            waves: Waves::default(),
            units: Units::default(),
            restarting: BTreeSet::new(),
            autoscalers: BTreeMap::new(),
            orphaned_namespaces: BTreeSet::new(),
            writes: HostWrites {
                queue: Queue::default(),
                turns: Turns::default(),
                backlog: VecDeque::new(),
                backlog_turns: Turns::default(),
                policy_statuses: PolicyStatuses::default(),
                busy_at: now,
                events: RateLimit::new(now),
                warnings: RateLimit::new(now),
            },
        }
    }

    pub fn enabled_types(&self) -> Vec<Arc<RunningType>> {
        self.kinds.enabled()
    }

    pub fn keys(&self, kind: &Name) -> Vec<Key> {
        keys_of(&self.objects, kind, None)
    }

    pub fn has(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    /// The fleet's own key for the same object, so that a thousand members share one.
    pub fn shared(&self, key: Key) -> Key {
        self.objects
            .get_key_value(&key)
            .map_or(key, |(own, _)| own.clone())
    }

    pub(super) fn running_type(&self, key: &Key) -> Option<&Arc<RunningType>> {
        self.kinds.get(&key.kind).map(|kind| &kind.running)
    }

    pub(super) fn object(&self, key: &Key) -> Option<&FederatedObject> {
        self.objects.get(key).map(|tracked| &tracked.object)
    }

    pub(super) fn contents_of(&self, namespace: &str) -> Vec<Key> {
        let kinds = self.kinds.iter().map(|kind| &kind.running);
        let namespaced = kinds.filter(|kind| kind.spec.target.namespaced);
        namespaced
            .flat_map(|kind| keys_of(&self.objects, &kind.name, Some(namespace)))
            .collect()
    }

    pub(super) fn can_plan(&self, kind: &str) -> bool {
        self.kinds.can_plan(kind) && self.policies.is_loaded()
    }

    /// Whether some federated objects have yet to be planned for the first time.
    pub(super) fn is_loading(&self) -> bool {
        self.kinds.are_loading() || !self.policies.is_loaded()
    }

    pub(super) fn world(&self) -> World<'_> {
        World {
            scope: self.settings.config.scope,
            members: &self.members,
            policies: self.policies.current(),
            rollouts: &self.policies.rollouts,
            absences: &self.absences,
            failover: self.settings.mode == Mode::Continuous,
        }
    }

    pub(super) fn replan(&mut self, key: Key, agenda: &mut Agenda) {
        if let Some(tracked) = self.objects.get_mut(&key) {
            tracked.plan_is_stale = true;
            agenda.add(Item::Object(key));
        }
    }

    pub(super) fn replan_where(
        &mut self,
        is_affected: impl Fn(&Tracked) -> bool,
        agenda: &mut Agenda,
    ) {
        for (key, tracked) in self
            .objects
            .iter_mut()
            .filter(|(_, tracked)| is_affected(tracked))
        {
            tracked.plan_is_stale = true;
            agenda.add(Item::Object(key.clone()));
        }
    }
}
