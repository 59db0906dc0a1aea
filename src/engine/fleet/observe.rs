//! Taking in what the host and the members say, and marking the objects that it bears on.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use super::{
    policies::Affected,
    records::Records,
    state::Fleet,
    tracked::{Phase, Tracked},
};
use crate::{
    api::{
        Meta, change::Change, code::Reason, federated::FederatedObject, member::Member, names,
        type_config::FederatedType, version::PropagatedVersion,
    },
    engine::{
        agenda::{Agenda, Item},
        basis::fingerprint,
        input::PolicyChange,
        key::{Key, Name},
        member::MemberSync,
        queue::Urgency,
        sighting::revision,
        task::TaskId,
    },
    plan::{
        Plan, Verdict,
        outage::Absences,
        rollout::Tombstone,
        scheduling::{Answer, selects},
        waves::Order,
    },
};

/// A federated object that is no more.
pub struct Gone {
    pub key: Key,
    /// Whether it was seen to be deleted, and did not just vanish as in a restore.
    pub was_deleted: bool,
}

/// How an object was learned of.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// It is the truth, even if its version went back.
    List,
    Event,
}

impl Fleet {
    /// Returns the types that are no longer followed.
    pub fn switch_types(
        &mut self,
        types: BTreeMap<String, FederatedType>,
        agenda: &mut Agenda,
    ) -> Vec<Name> {
        let stopped = self.kinds.switch_to(types, &self.settings.config, agenda);
        for (key, _) in self
            .objects
            .extract_if(.., |key, _| stopped.contains(&key.kind))
        {
            self.dependencies.set(&key, Vec::new());
            self.restarting.remove(&key);
            self.autoscalers.remove(&key);
            self.waves.set(&key, None, agenda);
        }
        self.early_records
            .retain(|key, _| !stopped.contains(&key.kind));
        self.brakes.forget(|key, _| stopped.contains(&key.kind));
        self.replan_where(|_| true, agenda);
        stopped
    }

    /// A member has joined or left.
    pub fn replace_members(&mut self, members: Vec<Arc<Member>>, agenda: &mut Agenda) {
        let names: BTreeSet<_> = members.iter().map(|it| it.metadata.name.as_str()).collect();
        self.brakes.forget(|_, member| !names.contains(&**member));
        self.members = members;
        self.replan_where(|_| true, agenda);
    }

    /// Only the plans that could come out otherwise are made again. For the rest, it costs this member's copy.
    pub fn member_changed(
        &mut self,
        name: &Name,
        after: Arc<Member>,
        has_reconnected: bool,
        agenda: &mut Agenda,
    ) {
        let Some(record) = self
            .members
            .iter_mut()
            .find(|it| it.metadata.name == **name)
        else {
            return;
        };
        let before = std::mem::replace(record, after.clone());
        for (key, tracked) in &mut self.objects {
            let is_affected = |plan: &Plan| {
                plan.is_affected(self.policies.current(), &tracked.object, &before, &after)
            };
            if tracked.plan().is_some_and(is_affected) {
                tracked.plan_is_stale = true;
                agenda.add(Item::Object(key.clone()));
            } else if has_reconnected {
                tracked.note_change_in(key, name, None, true, agenda);
            } else {
                agenda.add(Item::Copy(key.clone(), name.clone()));
            }
        }
    }

    pub fn follow_absences(&mut self, absences: Absences, agenda: &mut Agenda) {
        if absences != self.absences {
            self.absences = absences;
            let waits = |plan: &Plan| {
                plan.ruling
                    .decision
                    .as_ref()
                    .is_some_and(|it| it.reason == Reason::MemberMissing)
            };
            self.replan_where(|tracked| tracked.plan().is_some_and(waits), agenda);
        }
    }

    /// Says whether it has made the last of what plans are made from known.
    pub fn observe_policies(&mut self, change: PolicyChange, agenda: &mut Agenda) -> bool {
        match self.policies.apply(change) {
            Affected::All => {
                self.look_at_all_units(agenda);
                self.outdate_policy_statuses(agenda);
                self.replan_where(|_| true, agenda);
                return true;
            }
            Affected::Selected(policies) if policies.is_empty() => {}
            Affected::Selected(policies) => {
                self.outdate_policy_statuses(agenda);
                let is_selected = |it: &Tracked| {
                    policies
                        .iter()
                        .any(|(policy, selectors)| selects(policy, selectors, &it.object))
                };
                self.replan_where(is_selected, agenda);
            }
            Affected::Rollouts(news) => self.rollout_policies_changed(news, agenda),
            Affected::Asking => {
                let asks = |it: &Tracked| it.plan().is_some_and(|plan| plan.ruling.ask.is_some());
                for tracked in self.objects.values_mut().filter(|it| asks(it)) {
                    tracked.scheduler = None;
                }
                self.replan_where(asks, agenda);
            }
            Affected::Named(objects) => {
                for (federated_kind, object) in objects {
                    let kinds = self.kinds.iter().map(|kind| &kind.running);
                    let kinds = kinds.filter(|kind| kind.spec.federated.kind == federated_kind);
                    let keys: Vec<_> = kinds
                        .map(|kind| Key::new(&kind.name, &object.namespace, &object.name))
                        .collect();
                    for key in keys {
                        self.replan(key, agenda);
                    }
                }
            }
        }
        false
    }

