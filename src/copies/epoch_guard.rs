//! Keeps a controller from writing to a member that a restored host has taken over.

use tokio::sync::watch;

use super::epoch::{raise_in, superseded};
use crate::{
    api::{
        epoch::{Epoch, Marker},
        kinds,
    },
    cluster::{Api, Cluster, Error, Task, Watched},
};

/// What is known of a member's marker.
#[derive(Clone, Copy, Default)]
struct Known {
    /// The last epoch that could be read; 0 if there is no marker.
    number: i64,
    is_current: bool,
}

/// Follows the marker in one member.
pub struct EpochGuard {
    own: Epoch,
    markers: Api,
    known: watch::Sender<Known>,
    watch: Option<Task>,
}

impl EpochGuard {
    pub fn new(member: &Cluster, namespace: &str, own: &Epoch) -> Self {
        let mut guard = Self {
            own: own.clone(),
            markers: member.api(&kinds::CONFIG_MAP, namespace),
            known: watch::Sender::default(),
            watch: None,
        };
        guard.look_again();
        guard
    }

    /// For a member that has been away: what was seen before that no longer counts.
    pub fn look_again(&mut self) {
        self.watch = None;
        self.known.send_modify(|known| known.is_current = false);
        let by_name = format!("metadata.name={}", self.own.marker_name());
        let markers = Watched::start(self.markers.clone().with_fields(&by_name));
        self.watch = Some(Task::spawn(follow(markers, self.known.clone())));
    }

    /// The client, whose writes wait until the marker is known, and fail if it is another host's.
    pub fn guard(&self, member: Cluster) -> Cluster {
        let known = self.known.subscribe();
        let own = self.own.number;
        member.writing_only_after(move || {
            let mut known = known.clone();
            async move {
                match known.wait_for(|known| known.is_current).await {
                    Ok(known) => superseded(known.number, own).map_or(Ok(()), Err),
                    Err(_) => Err("its client has been replaced".to_owned()),
                }
            }
        })
    }

    /// Why this host must leave the member alone, if it must.
    pub fn objection(&self) -> Option<String> {
        superseded(self.current()?, self.own.number)
    }

    /// For a member that the restore could not reach, or that has joined since.
    pub async fn claim(&self) -> Result<(), Error> {
        if self
            .current()
            .is_some_and(|number| number < self.own.number)
        {
            raise_in(&self.markers, &self.own).await?;
        }
        Ok(())
    }

    fn current(&self) -> Option<i64> {
        let known = *self.known.borrow();
        known.is_current.then_some(known.number)
    }
}

async fn follow(mut markers: Watched<Marker>, known: watch::Sender<Known>) {
    loop {
        markers.changed().await;
        known.send_modify(|known| match markers.failure() {
            // Credentials that were made by hand may not reach it.
            Some(error) => known.is_current = error.is_forbidden(),
            None => {
                known.number = markers.objects.values().next().map_or(0, Marker::number);
                known.is_current = true;
            }
        });
    }
}
