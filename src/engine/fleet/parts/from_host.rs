//! What the host says.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Instant};

use super::{Fleet, HostNews};
use crate::{
    api::{
        Meta, ObjectKey, Resource, change::Change, error::Error, federated::FederatedObject,
        member::Member, type_config::FederatedType, version::PropagatedVersion,
    },
    engine::{
        agenda::{Agenda, Item},
        member::MemberSync,
        task::{RecordsWritten, TaskId},
    },
    plan::{
        host::PolicyChange,
        key::{Key, Name},
        outage::Absences,
        providers::Outcome,
        rollout::Archive,
        waves::AppKey,
    },
};

impl Fleet {
    /// Brings the revived objects up to date, and returns all that the members have yet to be told.
    pub fn take_news(&mut self, agenda: &mut Agenda) -> HostNews {
        let touched = self.host.revive();
        self.spread(touched, agenda);
        std::mem::take(&mut self.news)
    }

    /// Returns the types that are no longer followed.
    pub fn switch_types(
        &mut self,
        types: BTreeMap<String, FederatedType>,
        agenda: &mut Agenda,
    ) -> Vec<Name> {
        let (stopped, touched) = self.host.switch_types(types);
        self.watches.follow(&self.host, &stopped, agenda);
        for kind in &stopped {
            self.writer.forget_early_records(kind);
        }
        self.spread(touched, agenda);
        // The members forget these types whole.
        self.news
            .gone
            .retain(|gone| !stopped.contains(&gone.key.kind));
        stopped
    }

    /// A member has joined or left.
    pub fn replace_members(&mut self, members: Vec<Arc<Member>>, agenda: &mut Agenda) {
        let touched = self.host.replace_members(members);
        self.spread([touched], agenda);
    }

    /// Only the plans that could come out otherwise are made again. For the rest, it costs this member's copy.
    pub fn member_changed(
        &mut self,
        member: &MemberSync,
        has_reconnected: bool,
        agenda: &mut Agenda,
    ) {
        let touched = self.host.update_member(member.record().clone());
        self.spread(touched, agenda);
        let keys: Vec<_> = self
            .host
            .objects()
            .map(|stored| stored.key.clone())
            .collect();
        for key in keys {
            if has_reconnected {
                self.copy_changed(key, member, true, agenda);
            } else {
                agenda.add(Item::Copy(key, member.name().clone()));
            }
        }
    }

    pub fn follow_absences(&mut self, absences: Absences, agenda: &mut Agenda) {
        let touched = self.host.set_absences(absences);
        self.spread(touched, agenda);
    }

    pub fn observe_policies(&mut self, change: PolicyChange, agenda: &mut Agenda) {
        let touched = self.host.observe_policies(change);
        self.spread(touched, agenda);
    }

    pub fn observe_objects(
        &mut self,
        task: TaskId,
        kind: &Name,
        change: Change<FederatedObject>,
        agenda: &mut Agenda,
    ) {
        if !self.watches.is_watched_by(kind, task) {
            return;
        }
        let is_list = matches!(change, Change::Listed { .. });
        let touched = self.host.observe_objects(kind, change.map(Cow::Owned));
        if !touched.is_empty()
            && let Some(kind) = self.host.kinds().get(kind)
            && let Some(error) = kind.failure()
        {
            tracing::warn!("cannot list {}: {error}", kind.spec.federated);
        }
        self.spread(touched, agenda);
        if is_list {
            self.writer.forget_early_records(kind);
        }
    }

    pub fn observe_records(
        &mut self,
        task: TaskId,
        records: Vec<PropagatedVersion>,
        agenda: &mut Agenda,
    ) {
        let kinds = self.watches.records_listed(task);
        for record in records {
            if let Some(kind) = kinds.iter().find(|kind| record.is_of(&kind.spec))
                && let Some(owner) = record.metadata.owner_references.first()
            {
                let key = Key::new(&kind.name, &record.metadata.namespace, &owner.name);
                self.writer.observe_record(&self.host, key, record);
            }
        }
        let touched = self
            .host
            .records_listed(kinds.iter().map(|kind| &*kind.name));
        self.spread([touched], agenda);
    }

    pub fn waves_listed(
        &mut self,
        task: TaskId,
        app: &AppKey,
        listed: Result<Vec<(Key, Meta)>, Error>,
        agenda: &mut Agenda,
    ) {
        self.wave_checks
            .listed(task, app, listed, &self.host, &mut self.holds, agenda);
        self.schedule_rechecks(agenda);
    }

    pub fn ledgers_read(
        &mut self,
        task: TaskId,
        unit: Option<ObjectKey>,
        archive: Archive,
        agenda: &mut Agenda,
    ) {
        let touched =
            self.rollouts
                .ledgers_read(task, unit, archive, &mut self.host, agenda.now.instant);
        self.spread(touched, agenda);
    }

    pub fn ledger_written(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        stored: Result<Meta, Error>,
        agenda: &mut Agenda,
    ) {
        let touched =
            self.rollouts
                .ledger_written(task, unit, stored, &mut self.host, agenda.now.instant);
        self.spread(touched, agenda);
    }

    pub fn release_listed(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        listed: Result<Vec<(Resource, Meta)>, Error>,
        now: Instant,
    ) {
        self.rollouts
            .release_listed(task, unit, listed, &self.host, now);
    }

    pub fn stuck_pods_replaced(&mut self, task: TaskId) {
        self.rollouts.stuck_pods_replaced(task);
    }

    pub fn provider_answered(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        outcome: Outcome,
        now: Instant,
    ) {
        self.rollouts.provider_answered(task, unit, outcome, now);
    }

    pub fn rollout_reported(
        &mut self,
        task: TaskId,
        unit: &ObjectKey,
        is_stored: bool,
        now: Instant,
    ) {
        self.rollouts.reported(task, unit, is_stored, now);
    }

    pub fn object_written(
        &mut self,
        task: TaskId,
        key: &Key,
        reply: Result<Meta, Error>,
        agenda: &mut Agenda,
    ) {
        let touched = self
            .writer
            .object_written(task, key, reply, &mut self.host, agenda);
        self.spread(touched, agenda);
    }

    pub fn records_written(
        &mut self,
        task: TaskId,
        key: &Key,
        written: RecordsWritten,
        agenda: &mut Agenda,
    ) {
        if let Some(stored) = self.host.find(key) {
            self.writer
                .records_written(task, stored, written, agenda.now.instant);
            self.writer
                .enqueue(&self.host, &self.planner, stored, agenda);
        }
    }

    pub fn policy_statuses_written(&mut self, task: TaskId, all: bool, now: Instant) {
        self.writer.policy_statuses_written(task, all, now);
    }
}
