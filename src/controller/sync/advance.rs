//! One pass over one object: queues what its members and the host need next.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::{
    Engine, Name, Until,
    brakes::Brakes,
    kinds::Kind,
    lane::{Lane, Queue, Urgency},
    step::{Action, Report, Situation, Step, attempt},
    tracked::{HostAction, Key, Slot, Tracked, slot_in},
};
use crate::plan::health::State;
use crate::{
    api::{
        self,
        config::DeletionGuard,
        federated::{ClusterEntry, Code, FederatedObject, FederatedStatus},
        names,
    },
    plan::{
        self, Plan,
        removal::replacements::{self, Running},
        status::Standing,
    },
};

/// What a pass needs of the engine, beside the object itself.
struct Pass<'a> {
    key: &'a Key,
    kind: &'a Kind,
    lanes: &'a mut BTreeMap<Name, Lane>,
    kinds: &'a BTreeMap<Name, Kind>,
    brakes: &'a Brakes,
    guard: &'a DeletionGuard,
    /// The workloads that take the object along, and their members.
    needs: Option<&'a BTreeMap<Key, Vec<String>>>,
    now: Instant,
    wake: Option<Instant>,
}

impl Engine {
    /// A dependency's plan is not whole before the workloads that took it along have been planned.
    fn awaits_its_workloads(&self, key: &Key) -> bool {
        let object = self
            .objects
            .get(key)
            .and_then(|tracked| tracked.object.as_ref());
        let entries = object
            .into_iter()
            .flat_map(|object| &object.status.clusters);
        entries
            .flat_map(|entry| &entry.needed_by)
            .any(|name| self.kind(name).is_some_and(Kind::is_loading))
    }

    pub(super) fn advance(&mut self, key: &Key, now: Instant) {
        let Some((kinds, kind)) = self
            .kinds
            .as_ref()
            .and_then(|kinds| Some((kinds, kinds.get(&key.kind)?)))
        else {
            return;
        };
        let can_plan = self.can_plan(kind) && !self.awaits_its_workloads(key);
        let needs = self.needs.get(key);
        let Some(tracked) = self.objects.get_mut(key) else {
            return;
        };
        tracked.slots.iter_mut().for_each(|slot| slot.due = None);
        tracked.is_pending = false;
        if !can_plan {
            return;
        }
        let mut pass = Pass {
            key,
            kind,
            lanes: &mut self.lanes,
            kinds,
            brakes: &self.brakes,
            guard: &self.context.config.deletion_guard,
            needs,
            now,
            wake: None,
        };
        let mut for_host = None;
        if tracked.object.is_none() {
            // A host that is being restored gets time to bring the owner back.
            let due = *tracked
                .strays_due
                .get_or_insert(now + self.context.config.controller_duration.cache_sync_timeout.0);
            if self.until == Until::Stopped {
                pass.release_strays(tracked, due);
            }
        } else if kind.spec.enabled
            && plan::is_synced(&kind.spec, &key.object(), &self.context.system_namespace)
        {
            for_host = pass.propagate(tracked);
        }
        pass.queue_for_host(tracked, for_host, &mut self.host);
        if tracked.books.wants_turn() && !tracked.is_pending {
            pass.wake_at(tracked.books.queue(key, now, &mut self.backlog));
        }
        if !tracked.is_pending {
            tracked.urgency = Urgency::Backlog;
        }
        if tracked.object.is_none()
            && tracked
                .slots
                .iter()
                .all(|slot| slot.seen.is_none() && slot.job.is_none())
        {
            self.objects.remove(key);
        } else {
            tracked.slots.retain(|slot| !slot.is_blank());
            self.timers.extend(pass.wake.map(|at| (at, key.clone())));
        }
    }
}

