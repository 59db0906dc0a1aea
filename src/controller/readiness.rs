//! A member's conditions, from the results of its probes.

use crate::api::{
    code::Reason,
    condition::{Condition, READY},
    config::HealthCheck,
    now,
};

/// What one probe of a member found.
#[derive(Debug)]
pub enum ProbeResult {
    Ready,
    NotOk,
    Unreachable(String),
    Malformed(String),
    /// Another host has taken it over.
    Superseded(String),
}

/// The published conditions, which flip only after a run of contrary probes.
pub struct Readiness {
    pub conditions: Vec<Condition>,
    contrary_run: i64,
}

impl ProbeResult {
    pub fn state(&self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::NotOk | Self::Malformed(_) | Self::Superseded(_) => "notready",
            Self::Unreachable(_) => "offline",
        }
    }

    fn conditions(&self) -> Vec<Condition> {
        let because = |kind, reason: Reason, message: String| {
            vec![
                Condition::new(READY, false, reason.clone(), &message),
                Condition::new(kind, true, reason, message),
            ]
        };
        match self {
            Self::Ready => vec![Condition::new(
                READY,
                true,
                Reason::ClusterReady,
                "/healthz responded with ok",
            )],
            Self::NotOk => vec![
                Condition::new(
                    READY,
                    false,
                    Reason::ClusterNotReady,
                    "/healthz responded without ok",
                ),
                Condition::new(
                    "Offline",
                    false,
                    Reason::ClusterReachable,
                    "cluster is reachable",
                ),
            ],
            Self::Superseded(cause) => {
                vec![Condition::new(READY, false, Reason::HostSuperseded, cause)]
            }
            Self::Unreachable(cause) => because(
                "Offline",
                Reason::ClusterNotReachable,
                format!("cluster is not reachable: {cause}"),
            ),
            Self::Malformed(cause) => because(
                "ConfigMalformed",
                Reason::ClusterConfigMalformed,
                format!("cluster's configuration may be malformed: {cause}"),
            ),
        }
    }
}

impl Readiness {
    pub fn new(conditions: Vec<Condition>) -> Self {
        Self {
            conditions,
            contrary_run: 0,
        }
    }

    pub fn ready(&self) -> Option<&Condition> {
        Condition::find(&self.conditions, READY)
    }

    pub fn is_ready(&self) -> bool {
        self.ready().is_some_and(Condition::holds)
    }

    /// Takes a probe into account, and says whether the published reason changed.
    pub fn take(&mut self, outcome: &ProbeResult, check: &HealthCheck) -> bool {
        let good = matches!(outcome, ProbeResult::Ready);
        let before = self.ready().cloned();
        let now = now();
        self.contrary_run = if good == self.is_ready() {
            0
        } else {
            self.contrary_run + 1
        };
        let needed = match outcome {
            _ if before.is_none() => 0,
            ProbeResult::Malformed(_) | ProbeResult::Superseded(_) => 0,
            ProbeResult::Ready => check.success_threshold,
            ProbeResult::NotOk | ProbeResult::Unreachable(_) => check.failure_threshold,
        };
        if self.contrary_run == 0 || self.contrary_run >= needed {
            let since = before
                .as_ref()
                .filter(|before| before.holds() == good)
                .and_then(|before| before.last_transition_time)
                .or(Some(now));
            self.conditions = outcome
                .conditions()
                .into_iter()
                .map(|condition| Condition {
                    last_transition_time: since,
                    ..condition
                })
                .collect();
            self.contrary_run = 0;
        }
        self.conditions
            .iter_mut()
            .for_each(|condition| condition.last_probe_time = Some(now));
        before.map(|before| before.reason) != self.ready().map(|ready| ready.reason.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readiness_flips_only_after_a_run_of_contrary_probes() {
        let check = HealthCheck {
            failure_threshold: 3,
            success_threshold: 2,
            ..HealthCheck::default()
        };
        let mut readiness = Readiness {
            conditions: Vec::new(),
            contrary_run: 0,
        };
        let published = "+++-+--+---+-++".chars().map(|probe| {
            readiness.take(
                &if probe == '+' {
                    ProbeResult::Ready
                } else {
                    ProbeResult::Unreachable("refused".into())
                },
                &check,
            );
            if readiness.is_ready() { '+' } else { '-' }
        });
        assert_eq!(published.collect::<String>(), "++++++++++----+");
    }
}
