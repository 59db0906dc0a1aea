//! The lock in an application's record, which keeps two commands from writing its objects at once.
//!
//! Every write of the record names the version that was read. So taking the lock also proves that no other command has
//! run since, and that what was planned from that version still holds.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::time::Instant;

use super::record::find_record;
use crate::{
    api::{
        Partial,
        application::{Application, Memory, Record},
        clock, kinds,
    },
    client::Session,
    cluster::{
        self, Api, Cluster, MayConflict,
        lease::{self, Availability, Holder, Lease, Rival, Terms},
    },
};

const TERMS: Terms = Terms {
    duration: Duration::from_secs(10),
    good_for: Duration::from_secs(7),
    renew_every: Duration::from_secs(2),
    retry_every: Duration::from_millis(250),
};

/// The record, once no living command holds it.
pub async fn wait_until_free(
    session: &Session,
    host: &Cluster,
    app: &Application,
    patience: Duration,
) -> Result<Record> {
    let began = Instant::now();
    let mut lease = Lease::new(StoredLock::new(host, Record::new(app.clone())));
    let meanwhile = |availability| {
        match availability {
            Availability::Taken { by } => {
                session.note(format_args!("Waiting for {by} to finish with {app}"));
            }
            Availability::Renewed { by } => ensure!(
                began.elapsed() < patience,
                "{by} is still writing {app}; try again later, or raise --timeout"
            ),
            Availability::Free | Availability::Unchanged => {}
        }
        Ok(())
    };
    lease.wait_until_free(meanwhile).await?;
    Ok(lease.lock.record)
}

/// An application that this command holds.
pub struct Lock(Lease<StoredLock>);

impl Lock {
    /// Stores the record, locked. `None` if it has changed since it was read.
    pub async fn take(host: &Cluster, record: Record) -> Result<Option<Self>> {
        let was_stored = record.is_stored();
        let mut lease = Lease::new(StoredLock::new(host, record));
        let Err(error) = lease.take().await else {
            return Ok(Some(Self(lease)));
        };
        let is_gone = was_stored
            && error
                .downcast_ref()
                .is_some_and(cluster::Error::is_not_found);
        if error.lost_a_race() || is_gone {
            return Ok(None);
        }
        Err(error.context(format!(
            "cannot write the record of {}",
            lease.lock.record.app
        )))
    }

    /// A connection that writes only while the lock is held.
    pub fn host(&self) -> Cluster {
        self.0.guard(&self.0.lock.host)
    }

    /// What the record is to say from its next write on.
    pub fn memory(&mut self) -> &mut Memory {
        &mut self.0.lock.record.memory
    }

    /// Renews the lock while some work goes on, which must write through [`Self::host`].
    pub async fn hold(&mut self, work: BoxFuture<'_, Result<()>>) -> Result<()> {
        let held = self.0.hold(work).await;
        held.with_context(|| self.stopped("lost the lock"))?
    }

    /// Stores the record, unlocked, and returns it.
    pub async fn release(mut self) -> Result<Record> {
        let released = self.0.release().await;
        released.with_context(|| self.stopped("cannot write the record"))?;
        Ok(self.0.lock.record)
    }

    /// Deletes the record, and the lock with it.
    pub async fn delete(mut self) -> Result<()> {
        self.0.lock.ends_the_application = true;
        self.release().await.map(drop)
    }

    fn stopped(&self, trouble: &str) -> String {
        let app = &self.0.lock.record.app;
        format!("{trouble} of {app}; the same command will do the rest")
    }
}

/// The lock's stored form: a time in the record. It names no holder, so it is ours while nobody else has written it.
struct StoredLock {
    host: Cluster,
    /// As it was last read; once claimed, as it is to be written.
    record: Record,
    is_claimed: bool,
    /// The times in the claims that had no answer, and may have been stored all the same.
    unanswered: Vec<Timestamp>,
    ends_the_application: bool,
}

impl StoredLock {
    fn new(host: &Cluster, record: Record) -> Self {
        Self {
            host: host.clone(),
            record,
            is_claimed: false,
            unanswered: Vec::new(),
            ends_the_application: false,
        }
    }

    fn api(&self) -> Api {
        let namespace = self.record.app.namespace.as_str();
        self.host.api(&kinds::CONFIG_MAP, namespace)
    }

    fn is_ours(&self, stored: &Record) -> bool {
        stored.metadata.resource_version == self.record.metadata.resource_version
            || stored
                .locked_at
                .is_some_and(|time| self.unanswered.contains(&time))
    }

    async fn store(&mut self) -> Result<()> {
        let object = self.record.to_config_map();
        let stored: Partial = if self.record.is_stored() {
            self.api()
                .replace(&self.record.metadata.name, &object)
                .await?
        } else {
            self.api().create(&object).await?
        };
        self.record.metadata = stored.metadata;
        self.unanswered.clear();
        Ok(())
    }
}

impl lease::Lock for StoredLock {
    fn terms(&self) -> Terms {
        TERMS
    }

    async fn read(&mut self) -> Result<Holder> {
        let stored = find_record(&self.host, &self.record.app).await?;
        let other = Holder::Other(Rival {
            name: "another command".to_owned(),
            renewal: stored.metadata.resource_version.clone(),
            duration: None,
        });
        if !self.is_claimed {
            let is_locked = stored.locked_at.is_some();
            self.record = stored;
            return Ok(if is_locked { other } else { Holder::Nobody });
        }
        if self.is_ours(&stored) {
            self.record.metadata = stored.metadata;
            return Ok(Holder::Us);
        }
        let is_done = self.ends_the_application && !stored.is_stored();
        Ok(if is_done { Holder::Absent } else { other })
    }

    async fn claim(&mut self) -> Result<()> {
        let now = clock::now();
        self.record.locked_at = Some(now);
        self.unanswered.push(now);
        self.is_claimed = true;
        self.store().await
    }

    async fn vacate(&mut self) -> Result<()> {
        if self.ends_the_application {
            self.api().delete_unchanged(&self.record.metadata).await?;
            return Ok(());
        }
        self.record.locked_at = None;
        self.store().await
    }
}
