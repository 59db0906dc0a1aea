//! The roster: follows the KubeFedClusters and their Secrets, and keeps a prober running for each.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep_until},
};

use super::{
    context::{Joined, Roster},
    probe::Prober,
    shared_probes::SharedProbes,
};
use crate::cluster::Task;
use crate::{
    api::{Meta, Partial, config::ConfigSpec, kinds, member::Member, names},
    cluster::{Change, Cluster},
    engine::store::Store,
    plan::outage::Probes,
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
    probes: SharedProbes,
    /// When each wait for missing records ends. `None` stands for whatever vanished before the start.
    awaited: BTreeMap<Option<String>, Instant>,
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
    let mut first = Roster::default();
    let mut awaited = BTreeMap::new();
    // A single pass cannot wait, and would never give an unjoined member's share to the others.
    if !probe_first {
        first.absences.just_started = true;
        awaited.insert(
            None,
            Instant::now() + config.controller_duration.unavailable_delay.0,
        );
    }
    let threshold = if probe_first {
        1
    } else {
        config.cluster_health_check.failure_threshold
    };
    let (roster, receiver) = watch::channel(Arc::new(first));
    let (starting, mut started) = mpsc::channel(1);
    let supervisor = Supervisor {
        host: host.clone(),
        config: config.clone(),
        roster,
        probers: BTreeMap::new(),
        probe_first,
        probes: SharedProbes::new(Probes::new(threshold)),
        awaited,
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
        loop {
            let next_end = self.awaited.values().min().copied();
            let news = tokio::select! {
                Some(news) = inbox.recv() => news,
                () = sleep_until(next_end.unwrap_or_else(Instant::now)), if next_end.is_some() => {
                    self.stop_waiting();
                    continue;
                }
                else => return,
            };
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

    fn stop_waiting(&mut self) {
        let now = Instant::now();
        let ended = self.awaited.extract_if(.., |_, end| *end <= now);
        self.roster.send_modify(|roster| {
            let absences = &mut Arc::make_mut(roster).absences;
            for (name, _) in ended {
                match name {
                    Some(name) => drop(absences.vanished.remove(&name)),
                    None => absences.just_started = false,
                }
            }
        });
    }

    /// Takes out the members whose records are gone, and says whether there were any.
    fn drop_absent(&mut self, roster: &mut Roster, stored: &BTreeMap<String, Member>) -> bool {
        let is_gone = |name: &String, joined: &mut Joined| {
            stored
                .get(name)
                .is_none_or(|member| member.metadata.uid != joined.member.metadata.uid)
        };
        let gone: Vec<_> = roster.members.extract_if(.., is_gone).collect();
        for (name, joined) in &gone {
            self.probers.remove(name);
            if joined.member.metadata.flag(names::UNJOINING) {
                roster.absences.unjoined.insert(name.clone());
            } else {
                tracing::warn!("the KubeFedCluster {name:?} is gone without an unjoin");
                roster.absences.vanished.insert(name.clone());
                let end = Instant::now() + self.config.controller_duration.unavailable_delay.0;
                self.awaited.insert(Some(name.clone()), end);
            }
        }
        self.probes
            .lock()
            .retain(|name| roster.members.contains_key(name));
        !gone.is_empty()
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
        let mut changed = self.drop_absent(&mut roster, &stored);
        for (name, mut member) in stored {
            let Some(joined) = roster.members.get_mut(&name) else {
                self.probes.lock().add(&member);
                // It counts again once this leader's own probes bear it out.
                if let Some(status) = &mut member.status {
                    status.lost_since = None;
                }
                let wake = Arc::new(Notify::new());
                let prober = Prober::new(
                    &self.host,
                    &self.config,
                    &self.roster,
                    &self.probes,
                    &member,
                );
                self.probers.insert(
                    name.clone(),
                    (
                        wake.clone(),
                        Task::spawn(prober.run(wake, self.starting.clone(), self.probe_first)),
                    ),
                );
                roster.members.insert(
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
