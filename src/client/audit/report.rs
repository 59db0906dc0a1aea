//! What an audit found. Its JSON is a promise: every later release opens a saved report.
//!
//! A field may be added if it has a default. Any other change, a new state included, needs a new [`FORMAT_VERSION`]
//! and a way to read the old one.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result, bail};
use heck::ToLowerCamelCase;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{Labels, decode},
    plan::standby::StandbyState,
};

pub const FORMAT_VERSION: u64 = 1;

/// One audit, as it is saved.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format_version: u64,
    pub generated_at: Timestamp,
    pub generated_by: String,
    pub host: Host,
    /// The one namespace that was audited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The one application that was audited, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_label: Option<String>,
    /// The members that were audited, if not all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    pub summary: Tally,
    pub members: Vec<Member>,
    pub objects: Vec<Object>,
    pub unmanaged: Vec<Unmanaged>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused_claims: Vec<UnusedClaim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<StandbyState>,
    pub gaps: Vec<Gap>,
    /// What lies outside the audit, in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_looked_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
}

/// The host that was audited.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The UID of `kube-system`, if it may be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// A member, and how it is reached.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// As the controller last recorded it.
    pub ready: bool,
    pub labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Counted from the newest member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minor_versions_behind: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_issued: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_expire: Option<Timestamp>,
    /// Present once they should have been renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_warning: Option<String>,
    pub tls_verified: bool,
    /// The reason, possibly empty, if it is paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
}

/// Names an object by the kind that members hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id {
    pub namespace: String,
    pub kind: String,
    pub group: String,
    pub name: String,
}

/// A federated object with its copies, or strays of one name.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    #[serde(flatten)]
    pub id: Id,
    /// Of the federated object. Strays have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The reason, possibly empty, if it is paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// What keeps it from being placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// A policy or a preference as `Kind/name`, or in words what else did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placed_by: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub placed_nowhere: bool,
    /// By member. One that has no copy and should have none is absent.
    pub copies: BTreeMap<String, Finding>,
}

/// What was found of one object in one member.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Field>,
    /// What other programs added, which stays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Field>,
    /// A unified diff from what is there to what should be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Absent if there is no copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Runs>,
}

/// What a copy runs, and how that is going.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runs {
    pub health: Health,
    /// Why it is not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
}

/// Whether a copy is doing its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Ready,
    NotReady,
    Failed,
}

/// A claim that no workload or Pod of its member mounts, or that a workload has left there.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UnusedClaim {
    pub namespace: String,
    pub name: String,
    pub member: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    /// The workload that has moved away from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_behind_by: Option<String>,
}

/// How a copy compares with what is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    InSync,
    Drifted,
    Missing,
    Stray,
    Conflicting,
    Unknown,
    /// No longer placed there, and left alone on purpose.
    Kept,
}

/// One field of a copy, and who last wrote it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// A JSON pointer.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
}

/// An object of an enabled type in a federated namespace, which the federation does not manage.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unmanaged {
    #[serde(flatten)]
    pub id: Id,
    pub member: String,
}

/// Something that could not be read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Gap {
    /// The host, if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Every kind, if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub reason: String,
}

/// What has changed since an earlier report.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Since {
    pub generated_at: Timestamp,
    pub changes: Vec<Change>,
}

/// One thing that differs from an earlier report. A side is absent where the thing was.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    pub what: Aspect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
}

/// What a change is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Aspect {
    Member,
    Version,
    Labels,
    Token,
    Tls,
    Paused,
    Object,
    Owner,
    State,
    Drift,
    Addition,
    Unmanaged,
    Image,
}

/// How many copies are in each state.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally(BTreeMap<State, usize>);

impl Tally {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut counts = BTreeMap::from(State::ALL.map(|state| (state, 0)));
        for finding in findings {
            *counts.entry(finding.state).or_default() += 1;
        }
        Self(counts)
    }

    /// The states that occur, and how often.
    pub fn counts(&self) -> impl Iterator<Item = (State, usize)> {
        self.0
            .iter()
            .map(|(&state, &count)| (state, count))
            .filter(|&(_, count)| count > 0)
    }

    pub fn count(&self, state: State) -> usize {
        self.0.get(&state).copied().unwrap_or_default()
    }
}