    /// Returns the objects that are gone, and whether the type's objects have just become known or unknown.
    pub fn observe_objects(
        &mut self,
        task: TaskId,
        kind: &Name,
        change: Change<FederatedObject>,
        agenda: &mut Agenda,
    ) -> (Vec<Gone>, bool) {
        let mut gone = Vec::new();
        if !self.kinds.is_watched_by(kind, task) {
            return (gone, false);
        }
        let key_of = |metadata: &Meta| Key::new(kind, &metadata.namespace, &metadata.name);
        let mut has_loaded = false;
        match change {
            Change::Listed {
                objects,
                unreadable,
            } => {
                has_loaded = self.kinds.listed(kind);
                let mut missing: BTreeSet<_> = self.keys(kind).into_iter().collect();
                missing.retain(|key| !self.object(key).is_some_and(Tombstone::is_ghost));
                self.units.ghosts_are_stale = true;
                for metadata in &unreadable {
                    missing.remove(&key_of(metadata));
                }
                for object in objects {
                    let key = key_of(&object.metadata);
                    missing.remove(&key);
                    gone.extend(self.store(key, object, Source::List, agenda));
                }
                for key in missing {
                    gone.extend(self.forget(key, false, agenda));
                }
                self.early_records.retain(|key, _| key.kind != *kind);
            }
            Change::Applied(object) => {
                gone.extend(self.store(key_of(&object.metadata), object, Source::Event, agenda))
            }
            Change::Deleted(object) => {
                gone.extend(self.forget(key_of(&object.metadata), true, agenda))
            }
            Change::Failed(error) => has_loaded = self.kinds.failed(kind, error),
        }
        if has_loaded {
            self.look_at_all(agenda);
        }
        (gone, has_loaded)
    }

    /// Returns the object of the same name that this one has replaced, if any.
    fn store(
        &mut self,
        key: Key,
        object: FederatedObject,
        source: Source,
        agenda: &mut Agenda,
    ) -> Option<Gone> {
        let key = self.shared(key);
        let new = &object.metadata;
        let is_another = self
            .object(&key)
            .is_some_and(|old| old.metadata.uid != new.uid);
        let replaced = is_another
            .then(|| self.forget(key.clone(), false, agenda))
            .flatten();
        let is_edit = match self.object(&key).map(|old| &old.metadata) {
            Some(old) if old.resource_version == new.resource_version => return None,
            Some(old) if source == Source::Event && revision(new) < revision(old) => return None,
            Some(old) => fingerprint(old) != fingerprint(new),
            None => true,
        };
        let urgency = match source {
            Source::Event if is_edit && new.generation > 1 => Urgency::Edit,
            Source::Event if is_edit => Urgency::New,
            _ => Urgency::Backlog,
        };
        if key.is_of_namespaces() && key.name == key.namespace {
            self.orphaned_namespaces.remove(&key.name);
        }
        if is_edit {
            self.outdate_policy_statuses(agenda);
            self.waves.set(&key, Order::of(new), agenda);
        }
        let tracked = match self.objects.entry(key.clone()) {
            Entry::Occupied(entry) => {
                let tracked = entry.into_mut();
                tracked.object = object;
                tracked
            }
            Entry::Vacant(entry) => {
                let records = self.early_records.remove(&key).unwrap_or_default();
                entry.insert(Box::new(Tracked::new(object, records)))
            }
        };
        tracked.urgency = tracked.urgency.min(urgency);
        tracked.plan_is_stale |=
            is_edit || tracked.plan_reads_status(self.dependencies.takes_any(&key));
        tracked.host_failure = None;
        if is_edit {
            self.follow_autoscaler(&key, agenda);
        }
        agenda.add(Item::Object(key));
        replaced
    }

