//! Holding a lock that is stored in a cluster: taking it, renewing it, letting it expire, and fencing writes.
//!
//! Each kind of lock has a stored form of its own, behind [`Lock`]. Every write of one names the version that was
//! read, and no two clocks are compared: a holder counts as gone once its record has stayed the same for a whole lease.

use std::time::Duration;

use anyhow::Result;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use super::{client::Cluster, conflicts::Conflicts};
use crate::api::duration::GoDuration;

/// The stored form of a lock.
pub trait Lock: Send {
    fn terms(&self) -> Terms;

    /// Reads the lock, and remembers its version for the next write.
    fn read(&mut self) -> impl Future<Output = Result<Holder>> + Send;

    /// Stores it as ours. The server answers 409 if it has changed since it was last read or written.
    fn claim(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// Stores it as free, on the same condition.
    fn vacate(&mut self) -> impl Future<Output = Result<()>> + Send;
}

/// The timings of a lease.
#[derive(Clone, Copy)]
pub struct Terms {
    /// How long a holder's record must stay the same before another may take the lock.
    pub duration: Duration,
    /// How long after the start of its last renewal a holder may write. Shorter than `duration`.
    pub good_for: Duration,
    pub renew_every: Duration,
    /// The pause between two looks at a held lock, and after a renewal that failed.
    pub retry_every: Duration,
}

/// Who has a lock.
pub enum Holder {
    Nobody,
    /// The object that stores it is absent. Whoever held it before may still be writing.
    Absent,
    Us,
    Other(Rival),
}

/// Another process's hold on a lock.
#[derive(Clone, PartialEq)]
pub struct Rival {
    pub name: String,
    /// Anything that changes with each of its renewals.
    pub renewal: String,
    /// How long it says that its lease lasts, if it says.
    pub duration: Option<Duration>,
}

/// What one look at a lock shows.
pub enum Availability {
    /// It may be taken: it is free, ours, or expired.
    Free,
    /// This holder was not there at the last look.
    Taken { by: String },
    /// Its holder has shown since the last look that it is alive.
    Renewed { by: String },
    /// Its holder has given no sign, and its lease is not over.
    Unchanged,
}

/// Why a holder must stop.
#[derive(Debug, thiserror::Error)]
pub enum Lost {
    #[error("lost the lock to {0:?}")]
    To(String),
    #[error("lost the lock: it was released by another")]
    Released,
    #[error("lost the lock: it could not be renewed within {}", GoDuration(*.0))]
    Expired(Duration),
}

/// One process's dealings with one lock, before it holds it and while it does.
pub struct Lease<L> {
    pub lock: L,
    /// The holder that was seen last, and since when its record has been the same.
    rival: Option<(Rival, Instant)>,
    /// Until when nobody else can have taken it.
    good_until: watch::Sender<Instant>,
}

impl<L: Lock> Lease<L> {
    pub fn new(lock: L) -> Self {
        Self {
            lock,
            rival: None,
            good_until: watch::Sender::new(Instant::now()),
        }
    }

    /// Reads the lock once.
    pub async fn look(&mut self) -> Result<Availability> {
        let holder = self.lock.read().await?;
        let rival = match (holder, &self.rival) {
            (Holder::Other(rival), _) => rival,
            (Holder::Absent, Some((seen, _))) => seen.clone(),
            (Holder::Absent | Holder::Nobody | Holder::Us, _) => return Ok(Availability::Free),
        };
        let by = rival.name.clone();
        let availability = match &self.rival {
            Some((seen, since)) if *seen == rival => {
                let ours = self.lock.terms().duration;
                let is_over = since.elapsed() > ours.max(rival.duration.unwrap_or_default());
                return Ok(if is_over {
                    Availability::Free
                } else {
                    Availability::Unchanged
                });
            }
            Some((seen, _)) if seen.name == rival.name => Availability::Renewed { by },
            _ => Availability::Taken { by },
        };
        self.rival = Some((rival, Instant::now()));
        Ok(availability)
    }