impl Pass<'_> {
    fn wake_at(&mut self, at: Option<Instant>) {
        self.wake = self.wake.into_iter().chain(at).min();
    }

    fn release_strays(&mut self, tracked: &mut Tracked, due: Instant) {
        if due > self.now {
            return self.wake_at(Some(due));
        }
        for slot in tracked.slots.iter_mut().filter(|slot| {
            slot.seen
                .as_ref()
                .is_some_and(|seen| !seen.terminating && !seen.may_inherit)
        }) {
            if let Some(lane) = self.lanes.get_mut(&slot.member).filter(|lane| {
                lane.is_loaded(&self.key.kind) && lane.member.metadata.paused().is_none()
            }) {
                let step = attempt(Action::Unlabel, lane, slot, self.now);
                queue(self.key, lane, slot, step.action, Urgency::Backlog);
                self.wake_at(step.wake);
            }
        }
    }

    /// Queues the members' work, and returns the host's.
    fn propagate(&mut self, tracked: &mut Tracked) -> Option<HostAction> {
        let (object, planned) = (tracked.object.as_ref()?, tracked.planned.as_ref()?);
        let (terminating, has_finalizer) = (
            object.metadata.is_terminating(),
            object.metadata.has_finalizer(names::SYNC_FINALIZER),
        );
        if !has_finalizer {
            tracked.is_pending = !terminating;
            return (!terminating).then_some(HostAction::AddFinalizer);
        }
        if !terminating && let Some(status) = changed_decision(object, &planned.plan) {
            tracked.is_pending = true;
            return Some(HostAction::Status(status));
        }
        tracked.books.align(object, planned);
        let awaited = replacements::awaited(object, &planned.plan, |member| {
            self.running(member, &tracked.slots)
        });
        let situation = Situation {
            kind: &self.key.kind,
            target: &self.kind.spec.target,
            guard: self.guard,
            awaited: &awaited,
            object,
            planned,
            record: tracked.books.record(),
            kinds: self.kinds,
            now: self.now,
        };
        let mut reports = Vec::with_capacity(self.lanes.len());
        for (member, lane) in self.lanes.iter_mut() {
            let slot = slot_in(&mut tracked.slots, member);
            let Step {
                action,
                report,
                wake,
            } = situation.step(lane, slot, self.brakes.of(self.key, member));
            queue(self.key, lane, slot, action, tracked.urgency);
            self.wake = self.wake.into_iter().chain(wake).min();
            if report == Report::Nothing {
                slot.finished.clear();
            }
            reports.push((member.clone(), report));
        }
        let is_asking = tracked.consultation.as_ref().is_some_and(|consultation| {
            consultation.asking.is_some() && consultation.answer.is_none()
        });
        let findings_due = tracked
            .slots
            .iter()
            .filter_map(|slot| slot.awaits_finding(self.now))
            .min();
        self.wake = self.wake.into_iter().chain(findings_due).min();
        tracked.is_pending = is_asking
            || findings_due.is_some()
            || (planned.plan.ruling.awaits_members
                && !terminating
                && object.metadata.paused().is_none())
            || reports.iter().any(|(_, report)| *report == Report::Pending);
        if tracked.is_pending {
            return None;
        }
        if terminating && reports.iter().all(|(_, report)| *report == Report::Nothing) {
            return Some(HostAction::RemoveFinalizer);
        }
        let standings = reports
            .into_iter()
            .filter_map(|(member, report)| {
                self.standing(
                    object,
                    &planned.plan,
                    &awaited,
                    tracked.slots.iter().find(|slot| slot.member == member)?,
                    report,
                )
            })
            .collect();
        let status = plan::status::status(object, &planned.plan, standings, api::now());
        if self.kind.status_objects && !terminating {
            let loaded = self
                .lanes
                .iter()
                .filter(|(_, lane)| lane.is_loaded(&self.key.kind));
            let of = |member: &Name| {
                tracked
                    .slots
                    .iter()
                    .find(|slot| slot.member == *member)?
                    .seen
                    .as_ref()?
                    .status
                    .as_deref()
            };
            tracked
                .books
                .collect(loaded.map(|(member, _)| (&**member, of(member))));
        }
        (status != object.status).then(|| HostAction::Status(Box::new(status)))
    }

    fn running(&self, member: &str, slots: &[Slot]) -> Running {
        if !self
            .lanes
            .get(member)
            .is_some_and(|lane| lane.is_loaded(&self.key.kind))
        {
            return Running::Unknown;
        }
        let slot = slots.iter().find(|slot| *slot.member == *member);
        let seen = slot
            .and_then(|slot| slot.seen.as_ref())
            .filter(|seen| !seen.terminating);
        seen.map_or(Running::Nothing, |seen| seen.health.running())
    }

    fn standing(
        &self,
        object: &FederatedObject,
        plan: &Plan,
        awaited: &[String],
        slot: &Slot,
        report: Report,
    ) -> Option<Standing> {
        let (code, message) = match report {
            Report::Nothing | Report::Pending => return None,
            Report::Fine => (None, String::new()),
            Report::Flag(code, message) => (Some(code), message),
        };
        let seen = slot.seen.as_ref().filter(|_| {
            self.lanes
                .get(&slot.member)
                .is_some_and(|lane| lane.is_loaded(&self.key.kind))
        });
        let remote = seen
            .and_then(|seen| seen.status.as_ref())
            .filter(|_| self.kind.raw_status);
        let running = self.running(&slot.member, std::slice::from_ref(slot));
        let state = seen.and_then(|_| slot.state());
        let entry = ClusterEntry {
            name: slot.member.to_string(),
            status: code.as_ref().map(Code::to_string).unwrap_or_default(),
            message,
            finished: slot.finished.clone(),
            failure: job_failure(object, slot),
            needed_by: self.needed_by(object, plan, &slot.member),
            arriving: awaited.iter().any(|member| **member == *slot.member),
            without_data: replacements::starts_without_data(object, plan, &slot.member, running),
            delayed_since: self.brakes.of(self.key, &slot.member).since(),
            remote_status: remote
                .and_then(|status| serde_json::from_str(status.get()).ok())
                .filter(serde_json::Value::is_object),
        };
        Some(Standing {
            entry,
            state,
            replicas: seen.and_then(|seen| seen.health.replicas),
            is_down: self
                .lanes
                .get(&slot.member)
                .is_some_and(|lane| lane.is_down(&self.key.kind)),
        })
    }

    /// A type is forgotten only once it is seen not to need a copy that is there for another reason.
    fn needed_by(&self, object: &FederatedObject, plan: &Plan, member: &str) -> BTreeSet<String> {
        let now = self
            .needs
            .into_iter()
            .flatten()
            .filter(|(_, members)| members.iter().any(|name| name == member));
        let before = object
            .status
            .entry(member)
            .into_iter()
            .flat_map(|entry| &entry.needed_by);
        let stays = |kind: &&String| {
            !plan.selects(member) || !self.kinds.get(kind.as_str()).is_some_and(Kind::is_loaded)
        };
        now.map(|(workload, _)| workload.kind.to_string())
            .chain(before.filter(stays).cloned())
            .collect()
    }

    fn queue_for_host(
        &mut self,
        tracked: &mut Tracked,
        action: Option<HostAction>,
        queue: &mut Queue,
    ) {
        let retry = tracked
            .host_failure
            .as_ref()
            .map(|failure| failure.0.until)
            .filter(|until| *until > self.now && action.is_some());
        self.wake_at(retry);
        let action = action.filter(|_| tracked.host_job.is_none() && retry.is_none());
        if action.is_some() && (tracked.host_due.is_none() || tracked.urgency == Urgency::Edit) {
            // Copies wait for a finalizer, so that goes ahead of the statuses of other new objects.
            let urgency = if matches!(action, Some(HostAction::AddFinalizer)) {
                tracked.urgency
            } else if tracked.urgency == Urgency::Edit {
                Urgency::Edit
            } else {
                Urgency::Backlog
            };
            queue.push(self.key.clone(), urgency);
        }
        tracked.host_due = action;
    }
}

