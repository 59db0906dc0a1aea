//! What `apply --wait` waits for: the input to be ready, and then the copies of what it has pruned to be gone.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use tokio::time::{Instant, sleep};

use super::{
    lock::{self, Lock},
    marks::Change,
    prepare::Prepared,
    report::Reporter,
};
use crate::{
    api::{
        application::Record,
        duration::GoDuration,
        federated::{ClusterEntry, FederatedObject},
        rollout::{Phase, RolloutPolicy},
    },
    client::{
        Session,
        status::{ApplicationWait, Applied, Wait, WaitState},
        storing::{Outcome, Write},
    },
    cluster::{Cluster, Outage, waiting::Patience},
    plan::{ObjectState, application::Stored},
};

/// How long a pruned policy outlasts its rollout, so that `rollout approve` and `rollout status` see the end.
const LAST_LOOKS: Duration = Duration::from_secs(3);

/// How a wait has ended well.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Through,
    /// Only an approval or a window holds the rollout, and the user asked for no more.
    Held,
}

pub fn wait_for<'a>(
    session: &'a Session,
    host: &'a Cluster,
    prepared: &Prepared,
    record: &'a Record,
    wait: Wait,
) -> Result<ApplicationWait<'a>> {
    let applied = |write: &Write| {
        // A rehearsal may have shown that the host would store what it has.
        let stored = match (write.outcome, &write.stored) {
            (Outcome::Unchanged, Some(stored)) => stored,
            _ => &write.merged,
        };
        Ok(Applied {
            stored: Stored::new(&write.object.resource, stored.clone())?,
            is_changed_policy: write.object.is_policy() && write.outcome != Outcome::Unchanged,
        })
    };
    Ok(ApplicationWait {
        session,
        host,
        record,
        applied: prepared.writes.iter().map(applied).collect::<Result<_>>()?,
        wait,
        started: Instant::now(),
    })
}

/// Waits for what this apply has pruned, or an earlier one. A copy may stay while it is in use, or its member is down
/// and that is tolerated. `down` has the members that the input was not waited for in.
pub async fn until_pruned(
    wait: &ApplicationWait<'_>,
    prepared: &Prepared,
    down: Vec<String>,
) -> Result<Ending> {
    let mut down = BTreeSet::from_iter(down);
    let going = prepared.pruned().chain(&prepared.going);
    let going: Vec<_> = going.filter(|stored| stored.is_federated()).collect();
    let mut ending = Ending::Through;
    for stored in &going {
        if until_gone(wait, stored, &mut down).await? == Ending::Held {
            ending = Ending::Held;
        }
    }
    // That may have taken as long as an approval, and a policy that is gone changes the rest.
    let has_pruned = !going.is_empty() || prepared.pruned().next().is_some();
    if has_pruned && let WaitState::Held(_) = wait.until_ready().await? {
        return Ok(Ending::Held);
    }
    Ok(ending)
}

/// Deletes the rollout policies that have left the input, now that the release is through.
pub async fn prune_governing(
    wait: &ApplicationWait<'_>,
    prepared: &Prepared,
    reporter: &mut Reporter<'_>,
) -> Result<Ending> {
    let policies: Vec<_> = prepared.governing().collect();
    if policies.is_empty() {
        return Ok(Ending::Through);
    }
    for policy in &policies {
        if until_complete(wait, policy).await? == Ending::Held {
            return Ok(Ending::Held);
        }
    }
    sleep(LAST_LOOKS).await;
    let app = &wait.record.app;
    let has_changed =
        || format!("another command has changed {app} meanwhile, so its rollout policy stays");
    let record = lock::wait_until_free(wait.session, wait.host, app, wait.time_left()).await?;
    let is_as_left = record.memory.applied_at == wait.record.memory.applied_at;
    ensure!(is_as_left, has_changed());
    let lock = Lock::take(wait.host, record).await?;
    let mut lock = lock.with_context(has_changed)?;
    let host = lock.host();
    let discard = async {
        for policy in policies {
            Change::Discard.make(&host, app, policy).await?;
            reporter.pruned(policy)?;
        }
        Ok(())
    };
    let discarded = lock.hold(discard.boxed()).await;
    let released = lock.release().await;
    discarded.and(released).map(|_| Ending::Through)
}

