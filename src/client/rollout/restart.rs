//! `rollout restart`: replaces a workload's Pods in every member.

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::{
    api::{clock, federated::FederatedObject, names},
    client::{Session, types::lookup},
    cluster::Ignored,
    plan::restart::can_restart,
};

/// A federated workload, as a user names it.
#[derive(Clone, Debug)]
pub struct Options {
    /// The federated type, or the type that it wraps.
    pub kind: String,
    pub name: String,
    /// In place of the context's.
    pub namespace: Option<String>,
}

/// A restart that the controller is to carry out.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The federated object's kind and name.
    pub workload: String,
}

pub async fn restart(session: &Session, options: &Options) -> Result<Report> {
    let host = session.host().await?;
    let kind = lookup::federated_type(session, &host, &options.kind).await?;
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(host.default_namespace());
    let api = host
        .api(&kind.federated, namespace)
        .dry_run(session.options.dry_run);
    let object: FederatedObject = api.require(&options.name).await?;
    let workload = format!("{} {}", object.kind, object.metadata.key());
    let template = object.read_spec()?.template.unwrap_or_default().into();
    ensure!(
        can_restart(&kind.target, &template),
        "{workload} has no Pods that a new template would replace"
    );
    let patch = json!({"metadata": {"annotations": {names::RESTARTED_AT: clock::now()}}});
    api.merge::<Ignored>(&options.name, &patch).await?;
    Ok(Report { workload })
}
