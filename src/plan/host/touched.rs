//! What a change of the host bears on. Whoever keeps something for each object follows these.

use std::sync::Arc;

use crate::{
    api::{Meta, ObjectKey, member::Member, policy::ResourceSelector, rollout::RolloutPolicy},
    plan::{data::records::RecordNews, ids::ObjectId, key::Key},
};

/// One consequence of a change.
pub enum Touched {
    /// An object is new, or was edited in anything that a plan depends on.
    Edited(ObjectId, Source),
    /// An object has another status, or other finalizers.
    Status(ObjectId),
    Gone(Gone),
    /// The objects of a type, or their records, have become known or unknown.
    Listing,
    /// Types have been enabled or disabled.
    Types,
    /// A member has joined or left.
    Members,
    Member {
        before: Arc<Member>,
        after: Arc<Member>,
    },
    /// The names whose KubeFedClusters are awaited.
    Absences,
    /// All policies or all ledgers have become known, or a policy cannot be read.
    AllRules,
    /// These propagation or override policies have changed, each as it was and as it is.
    Policies(Vec<(Meta, Vec<ResourceSelector>)>),
    RolloutPolicies(RolloutNews),
    /// What the members are due of this rollout.
    Rollout(ObjectKey),
    Schedulers,
    DataRecords(RecordNews),
    /// These objects have gained or lost a preference, or its division has changed.
    Preferences(Vec<Key>),
    /// A Move that takes these objects has begun, ended or entered another phase.
    Moves(Vec<Key>),
}

/// How an object was learned of.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// It is the truth, even if its version went back.
    List,
    Event,
}

/// A federated object that is no more.
#[derive(Clone)]
pub struct Gone {
    pub id: ObjectId,
    pub key: Key,
    /// Whether it was seen to be deleted, and did not just vanish as in a restore.
    pub was_deleted: bool,
}

/// What a watch of rollout policies has reported.
pub struct RolloutNews {
    /// The policies that were heard of.
    pub named: Vec<ObjectKey>,
    /// Whether they were seen to be deleted.
    pub were_deleted: bool,
    /// Those whose specs have changed, as they were and as they are.
    pub changed: Vec<RolloutPolicy>,
}
