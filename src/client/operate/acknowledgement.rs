//! Waiting until the leader has seen a pause, so that nothing is written after `pause` has returned.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};

use super::targets::Target;
use crate::{
    api::{
        Meta, Resource, clock,
        code::Reason,
        condition::{Condition, PROPAGATION},
        config::Gate,
        duration::GoDuration,
        federated::FederatedObject,
        kinds, names,
    },
    client::{Session, host},
    cluster::{Cluster, waiting::Patience},
    plan::{Pause, is_synced, preview::Snapshot},
};

const PATIENCE: Duration = Duration::from_secs(30);

/// The paused objects that one list shows: those of a type in a namespace.
struct Group {
    kind: Resource,
    namespace: String,
    objects: Vec<Meta>,
}

pub async fn wait(session: &Session, host: &Cluster, paused: Vec<Target>) -> Result<()> {
    let snapshot = host::visible_control_plane(session, host, None).await?;
    let _progress = session.progress("Waiting for the controller", None);
    let limit = session.timeout_or(PATIENCE);
    let mut patience = Patience::new(limit);
    for group in Group::all(&snapshot, paused) {
        while let Some(object) = group.first_unacknowledged(host).await? {
            if let Some(reason) = why_not_to_wait(host, &snapshot).await? {
                session.note(reason);
                return Ok(());
            }
            ensure!(
                patience.allows_another_look().await,
                "the controller has not acknowledged the pause of {} {} within {}, so it may still write; the pause stays stored, and running this again waits again",
                group.kind.kind,
                object.key(),
                GoDuration(limit)
            );
        }
    }
    Ok(())
}

async fn why_not_to_wait(host: &Cluster, snapshot: &Snapshot) -> Result<Option<&'static str>> {
    match host::leader(host, snapshot).await {
        Ok(leader) if leader.is_held_at(clock::now()) => Ok(None),
        Ok(_) => Ok(Some(
            "No controller is leading. The next one obeys the pause from its start.",
        )),
        Err(error) if error.is_forbidden() => Ok(Some(
            "You may not read the controller's lock, so it may take a moment to obey the pause.",
        )),
        Err(error) => Err(error.into()),
    }
}

impl Group {
    /// It leaves out what no controller will acknowledge.
    fn all(snapshot: &Snapshot, paused: Vec<Target>) -> Vec<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for Target { kind, metadata } in paused {
            if metadata.time(names::PAUSED_AT).is_some() && is_followed(snapshot, &kind, &metadata)
            {
                let place = (kind, metadata.namespace.clone());
                groups.entry(place).or_default().push(metadata);
            }
        }
        let groups = groups.into_iter();
        groups
            .map(|((kind, namespace), objects)| Self {
                kind,
                namespace,
                objects,
            })
            .collect()
    }

    async fn first_unacknowledged(&self, host: &Cluster) -> Result<Option<Meta>> {
        let mut api = host.api(&self.kind, self.namespace.as_str());
        if let [only] = self.objects.as_slice() {
            api = api.with_fields(&format!("metadata.name={}", only.name));
        }
        let stored: Vec<FederatedObject> = api.list().await?;
        let waiting = stored.into_iter().filter(awaits_the_leader);
        Ok(waiting
            .map(|object| object.metadata)
            .find(|object| self.objects.iter().any(|ours| ours.uid == object.uid)))
    }
}

/// Whether a controller acts on the object at all.
fn is_followed(snapshot: &Snapshot, kind: &Resource, object: &Meta) -> bool {
    let mut types = snapshot
        .collections
        .iter()
        .map(|collection| &collection.kind);
    let is_propagated = types.any(|configured| {
        configured.federated == *kind
            && snapshot.propagates(configured)
            && is_synced(configured, &object.key(), &snapshot.system_namespace)
    });
    snapshot.config.enabled(Gate::PushReconciler) && (is_propagated || *kind == kinds::MEMBER)
}

fn awaits_the_leader(object: &FederatedObject) -> bool {
    let metadata = &object.metadata;
    let acknowledged = match Condition::find(&object.status.conditions, PROPAGATION) {
        Some(condition) if condition.reason == Reason::Paused => condition.last_transition_time,
        _ => metadata.time(names::PAUSE_ACKNOWLEDGED),
    };
    let is_released = metadata.is_terminating() && !metadata.has_finalizer(names::SYNC_FINALIZER);
    Pause::of_object(metadata).is_some()
        && !is_released
        && acknowledged != metadata.time(names::PAUSED_AT)
}
