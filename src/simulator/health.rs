//! One controller's view of the members: their records, and its probes of them.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use crate::{
    api::{
        change::Change,
        code::Reason,
        condition::{Condition, READY},
        config::ConfigSpec,
        member::{Member, MemberStatus},
    },
    engine::{Now, input::Roster},
    plan::outage::{Absences, Probe, Probes},
};

pub struct Health {
    config: Arc<ConfigSpec>,
    members: BTreeMap<String, Probed>,
    probes: Probes,
    /// When each wait for a missing record ends. `None` stands for whatever vanished before the start.
    awaited: BTreeMap<Option<String>, Instant>,
    connections: u64,
}

struct Probed {
    record: Arc<Member>,
    connection: Option<u64>,
    failures: i64,
    next_probe: Instant,
}

impl Health {
    pub fn new(config: &Arc<ConfigSpec>, now: Instant) -> Self {
        Self {
            config: config.clone(),
            members: BTreeMap::new(),
            probes: Probes::new(config.cluster_health_check.failure_threshold),
            awaited: [(None, now + config.controller_duration.unavailable_delay.0)].into(),
            connections: 0,
        }
    }

    pub fn observe(&mut self, change: Change<Member>, now: Instant, random: &mut fastrand::Rng) {
        let (present, gone) = match change {
            Change::Listed { objects, .. } => {
                let is_gone = |name: &&String| !objects.iter().any(|it| it.metadata.name == **name);
                let gone = self.members.keys().filter(is_gone).cloned().collect();
                (objects, gone)
            }
            Change::Applied(member) => (vec![member], Vec::new()),
            Change::Deleted(member) => (Vec::new(), vec![member.metadata.name]),
            Change::Failed(_) => return,
        };
        for name in gone {
            self.members.remove(&name);
            self.probes.retain(|other| other != name);
            self.awaited.insert(
                Some(name),
                now + self.config.controller_duration.unavailable_delay.0,
            );
        }
        for member in present {
            match self
                .members
                .get_mut(&member.metadata.name)
                .filter(|it| it.record.metadata.uid == member.metadata.uid)
            {
                Some(known) => {
                    known.record = Arc::new(Member {
                        status: known.record.status.clone(),
                        ..member
                    })
                }
                None => {
                    self.probes.add(&member);
                    let next_probe = now
                        + self
                            .config
                            .cluster_health_check
                            .period
                            .0
                            .mul_f64(random.f64());
                    let name = member.metadata.name.clone();
                    self.members.insert(
                        name,
                        Probed {
                            record: Arc::new(member),
                            connection: None,
                            failures: 0,
                            next_probe,
                        },
                    );
                }
            }
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.members
            .values()
            .map(|it| it.next_probe)
            .chain(self.awaited.values().copied())
            .min()
    }

    /// Probes the members whose turn it is, and says whether the roster has changed.
    pub fn probe(&mut self, now: Now, is_reachable: impl Fn(&str) -> bool) -> bool {
        let check = &self.config.cluster_health_check;
        let mut has_changed = self
            .awaited
            .extract_if(.., |_, end| *end <= now.instant)
            .count()
            > 0;
        for (name, member) in self
            .members
            .iter_mut()
            .filter(|(_, it)| it.next_probe <= now.instant)
        {
            member.next_probe = now.instant + check.period.0;
            let passed = is_reachable(name);
            member.failures = if passed { 0 } else { member.failures + 1 };
            if passed && member.connection.is_none() {
                self.connections += 1;
                member.connection = Some(self.connections);
            }
            member
                .connection
                .take_if(|_| member.failures >= check.failure_threshold);
            let probe = Probe {
                began: now.date,
                ended: now.date,
                passed,
                is_ready: member.connection.is_some(),
            };
            self.probes.take(name, probe);
        }
        for (name, member) in &mut self.members {
            let (is_ready, lost_since) =
                (member.connection.is_some(), self.probes.lost_since(name));
            if (is_ready, lost_since) != (member.record.is_ready(), member.record.lost_since()) {
                let conditions = vec![Condition::new(READY, is_ready, Reason::None, "")];
                let status = Some(MemberStatus {
                    conditions,
                    lost_since,
                    ..MemberStatus::default()
                });
                member.record = Arc::new(Member {
                    status,
                    ..Member::clone(&member.record)
                });
                has_changed = true;
            }
        }
        has_changed
    }

    pub fn roster(&self) -> Roster {
        Roster {
            members: self
                .members
                .values()
                .map(|it| (it.record.clone(), it.connection))
                .collect(),
            absences: Absences {
                just_started: self.awaited.contains_key(&None),
                vanished: self.awaited.keys().flatten().cloned().collect(),
                ..Absences::default()
            },
        }
    }
}