    /// Looks until the lock may be taken. `meanwhile` hears of each other look, and may end the wait with an error.
    pub async fn wait_until_free(
        &mut self,
        mut meanwhile: impl FnMut(Availability) -> Result<()> + Send,
    ) -> Result<()> {
        loop {
            match self.look().await? {
                Availability::Free => return Ok(()),
                held => meanwhile(held)?,
            }
            sleep(self.lock.terms().retry_every).await;
        }
    }

    /// Takes the lock as it was last read. It is a conflict if anyone has written it since.
    pub async fn take(&mut self) -> Result<()> {
        let began = Instant::now();
        self.lock.claim().await?;
        self.good_until
            .send_replace(began + self.lock.terms().good_for);
        Ok(())
    }

    /// Takes the lock whoever holds it, and says who did. That one may go on writing until its lease is over.
    pub async fn seize(&mut self) -> Result<Holder> {
        let mut conflicts = Conflicts::default();
        loop {
            let holder = self.lock.read().await?;
            match self.take().await {
                Err(error) if conflicts.allow_retry(&error) => {}
                taken => return taken.map(|()| holder),
            }
        }
    }

    /// Stores the lock again. The error is a [`Lost`] if it is no longer ours.
    pub async fn renew(&mut self) -> Result<()> {
        let mut conflicts = Conflicts::default();
        loop {
            match self.lock.read().await? {
                Holder::Us | Holder::Absent => {}
                Holder::Nobody => return Err(Lost::Released.into()),
                Holder::Other(rival) => return Err(Lost::To(rival.name).into()),
            }
            match self.take().await {
                Err(error) if conflicts.allow_retry(&error) => {}
                renewed => return renewed,
            }
        }
    }

    /// The same client, which sends no write once the lock may have been lost. A process that was frozen
    /// resumes its work before it notices that.
    pub fn guard(&self, cluster: &Cluster) -> Cluster {
        let good_until = self.good_until.subscribe();
        cluster
            .clone()
            .writing_only_while(move || Instant::now() < *good_until.borrow())
    }

    /// Does the work while renewing the lock. If the lock is lost, the work is dropped at once.
    pub async fn hold<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Lost> {
        tokio::select! {
            biased;
            lost = self.keep() => Err(lost),
            outcome = work => Ok(outcome),
        }
    }

    /// Renews the lock until it is lost.
    async fn keep(&mut self) -> Lost {
        let mut pause = self.lock.terms().renew_every;
        loop {
            let terms = self.lock.terms();
            let deadline = *self.good_until.borrow();
            // A connection that was dropped without a word must not use up the whole deadline.
            let halfway = deadline - terms.good_for / 2;
            let limit = if Instant::now() + pause < halfway {
                halfway
            } else {
                deadline
            };
            let attempt = async {
                sleep(pause).await;
                self.renew().await
            };
            pause = match timeout_at(limit, attempt).await {
                Ok(Ok(())) => terms.renew_every,
                Ok(Err(error)) => match error.downcast() {
                    Ok(lost) => {
                        self.good_until.send_replace(Instant::now());
                        return lost;
                    }
                    Err(error) => {
                        tracing::warn!("cannot renew the lock: {error}");
                        terms.retry_every
                    }
                },
                Err(_) if limit < deadline => Duration::ZERO,
                Err(_) => return Lost::Expired(terms.good_for),
            };
        }
    }

