//! [`Fleet`]: hands each piece of news to the part that it is for, and what that touches to all the others.

mod data;
mod from_host;
mod from_members;
mod work;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    marking::Marking,
    moves,
    rollouts::Rollouts,
    schedulers::Schedulers,
    summary::{self, ATTEMPTS, Counts, Summary},
    watches::Watches,
    wave_checks::WaveChecks,
    writer::{HostWriter, Reports},
};
use crate::{
    api::moves::Move,
    engine::{
        agenda::{Agenda, Item},
        member::Members,
        running_type::RunningType,
        settings::{Mode, Settings},
    },
    plan::{
        holds::{Holds, Recheck},
        host::{Gone, Host, Terms, Touched},
        ids::ObjectMap,
        key::{Key, Name},
        planner::{Planner, Purpose},
    },
};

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

    pub fn planner(&self) -> &Planner {
        &self.planner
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

/// Passing news between the parts.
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
}
