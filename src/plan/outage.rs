//! Whether a member's absence counts against it.
//!
//! A controller that is cut off sees every member fail. So an outage counts only while another member
//! answers, and a record that vanishes is waited for unless it was unjoined.
//!
//! A failover of data asks for more: that the member is silent. One that refuses the controller is still running.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};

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
    /// Whether it got no answer at all.
    pub is_silent: bool,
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
    /// The proxy that it is reached through.
    proxy: Option<String>,
    /// Since when every probe has met with silence.
    silent_since: Option<Timestamp>,
    /// For how long an earlier leader saw that. The time in which nobody looked does not count.
    recorded_silence: Option<SignedDuration>,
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
        let last_probe = member.readiness().and_then(|ready| ready.last_probe_time);
        let silence = member.silent_since().zip(last_probe);
        let history = History {
            recorded: member.lost_since(),
            recorded_silence: silence.map(|(since, until)| until.duration_since(since)),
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

    pub fn set_proxy(&mut self, name: &str, proxy: Option<String>) {
        if let Some(history) = self.members.get_mut(name) {
            history.proxy = proxy;
        }
    }

    /// Only of a member that is lost, and whose proxy is known to work.
    pub fn silent_since(&self, name: &str) -> Option<Timestamp> {
        let history = self.members.get(name)?;
        let counts = history.lost_since.is_some() && self.has_a_way_to(history);
        if counts { history.silent_since } else { None }
    }

    /// A tunnel that is missing looks like a member that is dead. Only another member's answer through it tells them apart.
    fn has_a_way_to(&self, member: &History) -> bool {
        let answers_through_it = |other: &History| {
            other.proxy == member.proxy
                && other.last.is_some_and(|probe| probe.passed)
                && other.last_passed >= member.silent_since
        };
        member.proxy.is_none() || self.members.values().any(answers_through_it)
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
        let recorded = self.recorded_silence.take().unwrap_or_default();
        if probe.is_silent && probe.began >= reconnected {
            let since = probe.began.checked_sub(recorded).unwrap_or(probe.began);
            self.silent_since.get_or_insert(since);
        } else {
            self.silent_since = None;
        }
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
        self.silent_since = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(members: &str, threshold: i64) -> Probes {
        let mut probes = Probes::new(threshold);
        for name in members.split(' ') {
            let mut member = Member::default();
            member.metadata.name = name.to_owned();
            probes.add(&member);
            probes.set_host(name, name == "host");
        }
        probes
    }

    /// Runs probes a second apart: `a+` passes, `b-` meets with silence, and `c!` is refused.
    fn run(probes: &mut Probes, script: &str) {
        let mut failures = BTreeMap::new();
        for (step, second) in script.split(' ').zip(1..) {
            let (name, result) = step.split_at(step.len() - 1);
            let passed = result == "+";
            let run = failures.entry(name).or_insert(0);
            *run = if passed { 0 } else { *run + 1 };
            let time = Timestamp::from_second(second).unwrap();
            let probe = Probe {
                began: time,
                ended: time,
                passed,
                is_silent: result == "-",
                is_ready: *run < probes.failure_threshold,
            };
            probes.take(name, probe);
        }
    }

    /// Who is lost since which second.
    fn lost(members: &str, threshold: i64, script: &str) -> String {
        let mut probes = named(members, threshold);
        run(&mut probes, script);
        let since = |name| Some(format!("{name}@{}", probes.lost_since(name)?.as_second()));
        members
            .split(' ')
            .filter_map(since)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn a_member_is_silent_only_since_its_last_answer_and_over_a_way_that_works() {
        for (proxied, script, expected) in [
            ("", "a+ b+ b- a+ b-", Some(3)),
            ("", "a+ b+ b! a+ b!", None),
            ("", "a+ b+ b- a+ b- b!", None),
            ("", "a+ b+ b! a+ b! b-", Some(6)),
            ("", "a+ b+ c+ a- b- c- a- b- c-", None),
            ("b", "a+ b+ b- a+ b-", None),
            ("b c", "a+ b+ c+ b- a+ b-", None),
            ("b c", "a+ b+ c+ b- c- a+ b-", None),
            ("b c", "a+ b+ c+ b- c+ b-", Some(4)),
        ] {
            let mut probes = named("a b c", 2);
            for name in proxied.split(' ') {
                probes.set_proxy(name, Some("socks5://gateway".to_owned()));
            }
            run(&mut probes, script);
            let since = probes.silent_since("b").map(Timestamp::as_second);
            assert_eq!(since, expected, "{script}, with a proxy for {proxied:?}");
        }
    }

    #[test]
    fn a_new_leader_counts_only_the_silence_that_was_seen() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let status = serde_json::json!({
            "conditions": [{"type": "Ready", "status": "False", "lastProbeTime": time(-900)}],
            "lostSince": time(-970),
            "silentSince": time(-1000),
        });
        let stored = serde_json::json!({"metadata": {"name": "b"}, "status": status});
        let mut probes = named("a", 1);
        probes.add(&crate::api::decode::<Member>(stored).unwrap());
        run(&mut probes, "a+ b-");
        assert_eq!(probes.lost_since("b"), Some(time(-970)));
        assert_eq!(probes.silent_since("b"), Some(time(2 - 100)));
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
