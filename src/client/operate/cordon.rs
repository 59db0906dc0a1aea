//! `cordon` and `uncordon`: take a member out of scheduling, and put it back.

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    api::{kinds, member::Member, names},
    client::Session,
    cluster::{Cluster, Ignored},
};

/// Give a member no more replicas, and leave it those that it has
///
/// It binds policies that divide replicas or choose among members, and ReplicaSchedulingPreferences. An object that
/// selects the member itself still goes there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Keep new work away from a member that is short of room
  kubefedctl cordon eu-west")]
pub struct CordonArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

/// Let a cordoned or drained member take replicas again
///
/// Replicas return at once where `rebalance` is on or the member has a minimum; otherwise on the next scale-up.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Put a member back after an upgrade
  kubefedctl uncordon eu-west")]
pub struct UncordonArgs {
    /// The member's name
    #[arg(value_name = "CLUSTER_NAME")]
    name: String,
}

/// What an operator lets a member run.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Open,
    Cordoned,
    Drained,
}

pub async fn cordon(CordonArgs { name }: CordonArgs, session: &Session) -> Result<()> {
    mark(session, &session.host().await?, &name, Admission::Cordoned).await
}

pub async fn uncordon(UncordonArgs { name }: UncordonArgs, session: &Session) -> Result<()> {
    mark(session, &session.host().await?, &name, Admission::Open).await
}

pub async fn mark(session: &Session, host: &Cluster, name: &str, wanted: Admission) -> Result<()> {
    let api = host
        .api(&kinds::MEMBER, session.system_namespace())
        .dry_run(session.options.dry_run);
    let member: Member = api.get(name).await?.with_context(|| {
        format!(
            "cluster {:?} has no member {name:?}; see `kubefedctl status` for its members",
            host.name()
        )
    })?;
    let now = match [names::UNSCHEDULABLE, names::CORDONED].map(|it| member.metadata.flag(it)) {
        [true, _] => Admission::Drained,
        [_, true] => Admission::Cordoned,
        _ => Admission::Open,
    };
    let state = if wanted == Admission::Open {
        "uncordoned"
    } else {
        "cordoned"
    };
    if now == wanted || (now, wanted) == (Admission::Drained, Admission::Cordoned) {
        return session
            .ui
            .result(format_args!("KubeFedCluster {name} already {state}"));
    }
    let annotations = json!({
        names::UNSCHEDULABLE: (wanted == Admission::Drained).then_some("true"),
        names::CORDONED: (wanted == Admission::Cordoned).then_some("true"),
    });
    api.merge::<Ignored>(name, &json!({"metadata": {"annotations": annotations}}))
        .await?;
    session.ui.result(format_args!(
        "KubeFedCluster {name} {}",
        session.outcome(state)
    ))
}
