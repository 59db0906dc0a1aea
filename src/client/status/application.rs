//! How an application is doing, for `apply --wait` and `apps`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    objects::{Objects, Source},
    pins::{Pins, overtaken},
    version::{Id, Version},
    wait::{Wait, WaitState},
};
use crate::{
    api::{Object, ObjectKey, Resource, application::Record, decode, policy::PolicyStatus},
    client::{Session, applications::record::find_record, host, selection::Selection},
    cluster::{Cluster, Ignored, waiting},
    plan::{application::Stored, preview::Snapshot},
};

/// One object of the input of an `apply`, as the host has stored it.
pub struct Applied {
    pub stored: Stored,
    pub is_changed_policy: bool,
}

/// The wait of one `apply` for what it has stored.
pub struct ApplicationWait<'a> {
    pub session: &'a Session,
    pub host: &'a Cluster,
    /// As that apply left it.
    pub record: &'a Record,
    pub applied: Vec<Applied>,
    pub wait: Wait,
    pub started: Instant,
}

impl ApplicationWait<'_> {
    pub fn time_left(&self) -> Duration {
        self.wait.limit.saturating_sub(self.started.elapsed())
    }

    /// Waits until those very objects are ready. What it returns is `Ready`, or `Held` if the terms allow that.
    pub async fn until_ready(&self) -> Result<WaitState> {
        let Self { session, host, .. } = *self;
        // An object that only a policy changes looks ready until the controller has acted on that policy.
        for Applied { stored, .. } in self.applied.iter().filter(|one| one.is_changed_policy) {
            let key = stored.metadata.key();
            wait_until_observed(host, &stored.resource, &key, self.wait.limit).await?;
        }
        let plane = host::visible_control_plane(session, host, None).await?;
        let (snapshot, selection) = select(&plane, self.record);
        let versions = self.versions()?;
        let input: BTreeSet<_> = versions.keys().cloned().collect();
        let source = Source {
            host,
            snapshot: &snapshot,
            selection: &selection,
            member: None,
            only: Some(&input),
            is_for_a_wait: true,
        };
        let pins = Pins::on(versions.clone());
        let first = source.read().await?;
        let run = self.wait.run(session, first, &source, pins, self.started);
        let (objects, state) = run.await?;
        objects.warn_of_gaps(session);
        if matches!(state, WaitState::Ready { .. } | WaitState::Held(_)) {
            self.check_the_rest(&versions, &objects).await?;
        }
        self.wait.conclude(session, state.clone())?;
        Ok(state)
    }

    fn versions(&self) -> Result<BTreeMap<Id, Version>> {
        let mut versions = BTreeMap::new();
        for Applied { stored, .. } in &self.applied {
            if stored.is_federated() {
                let id = (stored.resource.kind.to_string(), stored.metadata.key());
                versions.insert(id, Version::of(&stored.resource, &decode(&stored.object)?));
            }
        }
        Ok(versions)
    }

    /// Fails if a policy of the input has changed, or if another apply has stated other counts or placements.
    async fn check_the_rest(&self, versions: &BTreeMap<Id, Version>, last: &Objects) -> Result<()> {
        for Applied { stored, .. } in self.applied.iter().filter(|one| !one.stored.is_federated()) {
            let api = (self.host).api(&stored.resource, stored.metadata.namespace.as_str());
            let title = stored.title();
            let now: Option<Value> = api.get(&stored.metadata.name).await?;
            let now = now.with_context(|| format!("failed: {title} was deleted meanwhile"))?;
            let is_the_same = now["spec"] == stored.object["spec"];
            ensure!(is_the_same, "failed: {}", overtaken(&title));
        }
        let app = &self.record.app;
        let record = find_record(self.host, app).await?;
        ensure!(record.is_stored(), "failed: {app} was deleted meanwhile");
        if record.memory.applied_at == self.record.memory.applied_at {
            return Ok(());
        }
        for (id @ (kind, key), applied) in versions {
            let now = last.versions.get(id);
            let is_the_same = now.is_none_or(|now| now.spec == applied.spec);
            ensure!(
                is_the_same,
                "failed: {}",
                overtaken(&format!("{kind} {key}"))
            );
        }
        Ok(())
    }
}

/// Waits until the controller has acted on a policy as it is stored.
pub async fn wait_until_observed(
    host: &Cluster,
    kind: &Resource,
    key: &ObjectKey,
    limit: Duration,
) -> Result<()> {
    let api = &host.api(kind, key.namespace.as_str());
    let is_observed = waiting::until(limit, || async move {
        let stored: Object<Ignored, PolicyStatus> = api.require(&key.name).await?;
        let generation = stored.metadata.generation;
        Ok(stored
            .status
            .is_some_and(|status| status.observed_generation == generation))
    });
    ensure!(
        is_observed.await?,
        "no controller has acted on {} \"{key}\"; `kubefedctl status` says whether one is leading",
        kind.kind
    );
    Ok(())
}

/// For each application, how its federated objects are doing.
pub async fn readiness_of(
    session: &Session,
    host: &Cluster,
    records: &[Record],
) -> Result<Vec<Objects>> {
    let plane = host::visible_control_plane(session, host, None).await?;
    let reads: Vec<_> = records
        .iter()
        .map(|record| objects_of(host, &plane, record))
        .collect();
    stream::iter(reads)
        .buffered(host::LISTS_AT_ONCE)
        .try_collect()
        .await
}

async fn objects_of(host: &Cluster, plane: &Snapshot, record: &Record) -> Result<Objects> {
    let (snapshot, selection) = select(plane, record);
    let source = Source {
        host,
        snapshot: &snapshot,
        selection: &selection,
        member: None,
        only: None,
        is_for_a_wait: false,
    };
    source.read().await
}

/// The control plane narrowed to an application's namespace, and the application's objects in it.
fn select(plane: &Snapshot, record: &Record) -> (Snapshot, Selection) {
    let kinds = plane.collections.iter().map(|collection| &collection.kind);
    let selection = Selection::of_app(record.clone(), kinds);
    let confinement = plane.config.confinement(&plane.system_namespace);
    let snapshot = Snapshot {
        namespace: confinement
            .map(str::to_owned)
            .or(selection.namespace.clone()),
        ..plane.clone()
    };
    (snapshot, selection)
}
