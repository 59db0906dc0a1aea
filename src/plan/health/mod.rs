//! Whether a copy is doing its job.
//!
//! A [`Judge`] reads the copy's own status: a built-in workload's as `kubectl rollout status` does (`workloads`), any
//! other by Kubernetes' conventions (`conventions`) or by its type's own rules (`rules`). What that status cannot tell,
//! such as why a Pod does not start, is a [`Lead`] to follow in the member (`diagnosis`).

mod conventions;
mod diagnosis;
mod live_copy;
mod rules;
#[cfg(test)]
mod tests;
mod workloads;

pub use diagnosis::{Clues, Finding, Lead, Symptom};
pub use live_copy::LiveCopy;
pub use rules::check_rule;

use self::{live_copy::Reading, rules::Rules};
use super::removal::replacements::Running;
use crate::api::{Resource, kinds, type_config::FederatedType};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Ready,
    /// With the cause. It may yet become ready by itself.
    Progressing(String),
    /// With the cause. Its controller has given up.
    Failed(String),
}

impl State {
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Progressing(cause) | Self::Failed(cause) => Some(cause),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// The same state, with more to say about its cause.
    fn because(self, detail: &str) -> Self {
        match self {
            Self::Ready => Self::Ready,
            Self::Progressing(cause) => Self::Progressing(format!("{cause}: {detail}")),
            Self::Failed(cause) => Self::Failed(format!("{cause}: {detail}")),
        }
    }

    /// Progressing with the first cause that applies, or else ready.
    fn unless(causes: impl IntoIterator<Item = Option<String>>) -> Self {
        let first = causes.into_iter().flatten().next();
        first.map_or(Self::Ready, Self::Progressing)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// By the copy's own status; see [`Self::given`].
    state: State,
    /// Absent if the copy is ready, or its own status says all.
    pub lead: Option<Box<Lead>>,
    pub replicas: Option<Replicas>,
    /// Whether it is a Job that has completed or failed.
    pub finished: bool,
    /// What a DaemonSet wants and has ready, which are not replicas to be summed.
    daemons: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replicas {
    pub wanted: i64,
    pub ready: i64,
    pub updated: i64,
    pub available: i64,
}

impl Health {
    /// The verdict, with what following the lead has found so far.
    pub fn given(&self, finding: Option<&Finding>) -> State {
        let state = self.state.clone();
        match finding.filter(|_| self.lead.is_some()) {
            None | Some(Finding::Nothing) => state,
            Some(Finding::Cause(cause)) => state.because(cause),
            Some(Finding::WaitsForItsPod) => State::Ready,
        }
    }

    /// Whether a verdict without the finding would mislead: it could be the wrong one, or the last that anyone reads.
    pub fn needs_its_finding(&self) -> bool {
        match self.lead.as_deref() {
            Some(Lead::Claim { class, .. }) => class.is_some(),
            Some(_) => self.state.has_failed(),
            None => false,
        }
    }

    pub fn running(&self) -> Running {
        let replicas = self.replicas.map(|it| (it.wanted, it.ready));
        let (asked, ready) = replicas.or(self.daemons).unwrap_or_default();
        Running::Copy { asked, ready }
    }
}

/// Judges the copies of one type.
pub struct Judge {
    kind: Resource,
    rules: Rules,
}

impl Judge {
    pub fn new(kind: &FederatedType) -> Self {
        Self {
            kind: kind.target.clone(),
            rules: Rules::compile(&kind.health),
        }
    }

    pub fn health(&self, live: &LiveCopy) -> Health {
        let copy = Reading::of(live);
        let (kind, status) = (&self.kind, &copy.status);
        let (state, lead) = match self.rules.judge(live) {
            _ if live.metadata.is_terminating() => {
                (State::Progressing("it is being deleted".into()), None)
            }
            Some(_) if copy.is_behind() => (State::Progressing(live_copy::UNSEEN.into()), None),
            Some(state) => (state, None),
            None => self.by_its_kind(&copy),
        };
        // Until its controller has counted the Nodes, it wants at least one Pod.
        let at_least = i64::from(status.observed_generation.is_none());
        let daemons = (
            status.desired_number_scheduled.max(at_least),
            status.number_ready,
        );
        Health {
            lead: lead.filter(|_| state != State::Ready).map(Box::new),
            state,
            replicas: copy.replicas(),
            finished: kind.is(&kinds::JOB) && (status.is("Complete") || status.is("Failed")),
            daemons: kind.is(&kinds::DAEMON_SET).then_some(daemons),
        }
    }

    fn by_its_kind(&self, copy: &Reading) -> (State, Option<Lead>) {
        match workloads::judge(&self.kind, copy) {
            Some(state) => workloads::explain(state, copy),
            None => conventions::judge(&self.kind, copy),
        }
    }
}
