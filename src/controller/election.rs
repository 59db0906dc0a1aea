//! Leader election on KubeFed's own lock, so that its controller and ours never both lead.
//!
//! Every write has a resourceVersion, and only this process's clock is trusted: a holder counts as gone once
//! its record has stayed the same for a whole lease.
//!
//! All requests for the lock run on a thread of their own, which a long plan cannot hold up.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use futures::{FutureExt, future::RemoteHandle};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    runtime::Handle,
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::metrics;
use crate::{
    api::{
        Meta, Resource,
        config::{ConfigSpec, LeaderElect, LeaderRecord},
        names, now,
    },
    cluster::{Api, Cluster, Error, Ignored},
};

/// A standby looks at least this often, so that a released lock is soon taken.
const LONGEST_POLL: Duration = Duration::from_secs(1);
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    StandBy,
    FailIfLed,
}

pub struct Lock {
    api: Api,
    kind: Resource,
    namespace: String,
    identity: String,
    config: watch::Receiver<Arc<ConfigSpec>>,
    /// Until when nobody else can have taken it.
    safe_until: watch::Sender<Instant>,
    thread: Handle,
}

/// The lock as it is stored, if it is.
struct Reading {
    object: Option<Value>,
    record: LeaderRecord,
}

impl Lock {
    pub fn new(
        host: &Cluster,
        namespace: &str,
        config: watch::Receiver<Arc<ConfigSpec>>,
    ) -> Result<Self> {
        let kind = config.borrow().leader_elect.resource_lock.resource();
        let machine = crate::system::machine_name();
        Ok(Self {
            api: host.api(&kind, namespace),
            kind,
            namespace: namespace.to_owned(),
            identity: format!("{machine}_{}", uuid::Uuid::new_v4()),
            config,
            safe_until: watch::Sender::new(Instant::now()),
            thread: start_thread()?,
        })
    }

    fn timings(&self) -> LeaderElect {
        self.config.borrow().leader_elect.clone()
    }

    /// Returns the lock once it is held.
    pub async fn acquire(self, patience: Patience) -> Result<Self> {
        let thread = self.thread.clone();
        run_on(&thread, async move {
            self.contend(patience).await.map(|()| self)
        })
        .await
    }

    /// The same client, which sends no write once the lock may have been lost. A process that was frozen
    /// resumes its work before it notices that.
    pub fn guard(&self, cluster: &Cluster) -> Cluster {
        let safe_until = self.safe_until.subscribe();
        cluster
            .clone()
            .writing_only_while(move || Instant::now() < *safe_until.borrow())
    }

    /// `began` is when the successful write of the record did.
    fn renewed(&self, began: Instant) {
        self.safe_until
            .send_replace(began + self.timings().renew_deadline.0);
    }

    async fn contend(&self, patience: Patience) -> Result<()> {
        let mut observed: Option<(LeaderRecord, Instant)> = None;
        loop {
            let began = Instant::now();
            let attempt = match self.read().await {
                Ok(reading) if self.is_free(&reading, &mut observed, patience)? => {
                    self.write(reading, &self.identity).await.map(|()| true)
                }
                other => other.map(|_| false),
            };
            match attempt {
                Ok(true) => {
                    self.renewed(began);
                    tracing::info!("promoted as leader: {}", self.identity);
                    return Ok(());
                }
                Err(error) if error.is_not_found() => {
                    bail!("{error}; run `kubefedctl init`, or check --kubefed-namespace")
                }
                Err(error) if error.code() != Some(409) => {
                    tracing::warn!("cannot contend for the lock: {error}")
                }
                _ => {}
            }
            sleep(self.timings().retry_period.0.min(LONGEST_POLL)).await;
        }
    }

    fn is_free(
        &self,
        reading: &Reading,
        observed: &mut Option<(LeaderRecord, Instant)>,
        patience: Patience,
    ) -> Result<bool> {
        let (record, holder) = (&reading.record, &reading.record.holder_identity);
        // A lock that was deleted under its holder is not released: that one may still be writing.
        let deleted = reading.object.is_none() && observed.is_some();
        if (holder.is_empty() && !deleted) || *holder == self.identity {
            return Ok(true);
        }
        match observed {
            Some((seen, since)) if seen == record || deleted => {
                let theirs =
                    Duration::from_secs(seen.lease_duration_seconds.try_into().unwrap_or(0));
                return Ok(since.elapsed() > theirs.max(self.timings().lease_duration.0));
            }
            Some(_) if patience == Patience::FailIfLed => bail!(
                "the controller {holder:?} is leading and does this work already; stop it first, or use `kubefedctl status --wait`"
            ),
            Some((seen, _)) if seen.holder_identity == *holder => {}
            _ => tracing::info!("waiting for the lock, which {holder:?} holds"),
        }
        *observed = Some((record.clone(), Instant::now()));
        Ok(false)
    }

