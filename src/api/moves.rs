//! Move: workloads go to another member together with their data.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Meta, Object, ObjectKey,
    application::Application,
    code::Reason,
    condition::{Condition, READY, STALLED},
    consistency::Consistency,
    kinds,
    schema::{Opaque, positive_count, required},
};

/// For each thing that is waited for: a claim, a mover, the end of the Pods, the start of the new ones.
const PATIENCE: Duration = Duration::from_secs(600);

/// One in the control plane's namespace may name objects of any other. Elsewhere it reaches only its own.
pub type Move = Object<MoveSpec, MoveStatus>;

/// What moves, and where to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MoveSpec {
    /// Moves an application: NAME, or NAMESPACE/NAME. Its objects outside that namespace must be among the objects.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app: String,
    /// Moves these federated objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectName>,
    /// The member to leave.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The member to go to.
    #[schemars(transform = required)]
    pub to: String,
    /// Edits no placement, and takes only the workloads that already wait for their data in the destination.
    pub keep_placement: bool,
    /// Carry, the default; LeaveBehind, to start on whatever the destination has; UseDestination, to make its claims the current ones; KeepStandby, to copy the files and move nothing; UseStandby, to fail over to that copy; or GiveUpDestination, to let its old claims be overwritten.
    pub data: DataChoice,
    /// For KeepStandby and UseStandby.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbyRequest>,
    /// New storage classes, by the old ones.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub storage_classes: BTreeMap<String, String>,
    /// How the files are read and written.
    pub mover: MoverSpec,
    /// How long each wait may last; 600 if absent. Copying has no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = positive_count)]
    pub timeout_seconds: Option<i64>,
    /// The claims that it may use, as status.plan gives them. Nothing is changed until this is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consent: Option<Consent>,
    /// Goes back, as deleting the Move does, but leaves the Move to tell how that ended.
    pub abort: bool,
}

impl MoveSpec {
    pub fn patience(&self) -> Duration {
        let seconds = self.timeout_seconds.map(i64::unsigned_abs);
        seconds.map_or(PATIENCE, Duration::from_secs)
    }

    /// Why a Move in `namespace` may not ask for this, unless that is the control plane's.
    pub fn privilege_needed(&self, namespace: &str) -> Option<&'static str> {
        let is_foreign = |other: &str| !other.is_empty() && other != namespace;
        let app_namespace = self.app.split_once('/').map(|(namespace, _)| namespace);
        let mut namespaces = self.objects.iter().map(|object| object.namespace.as_str());
        if !self.mover.image.is_empty() {
            Some("choose the mover's image")
        } else if self.mover.is_root() {
            Some("run the mover as root")
        } else if app_namespace.is_some_and(is_foreign) || namespaces.any(is_foreign) {
            Some("move objects of another namespace")
        } else {
            None
        }
    }
}

impl Move {
    /// One to create. The server completes its name.
    pub fn of(namespace: &str, spec: MoveSpec) -> Self {
        let first = spec.objects.first().map(|object| object.name.as_str());
        let app = spec.app.rsplit('/').next().filter(|app| !app.is_empty());
        let subject = app.or(first).unwrap_or_default();
        let words = subject.chars().filter(char::is_ascii_alphanumeric);
        let subject: String = words.take(40).collect();
        let metadata = Meta {
            generate_name: Some(format!("move-{}-", subject.to_lowercase())),
            ..Meta::named(namespace, "")
        };
        Self::new(&kinds::MOVE, metadata, spec)
    }

    pub fn phase(&self) -> Phase {
        self.status
            .as_ref()
            .map_or(Phase::Checking, |status| status.phase)
    }

    /// The application that it moves, if it names one.
    pub fn app(&self) -> Option<ObjectKey> {
        let own = (self.metadata.namespace.as_str(), self.spec.app.as_str());
        let (namespace, name) = self.spec.app.split_once('/').unwrap_or(own);
        (!name.is_empty()).then(|| ObjectKey::new(namespace, name))
    }

