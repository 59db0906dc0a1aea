//! Where a federated object is in its life.

use crate::{
    api::names,
    plan::{
        host::{Host, Stored},
        verdict::Plan,
    },
};

/// It is worked out anew whenever the object or its plan changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// Something that its plan depends on has yet to load.
    #[default]
    Unplanned,
    /// It is not propagated, or it is being deleted and no longer has our finalizer.
    Idle,
    /// No copy is made before the finalizer is stored.
    NeedsFinalizer,
    /// A decision that replaces another is stored before it is acted on, so that a restart goes on from where the
    /// replicas really are.
    StoringDecision,
    Propagating,
}

impl Phase {
    /// Of an object whose plan is whole.
    pub(super) fn of(host: &Host, stored: Stored, plan: &Plan) -> Self {
        let metadata = &stored.object.metadata;
        let has_finalizer = metadata.has_finalizer(names::SYNC_FINALIZER);
        if !host.propagates(stored) || (metadata.is_terminating() && !has_finalizer) {
            return Self::Idle;
        }
        if !has_finalizer {
            return Self::NeedsFinalizer;
        }
        if let Some(old) = &stored.object.status.scheduling
            && let Some(new) = &plan.ruling.decision
            && !old.clusters.is_empty()
            && old.clusters != new.clusters
            && !metadata.is_terminating()
        {
            return Self::StoringDecision;
        }
        Self::Propagating
    }
}
