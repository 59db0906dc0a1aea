//! How an application is doing, for `apply --wait` and `apps`.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::{objects::Objects, wait::Wait};
use crate::{
    api::{Object, application::Record, policy::PolicyStatus},
    client::{
        Session,
        inspect::{host, selection::Selection},
        types::storing::{Outcome, Write},
        waiting::wait_until,
    },
    cluster::{Cluster, Ignored},
    plan::{preview::Snapshot, wrapping::Product},
};

/// Waits until the objects that an apply has written are ready.
pub async fn wait_for_application(
    session: &Session,
    host: &Cluster,
    record: &Record,
    writes: &[Write],
    limit: Duration,
    tolerate_down: usize,
) -> Result<()> {
    // An object that only a policy changes looks ready until the controller has acted on that policy.
    let written = writes
        .iter()
        .filter(|it| it.outcome != Outcome::Unchanged)
        .map(|it| &it.product);
    for policy in written.filter(|it| it.is_policy()) {
        wait_until_observed(host, policy, limit).await?;
    }
    let plane = host::visible_control_plane(session, host, None).await?;
    let input: BTreeSet<_> = writes
        .iter()
        .map(|it| (it.product.resource.kind.to_string(), it.product.key()))
        .collect();
    let read = async || {
        let mut objects = read(host, &plane, record).await?;
        objects
            .objects
            .retain(|it| input.contains(&(it.kind.clone(), it.key())));
        Ok(objects)
    };
    let wait = Wait {
        limit,
        tolerate_down,
    };
    let objects = wait.run(&session.ui, read().await?, read).await?;
    objects.warn_of_gaps(&session.ui);
    wait.conclude(&session.ui, wait.outcome(&objects))
}

pub async fn wait_until_observed(host: &Cluster, policy: &Product, limit: Duration) -> Result<()> {
    let key = policy.key();
    let api = host.api(&policy.resource, key.namespace.as_str());
    let is_observed = wait_until(limit, async || {
        let stored: Object<Ignored, PolicyStatus> = api.require(&key.name).await?;
        Ok(stored
            .status
            .is_some_and(|it| it.observed_generation == stored.metadata.generation))
    });
    ensure!(
        is_observed.await?,
        "no controller has acted on {}; `kubefedctl status` says whether one is leading",
        policy.label()
    );
    Ok(())
}

/// For each application, how many of its federated objects are ready, and how many it has.
pub async fn readiness_of(
    session: &Session,
    host: &Cluster,
    records: &[Record],
) -> Result<Vec<(usize, usize)>> {
    let plane = host::visible_control_plane(session, host, None).await?;
    let counts = stream::iter(records).map(async |record| {
        let Objects { objects, .. } = read(host, &plane, record).await?;
        Ok((objects.iter().filter(|it| it.ready).count(), objects.len()))
    });
    counts.buffered(host::LISTS_AT_ONCE).try_collect().await
}

async fn read(host: &Cluster, plane: &Snapshot, record: &Record) -> Result<Objects> {
    let selection = Selection::of_app(record.clone(), plane.collections.iter().map(|it| &it.kind));
    let confinement = plane
        .config
        .confinement(&plane.system_namespace)
        .map(str::to_owned);
    let snapshot = Snapshot {
        namespace: confinement.or(selection.namespace.clone()),
        ..plane.clone()
    };
    Objects::read(host, &snapshot, &selection).await
}