    /// Does the work while renewing the lock, then releases it. If the lock is lost, the work is dropped at once.
    pub async fn hold<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        metrics::get().leading.set(1);
        let (thread, done) = (self.thread.clone(), CancellationToken::new());
        let until_done = done.clone();
        let mut keeping = run_on(&thread, async move {
            match until_done.run_until_cancelled(self.renew()).await {
                Some(lost) => lost,
                None => {
                    self.release().await;
                    anyhow!("released the lock")
                }
            }
        });
        let outcome = tokio::select! {
            biased;
            lost = &mut keeping => return Err(lost),
            outcome = work => outcome,
        };
        done.cancel();
        keeping.await;
        outcome
    }

    async fn release(&self) {
        self.safe_until.send_replace(Instant::now());
        let release = async {
            let reading = self.read().await?;
            if reading.record.holder_identity == self.identity {
                self.write(reading, "").await
            } else {
                Ok(())
            }
        };
        if !matches!(timeout(RELEASE_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("the lock was not released; the next leader will wait for it to expire");
        }
    }

    async fn renew(&self) -> anyhow::Error {
        // The deadline counts from the last renewal, so a long pause would leave a slow host little of it.
        let usual_pause =
            |timings: LeaderElect| timings.retry_period.0.min(timings.renew_deadline.0 / 5);
        let mut pause = usual_pause(self.timings());
        loop {
            let timings = self.timings();
            let attempt = async {
                sleep(pause).await;
                let began = Instant::now();
                let reading = self.read().await?;
                if reading.object.is_some() && reading.record.holder_identity != self.identity {
                    return Ok(Err(reading.record.holder_identity));
                }
                self.write(reading, &self.identity)
                    .await
                    .map(|()| Ok(began))
            };
            let deadline = *self.safe_until.borrow();
            // A connection that was dropped without a word must not use up the whole deadline.
            let halfway = deadline - timings.renew_deadline.0 / 2;
            let limit = if Instant::now() + pause < halfway {
                halfway
            } else {
                deadline
            };
            match timeout_at(limit, attempt).await {
                Ok(Ok(Ok(began))) => {
                    self.renewed(began);
                    pause = usual_pause(timings);
                }
                Ok(Ok(Err(holder))) => return anyhow!("lost the lock to {holder:?}"),
                Ok(Err(error)) => {
                    tracing::warn!("cannot renew the lock: {error}");
                    pause = timings.retry_period.0.min(LONGEST_POLL);
                }
                Err(_) if limit < deadline => pause = Duration::ZERO,
                Err(_) => {
                    return anyhow!(
                        "lost the lock: it could not be renewed within {}",
                        timings.renew_deadline
                    );
                }
            }
        }
    }

    async fn read(&self) -> Result<Reading, Error> {
        let object: Option<Value> = self.api.get(names::LEADER_LOCK).await?;
        let metadata = object
            .as_ref()
            .and_then(|object| Meta::deserialize(&object["metadata"]).ok());
        Ok(Reading {
            object,
            record: metadata
                .as_ref()
                .and_then(LeaderRecord::on)
                .unwrap_or_default(),
        })
    }

    async fn write(
        &self,
        Reading {
            object,
            record: old,
        }: Reading,
        holder: &str,
    ) -> Result<(), Error> {
        let handed_over = old.holder_identity != self.identity;
        let record = LeaderRecord {
            holder_identity: holder.to_owned(),
            lease_duration_seconds: self.timings().lease_duration.0.as_secs_f64().ceil() as i64,
            acquire_time: if handed_over {
                Some(now())
            } else {
                old.acquire_time
            },
            renew_time: Some(now()),
            leader_transitions: old
                .leader_transitions
                .saturating_add((handed_over && object.is_some()).into()),
        };
        let exists = object.is_some();
        let mut object = object.unwrap_or_else(|| {
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.kind, "metadata": Meta::named(&self.namespace, names::LEADER_LOCK)})
        });
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"annotations": {names::LEADER_RECORD: json!(record).to_string()}}}),
        );
        let _: Ignored = if exists {
            self.api.replace(names::LEADER_LOCK, &object).await?
        } else {
            self.api.create(&object).await?
        };
        Ok(())
    }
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
