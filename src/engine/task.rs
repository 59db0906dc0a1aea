//! The work that the engine asks for, and the replies that end it.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    event::Event,
    moves,
    preferences::request::{Request, Response},
    running_type::RunningType,
    seen::SeenCopy,
    standbys,
    visit::{Visit, VisitResult},
};
use crate::{
    api::{
        Meta, ObjectKey, Resource,
        change::Change,
        data::{DataRecord, DataRecordSpec},
        error::Error,
        federated::{FederatedObject, FederatedStatus},
        policy::{PolicyStatus, SchedulerSpec},
        rollout::RolloutStatus,
        version::{PropagatedVersion, VersionStatus},
    },
    plan::{
        data::sight::{MarkWrite, SeenClaim},
        health::{Finding, Symptom},
        key::{Key, Name},
        providers::{Call, Outcome},
        rollout::{Archive, Ledger},
        scheduling::{Answer, Capacity, Question},
        waves::AppKey,
    },
};

/// Ties a reply to its task. None is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub(super) u64);

/// Requests to the host, to a member or to a scheduler.
pub enum Task {
    /// Replies with every change, until it is cancelled.
    WatchObjects(Arc<RunningType>),
    /// The same for the managed copies in a member.
    WatchCopies(Name, Arc<RunningType>),
    /// The same for all claims in a member.
    WatchClaims(Name),
    /// The same for the DataRecords in this namespace.
    WatchDataRecords(String),
    /// Replies with a member's free room at this interval, until it is cancelled.
    WatchCapacity(Name, Duration),
    /// Replies once it has the PropagatedVersions of these types. Only the leader writes them, so no watch is needed.
    ListRecords(Vec<Arc<RunningType>>),
    /// Replies with the objects that match a selector, of each type in the namespace beside it.
    ListWaves(AppKey, String, Vec<(Arc<RunningType>, String)>),
    Visit(Visit),
    Diagnose(Name, Key, Symptom),
    /// Without a scheduler, there is only the reason for that.
    AskScheduler(Key, Question, Result<SchedulerSpec, String>),
    WriteObject(Key, Arc<RunningType>, ObjectWrite),
    WriteRecords(Box<RecordsWrite>),
    WritePolicyStatuses(Vec<(Resource, Meta, PolicyStatus)>),
    /// Replies once it has the Secrets in this namespace that match. Only the leader writes them, so no watch is needed.
    ReadLedgers {
        namespace: String,
        selector: String,
        /// Absent for all of them.
        unit: Option<ObjectKey>,
        /// Whether to make the key for restarts first, if there is none.
        makes_key: bool,
    },
    WriteLedger(Box<LedgerWrite>),
    /// Replies with what the host stores of these applications, as far as the unit could have it.
    ListRelease {
        unit: ObjectKey,
        /// That of the control plane.
        namespace: String,
        applications: Vec<String>,
    },
    /// Deletes the Pods that keep this StatefulSet from going back in a member.
    ReplaceStuckPods(Name, Key),
    WriteDataRecord(Box<DataRecordWrite>),
    /// On one workload's claims in a member.
    WriteMarks(Name, Key, Vec<MarkWrite>),
    WriteRolloutStatus(Meta, Box<RolloutStatus>),
    /// For a check or a notification of this rollout.
    CallProvider(ObjectKey, Box<Call>),
    /// Echoes the time of a pause on the member's KubeFedCluster.
    AcknowledgePause(Meta, String),
    /// A step of a pass over this ReplicaSchedulingPreference.
    Preference(ObjectKey, Request),
    /// It may reply several times.
    Move(Box<moves::request::Request>),
    Standby(Box<standbys::request::Request>),
    /// Removes the movers in a member that no Move needs. With the control plane's namespace.
    SweepMovers(Name, String),
}

