//! Starting the jobs that are due, as far as each cluster has room.

use std::borrow::Cow;

use futures::FutureExt;
use tokio::time::Instant;

use super::visit::Replace;
use super::{
    Engine, Message, Name,
    lane::CONCURRENCY,
    results::{HostOutcome, news},
    step::Action,
    tracked::{HostAction, Key, Presence},
    visit::{Deletion, Did, Outcome, Remove, Visit, Write},
};
use crate::plan::removal::obstacle_to_replacing;
use crate::{
    api::{Meta, Partial, config::Switch, federated::FederatedObject, names},
    controller::metrics,
    plan::Proof,
};

/// The host takes a finalizer and a status for each object, where a member takes one write.
const HOST_CONCURRENCY: usize = 2 * CONCURRENCY;

impl Engine {
    pub(super) fn dispatch(&mut self, now: Instant) {
        let waiting: Vec<_> = self
            .lanes
            .iter()
            .filter(|(_, lane)| lane.queue.len() > 0 && !self.stopping)
            .map(|(member, _)| member.clone())
            .collect();
        for member in waiting {
            while let Some(key) = self
                .lanes
                .get_mut(&member)
                .and_then(|lane| lane.queue.pop(CONCURRENCY))
            {
                self.start_visit(key, &member, now);
            }
            metrics::get().queued(
                &member,
                self.lanes.get(&member).map_or(0, |lane| lane.queue.len()),
            );
        }
        while let Some(key) = self.host.pop(HOST_CONCURRENCY) {
            self.start_host_write(key, now);
        }
        self.keep_books(now);
    }

    fn start_visit(&mut self, key: Key, member: &Name, now: Instant) -> Option<()> {
        let slot = self.objects.get_mut(&key)?.find_slot(member)?;
        slot.queued = None;
        let action = slot.due.take()?;
        let (job, kind) = (self.new_id(), self.kind(&key.kind)?);
        let write = if action == Action::Write {
            Some(self.prepare_write(&key, member)?)
        } else {
            None
        };
        let target = write
            .as_ref()
            .map_or(&kind.spec.target, |write| &write.wanted.resource)
            .clone();
        let name = match &write {
            Some(write) => write.wanted.name().to_owned(),
            None => self
                .objects
                .get(&key)?
                .copy_name(member)
                .unwrap_or(Cow::Borrowed(&key.name))
                .into_owned(),
        };
        let visit = Visit {
            host: self.context.host.clone(),
            api: self
                .lanes
                .get(member)?
                .connection
                .as_ref()?
                .cluster
                .api(&target, &*key.namespace),
            target,
            name,
            reader: kind.reader.clone(),
        };
        let work = match write {
            Some(write) => visit.write(write).boxed(),
            None if action == Action::Unlabel => visit
                .remove(Remove::Orphan, self.basis(&key, member)?)
                .boxed(),
            None => {
                let removal = self.removal(&key, member)?;
                let deletion = Deletion {
                    options: delete_options(&removal.owner),
                    removal,
                    kind: kind.spec.clone(),
                    surveyor: self.lanes.get(member)?.surveyor.clone()?,
                };
                visit
                    .remove(
                        Remove::Delete(Box::new(deletion)),
                        self.basis(&key, member)?,
                    )
                    .boxed()
            }
        };
        let (measured, about) = (
            metrics::get().visit(&kind.spec.federated.kind, CONCURRENCY),
            (key.clone(), member.clone()),
        );
        let lane = self.lanes.get_mut(member)?;
        if lane.queue.permits.taken() == 0 {
            lane.progressed = now;
        }
        let job = lane.queue.permits.start(job, &self.post, async move {
            let outcome = work.await;
            measure(measured, &outcome, now);
            Message::Visited {
                key: about.0,
                member: about.1,
                job,
                outcome: Box::new(outcome),
            }
        });
        let slot = self.objects.get_mut(&key)?.find_slot(member)?;
        (slot.job, slot.overtaken, self.busy_at) = (Some((job, action)), false, now);
        if action == Action::Write {
            slot.presence = Presence::Possible;
        }
        Some(())
    }

