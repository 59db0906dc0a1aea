//! [`Preferences`]: which preferences each piece of news concerns, and when their passes begin.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    cache::{HostCache, Unknown},
    catalog::Catalog,
    once::{SingleRun, Unapplied},
    pass::{Done, End, Known, Pass},
    request::PassError,
    timetable::Timetable,
};
use crate::{
    api::{Meta, ObjectKey, change::Change, config::ConfigSpec, federated::FederatedObject, names},
    engine::{
        agenda::Agenda,
        input::Input,
        member::{MemberSync, Members},
        seen::SeenCopy,
        settings::{Mode, Settings},
        task::{Reply, TaskId},
    },
    plan::{
        host::PolicyChange,
        key::{Key, Name},
        outage::Absences,
        scheduling::can_be_divided,
    },
};

const PASSES_AT_ONCE: usize = 16;
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// More conflicts in a row than this are a failure.
const ATTEMPTS: u32 = 5;

/// Each preference has passes of its own, so a slow one holds up no other.
pub struct Preferences {
    config: Arc<ConfigSpec>,
    catalog: Catalog,
    /// Absent until the members are known.
    absences: Option<Absences>,
    /// The types that preferences can divide.
    divisible: BTreeSet<Name>,
    timetable: Timetable,
    passes: BTreeMap<ObjectKey, Pass>,
    /// How many passes in a row have met a conflict.
    conflicts: BTreeMap<ObjectKey, u32>,
    single_run: Option<SingleRun>,
}

/// The preferences whose result a piece of news may change.
enum Concerned {
    None,
    These(Vec<ObjectKey>),
    AimedAt(ObjectKey),
    Namespace(String),
    All,
}

impl Preferences {
    pub fn new(settings: &Settings) -> Self {
        Self {
            config: settings.config.clone(),
            catalog: Catalog::default(),
            absences: None,
            divisible: BTreeSet::new(),
            timetable: Timetable::default(),
            passes: BTreeMap::new(),
            conflicts: BTreeMap::new(),
            single_run: (settings.mode == Mode::Once).then(SingleRun::default),
        }
    }

    /// Hears an input before the host and the members take it in, so that it can tell what that changes.
    pub fn observe(
        &mut self,
        input: &Input,
        host: &dyn HostCache,
        members: &Members,
        now: Instant,
    ) {
        let concerned = match input {
            Input::Types(types) => {
                let divisible = types.iter().filter(|(_, kind)| can_be_divided(kind));
                self.divisible = divisible.map(|(name, _)| name.as_str().into()).collect();
                Concerned::All
            }
            Input::Members(roster) => {
                self.absences = Some(roster.absences.clone());
                Concerned::All
            }
            Input::Policies(change) => match &**change {
                PolicyChange::Preferences(change) => {
                    Concerned::These(self.catalog.apply(change.clone()))
                }
                _ => Concerned::None,
            },
            Input::Reply(task, reply) => self.observe_reply(*task, reply, host, members),
            Input::Tick | Input::Stop => Concerned::None,
        };
        let catalog = &self.catalog;
        let keys = match concerned {
            Concerned::None => Vec::new(),
            Concerned::These(keys) => keys,
            Concerned::AimedAt(target) => catalog.aimed_at(&target).cloned().collect(),
            Concerned::Namespace(name) => catalog.in_namespace(&name).cloned().collect(),
            Concerned::All => catalog.keys().cloned().collect(),
        };
        for key in keys {
            self.timetable.add(key, now);
        }
    }

    fn observe_reply(
        &mut self,
        task: TaskId,
        reply: &Reply,
        host: &dyn HostCache,
        members: &Members,
    ) -> Concerned {
        match reply {
            Reply::Preference(key, response) => {
                if let Some(pass) = self.passes.get_mut(key) {
                    pass.answered(task, response);
                }
                Concerned::None
            }
            _ if self.catalog.is_empty() => Concerned::None,
            Reply::Records(_) => Concerned::All,
            Reply::Objects(kind, change) => self.concerned_by_object(kind, change, host),
            Reply::Copies(member, kind, change) if self.divisible.contains(kind) => {
                members.get(member).map_or(Concerned::None, |member| {
                    concerned_by_copy(member, kind, change)
                })
            }
            // The member learns of its own write from the reply, so the watch brings no news of it.
            Reply::Visited(_, key, _) if self.divisible.contains(&key.kind) => {
                Concerned::AimedAt(key.object())
            }
            _ => Concerned::None,
        }
    }

    fn concerned_by_object(
        &self,
        kind: &Name,
        change: &Change<FederatedObject>,
        host: &dyn HostCache,
    ) -> Concerned {
        let is_namespace = **kind == *names::NAMESPACES_TYPE;
        if !is_namespace && !self.divisible.contains(kind) {
            return Concerned::None;
        }
        let new = match change {
            Change::Listed { .. } | Change::Failed(_) => return Concerned::All,
            Change::Deleted(old) => return Concerned::Namespace(old.metadata.namespace.clone()),
            Change::Applied(new) => &new.metadata,
        };
        match host.stored(&Key::new(kind, &new.namespace, &new.name)) {
            Some(old) if !is_edited(&old.metadata, new) => Concerned::None,
            Some(_) if !is_namespace => Concerned::AimedAt(new.key()),
            // A preference without a target suggests the nearest name in its namespace.
            _ => Concerned::Namespace(new.namespace.clone()),
        }
    }

