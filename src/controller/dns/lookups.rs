//! Resolves the host names of load balancers, and again on a timer, since clouds change their addresses.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

use super::news::{Inbox, News};
use crate::{cluster::Task, plan::dns::Lookups};

const DEADLINE: Duration = Duration::from_secs(5);
const REFRESH: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(5);

/// The addresses of the host names in use.
pub struct Resolver {
    pub answers: Lookups,
    tasks: BTreeMap<String, Task>,
    inbox: Inbox,
}

impl Resolver {
    pub fn new(inbox: Inbox) -> Self {
        Self {
            answers: Lookups::new(),
            tasks: BTreeMap::new(),
            inbox,
        }
    }

    /// Keeps these names resolved, and no others.
    pub fn follow(&mut self, hosts: BTreeSet<String>) {
        self.tasks.retain(|host, _| hosts.contains(host));
        self.answers.retain(|host, _| hosts.contains(host));
        for host in hosts {
            self.tasks
                .entry(host.clone())
                .or_insert_with(|| Task::spawn(keep_resolved(host, self.inbox.clone())));
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.tasks
            .keys()
            .any(|host| !self.answers.contains_key(host))
    }
}

async fn keep_resolved(host: String, inbox: Inbox) {
    loop {
        let answer = look_up(&host).await;
        let pause = if answer.is_ok() { REFRESH } else { RETRY };
        inbox.send(News::Resolved(host.clone(), answer));
        tokio::time::sleep(pause).await;
    }
}

async fn look_up(host: &str) -> Result<BTreeSet<IpAddr>, String> {
    let found = tokio::time::timeout(DEADLINE, tokio::net::lookup_host((host, 0)))
        .await
        .map_err(|_| "no answer")?;
    Ok(found
        .map_err(|error| error.to_string())?
        .map(|socket| socket.ip())
        .collect())
}
