//! Taking in the results of jobs.

use tokio::time::Instant;

use super::{
    Engine, Name,
    step::Action,
    tracked::{Backoff, Failure, Fight, Key, Presence, revision},
    visit::{Did, Outcome},
};
use crate::{
    api::{
        Meta,
        condition::{Condition, PROPAGATION},
        federated::{Code, Decision, FederatedStatus},
        names,
    },
    cluster::Error,
    controller::events::Event,
};

pub struct HostOutcome {
    pub stored: Result<Meta, Error>,
    /// Absent if the finalizer was written.
    pub status: Option<Box<FederatedStatus>>,
    /// Worked out beforehand, since the watch may bring the new status before the reply does.
    pub news: Option<Event>,
    /// The resourceVersion that the write replaced.
    pub based_on: String,
}

impl Engine {
    pub(super) fn visited(&mut self, key: Key, member: &Name, job: u64, outcome: Outcome) {
        let now = Instant::now();
        let Some(target) = self.kind(&key.kind).map(|kind| kind.spec.target.clone()) else {
            return;
        };
        let Some(tracked) = self.objects.get_mut(&key) else {
            return;
        };
        let Some(slot) = tracked.slots.iter_mut().find(|slot| slot.member == *member) else {
            return;
        };
        let Some((_, action)) = slot.job.take_if(|(running, _)| running.id == job) else {
            return;
        };
        let name = if target.namespaced {
            key.object().to_string()
        } else {
            key.name.to_string()
        };
        let copy = format!("{} {name:?} in cluster {member:?}", target.kind);
        let previous = slot.failure.take();
        let is_hold = matches!(outcome, Outcome::Held { .. });
        let mut fail = |code, message| {
            let backoff = Backoff::after(previous.as_ref().map(|previous| previous.backoff), now);
            slot.failure = Some(Box::new(Failure {
                code,
                message,
                action,
                backoff,
                is_hold,
            }));
        };
        let mut answered = true;
        let did = match outcome {
            Outcome::Failed { code, message } => {
                if previous
                    .as_ref()
                    .is_none_or(|previous| previous.code != code)
                {
                    tracing::warn!("{code}: {copy}: {message}");
                }
                answered = code != action.timed_out(true) && code != action.timed_out(false);
                fail(code, message);
                None
            }
            Outcome::Held { code, message } => {
                fail(code, message);
                self.held
                    .entry((member.clone(), key.namespace.clone()))
                    .or_default()
                    .insert(key.clone());
                None
            }
            Outcome::Spared(why) => {
                (slot.seen, slot.presence) = (None, Presence::Clean);
                tracing::warn!("{copy} stays: {why}");
                tracked.books.note(Event::warning(
                    "KeptForContents",
                    &format!("{copy} stays: {why}"),
                ));
                Some(Did::Unlabel)
            }
            Outcome::Outdated => {
                fail(
                    if action == Action::Write {
                        Code::UpdateFailed
                    } else {
                        Code::WaitingForRemoval
                    },
                    "waiting for the host's latest changes".to_owned(),
                );
                None
            }
            Outcome::InPlace {
                seen,
                mut entry,
                versions,
                did,
                undid,
            } => {
                slot.see(seen);
                slot.confirmed = true;
                if did == Some(Did::Create) {
                    slot.finished.clear();
                }
                if let Some(message) = undid {
                    slot.fight = Some(Box::new(Fight {
                        backoff: Backoff::after(
                            slot.fight.as_ref().map(|fight| fight.backoff),
                            now,
                        ),
                        message,
                    }));
                }
                entry.cluster_name = member.to_string();
                tracked.books.enter(entry, &versions);
                did
            }
            Outcome::Removed { remains, did } => {
                match remains {
                    Some(seen) => {
                        slot.is_going = seen.terminating;
                        slot.see(seen);
                    }
                    // A sighting since the job began may be of a newer copy, and costs at most one more visit.
                    None if slot.overtaken && slot.seen.is_some() => {}
                    None => (slot.seen, slot.presence) = (None, Presence::Clean),
                }
                did
            }
        };
        if let Some(did) = did {
            let (reason, verb) = match did {
                Did::Create => ("CreateInCluster", "Creating"),
                Did::Adopt => ("UpdateInCluster", "Adopting"),
                Did::Update => ("UpdateInCluster", "Updating"),
                Did::Delete => ("DeleteInCluster", "Deleting"),
                Did::Unlabel => (
                    "RemoveManagedLabelFromInCluster",
                    "Removing the managed label from",
                ),
            };
            let message = format!("{verb} {copy}");
            match did {
                Did::Create | Did::Update => tracing::debug!("{message}"),
                Did::Adopt | Did::Delete | Did::Unlabel => tracing::info!("{message}"),
            }
            tracked.books.note(Event::normal(reason, &message));
            self.written.add(did);
        }
        if let Some(lane) = self.lanes.get_mut(member).filter(|_| answered) {
            (lane.progressed, lane.stalled) = (now, false);
        }
        if matches!(did, Some(Did::Create | Did::Adopt)) {
            self.copy_appeared(&key, member);
        }
        if did.is_some() {
            self.revisit_held(member, &key.namespace);
        }
        self.busy_at = now;
        self.copy_changed(key, true);
    }

