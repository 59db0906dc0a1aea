//! The end of an `apply --prune`: deleting what has left the input.
//!
//! It waits for no copy to go, since a rollout or a member that is down may take days. The controller keeps the order.

use anyhow::{Context, Result};
use futures::{FutureExt, TryStreamExt};

use super::{
    lock::Lock,
    marks::Change,
    prepare::Prepared,
    report::Reporter,
    staging::{self, Prunes},
};
use crate::{
    api::application::{Application, Record},
    client::{Session, steps::in_parallel},
    cluster::Cluster,
    plan::application::{Group, deletion_order},
};

pub async fn prune(
    session: &Session,
    host: &Cluster,
    prepared: &Prepared,
    record: Record,
    has_waited: bool,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    let groups = groups(prepared);
    if session.options.dry_run || prepared.pruned().next().is_none() {
        let mut pruned = groups.iter().flat_map(|group| &group.objects);
        return pruned.try_for_each(|stored| reporter.pruned(stored));
    }
    let app = &prepared.record.app;
    let lock = Lock::take(host, record).await?;
    let mut lock = lock.with_context(|| {
        format!("another command has changed {app} meanwhile, so nothing was pruned")
    })?;
    let host = lock.host();
    let work = async {
        staging::announce(
            &host,
            prepared,
            &Prunes::of(prepared, has_waited).afterwards,
        )
        .await?;
        let deletes_data = prepared.deletes_data;
        prune_each(session, &host, app, &groups, deletes_data, reporter).await
    };
    let pruned = lock.hold(work.boxed()).await;
    if pruned.is_ok() {
        lock.memory().pending_prunes.clear();
    }
    let released = lock.release().await;
    pruned.and(released).map(drop)
}

/// Policies go last, so that nothing moves or changes on its way out.
fn groups(prepared: &Prepared) -> Vec<Group<'_>> {
    let going = Vec::from_iter(&prepared.going);
    let mut groups = deletion_order(&prepared.leftovers, &going, &prepared.types);
    for group in &mut groups {
        group.objects.retain(|stored| stored.is_federated());
    }
    let policies = prepared.pruned().filter(|stored| !stored.is_federated());
    groups.push(Group {
        objects: policies.collect(),
        goes_after: String::new(),
    });
    groups
}

async fn prune_each(
    session: &Session,
    host: &Cluster,
    app: &Application,
    groups: &[Group<'_>],
    deletes_data: bool,
    reporter: &mut Reporter<'_>,
) -> Result<()> {
    for group in groups {
        let change = Change::Prune {
            deletes_data,
            goes_after: &group.goes_after,
        };
        let prunes = group
            .objects
            .iter()
            .map(|&stored| async move { change.make(host, app, stored).await.map(|()| stored) });
        let mut pruned = in_parallel(session, "Pruning", prunes);
        while let Some(stored) = pruned.try_next().await? {
            reporter.pruned(stored)?;
        }
    }
    Ok(())
}
