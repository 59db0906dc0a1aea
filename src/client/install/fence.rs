//! Holding the leader lock, which stops every controller of a control plane, wherever it runs.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::stored::Stored;
use crate::{
    api::{Resource, config::LeaderRecord, names, now},
    client::Session,
    cluster::{
        Api, Cluster, LeaderLock,
        lease::{Holder, Lease, Lock, Lost, Terms},
    },
};

const LEASE_SECONDS: u32 = 15;
/// The record's times are whole seconds, so a shorter period would show others nothing new.
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// Ten years. A restore that crashes must leave the controller held.
const UNTIL_RELEASED: Duration = Duration::from_secs(10 * 365 * 86_400);
/// Ends the name of a restore that has put every object back.
const COMPLETE: &str = "_complete";
const TAKEN: &str = "another command has taken the leader lock";

/// What the controller is held for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Uninstall,
    Restore,
}

impl Purpose {
    fn holder(self) -> &'static str {
        match self {
            Self::Uninstall => "kubefedctl-uninstall",
            Self::Restore => names::RESTORE_HOLDER,
        }
    }

    fn terms(self) -> Terms {
        let duration = match self {
            Self::Uninstall => Duration::from_secs(LEASE_SECONDS.into()),
            Self::Restore => UNTIL_RELEASED,
        };
        Terms {
            duration,
            good_for: duration - RENEWAL_PERIOD,
            renew_every: RENEWAL_PERIOD,
            retry_every: RENEWAL_PERIOD,
        }
    }
}

/// The leader lock, in the hands of a command.
pub struct Fence {
    locks: Api,
    lease: Lease<LeaderLock>,
}

impl Fence {
    fn new(host: &Cluster, kind: &Resource, namespace: &str, purpose: Purpose) -> Self {
        let identity = format!("{}_{}", purpose.holder(), uuid::Uuid::new_v4());
        let lock = LeaderLock::new(host, kind, namespace, identity, move || purpose.terms());
        Self {
            locks: host.api(kind, namespace),
            lease: Lease::new(lock),
        }
    }

    /// Takes the lock, whoever holds it. Nothing may be written until the result's wait is over.
    pub async fn raise(
        host: &Cluster,
        kind: &Resource,
        namespace: &str,
        purpose: Purpose,
    ) -> Result<(Self, Ousted)> {
        let mut fence = Self::new(host, kind, namespace, purpose);
        let holder = fence
            .lease
            .seize()
            .await
            .context("cannot take the leader lock")?;
        let ousted = match holder {
            Holder::Other(_) => Ousted(Some(fence.lease.lock.record.clone())),
            Holder::Nobody | Holder::Absent | Holder::Us => Ousted(None),
        };
        Ok((fence, ousted))
    }

    /// The fence of a restore that is not finished, if there is one.
    pub async fn of_restore(
        host: &Cluster,
        kind: &Resource,
        namespace: &str,
    ) -> Result<Option<Self>> {
        let mut fence = Self::new(host, kind, namespace, Purpose::Restore);
        match fence.lease.lock.read().await? {
            Holder::Other(holder) if holder.name.starts_with(names::RESTORE_HOLDER) => {
                fence.lease.lock.identity = holder.name;
                Ok(Some(fence))
            }
            _ => Ok(None),
        }
    }

    /// Notes that every object is back, so that a later command may release the lock.
    pub async fn mark_complete(mut self) -> Result<()> {
        ensure!(matches!(self.lease.lock.read().await?, Holder::Us), TAKEN);
        self.lease.lock.identity.push_str(COMPLETE);
        self.lease.take().await
    }

    pub fn is_complete(&self) -> bool {
        self.lease.lock.identity.ends_with(COMPLETE)
    }

    /// Lets a controller that waits take the lock at once.
    pub async fn release(mut self) -> Result<()> {
        match self.lease.release().await {
            Err(error) if error.is::<Lost>() => Err(anyhow!(TAKEN)),
            released => released,
        }
    }

    /// Renews the lock while the work goes on. Then deletes it, which lets any controller that still runs go on.
    pub async fn hold_and_remove(mut self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let done = self.lease.hold(work).await.map_err(|lost| match lost {
            Lost::To(_) | Lost::Released => {
                anyhow!("a controller took the leader lock back; stop it")
            }
            Lost::Expired(_) => lost.into(),
        })?;
        let removed = self.locks.delete_named(names::LEADER_LOCK).await;
        done?;
        removed?;
        Ok(())
    }
}

/// The leader from which the lock was taken, if there was one. It may go on writing until its lease is over.
#[must_use]
pub struct Ousted(Option<LeaderRecord>);

impl Ousted {
    /// Returns once it can no longer write.
    pub async fn outwait(self, session: &Session) {
        let Some(leader) = self.0 else {
            return;
        };
        let holder = &leader.holder_identity;
        let seconds = if !holder.starts_with(names::RESTORE_HOLDER) {
            leader.lease_duration_seconds
        } else if holder.ends_with(COMPLETE) {
            0
        } else {
            // That restore may have crashed while it waited like this.
            let waited = leader
                .acquire_time
                .map(|since| now().duration_since(since).as_secs());
            i64::from(LEASE_SECONDS) - waited.unwrap_or_default()
        };
        if seconds > 0 {
            session.note(format_args!(
                "Waiting {seconds}s for the lease of controller {holder} to end."
            ));
            tokio::time::sleep(Duration::from_secs(seconds.unsigned_abs())).await;
        }
    }
}

/// The fence of a restore that is not finished, on whichever kind of lock the host's settings name.
pub async fn of_unfinished_restore(host: &Cluster, namespace: &str) -> Result<Option<Fence>> {
    let stored = Stored::read(host, namespace).await?;
    Fence::of_restore(host, &stored.lock(), namespace).await
}

/// Whether a restore has put all back in this host, and only its taking over is left.
pub async fn is_about_to_take_over(host: &Cluster, namespace: &str) -> Result<bool> {
    let fence = of_unfinished_restore(host, namespace).await?;
    Ok(fence.is_some_and(|fence| fence.is_complete()))
}