    fn prepare_write(&self, key: &Key, member: &Name) -> Option<Write> {
        let tracked = self.objects.get(key)?;
        let (planned, slot) = (tracked.planned.as_ref()?, tracked.slot(member)?);
        let intent = planned.intent(member)?.as_ref().ok()?;
        Some(Write {
            wanted: self.wanted(key, member)?,
            digest: intent.digest.clone(),
            versions: planned.versions.clone(),
            last: match Proof::find(tracked.books.record(), member, &planned.versions, intent) {
                Proof::Ours(entry) | Proof::KubeFeds(entry) => Some(entry.clone()),
                Proof::None => None,
            },
            confirmed: slot.confirmed,
            expected: slot.seen.is_some() || slot.failure.is_some(),
            may_adopt: self.context.config.sync_controller.adopt_resources == Switch::Enabled,
            replace: match obstacle_to_replacing(
                &self.kind(&key.kind)?.spec.target,
                &tracked.object.as_ref()?.metadata,
            ) {
                Some(advice) => Replace::Never(advice),
                None => Replace::While(self.basis(key, member)?),
            },
        })
    }

    fn start_host_write(&mut self, key: Key, now: Instant) -> Option<()> {
        let (job, kind) = (self.new_id(), self.kind(&key.kind)?.spec.clone());
        let tracked = self.objects.get_mut(&key)?;
        let (action, object) = (tracked.host_due.take()?, tracked.object.as_ref()?);
        let api = self
            .context
            .host
            .api(&kind.federated, &*key.namespace)
            .metadata_only();
        let work = match action {
            HostAction::Status(status) => {
                let (read, news) = (
                    object.metadata.clone(),
                    news(&object.metadata, &object.status, &status),
                );
                async move {
                    let stored = api.replace_status(&kind.federated, &read, &status).await;
                    HostOutcome {
                        stored: stored.map(|stored: Partial| stored.metadata),
                        status: Some(status),
                        news,
                        based_on: read.resource_version,
                    }
                }
                .boxed()
            }
            finalizer => {
                let mut object: FederatedObject = object.clone();
                object
                    .metadata
                    .finalizers
                    .retain(|name| name != names::SYNC_FINALIZER);
                object.metadata.finalizers.extend(
                    matches!(finalizer, HostAction::AddFinalizer)
                        .then(|| names::SYNC_FINALIZER.to_owned()),
                );
                async move {
                    let stored = api.replace(&object.metadata.name, &object).await;
                    HostOutcome {
                        stored: stored.map(|stored: Partial| stored.metadata),
                        status: None,
                        news: None,
                        based_on: object.metadata.resource_version,
                    }
                }
                .boxed()
            }
        };
        tracked.host_job = Some(self.host.permits.start(
            job,
            &self.post,
            work.map(move |outcome| Message::HostWritten {
                key,
                job,
                outcome: Box::new(outcome),
            }),
        ));
        self.busy_at = now;
        Some(())
    }
}

/// The annotation speaks of the object's own deletion, not of a member that is no longer selected.
fn delete_options(
    owner: &Meta,
) -> Result<k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions, String> {
    let json = owner
        .annotation(names::DELETE_OPTIONS)
        .filter(|_| owner.is_terminating())
        .unwrap_or("{}");
    serde_json::from_str(json).map_err(|error| {
        format!(
            "the annotation {} is not DeleteOptions in JSON: {error}",
            names::DELETE_OPTIONS
        )
    })
}

fn measure(visit: metrics::Visit, outcome: &Outcome, began: Instant) {
    visit.end(!matches!(outcome, Outcome::Failed { .. }), began.elapsed());
    if let Outcome::InPlace { did: Some(did), .. } | Outcome::Removed { did: Some(did), .. } =
        outcome
    {
        let action = match did {
            Did::Create => "create",
            Did::Adopt | Did::Update | Did::Unlabel => "update",
            Did::Delete => "delete",
        };
        metrics::get().operated(action, began.elapsed());
    }
}
