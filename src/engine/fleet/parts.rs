//! [`Fleet`]: hands each piece of news to the part that it is for, and what that touches to all the others.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    marking::{self, Marking},
    moves,
    observer::Watching,
    rollouts::{Rollouts, Scene},
    schedulers::Schedulers,
    summary::{self, ATTEMPTS, Counts, Summary},
    visits,
    watches::Watches,
    wave_checks::WaveChecks,
    writer::{HostWriter, Reports},
};
use crate::{
    api::{
        Meta, ObjectKey, change::Change, data::DataRecord, error::Error,
        federated::FederatedObject, member::Member, moves::Move, type_config::FederatedType,
        version::PropagatedVersion,
    },
    engine::{
        agenda::{Agenda, Effect, Item},
        goal::{DueVisit, Goal, Owner},
        member::{ClaimNews, MemberSync, Members},
        running_type::RunningType,
        settings::{Mode, Settings},
        task::{RecordsWritten, TaskId},
        time::PATIENCE,
        visit::{Visit, VisitResult},
    },
    plan::{
        Verdict,
        holds::{History, Holds, Known, Recheck},
        host::{Gone, Host, PolicyChange, Stored, Terms, Touched},
        ids::{ObjectId, ObjectMap},
        key::{Key, Name},
        outage::Absences,
        planner::{ObjectPlan, Phase, Planner, Purpose, Step},
        rollout::Archive,
        scheduling::Answer,
        waves::AppKey,
    },
};

const PROBES_PER_CAPACITY: u32 = 3;
/// So that the date has surely passed the end of a delay when its timer fires.
const MARGIN: Duration = Duration::from_millis(10);

/// The host's side of the engine.
pub struct Fleet {
    settings: Settings,
    host: Host<'static>,
    planner: Planner,
    holds: Holds,
    rollouts: Rollouts,
    writer: HostWriter,

    watches: Watches,
    schedulers: Schedulers,
    wave_checks: WaveChecks,
    marking: Marking,
    /// The members whose claims are to be listed again before anything is planned.
    doubted: BTreeSet<Name>,
    /// When time alone may change a plan.
    expiries: ObjectMap<Instant>,
    /// What the members have yet to be told.
    news: HostNews,
}

/// What changes of the host mean for the copies that the members know of.
#[derive(Default)]
pub struct HostNews {
    pub gone: Vec<Gone>,
    /// Whether more of the host has become known, so that a copy may be known to have no owner.
    pub has_loaded: bool,
}

/// What is known.
impl Fleet {
    pub fn host(&self) -> &Host<'static> {
        &self.host
    }

    pub fn running_types(&self) -> impl Iterator<Item = &Arc<RunningType>> {
        self.watches.kinds()
    }

    pub fn enabled_types(&self) -> Vec<Arc<RunningType>> {
        let enabled = self.running_types().filter(|kind| kind.spec.enabled);
        enabled.cloned().collect()
    }

    /// The host's own key for the same object, so that a thousand members share one.
    pub fn shared(&self, key: Key) -> Key {
        self.host
            .find(&key)
            .map_or(key, |stored| stored.key.clone())
    }

    pub fn wants_capacity(&self) -> bool {
        self.planner.wants_capacity()
    }

    /// Whether all that is known has reached the host.
    pub fn is_stored(&self) -> bool {
        self.writer.is_stored()
    }

    /// Whether waiting longer would change nothing.
    pub fn is_settled(&self, members: &Members) -> bool {
        let is_settled = |stored| summary::is_settled(self.reports(members), &self.writer, stored);
        !self.host.is_loading()
            && self.writer.is_settled(&self.host)
            && self.rollouts.are_settled(ATTEMPTS)
            && self.wave_checks.are_settled(ATTEMPTS)
            && self.marking.is_settled(ATTEMPTS)
            && members.values().all(|member| member.is_settled(ATTEMPTS))
            && self.host.objects().all(is_settled)
    }

    pub fn summary(&self, members: &Members, copies: Counts) -> Summary {
        Summary::of(self.reports(members), &self.writer, copies)
    }

    /// What the fleet has yet to do for the phase that a Move is in.
    pub fn awaited_by(&self, one: &Move, members: &Members) -> Option<String> {
        moves::awaited_by(one, self.reports(members))
    }

    /// When a write that waits for a pause, or a rollout's step, is next due.
    pub fn next_due(&self, is_stopping: bool) -> Option<Instant> {
        let write = self.writer.next_due(&self.host, is_stopping);
        if is_stopping {
            return write;
        }
        write.into_iter().chain(self.rollouts.next_due()).min()
    }

    fn reports<'a>(&'a self, members: &'a Members) -> Reports<'a> {
        Reports {
            host: &self.host,
            planner: &self.planner,
            holds: &self.holds,
            watches: &self.watches,
            members,
        }
    }
}

