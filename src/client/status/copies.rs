//! One federated object, member by member.

use std::fmt;

use anyhow::Result;
use futures::future::join_all;
use serde::{Serialize, Serializer};

use super::summary::Summary;
use crate::{
    api::{
        ObjectKey,
        code::Code,
        federated::{ClusterEntry, FederatedObject},
        member::Member,
        type_config::FederatedType,
    },
    client::{
        Session,
        claims::LeftBehind,
        host,
        members::{Link, MemberContexts},
        selection::find,
    },
    cluster::{self, Cluster},
    copies::diagnose::examine,
    plan::{
        Doing,
        health::{Judge, LiveCopy, Replicas, State},
        preview::{Planned, Usages},
        removal::replacements::WITHOUT_DATA,
        scheduling::is_workload,
        standby::StandbyState,
    },
};

/// An object and its copies.
#[derive(Serialize)]
pub struct Copies {
    #[serde(flatten)]
    pub object: Summary,
    pub clusters: Vec<MemberCopy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub standbys: Vec<StandbyState>,
    /// Whether the members were asked, so that the copies can tell why the object is not ready.
    #[serde(skip)]
    pub were_members_asked: bool,
    /// The kind of its copies, if they have Pods.
    #[serde(skip)]
    pub workload_kind: Option<String>,
}

/// The object in one member.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberCopy {
    pub name: String,
    pub selected: bool,
    pub state: CopyState,
    pub message: String,
    /// Who the variant that it gets is for, if the object has variants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
}

/// A [`Doing`], or why there is none to tell. It is written as the name of its variant, or as the controller's code.
#[derive(Debug, PartialEq)]
pub enum CopyState {
    Ready,
    NotReady,
    Failed,
    Missing,
    Finished,
    Flagged(Code),
    /// The controller has yet to act on the object's latest change.
    Pending,
    NotSelected,
    Unknown,
}

impl fmt::Display for CopyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flagged(code) => fmt::Display::fmt(code, f),
            named => fmt::Debug::fmt(named, f),
        }
    }
}

impl Serialize for CopyState {
    fn serialize<S: Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        target.collect_str(self)
    }
}

impl Copies {
    /// In all members, unless `only` names some.
    pub(super) async fn read(
        session: &Session,
        host: &Cluster,
        contexts: &MemberContexts,
        only: &[String],
        kind: &FederatedType,
        key: &ObjectKey,
    ) -> Result<Self> {
        let namespace = (!key.namespace.is_empty()).then_some(key.namespace.as_str());
        let snapshot = host::load(session, host, namespace).await?;
        let plans = snapshot.plans(&Usages::default());
        let planned = find(&snapshot, &plans, kind, key)?;
        let members = contexts.connect(session, host, &snapshot).await?;
        let members = members.only(&snapshot, only)?;
        let copies = members
            .links
            .iter()
            .map(|link| MemberCopy::read(planned, link));
        Ok(Self {
            clusters: join_all(copies).await,
            object: Summary::of(&planned.object, true),
            standbys: Vec::new(),
            were_members_asked: true,
            workload_kind: is_workload(kind, &planned.object).then(|| kind.target.kind.to_string()),
        })
    }

    /// The same from the object's status alone, for a user who may not read the members.
    pub(super) async fn as_recorded(
        host: &Cluster,
        kind: &FederatedType,
        key: &ObjectKey,
    ) -> Result<Self> {
        let api = host.api(&kind.federated, key.namespace.as_str());
        let object: FederatedObject = api.require(&key.name).await?;
        let summary = Summary::of(&object, true);
        let copy = |entry: &ClusterEntry| {
            let (state, message) = match &entry.status {
                Code::Ok if summary.ready => (CopyState::Ready, ""),
                Code::Ok => (CopyState::Unknown, "you may not ask the member"),
                code => (CopyState::Flagged(code.clone()), entry.message.as_str()),
            };
            MemberCopy {
                name: entry.name.clone(),
                selected: !entry.is_deselected(),
                state,
                message: message.to_owned(),
                variant: None,
                replicas: None,
                ready_replicas: None,
            }
        };
        Ok(Self {
            clusters: object.status.clusters.iter().map(copy).collect(),
            object: summary,
            standbys: Vec::new(),
            were_members_asked: false,
            workload_kind: None,
        })
    }
}

/// How a member's copy is doing, if it has one.
type Live = Result<Option<(State, Option<Replicas>)>, cluster::Error>;

impl MemberCopy {
    async fn read(planned: &Planned<'_>, link: &Link) -> Self {
        let (live, left_behind) =
            futures::join!(live(planned, link), LeftBehind::find(planned, link));
        let replicas = live.as_ref().ok().and_then(|live| live.as_ref()?.1);
        let (state, mut message) = describe(planned, &link.name, live);
        if let Some(claims) = left_behind {
            let separator = if message.is_empty() { "" } else { "; " };
            message = format!("{message}{separator}{claims}");
        }
        Self {
            name: link.name.clone(),
            selected: planned.plan.selects(&link.name),
            state,
            message,
            variant: planned.variant_in(&link.member),
            replicas: replicas.map(|replicas| replicas.wanted),
            ready_replicas: replicas.map(|replicas| replicas.ready),
        }
    }
}

async fn live(planned: &Planned<'_>, link: &Link) -> Live {
    if !planned.concerns(&link.name) || is_known_to_be_down(planned, &link.member) {
        return Ok(None);
    }
    let key = &planned.copy_key();
    link.call(|member| async move {
        let api = member.api(&planned.kind.target, key.namespace.as_str());
        Ok(match api.get::<LiveCopy>(&key.name).await? {
            Some(copy) if copy.metadata.is_managed() => {
                Some(examine(&Judge::new(planned.kind), &copy, member).await)
            }
            _ => None,
        })
    })
    .await
}

/// Asking such a member would cost a timeout.
fn is_known_to_be_down(planned: &Planned, member: &Member) -> bool {
    let entry = planned.object.status.entry(&member.metadata.name);
    !member.is_ready() && entry.is_some_and(|entry| entry.status == Code::ClusterNotReady)
}

/// The controller's entry says what went wrong; the member itself, what runs.
fn describe(planned: &Planned, member: &str, live: Live) -> (CopyState, String) {
    let entry = planned
        .object
        .status
        .entry(member)
        .cloned()
        .unwrap_or_default();
    let health = match live {
        Err(error) if entry.is_ok() => return (CopyState::Unknown, error.cause.to_string()),
        live => live.ok().flatten().map(|(health, _)| health),
    };
    if health.is_some() && entry.is_ok() && planned.object.propagation().is_none() {
        return (
            CopyState::Pending,
            "the copy may lack the latest change".into(),
        );
    }
    match Doing::of(&entry, health) {
        Doing::Flagged(code, message) => (CopyState::Flagged(code), message),
        Doing::Failed(cause) => (CopyState::Failed, cause),
        Doing::Finished => (
            CopyState::Finished,
            "the Job finished and was removed".into(),
        ),
        Doing::Missing if !planned.plan.selects(member) => {
            (CopyState::NotSelected, planned.why(member))
        }
        missing @ Doing::Missing => (
            CopyState::Missing,
            missing.cause().unwrap_or_default().into(),
        ),
        Doing::Ready | Doing::NotReady(_) if entry.without_data => {
            (CopyState::NotReady, WITHOUT_DATA.into())
        }
        Doing::NotReady(cause) => (CopyState::NotReady, cause),
        Doing::Ready => (
            CopyState::Ready,
            planned.staging_remark(member).unwrap_or_default(),
        ),
    }
}