    /// Whether it names an application, and the object is labelled as a part of that.
    pub fn names_by_app(&self, object: &Meta) -> bool {
        let app = self.app();
        app.is_some_and(|app| Application::new(&app.namespace, &app.name).owns(object))
    }

    /// Whether it only brings a standby's copy up to date.
    pub fn is_pass(&self) -> bool {
        self.spec.data == DataChoice::KeepStandby
    }

    pub fn fails_over(&self) -> bool {
        self.spec.data == DataChoice::UseStandby
    }

    /// Whether plans depend on it. A pass has the workloads only from their stop until they run again.
    pub fn holds_its_objects(&self) -> bool {
        let has_stopped = |status: &MoveStatus| status.memory.stopped_at.is_some();
        self.phase().is_under_way()
            && (!self.is_pass() || self.status.as_ref().is_some_and(has_stopped))
    }

    /// Whether it writes beside a standby's last copy, which stays whole until the new one is committed.
    pub fn stages(&self) -> bool {
        let has_found_a_standby = |status: &MoveStatus| status.memory.stages;
        self.is_pass() || self.status.as_ref().is_some_and(has_found_a_standby)
    }

    /// Whether it has not ended, and names the object or has found that it must take it. A pass takes nothing away.
    pub fn takes(&self, object: &ObjectName) -> bool {
        let mut found = self.status.iter().flat_map(MoveStatus::objects);
        let is_named = self.spec.objects.contains(object);
        !self.is_pass()
            && !self.phase().has_ended()
            && (is_named || found.any(|taken| taken == object))
    }

    /// Whether it has files to carry. That is known once it has been checked.
    pub fn carries_data(&self) -> bool {
        let has_claims = |status: &MoveStatus| !status.workloads.is_empty();
        let copies_files = matches!(self.spec.data, DataChoice::Carry | DataChoice::KeepStandby);
        copies_files && self.status.as_ref().is_some_and(has_claims)
    }

    /// Whether it is under way, and gets no further, so that a Move with this choice may take its objects.
    pub fn may_be_overruled_by(&self, data: DataChoice) -> bool {
        let status = self.status.as_ref();
        let Some(status) = status.filter(|status| status.phase.is_under_way()) else {
            return false;
        };
        match data {
            DataChoice::Carry | DataChoice::KeepStandby => false,
            DataChoice::UseStandby => status.stalled().is_some() || status.waits_for_its_source(),
            _ => status.stalled().is_some(),
        }
    }

    /// Whether someone has asked it to go back.
    pub fn is_called_off(&self) -> bool {
        self.spec.abort || self.metadata.is_terminating()
    }
}

/// Names a federated object, by the type of its copies.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct ObjectName {
    /// The name of its FederatedTypeConfig, such as statefulsets.apps.
    pub kind: String,
    /// Its namespace; the Move's if absent.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// What becomes of the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DataChoice {
    #[default]
    Carry,
    LeaveBehind,
    UseDestination,
    KeepStandby,
    UseStandby,
    GiveUpDestination,
}

/// What a pass or a failover needs beside the rest of its Move.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StandbyRequest {
    /// The StandbyPolicy that it is for, in the Move's namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// How a pass gets the files of one moment: Auto, the default; Stop; or Hold.
    pub consistency: Consistency,
    /// For Hold. It prints `ready` once writes are held, and lets go when its input ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Where the command runs; in each Pod's first container that mounts a claim if absent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub container: String,
}

/// The Pods that read and write the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MoverSpec {
    /// In place of the controller's. Only in the control plane's namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// Runs them as root. Only in the control plane's namespace.
    pub as_root: bool,
    /// Runs them as UID or UID:GID. Root only in the control plane's namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub run_as: String,
    /// Neither carries nor verifies owners, for a destination that forces its own.
    pub no_owners: bool,
    /// Paths in each volume that are left alone on both sides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