/// What the host says.
impl Fleet {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            host: Host::new(Terms {
                config: settings.config.clone(),
                system_namespace: settings.system_namespace.clone(),
                failover: settings.mode == Mode::Continuous,
                is_partial: false,
            }),
            settings,
            planner: Planner::new(Purpose::Act),
            holds: Holds::default(),
            rollouts: Rollouts::default(),
            writer: HostWriter::new(now),
            watches: Watches::default(),
            schedulers: Schedulers::default(),
            wave_checks: WaveChecks::default(),
            marking: Marking::default(),
            doubted: BTreeSet::new(),
            expiries: ObjectMap::default(),
            news: HostNews::default(),
        }
    }

    /// Tells every part what a change of the host has touched.
    fn spread(&mut self, touched: impl IntoIterator<Item = Touched>, agenda: &mut Agenda) {
        for touched in touched {
            self.spread_one(touched, agenda);
        }
        self.schedule_rechecks(agenda);
    }

    fn spread_one(&mut self, touched: Touched, agenda: &mut Agenda) {
        let host = &self.host;
        let now = agenda.now.instant;
        self.rollouts.follow(host, &self.planner, &touched, now);
        self.schedulers.follow(host, &self.planner, &touched);
        self.planner.follow(host, &touched);
        self.holds.follow(host, &touched);
        self.writer.follow(host, &touched, now);
        match touched {
            Touched::Edited(id, _) => {
                if let Some(stored) = host.get(id) {
                    self.wave_checks.edited(stored.key, &mut self.holds);
                }
            }
            Touched::Status(id) => agenda
                .objects
                .extend(host.get(id).map(|stored| stored.key.clone())),
            Touched::Gone(gone) => {
                self.expiries.remove(gone.id);
                self.marking.ask_for_sweep();
                self.news.gone.push(gone);
            }
            Touched::Listing | Touched::AllRules => {
                self.news.has_loaded = true;
                agenda
                    .objects
                    .extend(host.objects().map(|stored| stored.key.clone()));
            }
            _ => {}
        }
    }

    fn schedule_rechecks(&mut self, agenda: &mut Agenda) {
        for recheck in self.holds.take_rechecks() {
            match recheck {
                Recheck::Object(key) => agenda.add(Item::Object(key)),
                Recheck::Copy(key, member) => agenda.add(Item::Copy(key, member)),
                Recheck::CopyAt(date, key, member) => {
                    let left = Duration::try_from(date.duration_since(agenda.now.date));
                    let time = agenda.now.instant + left.unwrap_or_default() + MARGIN;
                    agenda.add_at(time, Item::Copy(key, member));
                }
            }
        }
    }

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

/// What the members and the schedulers say.
impl Fleet {
    /// A member's copy has changed, or has become known or unknown. The other members' goals depend on it only while
    /// something is moving.
    pub fn copy_changed(
        &mut self,
        key: Key,
        member: &MemberSync,
        readiness_changed: bool,
        agenda: &mut Agenda,
    ) {
        let name = member.name();
        if let Some(stored) = self.host.find(&key) {
            self.writer.outdate_status(stored.id);
            let plan = self.planner.plan(stored.id);
            if let Some(data) = plan.and_then(|plan| plan.data.as_ref())
                && data.had_copy(name) != member.has_copy(&key)
            {
                // The claims that a copy made before it went may have yet to be heard of.
                let lacks_claims = (member.claims())
                    .is_some_and(|watch| watch.find(&key.namespace, &data.claims).is_empty());
                if lacks_claims && data.had_copy(name) == Some(true) {
                    self.doubted.insert(name.clone());
                }
                self.planner.outdate(stored);
            }
            if readiness_changed && let Some(plan) = self.planner.plan(stored.id) {
                let is_excluded = matches!(plan.members.get(name), Some(Verdict::Excluded(_)));
                let is_leaving = self.holds.is_leaving(stored.id)
                    || (is_excluded && member.last_seen(&key).is_some());
                if plan.follows_readiness() {
                    self.planner.outdate(stored);
                } else if is_leaving {
                    agenda.add(Item::Object(key.clone()));
                }
            }
        }
        agenda.add(Item::Copy(key, name.clone()));
    }