    /// Lets the next in line take the lock at once. The error is a [`Lost`] if another has it already.
    pub async fn release(&mut self) -> Result<()> {
        self.good_until.send_replace(Instant::now());
        let mut conflicts = Conflicts::default();
        loop {
            match self.lock.read().await? {
                Holder::Us => {}
                Holder::Nobody | Holder::Absent => return Ok(()),
                Holder::Other(rival) => return Err(Lost::To(rival.name).into()),
            }
            match self.lock.vacate().await {
                Err(error) if conflicts.allow_retry(&error) => {}
                released => return released,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::api::error::{Cause, Error};

    const TERMS: Terms = Terms {
        duration: Duration::from_secs(10),
        good_for: Duration::from_secs(7),
        renew_every: Duration::from_secs(2),
        retry_every: Duration::from_secs(1),
    };

    #[derive(Default)]
    struct Server {
        holder: Option<&'static str>,
        version: u64,
        is_deleted: bool,
        is_down: bool,
    }

    struct Contender {
        name: &'static str,
        version: u64,
        server: Arc<Mutex<Server>>,
    }

    fn refusal(code: u16) -> anyhow::Error {
        let cause = Cause::refused(code, b"");
        Error {
            cluster: "host".into(),
            cause,
        }
        .into()
    }

    impl Contender {
        fn write(&mut self, holder: Option<&'static str>) -> Result<()> {
            let mut server = self.server.lock().unwrap();
            if server.version != self.version {
                return Err(refusal(409));
            }
            self.version += 1;
            *server = Server {
                holder,
                version: self.version,
                ..Server::default()
            };
            Ok(())
        }
    }

    impl Lock for Contender {
        fn terms(&self) -> Terms {
            TERMS
        }

        async fn read(&mut self) -> Result<Holder> {
            let server = self.server.lock().unwrap();
            self.version = server.version;
            Ok(match server.holder {
                _ if server.is_down => return Err(refusal(500)),
                _ if server.is_deleted => Holder::Absent,
                None => Holder::Nobody,
                Some(name) if name == self.name => Holder::Us,
                Some(name) => Holder::Other(Rival {
                    name: name.into(),
                    renewal: server.version.to_string(),
                    duration: None,
                }),
            })
        }

        async fn claim(&mut self) -> Result<()> {
            self.write(Some(self.name))
        }

        async fn vacate(&mut self) -> Result<()> {
            self.write(None)
        }
    }

    /// The first holds the lock.
    async fn contenders() -> (Arc<Mutex<Server>>, Lease<Contender>, Lease<Contender>) {
        let server = Arc::<Mutex<Server>>::default();
        let lease = |name| {
            Lease::new(Contender {
                name,
                version: 0,
                server: server.clone(),
            })
        };
        let mut first = lease("first");
        first.take().await.unwrap();
        (server.clone(), first, lease("second"))
    }

    async fn seconds_until_free(lease: &mut Lease<Contender>) -> u64 {
        let began = Instant::now();
        lease.wait_until_free(|_| Ok(())).await.unwrap();
        began.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lock_is_free_only_once_it_is_released_or_its_holder_is_silent() {
        let (_, mut first, mut second) = contenders().await;
        assert!(second.take().await.is_err());
        let working = async {
            first
                .hold(sleep(Duration::from_millis(59_500)))
                .await
                .unwrap();
            first.release().await.unwrap();
        };
        let ((), waited) = tokio::join!(working, seconds_until_free(&mut second));
        assert_eq!(waited, 60);
        second.take().await.unwrap();
        assert_eq!(seconds_until_free(&mut first).await, 11);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lock_that_is_deleted_under_its_holder_is_not_released() {
        let (server, _, mut second) = contenders().await;
        second.look().await.unwrap();
        server.lock().unwrap().is_deleted = true;
        assert_eq!(seconds_until_free(&mut second).await, 11);
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_stops_when_it_is_ousted_or_before_its_lease_is_over() {
        let (server, mut first, mut second) = contenders().await;
        second.seize().await.unwrap();
        let lost = first.hold(std::future::pending::<()>()).await.unwrap_err();
        assert_eq!(lost.to_string(), "lost the lock to \"second\"");
        assert!(*first.good_until.borrow() <= Instant::now());
        assert!(first.release().await.is_err());

        second.renew().await.unwrap();
        server.lock().unwrap().is_down = true;
        let began = Instant::now();
        let lost = second.hold(std::future::pending::<()>()).await.unwrap_err();
        assert!(matches!(lost, Lost::Expired(_)));
        assert_eq!(began.elapsed(), TERMS.good_for);
    }
}
