//! Leader election: which of a control plane's controllers writes.
//!
//! All requests for the lock run on a thread of their own, which a long plan cannot hold up.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::{FutureExt, future::RemoteHandle};
use tokio::{
    runtime::Handle,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::metrics;
use crate::{
    api::config::{ConfigSpec, LeaderElect},
    cluster::{
        Cluster, Error, LeaderLock, MayConflict,
        lease::{Availability, Lease, Lock, Lost, Terms},
    },
};

/// A standby looks at least this often, so that a released lock is soon taken.
const LONGEST_POLL: Duration = Duration::from_secs(1);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// What to do about another controller that leads.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    StandBy,
    FailIfLed,
}

/// This process's part in the election.
pub struct Election {
    lease: Lease<LeaderLock>,
    thread: Handle,
}

impl Election {
    pub fn new(
        host: &Cluster,
        namespace: &str,
        config: watch::Receiver<Arc<ConfigSpec>>,
    ) -> Result<Self> {
        let kind = config.borrow().leader_elect.resource_lock.resource();
        let identity = format!("{}_{}", crate::system::machine_name(), uuid::Uuid::new_v4());
        let current_terms = move || terms(&config.borrow().leader_elect);
        let lock = LeaderLock::new(host, &kind, namespace, identity, current_terms);
        Ok(Self {
            lease: Lease::new(lock),
            thread: start_thread()?,
        })
    }

    /// Returns once this process leads.
    pub async fn win(mut self, patience: Patience) -> Result<Self> {
        let thread = self.thread.clone();
        let contending = async move {
            contend(&mut self.lease, patience).await?;
            Ok(self)
        };
        run_on(&thread, contending).await
    }

    /// The same client, which writes only while this process leads.
    pub fn guard(&self, cluster: &Cluster) -> Cluster {
        self.lease.guard(cluster)
    }

    /// Does the work while renewing the lock, then releases it. If the lock is lost, the work is dropped at once.
    pub async fn lead<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        metrics::get().leading.set(1);
        let done = CancellationToken::new();
        let mut keeping = run_on(&self.thread, keep_until(self.lease, done.clone()));
        let outcome = tokio::select! {
            biased;
            Err(lost) = &mut keeping => return Err(lost.into()),
            outcome = work => outcome,
        };
        done.cancel();
        // The work is over, so it no longer matters whether the lock was kept to the last.
        drop(keeping.await);
        outcome
    }
}

fn terms(timings: &LeaderElect) -> Terms {
    Terms {
        duration: timings.lease_duration.0,
        good_for: timings.renew_deadline.0,
        // The deadline counts from the last renewal, so a long pause would leave a slow host little of it.
        renew_every: timings.retry_period.0.min(timings.renew_deadline.0 / 5),
        retry_every: timings.retry_period.0.min(LONGEST_POLL),
    }
}

async fn contend(lease: &mut Lease<LeaderLock>, patience: Patience) -> Result<()> {
    let mut has_waited = false;
    loop {
        let failure = match lease.look().await {
            Ok(Availability::Free) => match lease.take().await {
                Ok(()) => break,
                Err(error) => Some(error),
            },
            Ok(Availability::Taken { by } | Availability::Renewed { by })
                if has_waited && patience == Patience::FailIfLed =>
            {
                bail!(
                    "the controller {by:?} is leading and does this work already; stop it first, or use `kubefedctl status --wait`"
                )
            }
            Ok(Availability::Taken { by }) => {
                tracing::info!("waiting for the lock, which {by:?} holds");
                has_waited = true;
                None
            }
            Ok(Availability::Renewed { .. } | Availability::Unchanged) => None,
            Err(error) => Some(error),
        };
        match failure {
            Some(error) if error.downcast_ref().is_some_and(Error::is_not_found) => {
                bail!("{error}; run `kubefedctl init`, or check --kubefed-namespace")
            }
            Some(error) if !error.lost_a_race() => {
                tracing::warn!("cannot contend for the lock: {error}")
            }
            _ => {}
        }
        sleep(lease.lock.terms().retry_every).await;
    }
    tracing::info!("promoted as leader: {}", lease.lock.identity);
    Ok(())
}

async fn keep_until(mut lease: Lease<LeaderLock>, done: CancellationToken) -> Result<(), Lost> {
    lease.hold(done.cancelled()).await?;
    match timeout(RELEASE_DEADLINE, lease.release()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) if error.is::<Lost>() => {}
        _ => {
            tracing::warn!("the lock was not released; the next leader will wait for it to expire")
        }
    }
    Ok(())
}

/// A runtime on a thread that lasts as long as the process.
fn start_thread() -> Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("lock".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

/// Dropping the result ends the work.
fn run_on<T: Send + 'static>(
    thread: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> RemoteHandle<T> {
    let (task, result) = work.remote_handle();
    thread.spawn(task);
    result
}