/// The result of a whole audit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Clean,
    Differs,
    Incomplete,
}

impl Report {
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "a JSON object")]
        struct Header {
            format_version: u64,
        }
        const NOT_A_REPORT: &str = "it is not a whole report, as `kubefedctl audit -o json` writes";
        let json: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).context(NOT_A_REPORT)?;
        let Header { format_version } = decode(&json).context(NOT_A_REPORT)?;
        if format_version > FORMAT_VERSION {
            bail!(
                "it has format version {format_version}, and this kubefedctl reads up to {FORMAT_VERSION}; upgrade kubefedctl"
            );
        }
        decode(json).context(NOT_A_REPORT)
    }

    pub fn verdict(&self) -> Verdict {
        let has_problem = self.objects.iter().any(|object| object.problem.is_some());
        if !self.gaps.is_empty() || self.summary.count(State::Unknown) > 0 {
            Verdict::Incomplete
        } else if has_problem
            || self.standbys.iter().any(StandbyState::needs_attention)
            || self
                .summary
                .counts()
                .any(|(state, _)| state.needs_attention())
        {
            Verdict::Differs
        } else {
            Verdict::Clean
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = (&Object, &str, &Finding)> {
        self.objects.iter().flat_map(|object| {
            object
                .copies
                .iter()
                .map(move |(member, finding)| (object, member.as_str(), finding))
        })
    }

    /// Whether a kind could not be read in a member, or in the host.
    pub fn has_gap(&self, member: Option<&str>, kind: &str) -> bool {
        self.gaps.iter().any(|gap| {
            gap.member.as_deref() == member
                && gap.kind.as_deref().is_none_or(|unread| unread == kind)
        })
    }
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::InSync,
        Self::Drifted,
        Self::Missing,
        Self::Stray,
        Self::Conflicting,
        Self::Unknown,
        Self::Kept,
    ];

    pub fn needs_attention(self) -> bool {
        !matches!(self, Self::InSync | Self::Kept)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InSync => "in sync",
            Self::Drifted => "drifted",
            Self::Missing => "missing",
            Self::Stray => "stray",
            Self::Conflicting => "conflicting",
            Self::Unknown => "unknown",
            Self::Kept => "kept",
        })
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ready => "ready",
            Self::NotReady => "not ready",
            Self::Failed => "failed",
        })
    }
}

impl Id {
    /// Whether a field is what a cluster adds to a claim as it binds it, which is no news.
    pub fn is_binding(&self, path: &str) -> bool {
        let is_of_binding = path == "/spec/volumeName"
            || path.starts_with("/metadata/annotations/volume.")
            || path.starts_with("/metadata/annotations/pv.");
        self.kind == "PersistentVolumeClaim" && is_of_binding
    }
}

impl fmt::Display for Aspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lower_camel_case())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self
            .counts()
            .map(|(state, count)| format!("{count} {state}"))
            .collect();
        f.write_str(&if counts.is_empty() {
            "none".to_owned()
        } else {
            counts.join(", ")
        })
    }
}

/// A report with every part, which is never to be edited.
#[cfg(test)]
pub const SAVED: &str = include_str!("../../../testdata/audit/version-1.json");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_report_is_read_whole_however_it_was_saved() {
        let expected: Value = serde_json::from_str(SAVED).unwrap();
        let with_a_later_field = SAVED.replacen('{', r#"{"addedLater": true,"#, 1);
        for text in [
            SAVED.to_owned(),
            format!("\u{feff}{}", SAVED.replace('\n', "\r\n")),
            with_a_later_field,
        ] {
            assert_eq!(
                serde_json::to_value(Report::from_json(&text).unwrap()).unwrap(),
                expected
            );
        }
    }
}