impl Task {
    /// The member that it talks to, which is ready. Any task may talk to the host.
    pub fn member(&self) -> Option<&Name> {
        match self {
            Self::WatchCopies(member, _)
            | Self::WatchCapacity(member, _)
            | Self::WatchClaims(member)
            | Self::WriteMarks(member, ..)
            | Self::SweepMovers(member, _)
            | Self::ReplaceStuckPods(member, _)
            | Self::Diagnose(member, ..) => Some(member),
            Self::Visit(visit) => Some(&visit.member),
            Self::Preference(_, request) => request.member(),
            Self::Move(request) => request.setting()?.source.as_ref(),
            _ => None,
        }
    }

    /// The second member that a move talks to, if that is ready.
    pub fn destination(&self) -> Option<&Name> {
        match self {
            Self::Move(request) => request.setting()?.destination.as_ref(),
            _ => None,
        }
    }
}

/// A write of a federated object.
pub enum ObjectWrite {
    /// The whole object, with our finalizer added or removed.
    Finalizers(Box<FederatedObject>),
    /// With the metadata that it replaces the status of.
    Status(Box<(Meta, FederatedStatus)>),
}

/// One step of a rollout, to be stored.
pub struct LedgerWrite {
    pub unit: ObjectKey,
    /// That of the control plane.
    pub namespace: String,
    pub old: Option<Arc<Ledger>>,
    /// Absent if the ledger is to be deleted.
    pub new: Option<Ledger>,
}

/// A new version of one workload's DataRecord.
pub struct DataRecordWrite {
    pub key: Key,
    /// That of the control plane.
    pub namespace: String,
    pub before: Option<Meta>,
    /// Absent if the record is to be deleted.
    pub spec: Option<DataRecordSpec>,
}

/// What nobody waits for, about one object.
pub struct RecordsWrite {
    pub key: Key,
    pub kind: Arc<RunningType>,
    pub owner: Meta,
    pub versions: Option<VersionStatus>,
    /// The name and resourceVersion of the PropagatedVersion, if it is known to exist.
    pub stored_as: Option<(String, String)>,
    pub collected: Option<Value>,
    pub event: Option<Box<Event>>,
}

/// What a task found, or how it ended.
#[expect(clippy::large_enum_variant, reason = "it travels in a box")]
pub enum Reply {
    Objects(Name, Change<FederatedObject>),
    /// With the member, and then the type.
    Copies(Name, Name, Change<(Key, Box<SeenCopy>)>),
    Capacity(Name, Result<Capacity, Error>),
    Claims(Name, Change<SeenClaim>),
    /// `None` while the host does not serve the kind.
    DataRecords(Option<Change<DataRecord>>),
    /// `None` for one that was deleted.
    DataRecordWritten(Key, Result<Option<DataRecord>, Error>),
    MarksWritten(Key),
    Records(Vec<PropagatedVersion>),
    Waves(AppKey, Result<Vec<(Key, Meta)>, Error>),
    Visited(Name, Key, VisitResult),
    Diagnosed(Name, Key, Finding),
    SchedulerAnswered(Key, Answer),
    ObjectWritten(Key, Result<Meta, Error>),
    RecordsWritten(Key, RecordsWritten),
    Ledgers(Option<ObjectKey>, Archive),
    LedgerWritten(ObjectKey, Result<Meta, Error>),
    /// The metadata of each federated object and override policy, after its type.
    Release(ObjectKey, Result<Vec<(Resource, Meta)>, Error>),
    StuckPodsReplaced,
    ProviderAnswered(ObjectKey, Outcome),
    RolloutReported {
        unit: ObjectKey,
        is_stored: bool,
    },
    PolicyStatusesWritten {
        all: bool,
    },
    PauseAcknowledged(Name, Result<(), Error>),
    Preference(ObjectKey, Response),
    Move(ObjectKey, moves::request::Response),
    /// With the key of the policy.
    Standby(ObjectKey, standbys::request::Response),
    MoversSwept {
        member: Name,
        is_done: bool,
    },
}

/// Each is absent if it was not asked for.
pub struct RecordsWritten {
    pub versions: Option<Result<Meta, Error>>,
    pub collected: Option<Result<(), Error>>,
}
