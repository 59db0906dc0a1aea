//! What one member needs next for one object, from what is wanted and what was seen.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{
    Name,
    kinds::Kind,
    lane::{Lane, Load, STALL},
    tracked::{Planned, Presence, Slot},
};
use crate::controller::overwrite::unserved;
use crate::{
    api::{
        Resource,
        config::DeletionGuard,
        federated::{ClusterEntry, Code, FederatedObject},
        kinds, names,
        version::VersionStatus,
    },
    plan::{
        Intent, Proof, Verdict, Why,
        removal::{Evidence, Removal, brake::Brake},
        status::pause,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Write,
    Delete,
    Unlabel,
}

impl Action {
    pub fn timed_out(self, exists: bool) -> Code {
        match self {
            Self::Write if exists => Code::UpdateTimedOut,
            Self::Write => Code::CreationTimedOut,
            Self::Delete => Code::DeletionTimedOut,
            Self::Unlabel => Code::LabelRemovalTimedOut,
        }
    }
}

#[derive(Default)]
pub struct Step {
    pub action: Option<Action>,
    pub report: Report,
    /// When to look again even if nothing is heard.
    pub wake: Option<Instant>,
}

#[derive(Default, PartialEq)]
pub enum Report {
    /// The member has no copy and should have none.
    #[default]
    Nothing,
    Fine,
    /// There is no result yet, and the status waits for it.
    Pending,
    Flag(Code, String),
}

impl From<Report> for Step {
    fn from(report: Report) -> Self {
        Self {
            report,
            ..Self::default()
        }
    }
}

fn flag(code: Code, message: impl Into<String>) -> Step {
    Report::Flag(code, message.into()).into()
}

pub struct Situation<'a> {
    pub kind: &'a str,
    pub target: &'a Resource,
    pub guard: &'a DeletionGuard,
    /// The members that serving copies wait for before they go.
    pub awaited: &'a [String],
    pub object: &'a FederatedObject,
    pub planned: &'a Planned,
    pub record: Option<&'a VersionStatus>,
    pub kinds: &'a BTreeMap<Name, Kind>,
    pub now: Instant,
}