impl MoverSpec {
    /// Root's group counts too, also among the further ones.
    fn is_root(&self) -> bool {
        let mut ids = self.run_as.split([':', ',']);
        self.as_root || ids.any(|id| id.trim().parse() == Ok(0_i64))
    }
}

/// What someone has agreed to. The move fails if it finds other claims, so no old consent can be replayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Consent {
    /// The claims in the source.
    pub read: Vec<ClaimVersion>,
    /// The claims in the destination whose files may be replaced, or made the current ones.
    pub overwrite: Vec<ClaimVersion>,
    /// For a failover: the passes that made the copies which it may start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<String>,
}

/// One claim, as it was seen.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimVersion {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// That of its mark; 0 without one.
    #[schemars(with = "i64")]
    pub generation: u64,
}

impl ClaimVersion {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

/// How far a move is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MoveStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The step that it is at.
    pub phase: Phase,
    /// When that began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The member that it leaves.
    pub from: String,
    /// The workloads with claims that it takes.
    pub workloads: Vec<ObjectName>,
    /// Everything else that it takes.
    pub others: Vec<ObjectName>,
    /// What it would do, once it has been checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<MovePlan>,
    /// Of the pass over the files that is under way.
    pub progress: Progress,
    /// What it has carried, and how long that took.
    pub figures: Figures,
    /// The date of the copy that it has committed in a standby.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_as_of: Option<Timestamp>,
    /// Why it goes back, or has done so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// What it could not tidy up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the next leader needs in order to go on, or to go back.
    pub memory: Memory,
    /// Ready once it has moved and runs. Stalled once it has failed, or while it needs a person.
    pub conditions: Vec<Condition>,
}

impl MoveStatus {
    pub fn objects(&self) -> impl Iterator<Item = &ObjectName> {
        self.workloads.iter().chain(&self.others)
    }

    /// Why it has failed, or gets no further without a person.
    pub fn stalled(&self) -> Option<&Condition> {
        Condition::find(&self.conditions, STALLED).filter(|stalled| stalled.holds())
    }

    /// Whether the member that still has the data is not ready.
    fn waits_for_its_source(&self) -> bool {
        let ready = Condition::find(&self.conditions, READY);
        ready.is_some_and(|ready| ready.reason == Reason::ClusterNotReady)
    }
}

/// What is about to move. Objects are named by their titles, such as `FederatedStatefulSet shop/db`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MovePlan {
    /// The member that it leaves.
    pub from: String,
    /// The member that it goes to.
    pub to: String,
    /// Those that have claims.
    pub workloads: Vec<String>,
    /// The other objects whose placement changes.
    pub others: Vec<OtherPlan>,
    /// For a failover: the workloads with claims that have no copy in the standby, and stay where they are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// The claims that are carried.
    pub claims: Vec<ClaimPlan>,
    /// The size of their files; absent if some cannot be read while the workload runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// For a failover: every write after this is left behind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_as_of: Option<Timestamp>,
    /// What spec.consent must be for this plan to go ahead.
    pub consent: Consent,
}

/// An object without claims that goes along.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OtherPlan {
    /// Its title.
    pub object: String,
    /// The members that it ends up in.
    pub members: Vec<String>,
}

/// One claim that is to be carried.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimPlan {
    /// NAMESPACE/NAME in the source.
    pub name: String,
    /// The same in the destination, if it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_name: Option<String>,
    /// Its storage class in the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// Absent for the destination's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_class: Option<String>,
    /// Where the destination's claim comes from.
    pub origin: Origin,
    /// Whether the destination's claim is a standby, so that only what differs is sent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub standby: bool,
    /// Whether nothing can be copied while the workload runs.
    pub must_stop_first: bool,
    /// The size of its files, once they were measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

impl ClaimPlan {
    /// In the source, and in the destination.
    pub fn keys(&self) -> (ObjectKey, ObjectKey) {
        let key = |name: &str| {
            let (namespace, name) = name.split_once('/').unwrap_or_default();
            ObjectKey::new(namespace, name)
        };
        let new_name = self.new_name.as_ref().unwrap_or(&self.name);
        (key(&self.name), key(new_name))
    }
}

