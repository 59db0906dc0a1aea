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

use crate::{
    api::{
        Meta, Partial, Resource, cache::Cache, config::ConfigSpec, kinds, member::Member, names,
    },
    cluster::{Change, Cluster, Task, Watched},
    plan::outage::Probes,
};

/// Starts and ends the probers as members come and go.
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
        let api = |kind: &Resource| self.host.api(kind, namespace.as_str());
        let mut members = Watched::<Member>::start(api(&kinds::MEMBER));
        // Each probe reads its Secret anyway, so none is kept: the watch only makes that sooner.
        let (post, mut changed_secrets) = mpsc::unbounded_channel();
        let note = move |change: Change<Partial>| {
            if let Change::Applied(secret) | Change::Deleted(secret) = change {
                drop(post.send(secret.metadata.name));
            }
        };
        let _secrets = Task::spawn(api(&kinds::SECRET).metadata_only().watch(note));
        loop {
            let next_end = self.awaited.values().min().copied();
            tokio::select! {
                _ = members.changed() => match members.failure() {
                    Some(error) => tracing::warn!("cannot follow the members: {error}"),
                    None => self.follow(&members),
                },
                Some(secret) = changed_secrets.recv() => self.wake_users_of(&secret, &members),
                () = sleep_until(next_end.unwrap_or_else(Instant::now)), if next_end.is_some() => self.stop_waiting(),
            }
        }
    }

    fn wake_users_of(&self, secret: &str, members: &Cache<Member>) {
        for member in members.objects.values() {
            if member.spec.secret_ref.name == secret {
                self.wake(&member.metadata.name);
            }
        }
    }

    fn wake(&self, member: &str) {
        if let Some((wake, _)) = self.probers.get(member) {
            wake.notify_one();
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

    fn follow(&mut self, members: &Cache<Member>) {
        // A member that cannot be read has not left; it has no usable settings.
        let unreadable = members.unreadable.values().map(|metadata| Member {
            metadata: metadata.clone(),
            ..Member::default()
        });
        let stored: BTreeMap<_, _> = members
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
                    status.silent_since = None;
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
                self.wake(&name);
            }
            // The prober is the judge of readiness: the host's copy of it may be behind.
            let mut status = joined.member.status.clone().unwrap_or_default();
            let stored = member.status.unwrap_or_default();
            status.region = stored.region;
            status.zones = stored.zones;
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
                joined.member = Arc::new(member);
                changed = true;
            }
        }
        if changed {
            self.roster.send_replace(Arc::new(roster));
        }
        self.starting = None;
    }
}
