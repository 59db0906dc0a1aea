//! `rollout restart`: replaces a workload's Pods in every member.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    api::{clock, federated::FederatedObject, names},
    client::{Session, types::lookup},
    cluster::Ignored,
    commands::arguments::given,
    plan::restart::can_restart,
};

/// Restart a workload's Pods in every member, in stages if a rollout policy selects it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubefedctl rollout restart deployment web -n shop")]
pub struct Args {
    /// A type of workloads, such as deploy or federatedstatefulsets
    #[arg(value_name = "TYPE")]
    kind: String,
    /// The federated object
    name: String,
    /// Its namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let host = session.host().await?;
    let kind = lookup::federated_type(session, &host, &args.kind).await?;
    let api = host.api(
        &kind.federated,
        given(&args.namespace).unwrap_or(host.default_namespace()),
    );
    let object: FederatedObject = api.require(&args.name).await?;
    let title = format!("{} {}", object.kind, object.metadata.key());
    let template = object.read_spec()?.template.unwrap_or_default().into();
    ensure!(
        can_restart(&kind.target, &template),
        "{title} has no Pods that a new template would replace"
    );
    let patch = json!({"metadata": {"annotations": {names::RESTARTED_AT: clock::now()}}});
    api.dry_run(session.options.dry_run)
        .merge::<Ignored>(&args.name, &patch)
        .await?;
    session
        .ui
        .result(format_args!("{title} {}", session.outcome("restarted")))
}
