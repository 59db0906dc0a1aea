//! One controller's view of the members: their records, and its probes of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use serde_json::json;

use crate::{
    api::{change::Change, config::ConfigSpec, decode, member::Member, names},
    engine::{Now, input::Roster},
    plan::outage::{Absences, Probe, Probes},
    simulator::{
        actions::hosts,
        network::Network,
        scene,
        server::{Clusters, Server},
    },
};

/// Stands in for the controller's probers, around the real rule for outages.
pub struct Members {
    config: Arc<ConfigSpec>,
    members: BTreeMap<String, Probed>,
    probes: Probes,
    /// When each wait for a missing record ends. `None` stands for whatever vanished before the start.
    awaited: BTreeMap<Option<String>, Instant>,
    unjoined: BTreeSet<String>,
    connections: u64,
}

/// One member, with the status that the probes gave it.
struct Probed {
    record: Arc<Member>,
    /// While it is ready: the number of the connection, and its token.
    connection: Option<(u64, String)>,
    failures: i64,
    last_probe: Option<Timestamp>,
    next_probe: Instant,
}

impl Members {
    pub fn new(config: &Arc<ConfigSpec>, now: Instant) -> Self {
        Self {
            config: config.clone(),
            members: BTreeMap::new(),
            probes: Probes::new(config.cluster_health_check.failure_threshold),
            awaited: [(None, now + config.controller_duration.unavailable_delay.0)].into(),
            unjoined: BTreeSet::new(),
            connections: 0,
        }
    }

    pub fn observe(&mut self, change: Change<Member>, now: Instant, random: &mut fastrand::Rng) {
        match change {
            Change::Listed { objects, .. } => {
                let mut gone: BTreeSet<_> = self.members.keys().cloned().collect();
                for member in objects {
                    gone.remove(&member.metadata.name);
                    self.follow(member, now, random);
                }
                for name in gone {
                    self.forget(name, now);
                }
            }
            Change::Applied(member) => self.follow(member, now, random),
            Change::Deleted(member) => self.forget(member.metadata.name, now),
            Change::Failed(_) => {}
        }
    }

    fn follow(&mut self, mut member: Member, now: Instant, random: &mut fastrand::Rng) {
        let name = member.metadata.name.clone();
        if let Some(known) = self.members.get_mut(&name)
            && known.record.metadata.uid == member.metadata.uid
        {
            member.status.clone_from(&known.record.status);
            let version = &known.record.metadata.resource_version;
            member.metadata.resource_version.clone_from(version);
            known.record = Arc::new(member);
            return;
        }
        self.probes.add(&member);
        member.status = None;
        let period = self.config.cluster_health_check.period.0;
        let probed = Probed {
            record: Arc::new(member),
            connection: None,
            failures: 0,
            last_probe: None,
            next_probe: now + period.mul_f64(random.f64()),
        };
        self.members.insert(name, probed);
    }

    fn forget(&mut self, name: String, now: Instant) {
        let Some(gone) = self.members.remove(&name) else {
            return;
        };
        self.probes.retain(|other| other != name);
        if gone.record.metadata.flag(names::UNJOINING) {
            self.unjoined.insert(name);
        } else {
            let delay = self.config.controller_duration.unavailable_delay.0;
            self.awaited.insert(Some(name), now + delay);
        }
    }

    pub fn is_ready(&self, member: &str) -> bool {
        let probed = self.members.get(member);
        probed.is_some_and(|probed| probed.connection.is_some())
    }

    pub fn is_lost(&self, member: &str) -> bool {
        self.probes.lost_since(member).is_some()
    }

    /// That of a member which is ready.
    pub fn token(&self, member: &str) -> &str {
        let (_, token) = self.members[member].connection.as_ref().unwrap();
        token
    }

    pub fn next_due(&self) -> Option<Instant> {
        let probes = self.members.values().map(|member| member.next_probe);
        probes.chain(self.awaited.values().copied()).min()
    }

    /// Probes the members whose turn it is, and says whether the roster has changed.
    pub fn probe(
        &mut self,
        now: Now,
        host: &str,
        clusters: &mut Clusters,
        network: &Network,
    ) -> bool {
        let check = &self.config.cluster_health_check;
        let ended = self.awaited.extract_if(.., |_, end| *end <= now.instant);
        let mut has_changed = ended.count() > 0;
        for (name, member) in &mut self.members {
            if member.next_probe > now.instant {
                continue;
            }
            member.last_probe = Some(now.date);
            member.next_probe = now.instant + check.period.0;
            let mut token = scene::stored_token(&clusters[host], name)
                .filter(|token| network.reach(clusters, name, Some(token)).is_some());
            // A member that another host has taken over is not ready, and not down either.
            let passed = token.is_some();
            if hosts::is_superseded(&clusters[host], &clusters[&**name]) {
                token = None;
            }
            if token.is_some() {
                member.failures = 0;
                hosts::take_over(clusters, host, name);
            } else {
                member.failures += 1;
            }
            if member.failures >= check.failure_threshold {
                member.connection = None;
            }
            let in_use = member.connection.as_ref().map(|(_, token)| token);
            if let Some(token) = token.filter(|token| Some(token) != in_use) {
                self.connections += 1;
                member.connection = Some((self.connections, token));
                has_changed = true;
            }
            let probe = Probe {
                began: now.date,
                ended: now.date,
                passed,
                is_silent: network.reach(clusters, name, None).is_none(),
                is_ready: member.connection.is_some(),
            };
            self.probes.take(name, probe);
        }
        self.update_statuses() || has_changed
    }

    fn update_statuses(&mut self) -> bool {
        let mut has_changed = false;
        for (name, member) in &mut self.members {
            let is_ready = member.connection.is_some();
            let lost_since = self.probes.lost_since(name);
            let silent_since = self.probes.silent_since(name);
            if is_ready != member.record.is_ready()
                || lost_since != member.record.lost_since()
                || silent_since != member.record.silent_since()
            {
                let ready =
                    json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
                let status = json!({"conditions": [ready], "lostSince": lost_since, "silentSince": silent_since});
                Arc::make_mut(&mut member.record).status = Some(decode(&status).unwrap());
                has_changed = true;
            }
        }
        has_changed
    }

    /// Commands learn from the host which members are ready. The time of a probe is stored only if `is_read`.
    pub fn store_statuses(&self, host: &mut Server, is_read: bool) {
        for (name, member) in &self.members {
            let id = scene::record(name);
            let (Some(status), Some(stored)) = (&member.record.status, host.get(&id)) else {
                continue;
            };
            let is_ready = stored["status"]["conditions"][0]["status"] == "True";
            let is_current = is_ready == member.record.is_ready()
                && stored["status"]["lostSince"] == json!(status.lost_since);
            if (is_read || !is_current) && stored["metadata"]["uid"] == *member.record.metadata.uid
            {
                host.edit(&id, |record| {
                    record["status"] = json!(status);
                    record["status"]["conditions"][0]["lastProbeTime"] = json!(member.last_probe);
                });
            }
        }
    }

    pub fn roster(&self) -> Roster {
        let entry = |member: &Probed| {
            let connection = member.connection.as_ref().map(|(number, _)| *number);
            (member.record.clone(), connection)
        };
        Roster {
            members: self.members.values().map(entry).collect(),
            absences: Absences {
                just_started: self.awaited.contains_key(&None),
                vanished: self.awaited.keys().flatten().cloned().collect(),
                unjoined: self.unjoined.clone(),
            },
        }
    }
}
