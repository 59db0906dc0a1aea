//! How many costly steps may run at once, so that no namespace and no long wait keeps the other Moves from theirs.

use super::request::Step;
use crate::api::moves::{DataChoice, Move};

/// Each has turns of its own. A step after the stop never waits for one.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    FirstPass,
    /// Steps that hold the host's objects in memory, and may wait for movers.
    Checks,
    /// The same for a Move that carries nothing, which may be the way out of an outage.
    UrgentChecks,
    /// Passes for standbys, each from its first step to its end.
    Passes,
}

/// The steps that run, each with the namespace of its Move.
pub struct Turns<'a> {
    system_namespace: &'a str,
    taken: Vec<(Queue, String)>,
}

impl Queue {
    fn of(stored: &Move, step: Step) -> Option<Self> {
        let is_a_check = matches!(
            step,
            Step::Resolve | Step::Survey | Step::Confirm | Step::Prepare
        );
        match stored.spec.data {
            DataChoice::KeepStandby => (step == Step::Resolve).then_some(Self::Passes),
            _ if step == Step::Copy => Some(Self::FirstPass),
            _ if !is_a_check => None,
            DataChoice::Carry => Some(Self::Checks),
            DataChoice::LeaveBehind
            | DataChoice::UseDestination
            | DataChoice::UseStandby
            | DataChoice::GiveUpDestination => Some(Self::UrgentChecks),
        }
    }

    fn most_at_once(self) -> usize {
        match self {
            Self::FirstPass => 2,
            Self::Checks | Self::UrgentChecks | Self::Passes => 4,
        }
    }
}

impl<'a> Turns<'a> {
    pub fn new(system_namespace: &'a str) -> Self {
        Self {
            system_namespace,
            taken: Vec::new(),
        }
    }

    pub fn count(&mut self, stored: &Move, step: Step) {
        if let Some(queue) = Queue::of(stored, step) {
            self.taken.push((queue, stored.metadata.namespace.clone()));
        }
    }

    /// Says whether the step may begin. A namespace gets half of the turns, unless it is the control plane's.
    pub fn take(&mut self, stored: &Move, step: Step) -> bool {
        let Some(queue) = Queue::of(stored, step) else {
            return true;
        };
        let own = &stored.metadata.namespace;
        let running = self.taken.iter().filter(|(taken, _)| *taken == queue);
        let beside = running.clone().filter(|(_, namespace)| namespace == own);
        let most = queue.most_at_once();
        let is_free =
            running.count() < most && (own == self.system_namespace || beside.count() < most / 2);
        if is_free {
            self.count(stored, step);
        }
        is_free
    }
}