    /// Someone else has changed a copy, so its repair goes ahead of any backlog.
    pub fn hurry(&mut self, key: &Key) {
        if let Some(stored) = self.host.find(key) {
            self.writer.hurry(stored.id);
        }
    }

    /// `is_repeated` says whether the visit before it ended with the same code.
    pub fn visited(
        &mut self,
        key: &Key,
        member: &Name,
        result: &VisitResult,
        is_repeated: bool,
        agenda: &mut Agenda,
    ) {
        self.writer.note_work(agenda.now.instant);
        self.writer
            .visited(&self.host, key, member, result, is_repeated);
        for workload in self.planner.restarted_by(key) {
            agenda.add(Item::Copy(workload.clone(), member.clone()));
        }
    }

    pub fn capacity_changed(&mut self) {
        self.planner.capacity_changed(&self.host);
    }

    pub fn scheduler_answered(&mut self, task: TaskId, key: &Key, answer: Answer, now: Instant) {
        if let Some(stored) = self.host.find(key)
            && self.schedulers.answered(stored.id, task, answer, now)
        {
            self.planner.outdate(stored);
        }
    }
}

/// What is heard of data.
impl Fleet {
    pub fn claims_changed(&mut self, news: ClaimNews) {
        self.marking.ask_for_sweep();
        match news {
            ClaimNews::All => self.planner.all_claims_changed(&self.host),
            ClaimNews::One(claim) => {
                (self.planner).claims_changed(&self.host, &claim.namespace, |claims| {
                    claims.has(&claim.name)
                });
            }
        }
    }

    pub fn observe_data_records(
        &mut self,
        change: Option<Change<DataRecord>>,
        agenda: &mut Agenda,
    ) {
        self.marking.ask_for_sweep();
        let records = self.host.data_records_mut();
        let news = match change {
            Some(change) => records.apply(change),
            None => records.set_unserved(),
        };
        self.spread(news.map(Touched::DataRecords), agenda);
    }

    /// Takes in what a hand-over has stored, so that no late watch lets the old side start again.
    pub fn data_records_written(&mut self, records: Vec<DataRecord>, agenda: &mut Agenda) {
        for record in records {
            self.observe_data_records(Some(Change::Applied(record)), agenda);
        }
    }

    pub fn data_record_written(
        &mut self,
        task: TaskId,
        key: &Key,
        stored: Result<Option<DataRecord>, Error>,
        agenda: &mut Agenda,
    ) {
        self.marking.written(task, key, agenda);
        let mut refusal = None;
        match stored {
            Ok(record) => self.data_records_written(Vec::from_iter(record), agenda),
            // The watch brings what has changed.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => {
                tracing::warn!("cannot store the DataRecord of {}: {error}", key.object());
                refusal = Some(error.to_string());
            }
        }
        (self.host.data_records_mut()).set_refusal(&marking::workload_of(key), refusal);
        if let Some(stored) = self.host.find(key) {
            self.planner.outdate(stored);
        }
    }

    pub fn marks_written(&mut self, task: TaskId, key: &Key, agenda: &mut Agenda) {
        self.marking.written(task, key, agenda);
    }
}

