//! Move: workloads go to another member together with their data.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Object,
    condition::Condition,
    schema::{positive_count, required},
};

/// One in the control plane's namespace may name objects of any other. Elsewhere it reaches only its own.
pub type Move = Object<MoveSpec, MoveStatus>;

/// What moves, and where to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MoveSpec {
    /// Moves all of an application: NAME, or NAMESPACE/NAME.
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
    /// Carry, the default; LeaveBehind, to start on whatever the destination has; or UseDestination, to make its claims the current ones.
    pub data: DataChoice,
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
}

/// Names a federated object, by the type of its copies.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(default)]
pub struct ObjectName {
    /// The name of its FederatedTypeConfig, such as statefulsets.apps.
    pub kind: String,
    /// Its namespace.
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

/// What someone has agreed to. The move fails if it finds other claims, so no old consent can be replayed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Consent {
    /// The claims in the source.
    pub read: Vec<ClaimVersion>,
    /// The claims in the destination whose files may be replaced, or made the current ones.
    pub overwrite: Vec<ClaimVersion>,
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

/// How far a move is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MoveStatus {
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// The step that it is at.
    pub phase: Phase,
    /// The member that it leaves.
    pub from: String,
    /// The workloads with claims that it takes.
    pub workloads: Vec<ObjectName>,
    /// Everything else that it takes.
    pub others: Vec<ObjectName>,
    /// Ready once it has moved; Stalled once it has failed.
    pub conditions: Vec<Condition>,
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
    Starting,
    Returning,
    Aborting,
    Moved,
    Failed,
}

impl Phase {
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
            Self::Stopping | Self::Verifying | Self::Starting | Self::Returning
        )
    }

    /// In every other phase that is under way, nothing may run in the destination.
    pub fn starts_destination(self) -> bool {
        self == Self::Starting
    }
}