impl Situation<'_> {
    pub fn step(&self, lane: &Lane, slot: &mut Slot, brake: Brake) -> Step {
        slot.is_held = false;
        let metadata = &self.object.metadata;
        let verdict = self
            .planned
            .plan
            .members
            .get(&*slot.member)
            .unwrap_or(&Verdict::Kept(Why::Undecided));
        if let Some(entry) = self
            .entry(slot)
            .filter(|_| slot.presence == Presence::Unknown && slot.finished.is_empty())
        {
            slot.finished.clone_from(&entry.finished);
        }
        // A pause shows, and so is acknowledged, only once the write that was under way has ended.
        if slot.job.is_some() && !lane.stalled && metadata.paused().is_some() {
            return Report::Pending.into();
        }
        match verdict {
            _ if metadata.is_terminating() && metadata.flag(names::ORPHAN) => {
                self.release(lane, slot)
            }
            _ if metadata.is_terminating() => {
                self.remove(lane, slot, verdict.is_selected(), Brake::Off)
            }
            Verdict::Selected { .. } => self.hold(lane, slot),
            Verdict::Excluded(_) if brake == Brake::Uncounted => Report::Pending.into(),
            Verdict::Excluded(_) => self.remove(lane, slot, false, brake),
            Verdict::Kept(why) => self.keep(lane, slot, *why),
        }
    }

    fn entry(&self, slot: &Slot) -> Option<&ClusterEntry> {
        self.object.status.entry(&slot.member)
    }

    fn pause(&self, lane: &Lane) -> Option<Step> {
        pause(&self.object.metadata, &lane.member.metadata)
            .map(|message| flag(Code::Paused, message))
    }

    /// Whether a copy could be there, whatever the watch says.
    fn may_hold(&self, slot: &Slot) -> bool {
        let recorded = || {
            self.record.is_some_and(|record| {
                record
                    .cluster_versions
                    .iter()
                    .any(|entry| *entry.cluster_name == *slot.member)
            })
        };
        match slot.presence {
            Presence::Unknown => self.entry(slot).is_some() || recorded(),
            Presence::Possible | Presence::Deleted { .. } => true,
            Presence::Clean => false,
        }
    }

    /// Why the member's copies are not known, if they are not.
    fn blind(&self, lane: &Lane) -> Option<Step> {
        let Some(cache) = lane.caches.get(self.kind) else {
            return Some(flag(Code::ClusterNotReady, "the member is not ready"));
        };
        let patience = cache.started + STALL;
        match &cache.load {
            Load::Loaded => None,
            // A status that is current stands while a large member loads.
            Load::Loading
                if self.object.status.observed_generation == self.object.metadata.generation =>
            {
                Some(Report::Pending.into())
            }
            Load::Loading if self.now < patience => Some(Step {
                wake: Some(patience),
                ..Report::Pending.into()
            }),
            Load::Loading => Some(flag(
                Code::CachedRetrievalFailed,
                "the member has not listed its copies yet",
            )),
            Load::Failed(error) if error.is_not_found() => {
                Some(flag(Code::CachedRetrievalFailed, unserved(self.target)))
            }
            Load::Failed(error) => Some(flag(Code::CachedRetrievalFailed, error.cause.to_string())),
        }
    }

    fn lacks_the_type(&self, lane: &Lane) -> bool {
        lane.caches
            .get(self.kind)
            .is_some_and(|cache| matches!(&cache.load, Load::Failed(error) if error.is_not_found()))
    }

    fn hold(&self, lane: &Lane, slot: &mut Slot) -> Step {
        if let Some(step) = self.pause(lane).or_else(|| self.blind(lane)) {
            return step;
        }
        let intent = match self.planned.intent(&slot.member) {
            Some(Ok(intent)) => intent,
            Some(Err(refusal)) => return flag(refusal.code, &refusal.message),
            None => return Report::Pending.into(),
        };
        let proof = Proof::find(self.record, &slot.member, &self.planned.versions, intent);
        if slot.job.is_none() && self.has_finished(slot, intent, proof) {
            slot.finished.clone_from(&intent.digest);
        }
        let in_place = slot.job.is_none()
            && match &slot.seen {
                Some(seen) => {
                    proof.holds(intent, &seen.uid, &seen.version, &seen.marks)
                        || (seen.vouched && proof.is_at(&seen.uid, &seen.version))
                }
                None => slot.finished == intent.digest,
            };
        slot.fight.take_if(|fight| fight.ends() <= self.now);
        if in_place {
            (slot.failure, slot.confirmed) = (None, true);
        }
        match slot
            .fight
            .as_ref()
            .filter(|fight| fight.is_on() && slot.failure.is_none())
        {
            Some(fight) => {
                let due = !in_place && fight.backoff.until <= self.now;
                let wake = Some(if in_place || due {
                    fight.ends()
                } else {
                    fight.backoff.until
                });
                Step {
                    action: due.then_some(Action::Write),
                    wake,
                    ..flag(Code::FieldConflict, &fight.message)
                }
            }
            None if in_place => Report::Fine.into(),
            None => attempt(Action::Write, lane, slot, self.now),
        }
    }

    /// Whether the wanted copy is a Job that has run here.
    fn has_finished(&self, slot: &Slot, intent: &Intent, proof: Proof) -> bool {
        let status = &self.object.status;
        let reported = || {
            status.observed_generation == self.object.metadata.generation
                && !intent.is_shaped_by_policy()
                && self
                    .entry(slot)
                    .is_some_and(|entry| entry.status.is_empty())
        };
        match (&slot.seen, slot.presence) {
            (Some(seen), _) => seen.health.finished && proof.is_about(&seen.uid),
            (None, Presence::Deleted { finished }) => finished && proof != Proof::None,
            (None, Presence::Clean) => false,
            // It went while nobody watched. Running it twice is the greater harm.
            (None, _) => {
                self.planned.cleans_itself
                    && slot.failure.is_none()
                    && (proof != Proof::None || reported())
            }
        }
    }

    fn remove(&self, lane: &Lane, slot: &mut Slot, is_selected: bool, brake: Brake) -> Step {
        if matches!(brake, Brake::On(_))
            && let Some(delayed) = self.held_back(slot, brake)
        {
            return delayed;
        }
        let may_hold = self.may_hold(slot) || (is_selected && slot.presence != Presence::Clean);
        match self.blind(lane) {
            Some(step)
                if step.report == Report::Pending
                    && (may_hold
                        || lane
                            .caches
                            .get(self.kind)
                            .is_some_and(|cache| self.now < cache.started + STALL)) =>
            {
                return Step {
                    wake: lane
                        .caches
                        .get(self.kind)
                        .map(|cache| cache.started + STALL)
                        .filter(|at| *at > self.now),
                    ..step
                };
            }
            Some(Step {
                report: Report::Flag(_, cause),
                ..
            }) if may_hold && !self.lacks_the_type(lane) => {
                return flag(Code::WaitingForRemoval, cause);
            }
            Some(_) => return Report::Nothing.into(),
            None => {}
        }
        match (&slot.seen, self.pause(lane)) {
            (None, _) if !may_hold && slot.job.is_none() => Report::Nothing.into(),
            (None, Some(_)) => Report::Nothing.into(),
            (Some(_), Some(paused)) => paused,
            // The host's own Namespace waits for its FederatedNamespace, which must therefore not wait for it.
            (Some(seen), None)
                if seen.terminating && self.target.is(&kinds::NAMESPACE) && !slot.is_going =>
            {
                attempt(Action::Delete, lane, slot, self.now)
            }
            (Some(seen), None) if seen.terminating => {
                flag(Code::WaitingForRemoval, "the copy is being deleted")
            }
            _ => self.held_back(slot, brake).unwrap_or_else(|| {
                slot.is_held = slot.failure.as_ref().is_some_and(|failure| failure.is_hold);
                attempt(Action::Delete, lane, slot, self.now)
            }),
        }
    }

    /// What keeps the copy in place, as far as that can be told without a look at the member.
    fn held_back(&self, slot: &mut Slot, brake: Brake) -> Option<Step> {
        let serves = slot
            .seen
            .as_ref()
            .is_some_and(|seen| seen.health.running().serves());
        let removal = Removal {
            delay: brake.delay(self.guard),
            replacements: if serves {
                self.awaited.to_vec()
            } else {
                Vec::new()
            },
            unknown_users: self.unknown_workloads(slot).map(str::to_owned),
            ..Removal::planned(self.target, self.object, &self.planned.plan, &slot.member)
        };
        let fate = removal.fate(&Evidence::default());
        let (code, why) = fate.hold()?;
        slot.is_held = removal.unknown_users.is_none();
        Some(flag(code, why))
    }

    /// A type whose objects are not known and may take this copy along, even one that no longer runs.
    fn unknown_workloads(&self, slot: &Slot) -> Option<&str> {
        if !self.planned.may_follow || self.object.metadata.is_terminating() {
            return None;
        }
        let unloaded = self
            .kinds
            .iter()
            .filter(|(_, kind)| kind.may_hide_workloads())
            .map(|(name, _)| &**name);
        let needing = self
            .entry(slot)
            .into_iter()
            .flat_map(|entry| &entry.needed_by)
            .map(String::as_str);
        unloaded
            .chain(needing.filter(|name| !self.kinds.get(*name).is_some_and(Kind::is_loaded)))
            .next()
    }

    /// Orphaning waits for no member: a copy that it misses loses its label later, as one without an owner.
    fn release(&self, lane: &Lane, slot: &mut Slot) -> Step {
        match self.blind(lane) {
            Some(step) if step.report == Report::Pending => step,
            None if slot.seen.as_ref().is_some_and(|seen| !seen.terminating)
                && slot.failure.is_none()
                && !lane.stalled =>
            {
                match self.pause(lane) {
                    Some(paused) if self.object.metadata.paused().is_some() => paused,
                    Some(_) => Report::Nothing.into(),
                    None => attempt(Action::Unlabel, lane, slot, self.now),
                }
            }
            _ => Report::Nothing.into(),
        }
    }

    fn keep(&self, lane: &Lane, slot: &Slot, why: Why) -> Step {
        let holds = match self.blind(lane) {
            None => slot.seen.is_some(),
            Some(step) if step.report == Report::Pending => return step,
            Some(_) => self.may_hold(slot) && !self.lacks_the_type(lane),
        };
        if holds {
            flag(
                Code::KeptWhenDeselected,
                format!("the copy is kept as it is: {why}"),
            )
        } else if slot.finished.is_empty() {
            Report::Nothing.into()
        } else {
            // The entry is what remembers that the Job has run.
            Report::Fine.into()
        }
    }
}

/// Asks for an action, once its backoff has passed.
pub fn attempt(action: Action, lane: &Lane, slot: &mut Slot, now: Instant) -> Step {
    slot.failure.take_if(|failure| failure.action != action);
    match &slot.failure {
        Some(failure) if failure.backoff.until > now => Step {
            wake: Some(failure.backoff.until),
            ..flag(failure.code, &failure.message)
        },
        Some(failure) => Step {
            action: Some(action),
            ..flag(failure.code, &failure.message)
        },
        None if lane.stalled => Step {
            action: Some(action),
            ..flag(
                action.timed_out(slot.seen.is_some()),
                "the member is not answering",
            )
        },
        None => Step {
            action: Some(action),
            ..Report::Pending.into()
        },
    }
}
