//! [`Engine`]: hands each input to the fleet or to a member, and then passes goals and reports between them.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use super::{
    agenda::{Agenda, Effect, Item},
    fleet::{Counts, Fleet, Summary},
    input::{Input, Roster},
    member::{CopyNews, MemberSync, Members},
    moves::{Moves, request::Response},
    preferences::{Preferences, Unapplied},
    seen::SeenCopy,
    settings::{Mode, Settings},
    standbys::Standbys,
    task::{Reply, TaskId},
    time::Now,
    visit::VisitResult,
};
use crate::{
    api::{change::Change, config::Gate},
    plan::key::{Key, Name},
};

/// The fleet, the members, the preferences, the moves and the standbys, with the agenda that they share.
pub struct Engine {
    fleet: Fleet,
    members: Members,
    preferences: Preferences,
    /// Absent in a single pass, which must not leave a workload stopped.
    moves: Option<Moves>,
    /// Likewise.
    standbys: Option<Standbys>,
    agenda: Agenda,
    /// The feature gate PushReconciler. Without it, only preferences act.
    may_propagate: bool,
    is_stopping: bool,
    /// The last time that it asked to be woken at.
    alarm: Option<Instant>,
    written: Counts,
}

impl Engine {
    pub fn new(settings: Settings, now: Now) -> Self {
        Self {
            preferences: Preferences::new(&settings),
            moves: (settings.mode == Mode::Continuous).then(Moves::default),
            standbys: (settings.mode == Mode::Continuous).then(Standbys::default),
            may_propagate: settings.config.enabled(Gate::PushReconciler),
            fleet: Fleet::new(settings, now.instant),
            members: Members::new(),
            agenda: Agenda::new(now),
            is_stopping: false,
            alarm: None,
            written: Counts::default(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Now) -> Vec<Effect> {
        self.agenda.advance(now);
        self.preferences
            .observe(&input, &self.fleet, &self.members, now.instant);
        if let Some(moves) = &mut self.moves {
            moves.observe(&input, now.instant);
        }
        if let Some(standbys) = &mut self.standbys {
            standbys.observe(&input, now.instant);
        }
        self.take_in(input);
        self.take_news_of_the_host();
        let mut next_division = None;
        if !self.is_stopping {
            self.preferences
                .work(&self.fleet, &self.members, &mut self.agenda);
            next_division = self.preferences.next_look();
        }
        let next_step = self.propagate();

        self.alarm.take_if(|time| *time <= now.instant);
        let next = next_step.into_iter().chain(next_division).min();
        if let Some(time) = next.filter(|time| self.alarm.is_none_or(|alarm| *time < alarm)) {
            self.alarm = Some(time);
            self.agenda.emit(Effect::WakeAt(time));
        }
        self.agenda.take_effects()
    }

    /// Does what is due for the copies, and says when more will be.
    fn propagate(&mut self) -> Option<Instant> {
        if !self.may_propagate || self.preferences.unapplied().is_some() {
            return None;
        }
        self.work();
        if !self.is_stopping {
            self.fleet.step_rollouts(&self.members, &mut self.agenda);
            self.work();
        }
        self.start_tasks();
        let mut next_of_moves = None;
        if !self.is_stopping
            && let Some(moves) = &mut self.moves
        {
            next_of_moves = moves.work(&self.fleet, &self.members, &mut self.agenda);
        }
        let mut next_of_standbys = None;
        if !self.is_stopping
            && let Some(standbys) = &mut self.standbys
        {
            next_of_standbys = standbys.work(&self.fleet, &self.members, &mut self.agenda);
        }

        self.agenda
            .next_timer()
            .into_iter()
            .chain(next_of_moves)
            .chain(next_of_standbys)
            .chain(self.fleet.next_due(self.is_stopping))
            .min()
    }

    /// Whether all that is known has reached the host.
    pub fn is_stored(&self) -> bool {
        self.fleet.is_stored() && !self.members.values().any(MemberSync::is_visiting)
    }

    /// Whether waiting longer would change nothing.
    pub fn is_settled(&self) -> bool {
        match self.preferences.unapplied() {
            Some(unapplied) => !matches!(unapplied, Unapplied::Pending),
            None => self.fleet.is_settled(&self.members),
        }
    }

    pub fn summary(&self) -> Result<Summary, Unapplied> {
        match self.preferences.unapplied() {
            Some(unapplied) => Err(unapplied.clone()),
            None => Ok(self.fleet.summary(&self.members, self.written)),
        }
    }

    fn take_in(&mut self, input: Input) {
        let agenda = &mut self.agenda;
        match input {
            Input::Types(types) => {
                let stopped = self.fleet.switch_types(types, agenda);
                let enabled = self.fleet.enabled_types();
                for (name, member) in &mut self.members {
                    stopped.iter().for_each(|kind| member.forget_type(kind));
                    member.follow_types(&enabled, agenda);
                    agenda.add(Item::Member(name.clone()));
                }
            }
            Input::Members(roster) => self.follow_roster(roster),
            Input::Policies(change) => self.fleet.observe_policies(*change, agenda),
            Input::Reply(task, reply) => self.take_reply(task, *reply),
            Input::Tick => {}
            Input::Stop => self.is_stopping = true,
        }
    }

    fn follow_roster(
        &mut self,
        Roster {
            members: listed,
            absences,
        }: Roster,
    ) {
        let agenda = &mut self.agenda;
        let uids: BTreeSet<_> = listed
            .iter()
            .map(|(record, _)| &record.metadata.uid)
            .collect();
        let count = self.members.len();
        self.members
            .retain(|_, member| uids.contains(&member.record().metadata.uid));
        let are_the_same = self.members.len() == count && listed.len() == count;

        for (record, connection) in &listed {
            let known = self.members.get(record.metadata.name.as_str());
            if known.is_some_and(|member| {
                Arc::ptr_eq(member.record(), record) && member.connection() == *connection
            }) {
                continue;
            }
            let name = Name::from(record.metadata.name.as_str());
            let new = || MemberSync::new(name.clone(), record.clone(), agenda.now.instant);
            let member = self.members.entry(name.clone()).or_insert_with(new);
            let has_reconnected = member.connection() != *connection;
            member.follow(record.clone(), *connection, agenda);
            member.follow_types(&self.fleet.enabled_types(), agenda);
            if are_the_same {
                self.fleet.member_changed(member, has_reconnected, agenda);
            }
        }
        if !are_the_same {
            let records = self.members.values().map(|member| member.record().clone());
            self.fleet.replace_members(records.collect(), agenda);
        }
        self.fleet.follow_absences(absences, agenda);
    }

    fn take_reply(&mut self, task: TaskId, reply: Reply) {
        let agenda = &mut self.agenda;
        match reply {
            Reply::Objects(kind, change) => self.fleet.observe_objects(task, &kind, change, agenda),
            Reply::Records(records) => self.fleet.observe_records(task, records, agenda),
            Reply::Waves(app, listed) => self.fleet.waves_listed(task, &app, listed, agenda),
            Reply::Ledgers(unit, archive) => self.fleet.ledgers_read(task, unit, archive, agenda),
            Reply::LedgerWritten(unit, stored) => {
                self.fleet.ledger_written(task, &unit, stored, agenda)
            }
            Reply::Release(unit, listed) => {
                self.fleet
                    .release_listed(task, &unit, listed, agenda.now.instant)
            }
            Reply::StuckPodsReplaced => self.fleet.stuck_pods_replaced(task),
            Reply::ProviderAnswered(unit, outcome) => {
                self.fleet
                    .provider_answered(task, &unit, outcome, agenda.now.instant)
            }
            Reply::RolloutReported { unit, is_stored } => {
                self.fleet
                    .rollout_reported(task, &unit, is_stored, agenda.now.instant)
            }
            Reply::Copies(member, kind, change) => self.watched(task, &member, &kind, change),
            Reply::Claims(name, change) => {
                let member = self.members.get_mut(&name);
                if let Some(news) = member.and_then(|member| member.claims_watched(task, change)) {
                    self.fleet.claims_changed(news);
                }
            }
            Reply::DataRecords(change) => self.fleet.observe_data_records(change, agenda),
            Reply::DataRecordWritten(key, stored) => {
                self.fleet.data_record_written(task, &key, stored, agenda)
            }
            Reply::MarksWritten(key) => self.fleet.marks_written(task, &key, agenda),
            Reply::Visited(member, key, result) => self.visited(task, &member, key, result),
            Reply::Diagnosed(name, key, finding) => {
                if let Some(member) = self.members.get_mut(&name)
                    && member.diagnosed(task, &key, finding, agenda)
                {
                    self.fleet.copy_changed(key, member, false, agenda);
                }
            }
            Reply::Capacity(name, capacity) => {
                if let Some(member) = self.members.get_mut(&name)
                    && member.measured(task, capacity, self.fleet.wants_capacity())
                {
                    self.fleet.capacity_changed();
                }
            }
            Reply::PauseAcknowledged(name, result) => {
                if let Some(member) = self.members.get_mut(&name) {
                    member.acknowledged(task, result, agenda);
                }
            }
            Reply::SchedulerAnswered(key, answer) => {
                self.fleet
                    .scheduler_answered(task, &key, answer, agenda.now.instant)
            }
            Reply::ObjectWritten(key, stored) => {
                self.fleet.object_written(task, &key, stored, agenda)
            }
            Reply::RecordsWritten(key, written) => {
                self.fleet.records_written(task, &key, written, agenda)
            }
            Reply::Move(_, Response::Records(records)) => {
                self.fleet.data_records_written(records, agenda)
            }
            // The preferences, the moves or the standbys have heard it.
            Reply::Preference(..)
            | Reply::Move(..)
            | Reply::Standby(..)
            | Reply::MoversSwept { .. } => {}
            Reply::PolicyStatusesWritten { all } => {
                self.fleet
                    .policy_statuses_written(task, all, agenda.now.instant)
            }
        }
    }

    fn watched(
        &mut self,
        task: TaskId,
        name: &Name,
        kind: &Name,
        change: Change<(Key, Box<SeenCopy>)>,
    ) {
        let Some(member) = self.members.get_mut(name) else {
            return;
        };
        let change = change.map(|(key, seen)| (self.fleet.shared(key), seen));
        match member.watched(task, kind, change, &mut self.agenda) {
            CopyNews::Nothing => {}
            CopyNews::Listing => {
                for key in self
                    .fleet
                    .host()
                    .keys(kind, None)
                    .into_iter()
                    .chain(member.keys(kind))
                {
                    self.fleet.copy_changed(key, member, true, &mut self.agenda);
                }
            }
            CopyNews::One {
                key,
                readiness_changed,
                has_drifted,
            } => {
                if has_drifted {
                    self.fleet.hurry(&key);
                }
                self.fleet
                    .copy_changed(key, member, readiness_changed, &mut self.agenda);
            }
        }
    }

    fn visited(&mut self, task: TaskId, name: &Name, key: Key, result: VisitResult) {
        let agenda = &mut self.agenda;
        let Some(member) = self.members.get_mut(name) else {
            return;
        };
        let Some(ended) = member.visit_ended(task, &key, agenda) else {
            return;
        };
        let earlier = ended.earlier.as_ref().map(|retry| retry.flag.code());
        let is_repeated =
            matches!(&result, VisitResult::Failed { code, .. } if Some(code) == earlier.as_ref());
        self.fleet.visited(&key, name, &result, is_repeated, agenda);
        if let Some(operation) = result.operation() {
            self.written.add(operation);
        }
        // A new plan would end the wait for the retry, and the same visit would follow for ever.
        let has_only_looked = matches!(result, VisitResult::Held(_) | VisitResult::Learnt(_));
        member.visited(&key, ended, result, agenda);
        self.fleet
            .copy_changed(key, member, !has_only_looked, agenda);
    }

    /// Tells the members which of their copies may have no owner.
    fn take_news_of_the_host(&mut self) {
        let news = self.fleet.take_news(&mut self.agenda);
        for gone in news.gone {
            for member in self.members.values_mut() {
                member.disown(&gone.key, gone.was_deleted, &mut self.agenda);
            }
            self.agenda.add(Item::Object(gone.key));
        }
        if news.has_loaded {
            self.look_for_strays();
        }
    }

    fn look_for_strays(&mut self) {
        for kind in self.fleet.enabled_types() {
            for (name, member) in &self.members {
                let keys = member
                    .keys(&kind.name)
                    .into_iter()
                    .filter(|key| self.fleet.host().find(key).is_none());
                self.agenda
                    .copies
                    .extend(keys.map(|key| (key, name.clone())));
            }
        }
    }

    /// Plans what has changed, and has the members work out what that means for their copies.
    fn work(&mut self) {
        for name in self.agenda.members.clone() {
            if let Some(member) = self.members.get_mut(&name) {
                member.notice_stall(&mut self.agenda);
            }
        }
        // A wave that has become ready, or unready, changes the goals of the higher ones.
        loop {
            self.work_once();
            if self.agenda.objects.is_empty() && self.agenda.copies.is_empty() {
                break;
            }
        }
    }

    fn work_once(&mut self) {
        let agenda = &mut self.agenda;
        // All plans come first, since one object's plan can change another's.
        self.fleet.plan(&mut self.members, agenda);
        let objects = std::mem::take(&mut agenda.objects);
        let mut copies = std::mem::take(&mut agenda.copies);
        copies.retain(|(key, _)| !objects.contains(key));
        let settled = self
            .fleet
            .guard_deletions(&objects, &copies, &self.members, agenda);
        copies.extend(settled);

        for key in &objects {
            self.fleet.pursue_object(key, &mut self.members, agenda);
        }
        for (key, name) in &copies {
            if let Some(member) = self.members.get_mut(name) {
                self.fleet.pursue(key, &mut std::iter::once(member), agenda);
            }
        }
    }

    fn start_tasks(&mut self) {
        let agenda = &mut self.agenda;
        for name in std::mem::take(&mut agenda.members) {
            let Some(member) = self.members.get_mut(&name) else {
                continue;
            };
            while !self.is_stopping
                && let Some(due) = member.next_visit()
            {
                let action = due.action;
                if let Some(visit) = self.fleet.begin_visit(due, &name, agenda.now.instant) {
                    member.start_visit(action, visit, agenda);
                }
            }
            member.start_the_rest(agenda);
        }
        self.fleet
            .start_requests(&self.members, self.is_stopping, agenda);
    }
}
