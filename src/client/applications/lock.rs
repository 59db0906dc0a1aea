//! The lock in an application's record, which keeps two commands from writing its objects at once.
//!
//! Every write of the record names the version that was read. So taking the lock also proves that no other command has
//! run since, and that what was planned from that version still holds.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    api::{
        Partial,
        application::{Application, Record},
        clock, kinds,
    },
    client::types::application::find_record,
    cluster::{self, Api, Cluster},
    commands::Ui,
};

const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A holder writes nothing once its last renewal is this old.
const GOOD_FOR: Duration = Duration::from_secs(7);
/// A lock that has not changed for this long was left by a command that was killed. No two clocks are compared.
const DEAD_AFTER: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The record, once no living command holds it.
pub async fn wait_until_free(
    ui: &Ui,
    host: &Cluster,
    app: &Application,
    patience: Duration,
) -> Result<Record> {
    let mut record = find_record(host, app).await?;
    if record.locked_at.is_some() {
        ui.note(format_args!(
            "Waiting for another command to finish with {app}"
        ));
    }
    let (began, mut changed) = (Instant::now(), Instant::now());
    while record.locked_at.is_some() && changed.elapsed() < DEAD_AFTER {
        tokio::time::sleep(LOOK_EVERY).await;
        let before = std::mem::replace(&mut record, find_record(host, app).await?);
        if before.metadata.resource_version != record.metadata.resource_version {
            changed = Instant::now();
            ensure!(
                record.locked_at.is_none() || began.elapsed() < patience,
                "another command is still writing {app}; try again later, or raise --timeout"
            );
        }
    }
    Ok(record)
}

pub struct Lock {
    pub record: Record,
    api: Api,
    good_until: Arc<Mutex<Instant>>,
}

impl Lock {
    /// Stores the record, locked. `None` if it has changed since it was read.
    pub async fn take(host: &Cluster, record: Record) -> Result<Option<Self>> {
        let api = host.api(&kinds::CONFIG_MAP, record.app.namespace.as_str());
        let mut lock = Self {
            record,
            api,
            good_until: Arc::new(Mutex::new(Instant::now())),
        };
        match lock.renew().await {
            Ok(()) => Ok(Some(lock)),
            Err(error)
                if error.code() == Some(409)
                    || (error.is_not_found() && lock.record.is_stored()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error)
                .with_context(|| format!("cannot write the record of {}", lock.record.app)),
        }
    }

    /// Does some work, which is given a connection that writes only while the lock is held.
    pub async fn hold<T>(
        &mut self,
        host: &Cluster,
        work: impl AsyncFnOnce(&Cluster) -> Result<T>,
    ) -> Result<T> {
        let good_until = self.good_until.clone();
        let host = host
            .clone()
            .writing_only_while(move || good_until.lock().is_ok_and(|time| Instant::now() < *time));
        let mut work = std::pin::pin!(work(&host));
        loop {
            if let Ok(done) = tokio::time::timeout(RENEW_EVERY, &mut work).await {
                return done;
            }
            let renewed = self.renew().await;
            renewed.with_context(|| {
                format!(
                    "lost the lock of {}; the same command will do the rest",
                    self.record.app
                )
            })?;
        }
    }

    /// Stores the record, unlocked, and returns it.
    pub async fn release(mut self) -> Result<Record> {
        self.record.locked_at = None;
        let stored = self.store().await;
        stored.with_context(|| {
            format!(
                "cannot write the record of {}; the same command will do the rest",
                self.record.app
            )
        })?;
        Ok(self.record)
    }

    pub async fn delete(self) -> Result<()> {
        Ok(super::marks::delete_exactly(&self.api, &self.record.metadata).await?)
    }

    async fn renew(&mut self) -> Result<(), cluster::Error> {
        let began = Instant::now();
        self.record.locked_at = Some(clock::now());
        self.store().await?;
        if let Ok(mut time) = self.good_until.lock() {
            *time = began + GOOD_FOR;
        }
        Ok(())
    }

    async fn store(&mut self) -> Result<(), cluster::Error> {
        let object = self.record.to_config_map();
        let stored: Partial = match self.record.is_stored() {
            true => {
                self.api
                    .replace(&self.record.metadata.name, &object)
                    .await?
            }
            false => self.api.create(&object).await?,
        };
        self.record.metadata = stored.metadata;
        Ok(())
    }
}
