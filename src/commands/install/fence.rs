//! Holding the leader lock, which stops every controller of a control plane, wherever it runs.

use std::{convert::Infallible, time::Duration};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    api::{Meta, Partial, Resource, config::LeaderRecord, names, now},
    cluster::{Api, Cluster, Ignored},
};

const LEASE_SECONDS: i64 = 15;
/// The record's times are whole seconds, so a shorter period would show others nothing new.
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);
const ATTEMPTS: usize = 5;

pub struct Fence {
    locks: Api,
    record: LeaderRecord,
    /// The leader from which the lock was taken. It may go on writing until its lease is over.
    pub ousted: Option<LeaderRecord>,
}

impl Fence {
    /// Takes the lock, whoever holds it.
    pub async fn raise(host: &Cluster, lock: &Resource, namespace: &str) -> Result<Self> {
        let locks = host.api(lock, namespace);
        for _ in 0..ATTEMPTS {
            let stored: Option<Partial> = locks.get(names::LEADER_LOCK).await?;
            let previous = stored
                .as_ref()
                .and_then(|stored| LeaderRecord::on(&stored.metadata));
            let record = LeaderRecord {
                holder_identity: format!("kubefedctl-uninstall_{}", uuid::Uuid::new_v4()),
                lease_duration_seconds: LEASE_SECONDS,
                acquire_time: Some(now()),
                renew_time: Some(now()),
                leader_transitions: previous
                    .as_ref()
                    .map_or(0, |previous| previous.leader_transitions.saturating_add(1)),
            };
            let written = match &stored {
                Some(stored) => {
                    locks
                        .merge::<Ignored>(names::LEADER_LOCK, &holding(&stored.metadata, &record))
                        .await
                }
                None => locks.create(&holding(&Meta::default(), &record)).await,
            };
            match written {
                Err(error) if error.code() == Some(409) => continue,
                written => written?,
            };
            return Ok(Self {
                locks,
                record,
                ousted: previous.filter(|previous| !previous.holder_identity.is_empty()),
            });
        }
        bail!("the leader lock keeps changing; stop the controller and try again")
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