/// Where the destination's claim comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    #[default]
    ThisMove,
    /// It is federated.
    Controller,
    /// It is there, and must be empty.
    Existing,
    /// It holds an older copy of this data, which is replaced.
    LeftBehind,
}

/// How far one pass is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// So far.
    pub bytes_read: u64,
    /// 0 if it is not known.
    pub bytes_total: u64,
}

/// What `move -o json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Figures {
    /// Whether anything has moved.
    pub moved: bool,
    /// What was sent to the destination.
    pub bytes: u64,
    /// Copying while the source ran.
    pub first_pass_seconds: f64,
    /// Copying what changed, and verifying.
    pub last_pass_seconds: f64,
    /// From the stop of the source until the destination was ready.
    pub downtime_seconds: f64,
    /// The part of that in which the new Pods started.
    pub start_up_seconds: f64,
}

/// Why a move does not arrive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failure {
    /// Refused, if nothing was changed; ConsentOutdated; Aborted; MoveFailed; or DestinationNotReady. For a pass also PassVoid, NeverAtRest, SourceNotCurrent, Unprotected, NoCopy or Paused.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause, for people.
    pub message: String,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}

/// What a move has done so far, as far as the members cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    /// The objects that go, and the content that the workloads keep meanwhile.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Opaque>")]
    pub relocation: Option<Value>,
    /// Each workload's claims and data.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Opaque>")]
    pub holdings: Vec<Value>,
    /// The destination is a standby, so the files are staged beside its copy.
    pub stages: bool,
    /// What the last round has staged, and is to be committed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub staged: Vec<StagedClaim>,
    /// For a pass: how the source's copies and hooks were when it began.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<Opaque>")]
    pub baseline: Vec<Value>,
    /// It only gives the workloads a second member, so the source goes on running.
    pub source_stays: bool,
    /// The destination's claims that it fills, as they were before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub filled: Vec<ClaimVersion>,
    /// When the source was told to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<Timestamp>,
    /// Who the movers of each claim run as, where that was learnt from the source.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub users: BTreeMap<String, String>,
    /// The generation of each workload's stopped copy during the last pass; 0 where there was none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verified_generations: Vec<i64>,
    /// When the destination's claims became the current ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handed_over_at: Option<Timestamp>,
    /// A container has run in the destination, so only a person sends it back.
    pub has_started: bool,
    /// A Pod has been ready in the destination, so there is no way back.
    pub has_been_ready: bool,
    /// It has failed while the source was down, or before that was seen to be as it should.
    pub source_in_doubt: bool,
    /// The workloads that were in the destination already. It only waits until they are ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub already_there: Vec<ObjectName>,
}

/// What one claim in a standby holds once its staged files are applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StagedClaim {
    /// Its name.
    pub name: String,
    /// Of all its files.
    pub digest: String,
    /// How many those are.
    pub files: u64,
}

/// Each is stored before it is begun.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Checking,
    WaitingForConsent,
    Preparing,
    Copying,
    Stopping,
    Verifying,
    Committing,
    Starting,
    Returning,
    Aborting,
    Moved,
    Failed,
}

impl Phase {
    /// An ended Move holds nothing, and stays until someone deletes it.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Moved | Self::Failed)
    }

    /// Whether the workloads are the move's: edits wait, and what they need is brought to the destination.
    pub fn is_under_way(self) -> bool {
        !matches!(
            self,
            Self::Checking | Self::WaitingForConsent | Self::Moved | Self::Failed
        )
    }

    pub fn stops_source(self) -> bool {
        matches!(
            self,
            Self::Stopping | Self::Verifying | Self::Committing | Self::Starting | Self::Returning
        )
    }

    /// In every other phase that is under way, nothing may run in the destination.
    pub fn starts_destination(self) -> bool {
        self == Self::Starting
    }
}
