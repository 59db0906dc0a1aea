//! Keeps this host from writing to a member that a restored host has taken over.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use tokio::sync::watch;

use crate::cluster::Task;
use crate::{
    api::{
        Partial,
        epoch::{Epoch, Marker},
        kinds, names,
    },
    cluster::{Api, Change, Cluster, Error, Ignored},
};

#[derive(Clone, Copy, PartialEq)]
enum Seen {
    Unknown,
    /// 0 if there is no marker.
    Epoch(i64),
}

/// Follows the marker in one member.
pub struct EpochGuard {
    own: Epoch,
    markers: Api,
    seen: watch::Sender<Seen>,
    /// The last epoch that could be read.
    last_read: Arc<AtomicI64>,
    watch: Option<Task>,
}

/// `None` if the host has no KubeFedConfig that may be read.
pub async fn of_host(host: &Cluster, namespace: &str) -> Result<Option<Epoch>, Error> {
    match host
        .api(&kinds::CONFIG, namespace)
        .get::<Partial>(names::CONFIG)
        .await
    {
        Err(error) if error.is_forbidden() => Ok(None),
        config => Ok(config?.map(|it| Epoch::of(&it.metadata))),
    }
}

/// Why a command in this host must leave a member alone, if it must.
pub async fn objection(
    host: &Cluster,
    member: &Cluster,
    namespace: &str,
) -> Result<Option<String>, Error> {
    let Some(own) = of_host(host, namespace).await? else {
        return Ok(None);
    };
    let markers = member.api(&kinds::CONFIG_MAP, namespace);
    match markers.get::<Marker>(&own.marker_name()).await {
        Err(error) if error.is_forbidden() => Ok(None),
        marker => Ok(marker?.and_then(|it| superseded(Seen::Epoch(it.number()), own.number))),
    }
}

/// Raises a member's marker to this epoch, unless it is as high. Returns what it was.
pub async fn raise(member: &Cluster, namespace: &str, epoch: &Epoch) -> Result<i64, Error> {
    raise_in(&member.api(&kinds::CONFIG_MAP, namespace), epoch).await
}

async fn raise_in(markers: &Api, epoch: &Epoch) -> Result<i64, Error> {
    let old: Option<Marker> = markers.get(&epoch.marker_name()).await?;
    let number = old.as_ref().map_or(0, Marker::number);
    let _: Ignored = match &old {
        _ if number >= epoch.number => return Ok(number),
        Some(old) => {
            markers
                .replace(&old.metadata.name, &epoch.marker(Some(old)))
                .await?
        }
        None => markers.create(&epoch.marker(None)).await?,
    };
    Ok(number)
}

impl EpochGuard {
    pub fn new(member: &Cluster, namespace: &str, own: &Epoch) -> Self {
        let markers = member.api(&kinds::CONFIG_MAP, namespace);
        let mut fence = Self {
            own: own.clone(),
            markers,
            seen: watch::Sender::new(Seen::Unknown),
            last_read: Arc::default(),
            watch: None,
        };
        fence.look_again();
        fence
    }

    /// For a member that has been away: what was seen before that no longer counts.
    pub fn look_again(&mut self) {
        self.watch = None;
        self.seen.send_replace(Seen::Unknown);
        let (seen, markers) = (self.seen.clone(), self.markers.clone());
        let markers = markers.with_fields(&format!("metadata.name={}", self.own.marker_name()));
        let last_read = self.last_read.clone();
        self.watch = Some(Task::spawn(markers.watch(move |change: Change<Marker>| {
            let now = match change {
                Change::Listed { objects, .. } => {
                    Seen::Epoch(objects.first().map_or(0, Marker::number))
                }
                Change::Applied(marker) => Seen::Epoch(marker.number()),
                Change::Deleted(_) => Seen::Epoch(0),
                // Credentials that were made by hand may not reach it.
                Change::Failed(error) if error.is_forbidden() => {
                    Seen::Epoch(last_read.load(Ordering::Relaxed))
                }
                Change::Failed(_) => Seen::Unknown,
            };
            if let Seen::Epoch(number) = now {
                last_read.store(number, Ordering::Relaxed);
            }
            seen.send_replace(now);
        })));
    }

    /// The client, whose writes wait until the marker is known, and fail if it is another host's.
    pub fn guard(&self, member: Cluster) -> Cluster {
        let (seen, own) = (self.seen.subscribe(), self.own.number);
        member.writing_only_after(move || {
            let mut seen = seen.clone();
            async move {
                let known = seen.wait_for(|it| *it != Seen::Unknown).await;
                let known = *known.map_err(|_| "its client has been replaced".to_owned())?;
                superseded(known, own).map_or(Ok(()), Err)
            }
        })
    }

    /// Why this host must leave the member alone, if it must.
    pub fn objection(&self) -> Option<String> {
        superseded(*self.seen.borrow(), self.own.number)
    }

    /// For a member that the restore could not reach, or that has joined since.
    pub async fn claim(&self) -> Result<(), Error> {
        if matches!(*self.seen.borrow(), Seen::Epoch(number) if number < self.own.number) {
            raise_in(&self.markers, &self.own).await?;
        }
        Ok(())
    }
}

fn superseded(seen: Seen, own: i64) -> Option<String> {
    let Seen::Epoch(theirs) = seen else {
        return None;
    };
    (theirs > own).then(|| {
        format!("a host that was restored from this one's backup has taken the member over (epoch {theirs}, and this host has {own}); uninstall this control plane, or take the member back with `kubefedctl restore` here")
    })
}