fn queue(key: &Key, lane: &mut Lane, slot: &mut Slot, action: Option<Action>, urgency: Urgency) {
    slot.due = action.filter(|_| slot.job.is_none());
    if slot.due.is_some() && slot.queued.is_none_or(|queued| urgency < queued) {
        lane.queue.push(key.clone(), urgency);
        slot.queued = Some(urgency);
    }
}

/// The stored status with a decision that replaces another. It is stored before it is acted on, so that a
/// restart goes on from where the replicas really are.
fn changed_decision(object: &FederatedObject, plan: &Plan) -> Option<Box<FederatedStatus>> {
    let (old, new) = (
        object.status.scheduling.as_ref()?,
        plan.ruling.decision.as_ref()?,
    );
    (old.clusters != new.clusters && !old.clusters.is_empty()).then(|| {
        Box::new(FederatedStatus {
            scheduling: Some(new.clone()),
            ..object.status.clone()
        })
    })
}

/// Why a finished Job failed. The entry remembers it, since the member may remove the Job.
fn job_failure(object: &FederatedObject, slot: &Slot) -> String {
    let stored = object
        .status
        .entry(&slot.member)
        .filter(|entry| entry.finished == slot.finished);
    let cause = match slot.state() {
        _ if slot.finished.is_empty() => None,
        Some(State::Failed(cause)) => Some(cause),
        Some(State::Ready) => None,
        _ => slot
            .last_words
            .as_deref()
            .map(str::to_owned)
            .or_else(|| Some(stored?.failure.clone())),
    };
    cause.unwrap_or_default()
}