    pub(super) fn forget(
        &mut self,
        key: Key,
        was_deleted: bool,
        agenda: &mut Agenda,
    ) -> Option<Gone> {
        let tracked = self.objects.remove(&key)?;
        // One that only limits its contents has no finalizer to keep it in sight meanwhile.
        if key.is_of_namespaces()
            && key.name == key.namespace
            && tracked.object.metadata.flag(names::ORPHAN)
        {
            self.orphaned_namespaces.insert(key.name.clone());
        }
        for member in &self.members {
            self.brakes
                .set(&key, &member.metadata.name.as_str().into(), None);
        }
        self.outdate_policy_statuses(agenda);
        self.waves.set(&key, None, agenda);
        self.restarting.remove(&key);
        self.follow_autoscaler(&key, agenda);
        let staging = tracked.plan().and_then(|it| it.staging.as_deref());
        self.staging_changed(staging, &key, agenda);
        self.units.ghosts_are_stale |= staging.is_some();
        self.replan_what_follows(&key, tracked.plan(), Vec::new(), agenda);
        // A pruned object goes ahead of its copies only when an apply is bringing it back.
        let was_deleted = was_deleted && !tracked.object.metadata.flag(names::PRUNED);
        Some(Gone { key, was_deleted })
    }

    pub fn observe_records(
        &mut self,
        task: TaskId,
        records: Vec<PropagatedVersion>,
        agenda: &mut Agenda,
    ) {
        let kinds = self.kinds.records_listed(task);
        for record in records {
            let kind = kinds.iter().find(|kind| record.is_of(&kind.spec));
            let Some((kind, owner)) = kind.zip(record.metadata.owner_references.first()) else {
                continue;
            };
            let key = Key::new(&kind.name, &record.metadata.namespace, &owner.name);
            match self.objects.get_mut(&key) {
                Some(tracked) => tracked.records = Records::stored(record),
                None => drop(self.early_records.insert(key, Records::stored(record))),
            }
        }
        self.units.ghosts_are_stale = true;
        self.look_at_all(agenda);
    }

    /// A member's copy has changed, or has become known or unknown.
    pub fn copy_changed(
        &mut self,
        key: Key,
        name: &Name,
        member: &MemberSync,
        readiness_changed: bool,
        agenda: &mut Agenda,
    ) {
        match self.objects.get_mut(&key) {
            Some(tracked) => {
                tracked.note_change_in(&key, name, Some(member), readiness_changed, agenda)
            }
            None => agenda.add(Item::Copy(key, name.clone())),
        }
    }

    /// Someone else has changed a copy, so its repair goes ahead of any backlog.
    pub fn hurry(&mut self, key: &Key) {
        if let Some(tracked) = self.objects.get_mut(key) {
            tracked.urgency = Urgency::Edit;
        }
    }

    pub fn scheduler_answered(
        &mut self,
        task: TaskId,
        key: Key,
        answer: Answer,
        agenda: &mut Agenda,
    ) {
        let request = self
            .objects
            .get_mut(&key)
            .and_then(|it| it.scheduler.as_mut());
        if request.is_some_and(|request| request.answered(task, answer, agenda.now.instant)) {
            self.replan(key, agenda);
        }
    }

    pub fn wants_capacity(&self) -> bool {
        self.objects.values().any(|tracked| wants_capacity(tracked))
    }

    pub fn capacity_changed(&mut self, agenda: &mut Agenda) {
        self.replan_where(wants_capacity, agenda);
    }

    fn outdate_policy_statuses(&mut self, agenda: &Agenda) {
        self.writes
            .policy_statuses
            .outdate(self.policies.current(), agenda.now.instant);
    }

    fn look_at_all(&self, agenda: &mut Agenda) {
        agenda.objects.extend(self.objects.keys().cloned());
    }
}

fn wants_capacity(tracked: &Tracked) -> bool {
    tracked
        .plan()
        .is_some_and(|plan| plan.ruling.wants_capacity)
}

impl Tracked {
    /// The other members' goals depend on this one's copy only while something is moving.
    fn note_change_in(
        &mut self,
        key: &Key,
        name: &Name,
        member: Option<&MemberSync>,
        readiness_changed: bool,
        agenda: &mut Agenda,
    ) {
        self.outdate_status();
        let is_excluded = self
            .plan()
            .is_some_and(|plan| matches!(plan.members.get(&**name), Some(Verdict::Excluded(_))));
        let is_leaving = matches!(&self.phase, Phase::Propagating(it) if it.is_leaving)
            || (is_excluded && member.is_some_and(|it| it.last_sighting(key).is_some()));
        let must_replan = readiness_changed
            && self
                .planned
                .as_ref()
                .is_some_and(|it| it.follows_readiness());
        self.plan_is_stale |= must_replan;
        agenda.add(match must_replan || (readiness_changed && is_leaving) {
            true => Item::Object(key.clone()),
            false => Item::Copy(key.clone(), name.clone()),
        });
    }
}