    /// Takes each pass as far as it can go, and begins those that are due.
    pub fn work(&mut self, host: &dyn HostCache, members: &Members, agenda: &mut Agenda) {
        if self.has_ended() {
            return;
        }
        for (key, pass) in std::mem::take(&mut self.passes) {
            self.advance(key, Some(pass), host, members, agenda);
        }
        while let Some((time, key)) = self.next_due()
            && *time <= agenda.now.instant
        {
            let key = key.clone();
            self.timetable.remove(&key);
            let single_run = self.single_run.as_ref();
            if !single_run.is_some_and(|run| run.has_finished(&key)) {
                self.advance(key, None, host, members, agenda);
            }
        }
        if let Some(run) = &mut self.single_run
            && self.passes.is_empty()
        {
            run.try_to_end(&self.catalog, host);
        }
    }

    /// When [`Self::work`] has something to do even if nothing is heard.
    pub fn next_look(&self) -> Option<Instant> {
        self.next_due().map(|(time, _)| *time)
    }

    /// Why a single run may not propagate, yet or at all.
    pub fn unapplied(&self) -> Option<&Unapplied> {
        self.single_run.as_ref()?.unapplied()
    }

    fn has_ended(&self) -> bool {
        self.single_run.as_ref().is_some_and(SingleRun::is_over)
    }

    fn next_due(&self) -> Option<&(Instant, ObjectKey)> {
        if self.passes.len() >= PASSES_AT_ONCE || self.has_ended() {
            return None;
        }
        let mut waiting = self.timetable.iter();
        waiting.find(|(_, key)| !self.passes.contains_key(key))
    }

    /// Goes on with a pass, or begins one.
    fn advance(
        &mut self,
        key: ObjectKey,
        pass: Option<Pass>,
        host: &dyn HostCache,
        members: &Members,
        agenda: &mut Agenda,
    ) {
        let (Some(preference), Some(absences)) = (self.catalog.get(&key), &self.absences) else {
            self.conflicts.remove(&key);
            return;
        };
        let is_continuous = self.single_run.is_none();
        let known = Known {
            catalog: &self.catalog,
            host,
            members,
            absences,
            delays: is_continuous.then_some(&self.config.controller_duration),
        };
        let pass = pass.unwrap_or_else(|| Pass::begin(preference, &known, agenda));
        match pass.advance(preference, &known, agenda) {
            Pass::Ended(end) => self.end(key, end, agenda.now.instant),
            unfinished => drop(self.passes.insert(key, unfinished)),
        }
    }

    fn end(&mut self, key: ObjectKey, end: End, now: Instant) {
        match end {
            End::Done(done) => self.succeed(key, done, now),
            End::Failed(error) => self.fail(key, error, now),
            End::Retargeted => self.timetable.add(key, now),
            End::Waits(Unknown::Loading) => {}
            End::Waits(Unknown::Unreadable(error)) => {
                if let Some(run) = &mut self.single_run {
                    run.cannot_read(error);
                    run.finish(key, None);
                }
            }
        }
    }

    fn succeed(&mut self, key: ObjectKey, done: Done, now: Instant) {
        self.conflicts.remove(&key);
        if let Some(run) = &mut self.single_run {
            run.finish(key, done.replaced);
        } else if let Some(time) = done.recheck_in.and_then(|wait| now.checked_add(wait)) {
            self.timetable.add(key, time);
        }
    }

    fn fail(&mut self, key: ObjectKey, error: PassError, now: Instant) {
        if error.is_conflict() {
            let conflicts = self.conflicts.entry(key.clone()).or_default();
            *conflicts = conflicts.saturating_add(1);
            if *conflicts < ATTEMPTS {
                return self.timetable.add(key, now + AFTER_CONFLICT);
            }
        }
        if let Some(run) = &mut self.single_run {
            return run.fail(key, error);
        }
        tracing::warn!("ReplicaSchedulingPreference {key}: {error}");
        self.timetable.add(key, now + AFTER_FAILURE);
    }
}

fn is_edited(old: &Meta, new: &Meta) -> bool {
    old.uid != new.uid || old.generation != new.generation || old.annotations != new.annotations
}

fn concerned_by_copy(
    member: &MemberSync,
    kind: &Name,
    change: &Change<(Key, Box<SeenCopy>)>,
) -> Concerned {
    match change {
        Change::Listed { .. } => Concerned::All,
        Change::Failed(_) if member.is_current(kind) || member.is_listing(kind) => Concerned::All,
        Change::Failed(_) => Concerned::None,
        Change::Applied((key, copy)) if member.usage(key) == Some(copy.usage()) => Concerned::None,
        Change::Applied((key, _)) | Change::Deleted((key, _)) => Concerned::AimedAt(key.object()),
    }
}
