//! All that the fleet knows about one federated object.

use std::collections::BTreeSet;

use super::{planned::Planned, records::Records, scheduler::SchedulerRequest};
use crate::{
    api::{
        federated::{FederatedObject, FederatedStatus},
        names,
    },
    engine::{agenda::Running, event::Event, key::Name, queue::Urgency, time::Backoff},
    plan::Plan,
};

pub struct Tracked {
    pub object: FederatedObject,
    pub planned: Option<Box<Planned>>,
    pub plan_is_stale: bool,
    pub phase: Phase,
    pub urgency: Urgency,
    pub host: HostWrite,
    pub host_failure: Option<Box<(Backoff, String)>>,
    pub records: Records,
    pub scheduler: Option<Box<SchedulerRequest>>,
}

/// Where an object is in its life. It is worked out anew whenever the object or its plan changes.
pub enum Phase {
    /// Something that its plan depends on has yet to load.
    Unplanned,
    /// It is not propagated, or it is being deleted and no longer has our finalizer.
    Idle,
    /// No copy is made before the finalizer is stored.
    NeedsFinalizer,
    /// A decision that replaces another is stored before it is acted on, so that a restart goes on from where the
    /// replicas really are.
    StoringDecision,
    Propagating(Propagating),
}

#[derive(Default)]
pub struct Propagating {
    /// The members whose results its status waits for.
    pub unreported: BTreeSet<Name>,
    /// The members that serving copies wait for before they go.
    pub awaited: Vec<String>,
    /// Whether a deselected member may still hold a copy.
    pub is_leaving: bool,
    pub status_is_stale: bool,
}

/// The write of its finalizer or its status.
pub enum HostWrite {
    Idle,
    Queued(Urgency),
    Sent(Box<Sent>),
}

pub struct Sent {
    pub task: Running,
    /// The resourceVersion that it replaces.
    pub based_on: String,
    /// Absent if the finalizers were written.
    pub status: Option<FederatedStatus>,
    /// Worked out beforehand, since the watch may bring the new status before the reply does.
    pub event: Option<Event>,
}

impl Tracked {
    pub fn new(object: FederatedObject, records: Records) -> Self {
        Self {
            object,
            planned: None,
            plan_is_stale: true,
            phase: Phase::Unplanned,
            urgency: Urgency::Backlog,
            host: HostWrite::Idle,
            host_failure: None,
            records,
            scheduler: None,
        }
    }

    /// Its dependencies are needed wherever its status shows a copy, and its data is where its status says.
    pub fn plan_reads_status(&self, takes_any_along: bool) -> bool {
        takes_any_along || self.object.metadata.flag(names::MOVE_DATA)
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.planned.as_ref().map(|planned| &planned.plan)
    }

    pub fn outdate_status(&mut self) {
        if let Phase::Propagating(propagating) = &mut self.phase {
            propagating.status_is_stale = true;
        }
    }

    /// Whether some of its work is yet to have a first result.
    pub fn is_pending(&self) -> bool {
        let propagating = match &self.phase {
            Phase::Unplanned | Phase::Idle => return false,
            Phase::NeedsFinalizer | Phase::StoringDecision => return true,
            Phase::Propagating(propagating) => propagating,
        };
        let metadata = &self.object.metadata;
        let awaits_members = self.plan().is_some_and(|plan| plan.ruling.awaits_members);
        !propagating.unreported.is_empty()
            || self
                .scheduler
                .as_ref()
                .is_some_and(|it| it.awaits_its_first_answer())
            || (awaits_members && !metadata.is_terminating() && metadata.paused().is_none())
    }

    /// Whether its finalizer or its status may need a write now.
    pub fn has_news_for_the_host(&self) -> bool {
        match &self.phase {
            Phase::Unplanned | Phase::Idle => false,
            Phase::NeedsFinalizer | Phase::StoringDecision => true,
            Phase::Propagating(propagating) => propagating.status_is_stale && !self.is_pending(),
        }
    }
}
