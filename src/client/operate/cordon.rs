//! `cordon` and `uncordon`: take a member out of scheduling, and put it back.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use crate::{
    api::{Meta, kinds, member::Member, names},
    client::Session,
    cluster::{Cluster, Ignored},
};

/// What an operator lets a member run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Admission {
    Open,
    Cordoned,
    Drained,
}

impl Admission {
    fn of(member: &Meta) -> Self {
        if member.flag(names::UNSCHEDULABLE) {
            Self::Drained
        } else if member.flag(names::CORDONED) {
            Self::Cordoned
        } else {
            Self::Open
        }
    }
}

/// What a member may run from now on.
#[derive(Debug, Serialize)]
pub struct Report {
    pub member: String,
    pub admission: Admission,
    pub changed: bool,
}

/// A drained member stays drained.
pub async fn cordon(session: &Session, member: &str) -> Result<Report> {
    admit(session, &session.host().await?, member, Admission::Cordoned).await
}

pub async fn uncordon(session: &Session, member: &str) -> Result<Report> {
    admit(session, &session.host().await?, member, Admission::Open).await
}

pub(super) async fn admit(
    session: &Session,
    host: &Cluster,
    name: &str,
    wanted: Admission,
) -> Result<Report> {
    let api = host
        .api(&kinds::MEMBER, session.system_namespace())
        .dry_run(session.options.dry_run);
    let member: Member = api.get(name).await?.with_context(|| {
        format!(
            "cluster {:?} has no member {name:?}; see `kubefedctl status` for its members",
            host.name()
        )
    })?;
    let before = Admission::of(&member.metadata);
    let admission = match (before, wanted) {
        (Admission::Drained, Admission::Cordoned) => Admission::Drained,
        _ => wanted,
    };
    if admission != before {
        let annotations = json!({
            names::UNSCHEDULABLE: (admission == Admission::Drained).then_some("true"),
            names::CORDONED: (admission == Admission::Cordoned).then_some("true"),
        });
        let patch = json!({"metadata": {"annotations": annotations}});
        api.merge::<Ignored>(name, &patch).await?;
    }
    Ok(Report {
        member: name.to_owned(),
        admission,
        changed: admission != before,
    })
}