/// The work, in the order of an edit's way.
impl Fleet {
    /// Brings every plan up to date, and puts the objects with a new one on the agenda.
    pub fn plan(&mut self, members: &mut Members, agenda: &mut Agenda) {
        for name in std::mem::take(&mut self.doubted) {
            if let Some(member) = members.get_mut(&name) {
                member.list_claims_again(agenda);
            }
        }
        for stored in agenda.objects.iter().filter_map(|key| self.host.find(key)) {
            if self
                .expiries
                .get(stored.id)
                .is_some_and(|time| *time <= agenda.now.instant)
            {
                self.planner.outdate(stored);
            }
        }
        loop {
            let watching = Watching {
                members,
                schedulers: &self.schedulers,
                settings: &self.settings,
                now: agenda.now,
            };
            let id = match self.planner.plan_next(&self.host, &watching) {
                None => return,
                Some(Step::Blocked(id)) => id,
                Some(Step::Planned { id, before }) => {
                    self.follow_plan(id, before.as_deref(), members, agenda);
                    id
                }
            };
            agenda
                .objects
                .extend(self.host.get(id).map(|stored| stored.key.clone()));
        }
    }

    fn follow_plan(
        &mut self,
        id: ObjectId,
        before: Option<&ObjectPlan>,
        members: &mut Members,
        agenda: &mut Agenda,
    ) {
        let (Some(stored), Some(planned)) = (self.host.get(id), self.planner.of(id)) else {
            return;
        };
        let now = agenda.now.instant;
        let ruling = &planned.plan.ruling;
        let mut rechecks = Vec::from_iter(ruling.recheck_in.map(|wait| now + wait));
        rechecks.extend(
            self.schedulers
                .ask(&self.host, stored, ruling.ask.as_ref(), agenda),
        );
        if ruling.awaits_members {
            let watching = Watching {
                members,
                schedulers: &self.schedulers,
                settings: &self.settings,
                now: agenda.now,
            };
            rechecks.extend(
                members
                    .values()
                    .filter_map(|member| watching.awaits_until(member)),
            );
        }
        if let Some(data) = &planned.plan.data {
            self.marking.replanned(stored.key, &self.host, agenda);
            if data.is_listing {
                rechecks.push(now + PATIENCE);
            }
        }
        let expiry = rechecks.into_iter().min();
        self.expiries.set(id, expiry);
        if let Some(time) = expiry {
            agenda.add_at(time, Item::Object(stored.key.clone()));
        }

        self.writer
            .replanned(stored, self.schedulers.awaits_a_first_answer(id));
        let old_plan = before.map(|before| &*before.plan);
        self.rollouts
            .replanned(&stored.object.metadata, old_plan, &planned.plan, now);
        let probe_period = self.settings.config.cluster_health_check.period.0;
        for (name, member) in members {
            let wanted_before = before.and_then(|before| before.wanted_digest(name));
            member.replanned(stored.key, wanted_before != planned.wanted_digest(name));
            if planned.plan.data.is_some() {
                member.watch_claims(agenda);
            }
            if ruling.wants_capacity {
                member.measure_capacity(probe_period * PROBES_PER_CAPACITY, agenda);
            }
        }
    }

    /// Tells the deletion guard of all these at once, since each deletion depends on how many there are. Returns the
    /// copies whose state the count has settled.
    pub fn guard_deletions(
        &mut self,
        objects: &BTreeSet<Key>,
        copies: &BTreeSet<(Key, Name)>,
        members: &Members,
        agenda: &mut Agenda,
    ) -> Vec<(Key, Name)> {
        let host = &self.host;
        let known = Known {
            host,
            planner: &self.planner,
            history: &self.writer,
        };
        let watching = Watching {
            members,
            schedulers: &self.schedulers,
            settings: &self.settings,
            now: agenda.now,
        };
        let of_objects = objects
            .iter()
            .filter_map(|key| host.find(key))
            .flat_map(|stored| {
                host.members()
                    .iter()
                    .filter_map(move |member| known.copy(stored, member))
            });
        let of_copies = copies
            .iter()
            .filter_map(|(key, member)| known.find_copy(key, host.members().get(member)?));
        let mut changed = Vec::new();
        for copy in of_objects.chain(of_copies) {
            if self.holds.follow_deletion(known, copy, &watching) {
                changed.push(copy.stored.id);
            }
        }
        let settled = self.holds.count_deletions(known, &watching);
        changed.extend(
            settled
                .iter()
                .filter_map(|(key, _)| Some(host.find(key)?.id)),
        );
        for id in changed {
            self.writer.outdate_status(id);
        }
        if let Some(delayed) = self.holds.take_delayed_deletions() {
            agenda.emit(Effect::DelayedDeletions(delayed));
        }
        self.schedule_rechecks(agenda);
        settled
    }