    pub(super) fn host_written(&mut self, key: Key, job: u64, outcome: HostOutcome) {
        let Some(tracked) = self.objects.get_mut(&key) else {
            return;
        };
        let (Some(_), Some(object)) = (
            tracked.host_job.take_if(|running| running.id == job),
            &mut tracked.object,
        ) else {
            return;
        };
        let (now, previous) = (Instant::now(), tracked.host_failure.take());
        match outcome.stored {
            Ok(stored) => {
                // Its dependencies are needed wherever its status shows a copy.
                tracked.plan_is_stale |= tracked
                    .planned
                    .as_ref()
                    .is_some_and(|planned| !planned.takes_along.is_empty());
                if let Some(event) = outcome.news {
                    tracked.books.note(event);
                }
                // What was written counts as stored even if an older CRD pruned it, or it would be written for ever.
                if object.metadata.resource_version == outcome.based_on
                    || revision(&object.metadata) == revision(&stored)
                {
                    (object.metadata.resource_version, object.metadata.finalizers) =
                        (stored.resource_version, stored.finalizers);
                    if let Some(status) = outcome.status {
                        object.status = *status;
                    } else if object.metadata.is_terminating() {
                        // The reply to the write that ends an object shows it as it was before.
                        object
                            .metadata
                            .finalizers
                            .retain(|name| name != names::SYNC_FINALIZER);
                    }
                }
            }
            Err(_) if object.metadata.resource_version != outcome.based_on => {}
            Err(error) => {
                if previous.is_none() && !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!("cannot update {} {}: {error}", object.kind, key.object());
                    if outcome.status.is_none() {
                        tracked.books.note(Event::warning(
                            "EnsureFinalizerError",
                            &error.cause.to_string(),
                        ));
                    }
                }
                tracked.host_failure = Some(Box::new((
                    Backoff::after(previous.map(|previous| previous.0), now),
                    error.cause.to_string(),
                )));
            }
        }
        self.busy_at = now;
        self.dirty.insert(key);
    }
}

/// The Event for what a new status says that the old one did not.
pub fn news(object: &Meta, old: &FederatedStatus, new: &FederatedStatus) -> Option<Event> {
    let [was, is] = [old, new].map(|status| Condition::find(&status.conditions, PROPAGATION));
    if let Some(is) = is.filter(|is| {
        is.reason == "ComputePlacementFailed" && was.is_none_or(|was| was.message != is.message)
    }) {
        return Some(Event::warning(&is.reason, &is.message));
    }
    let is_new = |decision: &&Decision| {
        old.scheduling
            .as_ref()
            .is_none_or(|old| old.reason != decision.reason)
    };
    if let Some(decision) = new
        .scheduling
        .as_ref()
        .filter(|decision| !decision.reason.is_empty())
        .filter(is_new)
    {
        return Some(Event::warning(
            &decision.reason,
            &format!("{}: {}", decision.policy, decision.message),
        ));
    }
    let changed = new.clusters.iter().filter(|entry| {
        old.entry(&entry.name)
            .is_none_or(|old| old.status != entry.status)
    });
    changed.into_iter().find_map(|entry| {
        let message = format!("cluster {:?}: {}", entry.name, entry.message);
        let reason = match entry.status.as_str() {
            "WaitingForRemoval" if object.is_terminating() => {
                return Some(Event::normal("WaitForRemovalInCluster", &message));
            }
            "" | "WaitingForRemoval" | "Paused" | "KeptWhenDeselected" => return None,
            "CreationFailed" | "AlreadyExists" | "RetrievalFailed" => "CreateInClusterFailed",
            "DeletionFailed" => "DeleteInClusterFailed",
            "LabelRemovalFailed" => "RemoveManagedLabelFromInClusterFailed",
            code @ ("DeletionDelayed" | "ClusterNotReady" | "CachedRetrievalFailed") => code,
            code if code.ends_with("TimedOut") => "OperationTimeoutError",
            _ => "UpdateInClusterFailed",
        };
        Some(Event::warning(reason, &message))
    })
}
