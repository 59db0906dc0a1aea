//! Holding the leader lock, which stops every controller of a control plane, wherever it runs.

use std::{convert::Infallible, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    api::{Meta, Partial, Resource, config::LeaderRecord, names, now},
    cluster::{Api, Cluster, Ignored, retry_on_conflict},
    commands::ui::Ui,
};

const LEASE_SECONDS: i64 = 15;
/// The record's times are whole seconds, so a shorter period would show others nothing new.
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);

const COMPLETE: &str = "_complete";
/// Ten years. A restore that crashes must leave the controller held.
const UNTIL_RELEASED: i64 = 10 * 365 * 86_400;

#[derive(Clone, Copy)]
pub enum Purpose {
    Uninstall,
    Restore,
}

pub struct Fence {
    locks: Api,
    record: LeaderRecord,
    /// The leader from which the lock was taken. It may go on writing until its lease is over.
    ousted: Option<LeaderRecord>,
}

impl Fence {
    /// Takes the lock, whoever holds it.
    pub async fn raise(
        host: &Cluster,
        lock: &Resource,
        namespace: &str,
        purpose: Purpose,
    ) -> Result<Self> {
        let (holder, lease_duration_seconds) = match purpose {
            Purpose::Uninstall => ("kubefedctl-uninstall", LEASE_SECONDS),
            Purpose::Restore => (names::RESTORE_HOLDER, UNTIL_RELEASED),
        };
        let locks = host.api(lock, namespace);
        let take = async || {
            let stored: Option<Partial> = locks.get(names::LEADER_LOCK).await?;
            let previous = stored
                .as_ref()
                .and_then(|stored| LeaderRecord::on(&stored.metadata));
            let record = LeaderRecord {
                holder_identity: format!("{holder}_{}", uuid::Uuid::new_v4()),
                lease_duration_seconds,
                acquire_time: Some(now()),
                renew_time: Some(now()),
                leader_transitions: previous
                    .as_ref()
                    .map_or(0, |previous| previous.leader_transitions.saturating_add(1)),
            };
            match &stored {
                Some(stored) => {
                    locks
                        .merge::<Ignored>(names::LEADER_LOCK, &holding(&stored.metadata, &record))
                        .await
                }
                None => locks.create(&holding(&Meta::default(), &record)).await,
            }?;
            anyhow::Ok((record, previous))
        };
        let (record, previous) = retry_on_conflict(take)
            .await
            .context("cannot take the leader lock")?;
        Ok(Self {
            locks,
            record,
            ousted: previous.filter(|previous| !previous.holder_identity.is_empty()),
        })
    }

    /// Returns once the controller that had the lock can no longer write.
    pub async fn outwait(&self, ui: &Ui) {
        let Some(leader) = &self.ousted else {
            return;
        };
        let (holder, mut seconds) = (&leader.holder_identity, leader.lease_duration_seconds);
        // That one may have crashed while it waited like this.
        if holder.starts_with(names::RESTORE_HOLDER) {
            seconds = LEASE_SECONDS
                - leader
                    .acquire_time
                    .map_or(0, |it| now().duration_since(it).as_secs());
        }
        if seconds > 0 {
            ui.note(format_args!(
                "Waiting {seconds}s for the lease of controller {holder} to end."
            ));
            tokio::time::sleep(Duration::from_secs(seconds.unsigned_abs())).await;
        }
    }

    /// The fence of a restore that is not finished, if there is one.
    pub async fn of_restore(
        host: &Cluster,
        lock: &Resource,
        namespace: &str,
    ) -> Result<Option<Self>> {
        let locks = host.api(lock, namespace);
        let stored: Option<Partial> = locks.get(names::LEADER_LOCK).await?;
        let record = stored.and_then(|it| LeaderRecord::on(&it.metadata));
        Ok(record
            .filter(|it| it.holder_identity.starts_with(names::RESTORE_HOLDER))
            .map(|record| Self {
                locks,
                record,
                ousted: None,
            }))
    }

    /// Notes that every object is back, so that a later command may release the lock.
    pub async fn mark_complete(self) -> Result<()> {
        let holder_identity = format!("{}{COMPLETE}", self.record.holder_identity);
        self.replace(&LeaderRecord {
            holder_identity,
            ..self.record.clone()
        })
        .await
    }

    pub fn is_complete(&self) -> bool {
        self.record.holder_identity.ends_with(COMPLETE)
    }

    /// Lets a controller that waits take the lock at once.
    pub async fn release(self) -> Result<()> {
        self.replace(&LeaderRecord {
            holder_identity: String::new(),
            lease_duration_seconds: 1,
            ..self.record.clone()
        })
        .await
    }

    async fn replace(&self, record: &LeaderRecord) -> Result<()> {
        let stored: Partial = self.locks.require(names::LEADER_LOCK).await?;
        ensure!(
            self.is_on(&stored.metadata),
            "another command has taken the leader lock"
        );
        self.locks
            .merge::<Ignored>(names::LEADER_LOCK, &holding(&stored.metadata, record))
            .await?;
        Ok(())
    }

    /// Renews the lock, and returns only when that fails.
    pub async fn hold(&self) -> Result<Infallible> {
        loop {
            tokio::time::sleep(RENEWAL_PERIOD).await;
            let stored: Partial = self.locks.require(names::LEADER_LOCK).await?;
            ensure!(
                self.is_on(&stored.metadata),
                "a controller took the leader lock back; stop it"
            );
            let record = LeaderRecord {
                renew_time: Some(now()),
                ..self.record.clone()
            };
            self.locks
                .merge::<Ignored>(names::LEADER_LOCK, &holding(&stored.metadata, &record))
                .await?;
        }
    }

    /// Deletes the lock, which lets any controller that still runs go on.
    pub async fn remove(self) -> Result<()> {
        if let Some(stored) = self.locks.get::<Partial>(names::LEADER_LOCK).await? {
            self.locks.delete(&stored.metadata).await?;
        }
        Ok(())
    }

    fn is_on(&self, lock: &Meta) -> bool {
        LeaderRecord::on(lock)
            .is_some_and(|record| record.holder_identity == self.record.holder_identity)
    }
}

/// The lock with a record on it, valid only while the stored one is as it was read.
fn holding(read: &Meta, record: &LeaderRecord) -> Value {
    let annotations = [(names::LEADER_RECORD.to_owned(), json!(record).to_string())].into();
    let resource_version = read.resource_version.clone();
    json!({"metadata": Meta { annotations, resource_version, ..Meta::named("", names::LEADER_LOCK) }})
}