/// The last stage may still soak when the pruned copies are gone.
async fn until_complete(wait: &ApplicationWait<'_>, policy: &Stored) -> Result<Ending> {
    let title = policy.title();
    let api = (wait.host).api(&policy.resource, policy.metadata.namespace.as_str());
    let mut patience = Patience::new(wait.time_left());
    loop {
        let found: Option<RolloutPolicy> = api.get(&policy.metadata.name).await?;
        let status = found.and_then(|policy| policy.status);
        let Some(status) = status.filter(|status| status.phase != Phase::Complete) else {
            return Ok(Ending::Through);
        };
        if wait.wait.until_approval && status.phase.is_held() {
            return Ok(Ending::Held);
        }
        ensure!(
            !status.phase.has_stopped() && patience.allows_another_look().await,
            "{title} is not pruned, since its rollout is {:?}: {}",
            status.phase,
            status.message
        );
    }
}

async fn until_gone(
    wait: &ApplicationWait<'_>,
    pruned: &Stored,
    down: &mut BTreeSet<String>,
) -> Result<Ending> {
    let session = wait.session;
    let title = pruned.title();
    let api = (wait.host).api(&pruned.resource, pruned.metadata.namespace.as_str());
    let progress = session.progress("Waiting for the pruned copies to go", None);
    let mut patience = Patience::new(wait.time_left());
    let mut outage = Outage::default();
    let mut told = String::new();
    loop {
        let cause = match api.get::<FederatedObject>(&pruned.metadata.name).await {
            Err(error) if outage.explains(&error) => error.to_string(),
            found => {
                let Some(object) = found? else {
                    return Ok(Ending::Through);
                };
                ensure!(
                    object.metadata.is_terminating(),
                    "failed: {title} was pruned, and a later change has brought it back"
                );
                let cause = why_not_gone(&object);
                if let Some(stall) = object.stall() {
                    bail!("failed: {title} is not gone: {}", stall.message);
                }
                if let Some(with_its_own) = members_to_excuse(&object, down)
                    && with_its_own.len() <= wait.wait.tolerate_down
                {
                    *down = with_its_own;
                    session.note(format_args!("{title} goes later: {cause}"));
                    return Ok(Ending::Through);
                }
                if wait.wait.until_approval && object.is_held_by_its_rollout() {
                    session.note(format_args!("{title} goes later: {cause}"));
                    return Ok(Ending::Held);
                }
                if object.readiness().is_some() && !progress.is_shown() && cause != told {
                    session.note(format_args!("{title} is not gone: {cause}"));
                    told.clone_from(&cause);
                }
                cause
            }
        };
        progress.describe(&cause);
        ensure!(
            patience.allows_another_look().await,
            "not gone after {}: {title} ({cause})",
            GoDuration(wait.wait.limit)
        );
    }
}

/// Of an object that is being deleted.
pub fn why_not_gone(object: &FederatedObject) -> String {
    match object.propagation() {
        Some(_) => ObjectState::of(object, true).message,
        None => "the controller has not removed its copies".to_owned(),
    }
}

/// The members that are `down`, and those that are down with a copy of it. `None` while any other copy has yet to go.
fn members_to_excuse(
    object: &FederatedObject,
    down: &BTreeSet<String>,
) -> Option<BTreeSet<String>> {
    let entries = &object.status.clusters;
    if object.propagation().is_none() || entries.is_empty() {
        return None;
    }
    let mut down = down.clone();
    let counts = |entry: &&ClusterEntry| !entry.in_use && !entry.failed_over;
    for entry in entries.iter().filter(counts) {
        if !entry.down {
            return None;
        }
        down.insert(entry.name.clone());
    }
    Some(down)
}
