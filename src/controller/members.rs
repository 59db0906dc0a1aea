//! The roster: follows the KubeFedClusters and their Secrets, and keeps a prober running for each.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::{Notify, mpsc, watch};

use super::{
    context::{Joined, Roster, Task},
    probe::Prober,
    store::Store,
};
use crate::{
    api::{Meta, Partial, config::ConfigSpec, kinds, member::Member},
    cluster::{Change, Cluster},
};

enum News {
    Members(Box<Change<Member>>),
    /// The name of one that changed.
    Secret(String),
}

struct Supervisor {
    host: Cluster,
    config: Arc<ConfigSpec>,
    roster: watch::Sender<Arc<Roster>>,
    probers: BTreeMap<String, (Arc<Notify>, Task)>,
    probe_first: bool,
    /// Each of the first probers holds a clone until its member's entry can be relied on.
    starting: Option<mpsc::Sender<()>>,
}

/// Returns once each member that the host lists as ready has its client, or with `probe_first` its first probe.
pub async fn start(
    host: &Cluster,
    namespace: &str,
    config: &Arc<ConfigSpec>,
    probe_first: bool,
) -> (watch::Receiver<Arc<Roster>>, Task) {
    let (roster, receiver) = watch::channel(Arc::default());
    let (starting, mut started) = mpsc::channel(1);
    let supervisor = Supervisor {
        host: host.clone(),
        config: config.clone(),
        roster,
        probers: BTreeMap::new(),
        probe_first,
        starting: Some(starting),
    };
    let task = Task::spawn(supervisor.run(namespace.to_owned()));
    started.recv().await;
    (receiver, task)
}

impl Supervisor {
    async fn run(mut self, namespace: String) {
        let (post, mut inbox) = mpsc::unbounded_channel();
        let (members, secrets) = (post.clone(), post);
        let api = |kind| self.host.api(kind, namespace.as_str());
        let _watches = [
            Task::spawn(
                api(&kinds::MEMBER)
                    .watch(move |change| drop(members.send(News::Members(Box::new(change))))),
            ),
            Task::spawn(api(&kinds::SECRET).metadata_only().watch(
                move |change: Change<Partial>| {
                    // Each probe reads its Secret anyway; the watch only makes that sooner.
                    if let Change::Applied(secret) | Change::Deleted(secret) = change {
                        drop(secrets.send(News::Secret(secret.metadata.name)));
                    }
                },
            )),
        ];
        let mut store = Store::default();
        while let Some(news) = inbox.recv().await {
            match news {
                News::Members(change) => {
                    let changed = store.apply(*change);
                    match store.failure() {
                        Some(error) if changed => {
                            tracing::warn!("cannot follow the members: {error}")
                        }
                        None if changed => self.follow(&store),
                        _ => {}
                    }
                }
                News::Secret(name) => {
                    let users = store
                        .objects
                        .values()
                        .filter(|member| member.spec.secret_ref.name == name);
                    users
                        .filter_map(|member| self.probers.get(&member.metadata.name))
                        .for_each(|(wake, _)| wake.notify_one());
                }
            }
        }
    }

    fn follow(&mut self, store: &Store<Member>) {
        // A member that cannot be read has not left; it has no usable settings.
        let unreadable = store.unreadable.values().map(|metadata| Member {
            metadata: metadata.clone(),
            ..Member::default()
        });
        let stored: BTreeMap<_, _> = store
            .objects
            .values()
            .cloned()
            .chain(unreadable)
            .map(|member| (member.metadata.name.clone(), member))
            .collect();
        let mut roster = Roster::clone(&self.roster.borrow());
        let known = roster.len();
        roster.retain(|name, joined| {
            stored
                .get(name)
                .is_some_and(|member| member.metadata.uid == joined.member.metadata.uid)
        });
        self.probers.retain(|name, _| roster.contains_key(name));
        let mut changed = roster.len() != known;
        for (name, member) in stored {
            let Some(joined) = roster.get_mut(&name) else {
                let wake = Arc::new(Notify::new());
                let prober = Prober::new(&self.host, &self.config, &self.roster, &member);
                self.probers.insert(
                    name.clone(),
                    (
                        wake.clone(),
                        Task::spawn(prober.run(wake, self.starting.clone(), self.probe_first)),
                    ),
                );
                roster.insert(
                    name,
                    Joined {
                        member: Arc::new(member),
                        connection: None,
                    },
                );
                changed = true;
                continue;
            };
            if member.spec != joined.member.spec {
                self.probers
                    .get(&name)
                    .inspect(|(wake, _)| wake.notify_one());
            }
            // The prober is the judge of readiness: the host's copy of it may be behind.
            let mut status = joined.member.status.clone().unwrap_or_default();
            let stored = member.status.unwrap_or_default();
            (status.region, status.zones) = (stored.region, stored.zones);
            let metadata = Meta {
                resource_version: joined.member.metadata.resource_version.clone(),
                ..member.metadata
            };
            let member = Member {
                metadata,
                status: Some(status),
                ..member
            };
            if member != *joined.member {
                (joined.member, changed) = (Arc::new(member), true);
            }
        }
        if changed {
            self.roster.send_replace(Arc::new(roster));
        }
        self.starting = None;
    }
}
