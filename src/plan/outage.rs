//! Whether a member's absence counts against it.
//!
//! A controller that is cut off sees every member fail. So an outage counts only while another member
//! answers, and a record that vanishes is waited for unless it was unjoined.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use crate::api::member::Member;

/// How it stands with a member that is not ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// It has not been probed enough, or the fault may be the controller's.
    Excused,
    /// It has counted against the member for this long.
    Counted(Duration),
}

impl Outage {
    pub fn of(member: &Member, now: Timestamp) -> Self {
        match member.lost_since() {
            Some(since) => Self::Counted(now.duration_since(since).try_into().unwrap_or_default()),
            None => Self::Excused,
        }
    }

    /// What is left of a toleration; `None` while its clock has not started.
    pub fn left_of(self, toleration: Duration) -> Option<Duration> {
        match self {
            Self::Excused => None,
            Self::Counted(so_far) => Some(toleration.saturating_sub(so_far)),
        }
    }
}

/// The names that have no KubeFedCluster and may yet get it back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Absences {
    /// The controller has just started, so it cannot know which records vanished just before.
    pub just_started: bool,
    pub vanished: BTreeSet<String>,
    pub unjoined: BTreeSet<String>,
}

impl Absences {
    /// Whether a name that is no member's keeps what it was given.
    pub fn awaits(&self, name: &str) -> bool {
        self.vanished.contains(name) || (self.just_started && !self.unjoined.contains(name))
    }
}

/// One probe of one member.
#[derive(Clone, Copy)]
pub struct Probe {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub passed: bool,
    /// Whether the member counts as ready after it.
    pub is_ready: bool,
}

/// The probes of all members, as far as they bear on who is at fault.
pub struct Probes {
    failure_threshold: i64,
    members: BTreeMap<String, History>,
    /// When a member first answered after none had.
    reconnected: Timestamp,
}

/// What one member's probes have shown.
#[derive(Default)]
struct History {
    is_host: bool,
    last: Option<Probe>,
    last_passed: Option<Timestamp>,
    /// The failures that count, and when they began.
    failures: i64,
    failing_since: Timestamp,
    /// What an earlier leader found. One more failure confirms it.
    recorded: Option<Timestamp>,
    lost_since: Option<Timestamp>,
}

impl Probes {
    pub fn new(failure_threshold: i64) -> Self {
        Self {
            failure_threshold,
            members: BTreeMap::new(),
            reconnected: Timestamp::MIN,
        }
    }

    pub fn add(&mut self, member: &Member) {
        let history = History {
            recorded: member.lost_since(),
            ..History::default()
        };
        self.members.insert(member.metadata.name.clone(), history);
    }

    pub fn retain(&mut self, is_member: impl Fn(&str) -> bool) {
        self.members.retain(|name, _| is_member(name));
    }

    pub fn set_host(&mut self, name: &str, is_host: bool) {
        if let Some(history) = self.members.get_mut(name) {
            history.is_host = is_host;
        }
    }

    pub fn lost_since(&self, name: &str) -> Option<Timestamp> {
        self.members.get(name)?.lost_since
    }

    pub fn take(&mut self, name: &str, probe: Probe) {
        let was_cut_off = self.is_cut_off();
        if let Some(history) = self.members.get_mut(name) {
            history.take(probe, self.reconnected);
        }
        if self.is_cut_off() {
            self.members.values_mut().for_each(History::excuse);
            return;
        }
        if was_cut_off {
            self.reconnected = probe.ended;
        }
        let last_answer = self
            .witnesses()
            .filter_map(|history| history.last_passed)
            .max();
        for history in self.members.values_mut() {
            let needed = if history.recorded.is_some() {
                1
            } else {
                self.failure_threshold
            };
            let is_down =
                history.failures >= needed && history.last.is_some_and(|probe| !probe.is_ready);
            if is_down && last_answer.is_some_and(|answer| answer >= history.failing_since) {
                history
                    .lost_since
                    .get_or_insert(history.recorded.unwrap_or(probe.ended));
            }
        }
    }

    /// The controller reaches the host without the network that it needs for the others.
    fn witnesses(&self) -> impl Iterator<Item = &History> {
        let others = self
            .members
            .values()
            .filter(|history| !history.is_host)
            .count();
        self.members
            .values()
            .filter(move |history| !history.is_host || others < 2)
    }

    fn is_cut_off(&self) -> bool {
        self.witnesses()
            .all(|history| history.last.is_some_and(|probe| !probe.passed))
    }
}

impl History {
    fn take(&mut self, probe: Probe, reconnected: Timestamp) {
        if probe.passed {
            self.last_passed = Some(probe.ended);
            if probe.is_ready {
                self.excuse();
            }
        } else if probe.began >= reconnected {
            // First probes run side by side, so any answer is a witness to a first failure.
            if self.failures == 0 && self.last.is_some() {
                self.failing_since = probe.began;
            }
            self.failures += 1;
        }
        self.last = Some(probe);
    }

    fn excuse(&mut self) {
        self.failures = 0;
        self.recorded = None;
        self.lost_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs probes such as `a+` and `b-`, a second apart, and lists who is lost since which second.
    fn lost(members: &str, threshold: i64, script: &str) -> String {
        let mut probes = Probes::new(threshold);
        for name in members.split(' ') {
            let mut member = Member::default();
            member.metadata.name = name.to_owned();
            probes.add(&member);
            probes.set_host(name, name == "host");
        }
        let mut failures = BTreeMap::new();
        for (step, second) in script.split(' ').zip(1..) {
            let (name, result) = step.split_at(step.len() - 1);
            let passed = result == "+";
            let run = failures.entry(name).or_insert(0);
            *run = if passed { 0 } else { *run + 1 };
            let time = Timestamp::from_second(second).unwrap();
            probes.take(
                name,
                Probe {
                    began: time,
                    ended: time,
                    passed,
                    is_ready: *run < threshold,
                },
            );
        }
        let since = |name| Some(format!("{name}@{}", probes.lost_since(name)?.as_second()));
        members
            .split(' ')
            .filter_map(since)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn an_outage_counts_once_another_member_has_answered_during_it() {
        assert_eq!(lost("a b", 2, "a+ b+ b- a+ b-"), "b@5");
        assert_eq!(lost("a b", 1, "a+ b+ b-"), "");
        assert_eq!(lost("a b", 1, "a+ b+ b- a+"), "b@4");
        assert_eq!(lost("a b", 1, "a+ b-"), "b@2");
    }

    #[test]
    fn failures_are_counted_anew_after_nobody_answered() {
        let cut_off = "a+ b+ c+ a- b- c- a- b- c-";
        assert_eq!(lost("a b c", 2, cut_off), "");
        assert_eq!(lost("a b c", 2, &format!("{cut_off} a+ b- a+")), "");
        assert_eq!(
            lost("a b c", 2, &format!("{cut_off} a+ b- c+ a+ b-")),
            "b@14"
        );
    }

    #[test]
    fn the_host_is_a_witness_only_beside_a_single_other_member() {
        assert_eq!(lost("a host", 1, "a+ host+ a- host+"), "a@4");
        assert_eq!(lost("a b host", 1, "a+ b+ a- host+ b- host+ a- b-"), "");
    }
}
