//! Waiting until the leader has seen a pause, so that nothing is written after `pause` has returned.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};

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
    client::{Session, host, waiting::wait_until},
    cluster::Cluster,
    plan::{is_synced, preview::Snapshot},
};

const PATIENCE: Duration = Duration::from_secs(30);

/// `paused` holds federated objects or members, as they were stored.
pub async fn wait(
    session: &Session,
    host: &Cluster,
    mut paused: Vec<(Resource, Meta)>,
) -> Result<()> {
    let snapshot = host::visible_control_plane(session, host, None).await?;
    paused.retain(|(kind, object)| {
        object.time(names::PAUSED_AT).is_some() && is_followed(&snapshot, kind, object)
    });
    let _progress = session.ui.progress("Waiting for the controller", None);
    let patience = session.timeout_or(PATIENCE);
    let is_over = wait_until(patience, async || {
        drop_acknowledged(host, &mut paused).await?;
        if paused.is_empty() {
            return Ok(true);
        }
        match host::leader(host, &snapshot).await {
            Ok(leader) if leader.is_held_at(clock::now()) => return Ok(false),
            Ok(_) => session
                .ui
                .note("No controller is leading. The next one obeys the pause from its start."),
            Err(error) if error.code() == Some(403) => {
                session.ui.note("You may not read the controller's lock, so it may take a moment to obey the pause.");
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    });
    if !is_over.await?
        && let Some((kind, object)) = paused.first()
    {
        bail!(
            "the controller has not acknowledged the pause of {} {} within {}, so it may still write; the pause stays stored, and running this again waits again",
            kind.kind,
            object.key(),
            GoDuration(patience)
        );
    }
    Ok(())
}

/// Whether a controller acts on the object at all.
fn is_followed(snapshot: &Snapshot, kind: &Resource, object: &Meta) -> bool {
    let mut types = snapshot
        .collections
        .iter()
        .map(|it| &it.kind)
        .filter(|it| it.federated == *kind);
    let is_propagated = types.any(|it| {
        snapshot.propagates(it) && is_synced(it, &object.key(), &snapshot.system_namespace)
    });
    snapshot.config.enabled(Gate::PushReconciler) && (is_propagated || *kind == kinds::MEMBER)
}

async fn drop_acknowledged(host: &Cluster, paused: &mut Vec<(Resource, Meta)>) -> Result<()> {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for (kind, object) in paused.drain(..) {
        lists
            .entry((kind, object.namespace.clone()))
            .or_default()
            .push(object);
    }
    for ((kind, namespace), objects) in lists {
        let mut api = host.api(&kind, namespace.as_str());
        if let [only] = objects.as_slice() {
            api = api.with_fields(&format!("metadata.name={}", only.name));
        }
        let stored: Vec<FederatedObject> = api.list().await?;
        let waiting = stored
            .into_iter()
            .filter(awaits_the_leader)
            .map(|it| it.metadata);
        paused.extend(
            waiting
                .filter(|it| objects.iter().any(|ours| ours.uid == it.uid))
                .map(|it| (kind.clone(), it)),
        );
    }
    Ok(())
}

fn awaits_the_leader(object: &FederatedObject) -> bool {
    let metadata = &object.metadata;
    let acknowledged = match Condition::find(&object.status.conditions, PROPAGATION) {
        Some(condition) if condition.reason == Reason::Paused => condition.last_transition_time,
        _ => metadata.time(names::PAUSE_ACKNOWLEDGED),
    };
    let is_released = metadata.is_terminating() && !metadata.has_finalizer(names::SYNC_FINALIZER);
    metadata.paused().is_some() && !is_released && acknowledged != metadata.time(names::PAUSED_AT)
}
