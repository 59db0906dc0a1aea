//! What the watches and lookups tell the DNS loop.

use std::{collections::BTreeSet, net::IpAddr};

use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::addresses::{Balanced, Slice};
use crate::{
    api::dns::{DnsEndpoint, Domain, Record, Source},
    cluster::{Api, Change, Task},
};

/// One message to the loop.
pub enum News {
    Domains(Change<Domain>),
    /// With the index of their kind.
    Endpoints(usize, Change<DnsEndpoint>),
    Records(Source, Change<Record>),
    Member(Origin, MemberChange),
    /// What a load balancer's host name resolves to.
    Resolved(String, Result<BTreeSet<IpAddr>, String>),
}

/// Which member's watch a change comes from.
#[derive(Clone)]
pub struct Origin {
    pub member: String,
    pub source: Source,
    /// Tells it from a watch that it replaced.
    pub connection: u64,
}

/// A change in what a member serves.
pub enum MemberChange {
    Addresses(Change<Balanced>),
    Slices(Change<Slice>),
}

/// The way to the loop.
#[derive(Clone)]
pub struct Inbox(mpsc::UnboundedSender<Box<News>>);

/// The loop's end of the [`Inbox`].
pub type Arrivals = mpsc::UnboundedReceiver<Box<News>>;

impl Inbox {
    pub fn open() -> (Self, Arrivals) {
        let (sender, arrivals) = mpsc::unbounded_channel();
        (Self(sender), arrivals)
    }

    pub fn send(&self, news: News) {
        // The receiver goes only with the loop, which ends the senders too.
        let _ = self.0.send(Box::new(news));
    }

    pub fn watch<T: DeserializeOwned + Send + 'static>(
        &self,
        api: Api,
        wrap: impl Fn(Change<T>) -> News + Send + 'static,
    ) -> Task {
        let inbox = self.clone();
        Task::spawn(api.watch(move |change| inbox.send(wrap(change))))
    }
}