    /// Works out where an object is in its life, and gives every member its goal.
    pub fn pursue_object(&mut self, key: &Key, members: &mut Members, agenda: &mut Agenda) {
        let stored = self.host.find(key);
        if let Some(stored) = stored {
            self.planner.enter_phase(&self.host, stored);
            self.writer.expect_reports(&self.planner, stored);
            if let Some(plan) = self.planner.plan(stored.id) {
                let watching = Watching {
                    members,
                    schedulers: &self.schedulers,
                    settings: &self.settings,
                    now: agenda.now,
                };
                self.holds.follow_move(stored, plan, &watching);
            }
        }
        self.pursue(key, &mut members.values_mut(), agenda);
    }

    /// Gives these members their goals for one object, takes their reports, and queues what those call for.
    pub fn pursue(
        &mut self,
        key: &Key,
        members: &mut dyn Iterator<Item = &mut MemberSync>,
        agenda: &mut Agenda,
    ) {
        let Some(stored) = self.host.find(key) else {
            let goal = match self.settings.mode {
                Mode::Continuous if self.host.can_plan(&key.kind) => {
                    Goal::Ownerless(self.settings.grace_for_the_missing())
                }
                _ => Goal::None,
            };
            for member in members {
                member.pursue(key, &goal, agenda);
            }
            return;
        };
        for member in members {
            let record = member.record().clone();
            let looked = member.pursue(stored.key, &self.goal(stored, &record), agenda);
            let name = member.name();
            self.writer.take_report(stored.id, name, looked);
            self.holds.follow_wave(&self.planner, stored, name, || {
                let entry = stored.object.status.entry(name);
                member
                    .report(key)
                    .is_some_and(|report| report.doing(entry).is_ready())
            });
        }
        self.rollouts
            .copy_changed(self.planner.plan(stored.id), agenda.now.instant);
        self.writer
            .enqueue(&self.host, &self.planner, stored, agenda);
        self.schedule_rechecks(agenda);
    }

    fn known(&self) -> Known<'_> {
        Known {
            host: &self.host,
            planner: &self.planner,
            history: &self.writer,
        }
    }

    fn goal<'a>(&'a self, stored: Stored<'a>, member: &'a Member) -> Goal<'a> {
        let known = self.known();
        if self.planner.phase(stored.id) == Phase::Propagating
            && let Some(copy) = known.copy(stored, member)
            && let Some(want) = self.holds.want(known, copy)
        {
            let record = self.writer.versions(stored);
            let owner = Owner {
                object: stored.object,
                urgency: self.writer.urgency(stored.id),
                is_recorded: record
                    .is_some_and(|record| record.entry(copy.member_name()).is_some()),
                has_run: copy.planned.has_run_on_the_data(copy.member_name()),
            };
            return Goal::Owned(owner, want);
        }
        Goal::None
    }

    /// Takes the steps that are due, which may leave more to plan.
    pub fn step_rollouts(&mut self, members: &Members, agenda: &mut Agenda) {
        let scene = Scene {
            planner: &self.planner,
            holds: &self.holds,
            watching: Watching {
                members,
                schedulers: &self.schedulers,
                settings: &self.settings,
                now: agenda.now,
            },
        };
        let touched = self.rollouts.step(&mut self.host, scene, agenda);
        self.spread(touched, agenda);
    }

    /// Puts together a visit that a member has room for.
    pub fn begin_visit(&mut self, due: DueVisit, member: &Name, now: Instant) -> Option<Visit> {
        let visit = visits::assemble(due, member, self.known(), &self.holds, &self.watches)?;
        self.writer.note_work(now);
        Some(visit)
    }

    /// Starts the requests that are due at the host.
    pub fn start_requests(&mut self, members: &Members, is_stopping: bool, agenda: &mut Agenda) {
        self.wave_checks.start(&self.holds, &self.watches, agenda);
        let scene = marking::Scene {
            host: &self.host,
            planner: &self.planner,
            members,
        };
        self.marking.start(scene, agenda);
        let reports = Reports {
            host: &self.host,
            planner: &self.planner,
            holds: &self.holds,
            watches: &self.watches,
            members,
        };
        self.writer.start(reports, is_stopping, agenda);
    }
}
